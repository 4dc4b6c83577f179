//! The order of downloads, pausing and removing.

use haul_testkit::{MIB, Origin, wait_until};
use serde_json::{Value, json};
use tungstenite::Message;

use super::client::{Daemon, message, notifications, number};
use super::{BIG_SIZE, HANGS_AFTER, SLOW, big_file, origin};
use crate::run::{small, small_file};

fn paths(origin: &Origin) -> Vec<String> {
    origin.log().iter().map(|request| request.path().into()).collect()
}

/// The unfinished files that the daemon has.
pub(super) fn parts(daemon: &Daemon) -> usize {
    let entries = std::fs::read_dir(daemon.home.join("out/.haul")).unwrap().map(|entry| entry.unwrap());
    let folders = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("parts"));
    folders.filter_map(|folder| std::fs::read_dir(folder.path()).ok()).map(Iterator::count).sum()
}

#[test]
fn downloads_start_in_the_order_of_the_queue_and_end_before_the_next_is_told_of() {
    let origin = origin();
    let daemon = Daemon::start();
    daemon.call("changeGlobalOption", json!([{ "max-concurrent-downloads": "1" }]));
    let gids = Vec::from_iter((0..4).map(|n| daemon.add(&origin.url(&format!("/{n}")), json!({ "pause": "true" }))));
    daemon.call("changePosition", json!([gids[3], 0, "POS_SET"]));
    daemon.call("remove", json!([gids[1]]));
    let second = daemon.call("addUri", json!([[origin.url("/second")], { "pause": "true" }, 1]));
    let order = [&gids[3], second.as_str().unwrap(), &gids[0], &gids[2]];
    assert_eq!(daemon.waiting(), order);

    let mut socket = daemon.socket();
    daemon.call("unpauseAll", json!([]));
    let expected = order.iter().flat_map(|gid| ["Start", "Complete"].map(|told| (told.to_owned(), gid.to_string())));
    assert_eq!(notifications(&mut socket, 8), Vec::from_iter(expected));
    assert_eq!(paths(&origin), ["/3", "/second", "/0", "/2"]);
}

#[test]
fn no_more_run_at_once_than_the_option_says() {
    let origin = Origin::answering(|request| small(request).after(std::time::Duration::from_millis(5))).start();
    let daemon = Daemon::start();
    daemon.call("changeGlobalOption", json!([{ "max-concurrent-downloads": "3", "max-download-result": "50" }]));
    let calls = (0..200).map(|n| message("addUri", &json!([[origin.url(&format!("/{n}"))]])));
    daemon.post(&Value::from_iter(calls));
    wait_until("all are done", || {
        assert!(daemon.gids("tellActive", json!([])).len() <= 3);
        daemon.is_idle()
    });
    let counts = daemon.call("getGlobalStat", json!([]));
    assert_eq!([number(&counts["numStopped"]), number(&counts["numStoppedTotal"]), origin.peak()], [50, 200, 3]);
    assert!((0..200).all(|n| daemon.home.read(&format!("out/{n}")) == small_file(&format!("/{n}"))));
}

#[test]
fn a_paused_download_keeps_its_bytes_and_gives_up_its_place() {
    let origin = origin();
    let daemon = Daemon::start();
    daemon.call("changeGlobalOption", json!([{ "max-concurrent-downloads": "1" }]));
    let gid = daemon.add(&origin.url("/big"), json!({ "max-download-limit": SLOW }));
    let next = daemon.add(&origin.url("/next"), json!({}));
    let status = daemon.receives(&gid, MIB + MIB / 2);
    assert!(number(&status["downloadSpeed"]) > 0 && status["bitfield"] != "00", "{status}");
    assert_eq!(daemon.status(&next)["status"], "waiting");
    daemon.call("pause", json!([gid]));
    daemon.saved(&next);
    let paused = daemon.status(&gid);
    assert!((MIB..BIG_SIZE).contains(&number(&paused["completedLength"])) && paused["connections"] == "0");

    daemon.call("changeOption", json!([gid, { "max-download-limit": "0" }]));
    let requests = origin.requests();
    daemon.call("unpause", json!([gid]));
    assert!(daemon.home.read(&daemon.saved(&gid)) == big_file());
    assert!(origin.log()[requests..].iter().all(|request| request.first_byte() >= MIB as u64));
}

#[test]
fn pausing_and_unpausing_in_quick_turns_loses_nothing() {
    let origin = origin();
    let daemon = Daemon::start();
    let gid = daemon.add(&origin.url("/big"), json!({ "max-download-limit": SLOW }));
    daemon.receives(&gid, MIB);
    let requests = origin.requests();
    for _ in 0..50 {
        daemon.call("pauseAll", json!([]));
        daemon.call("unpauseAll", json!([]));
    }
    daemon.call("changeOption", json!([gid, { "max-download-limit": "0" }]));
    assert!(daemon.home.read(&daemon.saved(&gid)) == big_file());
    assert!(origin.log()[requests..].iter().all(|request| request.first_byte() >= MIB as u64));
}

#[test]
fn a_removed_download_leaves_nothing_behind() {
    let origin = origin();
    let daemon = Daemon::start();
    let gids = ["/hang1", "/hang2"].map(|path| daemon.add(&origin.url(path), json!({})));
    for gid in &gids {
        daemon.receives(gid, HANGS_AFTER);
    }
    daemon.call("pause", json!([gids[1]]));
    wait_until("the paused download has a part", || parts(&daemon) > 0);
    for gid in &gids {
        daemon.call("remove", json!([gid]));
    }
    assert_eq!(daemon.gids("tellStopped", json!([0, 9])), gids[..1]);
    // Results are recorded in order, so the removed ones have ended when this one has.
    daemon.saves(&origin.url("/later"), json!({}));
    wait_until("the parts are gone", || parts(&daemon) == 0);
    assert_eq!(daemon.home.names("out"), ["later"]);
}

#[test]
fn calls_and_notifications_share_a_socket() {
    let origin = origin();
    let daemon = Daemon::start();
    let mut socket = daemon.socket();
    socket.send(Message::text(message("addUri", &json!([[origin.url("/status/404")]])).to_string())).unwrap();
    let reply: Value = serde_json::from_slice(&socket.read().unwrap().into_data()).unwrap();
    let gid = reply["result"].as_str().unwrap();
    assert_eq!(notifications(&mut socket, 2), ["Start", "Error"].map(|told| (told.to_owned(), gid.to_owned())));
}
