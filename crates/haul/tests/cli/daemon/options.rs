//! Options that take effect, are only shown back, or are refused.

use std::time::{Duration, SystemTime};

use haul_testkit::{Folder, MIB, Origin, Reply, Socks, UnusedPort};
use serde_json::json;

use super::client::{Daemon, Program, number};
use super::{BIG_SIZE, SLOW, big_file, origin};
use crate::run::small;

#[test]
fn headers_and_logins_are_sent() {
    let origin = origin();
    let daemon = Daemon::start();
    daemon.call("changeGlobalOption", json!([{ "header": "X-All: 1", "user-agent": "agent" }]));
    let options = json!({
        "header": ["Cookie: a=b", "Connection: keep-alive", "Range: bytes=0-", "X-Title: é"],
        "referer": "http://page.example/",
        "http-user": "ann",
        "http-passwd": "p@ss",
    });
    daemon.saves(&origin.url("/1"), options);
    let request = origin.log().pop().unwrap();
    let sent = ["x-all", "user-agent", "cookie", "referer", "authorization"].map(|name| request.header(name).unwrap());
    assert_eq!(sent, ["1", "agent", "a=b", "http://page.example/", "Basic YW5uOnBAc3M="]);
}

#[test]
fn tuning_is_shown_back_and_what_is_shown_can_be_given_again() {
    let origin = origin();
    let daemon = Daemon::start();
    let gid = daemon.add(&origin.url("/1"), json!({ "min-split-size": "1M", "file-allocation": "none", "split": 4 }));
    let shown = daemon.call("getOption", json!([gid]));
    assert_eq!([&shown["min-split-size"], &shown["file-allocation"], &shown["split"]], ["1048576", "none", "4"]);
    assert_eq!(daemon.call("getOption", json!([daemon.add(&origin.url("/2"), shown.clone())])), shown);
    daemon.call("changeGlobalOption", json!([daemon.call("getGlobalOption", json!([]))]));
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let origin = origin();
    let daemon = Daemon::start();
    let refused =
        [("on-download-complete", "touch ran"), ("dry-run", "true"), ("select-file", "1"), ("checksum", "x=1")];
    for (name, value) in refused {
        assert!(daemon.refusal("addUri", json!([[origin.url("/1")], { name: value }])).contains(name));
        assert!(daemon.refusal("changeGlobalOption", json!([{ name: value }])).contains(name));
    }
    for uri in ["magnet:?xt=urn:btih:0".into(), origin.url("/a.torrent")] {
        assert!(daemon.refusal("addUri", json!([[uri]])).contains("torrents"));
    }
    assert!(daemon.refusal("addTorrent", json!(["eA=="])).contains("torrents"));
    assert_eq!(origin.requests(), 0);
    assert_eq!(daemon.saves(&origin.url("/a.torrent"), json!({ "follow-torrent": "false" })), "out/a.torrent");
}

#[test]
fn the_overall_limit_holds_until_it_is_lifted() {
    let origin = origin();
    let daemon = Daemon::start();
    daemon.call("changeGlobalOption", json!([{ "max-overall-download-limit": "1K" }]));
    let gids = ["/big1", "/big2"].map(|path| daemon.add(&origin.url(path), json!({})));
    // At that rate, a megabyte would take a quarter of an hour.
    assert!(gids.iter().all(|gid| number(&daemon.receives(gid, 200)["completedLength"]) < MIB));
    assert!(number(&daemon.call("getGlobalStat", json!([]))["downloadSpeed"]) > 0);
    daemon.call("changeGlobalOption", json!([{ "max-overall-download-limit": "0" }]));
    assert!(gids.iter().all(|gid| daemon.home.read(&daemon.saved(gid)) == big_file()));
}

#[test]
fn a_running_download_takes_new_options_and_keeps_its_bytes() {
    let origin = origin();
    let daemon = Daemon::start();
    let gid = daemon.add(&origin.url("/big"), json!({ "max-download-limit": SLOW, "split": "1" }));
    daemon.receives(&gid, MIB);
    daemon.call("changeOption", json!([gid, { "out": "renamed", "dir": "sub", "header": "X-New: 1" }]));
    haul_testkit::wait_until("it has started again", || origin.requests() == 2);
    daemon.call("changeOption", json!([gid, { "max-download-limit": "0" }]));
    assert_eq!(daemon.saved(&gid), "out/sub/renamed");
    assert!(daemon.home.read("out/sub/renamed") == big_file());
    let [_, second] = &origin.log()[..] else { panic!("{} requests", origin.requests()) };
    assert!((MIB..BIG_SIZE).contains(&(second.first_byte() as usize)) && second.header("x-new").is_some());
}

#[test]
fn a_running_download_moves_to_another_uri() {
    let origin = origin();
    let daemon = Daemon::start();
    let [old, new] = ["/hang", "/big"].map(|path| origin.url(path));
    let gid = daemon.add(&old, json!({ "out": "f" }));
    daemon.receives(&gid, 1);
    assert_eq!(daemon.call("changeUri", json!([gid, 1, [old], [new]])), json!([1, 1]));
    assert!(daemon.home.read(&daemon.saved(&gid)) == big_file());
}

#[test]
fn max_tries_counts_every_failure() {
    let origin = origin();
    let daemon = Daemon::start();
    assert_eq!(daemon.fails(&origin.url("/status/503"), json!({ "max-tries": "2" })), 29);
    assert_eq!(origin.requests(), 2);
    let unused = UnusedPort::reserve();
    assert_eq!(daemon.fails(&unused.url("/f"), json!({ "max-tries": "1" })), 1);
}

#[test]
fn a_silent_server_times_out() {
    let origin = origin();
    let options = json!({ "timeout": "1", "max-tries": "1" });
    let silent = Origin::answering(|request| small(request).after(Duration::from_secs(20))).start();
    let daemon = Daemon::start();
    assert_eq!(daemon.fails(&silent.url("/f"), options.clone()), 2);
    daemon.saves(&origin.url("/f"), options);
}

#[test]
fn a_proxy_serves_only_the_downloads_that_name_it() {
    let origin = origin();
    let proxy = Socks::start();
    let daemon = Daemon::start();
    daemon.saves(&origin.url("/1"), json!({}));
    daemon.saves(&origin.url("/2"), json!({ "all-proxy": proxy.url(), "no-proxy": "127.0.0.1" }));
    assert_eq!(proxy.connections(), 0);
    daemon.saves(&origin.url("/3"), json!({ "all-proxy": proxy.url() }));
    assert_eq!(proxy.connections(), 1);
}

#[test]
fn a_file_has_the_servers_date_only_with_remote_time() {
    let date = "Sun, 09 Sep 2001 01:46:40 GMT";
    let origin = Origin::answering(move |_| Reply::new(200, b"x".to_vec()).header("Last-Modified", date)).start();
    let daemon = Daemon::start();
    let has_servers_date = |options| {
        let modified = daemon.home.join(&daemon.saves(&origin.url("/f"), options)).metadata().unwrap().modified();
        modified.unwrap() == SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000)
    };
    assert!(has_servers_date(json!({ "remote-time": "true" })) && !has_servers_date(json!({})));
}

#[test]
fn the_daemons_flags_show_as_options() {
    let daemon = Daemon::start_in(Folder::new(), Program::Haul, &["--insecure", "--timeout", "5s"]);
    let shown = daemon.call("getGlobalOption", json!([]));
    assert_eq!([&shown["check-certificate"], &shown["timeout"]], ["false", "5"]);
}
