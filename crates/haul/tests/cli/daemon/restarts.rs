//! What outlasts a kill or a shutdown, and taking over from aria2.

use haul_testkit::{Folder, MIB, wait_until};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::client::{Daemon, Program, message, number};
use super::queueing::parts;
use super::{HANGS_AFTER, SLOW, big_file, origin};
use crate::run::{finish, small_file};

/// All that the daemon says of its downloads but for their progress, and its options.
fn everything(daemon: &Daemon) -> Value {
    let keys = json!(["gid", "status", "dir", "errorCode", "errorMessage"]);
    let pages = ["tellWaiting", "tellStopped"].map(|method| daemon.call(method, json!([0, 99])));
    let options = Vec::from_iter(daemon.waiting().iter().map(|gid| daemon.call("getOption", json!([gid]))));
    json!([daemon.call("tellActive", json!([keys])), pages, options, daemon.call("getGlobalOption", json!([]))])
}

#[test]
fn whatever_was_acknowledged_is_there_after_a_kill() {
    let origin = origin();
    let mut daemon = Daemon::start();
    daemon.saves(&origin.url("/done"), json!({ "dir": "sub" }));
    daemon.fails(&origin.url("/status/404"), json!({}));
    let dropped = daemon.add(&origin.url("/dropped"), json!({}));
    daemon.saved(&dropped);
    daemon.call("removeDownloadResult", json!([dropped]));
    daemon.call("changeGlobalOption", json!([{ "max-concurrent-downloads": "1", "split": "3" }]));
    let active = daemon.add(&origin.url("/hang"), json!({ "gid": "00000000000000ff" }));
    daemon.receives(&active, HANGS_AFTER);
    let waiting = ["/a", "/b", "/c"].map(|path| daemon.add(&origin.url(path), json!({ "header": "X-Key: 1" })));
    daemon.call("pause", json!([waiting[0]]));
    daemon.call("changeOption", json!([waiting[1], { "out": "other" }]));
    daemon.call("changePosition", json!([waiting[2], 0, "POS_SET"]));
    let before = everything(&daemon);
    daemon.kill_and_restart();
    assert_eq!(everything(&daemon), before);
}

#[test]
fn a_running_download_goes_on_from_its_bytes_after_a_kill_and_after_a_shutdown() {
    let origin = origin();
    let mut daemon = Daemon::start();
    let gid = daemon.add(&origin.url("/big"), json!({ "max-download-limit": SLOW, "split": "1" }));
    daemon.receives(&gid, MIB);
    daemon.call("shutdown", json!([]));
    finish(daemon.child.take().unwrap()).succeeds();
    daemon.run();
    daemon.receives(&gid, 2 * MIB);
    daemon.end_with(Signal::TERM).succeeds();
    daemon.run();
    daemon.receives(&gid, 3 * MIB);
    daemon.kill_and_restart();
    daemon.call("changeOption", json!([gid, { "max-download-limit": "0" }]));
    assert!(daemon.home.read(&daemon.saved(&gid)) == big_file());
    let starts = Vec::from_iter(origin.log().iter().map(|request| request.first_byte() as usize / MIB));
    assert!(matches!(starts[..], [0, (1..), (2..), (2..)]), "{starts:?}");
}

#[test]
fn kills_among_small_files_neither_lose_nor_repeat_one() {
    const FILES: usize = 900;
    let origin = origin();
    let mut daemon = Daemon::start();
    // Each name is wanted three times, so a file that is saved twice would show as a fourth.
    let calls = (0..FILES).map(|n| message("addUri", &json!([[origin.url(&format!("/{}", n / 3))]])));
    daemon.post(&Value::from_iter(calls));
    for at_least in (1..8).map(|round| round * FILES / 8) {
        wait_until("more are saved", || daemon.home.names("out").len() >= at_least);
        daemon.kill_and_restart();
    }
    wait_until("all are done", || daemon.is_idle());
    let results = daemon.call("tellStopped", json!([0, FILES]));
    for result in results.as_array().unwrap() {
        let file = &result["files"][0];
        let target = file["uris"][0]["uri"].as_str().unwrap().strip_prefix(&origin.url("")).unwrap();
        assert_eq!(std::fs::read(file["path"].as_str().unwrap()).unwrap(), small_file(target), "{result}");
    }
    assert_eq!((results.as_array().unwrap().len(), daemon.home.names("out").len()), (FILES, FILES));
    daemon.end_with(Signal::TERM).succeeds();
    assert_eq!(parts(&daemon), 0);
}

#[test]
fn a_file_from_before_a_kill_does_not_pass_for_a_new_download() {
    let origin = origin();
    let mut daemon = Daemon::start();
    daemon.saves(&origin.url("/f"), json!({}));
    daemon.kill_and_restart();
    daemon.saves(&origin.url("/f"), json!({ "allow-overwrite": "true" }));
    assert_eq!(origin.requests(), 2);
}

#[test]
fn a_session_file_is_taken_over_once_and_a_bad_entry_is_named() {
    let origin = origin();
    let home = Folder::new();
    let [first, mirror, second, third] = ["/status/404", "/1", "/2", "/3"].map(|path| origin.url(path));
    let elsewhere = home.join("elsewhere").display().to_string();
    home.write(
        "session",
        format!(
            "{first}\t{mirror}\t\r\n gid=0000000000000001\r\n out=one\r\n\r\n\
             {second}\n gid=0000000000000002\n pause=true\n header=A: 1\n header=B: 2\n\
             magnet:?xt=urn:btih:0\n gid=0000000000000003\n\
             {third}\n dir={elsewhere}\n"
        ),
    );
    let mut daemon = Daemon::start_in(home, Program::Haul, &["-i", "session"]);
    assert_eq!(daemon.saved("0000000000000001"), "out/one");
    assert_eq!(daemon.status("0000000000000002")["status"], "paused");
    assert_eq!(daemon.call("getOption", json!(["0000000000000002"]))["header"], "A: 1\nB: 2\n");
    daemon.call("purgeDownloadResult", json!([]));
    daemon.end_with(Signal::TERM).says("session:10 is left out. haul does not download torrents").says("session:12");

    daemon.flags.extend(["--allow-dir".into(), elsewhere]);
    daemon.run();
    wait_until("the last entry is saved", || number(&daemon.call("getGlobalStat", json!([]))["numStopped"]) == 1);
    assert_eq!(daemon.home.read("elsewhere/3"), small_file("/3"));
    assert_eq!((daemon.home.names("out"), daemon.waiting().len()), (vec!["one".into()], 1));
}

#[test]
fn an_empty_session_file_is_no_error() {
    let home = Folder::new();
    home.write("session", "");
    assert!(Daemon::start_in(home, Program::Haul, &["-i", "session"]).is_idle());
}

#[test]
fn the_daemon_goes_on_when_its_folder_is_deleted() {
    let origin = origin();
    let mut daemon = Daemon::start();
    let paused = daemon.add(&origin.url("/paused"), json!({ "pause": "true" }));
    let running = daemon.add(&origin.url("/big"), json!({ "max-download-limit": "100K" }));
    daemon.receives(&running, 1);
    // It goes all at once, as into the trash. While it is half deleted, a running download may fail.
    std::fs::rename(daemon.home.join("out"), daemon.home.join("trash")).unwrap();
    wait_until("the trash is empty", || std::fs::remove_dir_all(daemon.home.join("trash")).is_ok());
    let later = daemon.add(&origin.url("/later"), json!({ "dir": "sub" }));
    daemon.call("changeOption", json!([running, { "max-download-limit": "0" }]));
    assert_eq!(daemon.saved(&later), "out/sub/later");
    assert!(daemon.home.read(&daemon.saved(&running)) == big_file());
    daemon.kill_and_restart();
    assert_eq!((daemon.waiting(), &daemon.status(&later)["status"]), (vec![paused], &json!("complete")));
}

#[test]
fn a_metalink_that_aria2_has_saved_is_taken_over() {
    let origin = origin();
    let home = Folder::new();
    home.write("a.meta4", format!(r#"<metalink><file name="f"><url>{}</url></file></metalink>"#, origin.url("/1")));
    home.write("session", "a.meta4\n gid=0000000000000001\n");
    let daemon = Daemon::start_in(home, Program::Haul, &["-i", "session"]);
    wait_until("it is done", || daemon.is_idle());
    assert_eq!(daemon.home.read("out/f"), small_file("/1"));
}
