//! What a download is called, and what becomes of a file that has its name.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use haul_testkit::{Origin, Reply, sha256};
use serde_json::json;

use super::client::{Daemon, message};
use super::{HANGS_AFTER, origin};
use crate::run::{small, small_file};

#[test]
fn the_same_uri_again_is_another_download_with_a_number() {
    let origin = origin();
    let daemon = Daemon::start();
    let gids = Vec::from_iter((0..12).map(|_| daemon.add(&origin.url("/a.zip"), json!({}))));
    let mut names = Vec::from_iter(gids.iter().map(|gid| daemon.saved(gid)));
    let mut expected = Vec::from_iter((1..12).map(|n| format!("out/a.{n}.zip")).chain(["out/a.zip".into()]));
    names.sort();
    expected.sort();
    assert_eq!(names, expected);
    assert!(names.iter().all(|name| daemon.home.read(name) == small_file("/a.zip")));
}

#[test]
fn a_server_or_a_redirect_names_the_file_inside_its_folder() {
    let origin = Origin::answering(|request| match request.path() {
        "/get" => small(request).header("Content-Disposition", "attachment; filename=\"../report.txt\""),
        "/latest" => Reply::redirect("/v2.txt"),
        _ => small(request),
    })
    .start();
    let daemon = Daemon::start();
    let saves = |path, options| daemon.saves(&origin.url(path), options);
    assert_eq!(saves("/get", json!({ "dir": "sub/deep" })), "out/sub/deep/report.txt");
    assert_eq!(saves("/get", json!({ "dir": "sub/deep" })), "out/sub/deep/report.1.txt");
    assert_eq!(saves("/get", json!({ "out": "mine.txt" })), "out/mine.txt");
    assert_eq!(saves("/latest", json!({})), "out/v2.txt");
    // A file under the URL's name is not in the way of one that the server names.
    daemon.home.write("out/get", "the user's");
    assert_eq!(saves("/get", json!({ "auto-file-renaming": "false" })), "out/report.txt");
    assert_eq!(daemon.home.read("out/get"), b"the user's");
}

#[test]
fn a_file_is_replaced_only_with_leave() {
    let version = Arc::new(AtomicUsize::new(0));
    let origin = Origin::answering(move |_| Reply::new(200, version.fetch_add(1, SeqCst).to_string().into_bytes()));
    let origin = origin.start();
    let daemon = Daemon::start();
    let url = origin.url("/f");
    daemon.saves(&url, json!({}));
    assert_eq!(daemon.fails(&url, json!({ "auto-file-renaming": "false" })), 13);
    assert_eq!(daemon.home.read("out/f"), b"0");
    assert_eq!(daemon.saves(&url, json!({ "allow-overwrite": "true" })), "out/f");
    assert_eq!(daemon.home.read("out/f"), b"2");
}

#[test]
fn a_running_or_paused_download_holds_its_name() {
    let origin = origin();
    let daemon = Daemon::start();
    let gid = daemon.add(&origin.url("/hang"), json!({ "out": "f" }));
    daemon.receives(&gid, HANGS_AFTER);
    assert_eq!(daemon.fails(&origin.url("/1"), json!({ "out": "f", "allow-overwrite": "true" })), 13);
    daemon.call("pause", json!([gid]));
    assert_eq!(daemon.saves(&origin.url("/1"), json!({ "out": "f" })), "out/f.1");
}

#[test]
fn continue_keeps_a_whole_file_but_not_one_that_aria2_has_only_made_room_for() {
    let origin = origin();
    let daemon = Daemon::start();
    let saves = |path| daemon.saves(&origin.url(path), json!({ "continue": "true" }));
    daemon.home.write("out/whole", small_file("/whole"));
    assert_eq!(saves("/whole"), "out/whole");
    daemon.home.write("out/short", "other");
    assert_eq!(saves("/short"), "out/short.1");

    daemon.home.write("out/begun", vec![0; small_file("/begun").len()]);
    daemon.home.write("out/begun.aria2", "");
    assert_eq!(saves("/begun"), "out/begun");
    assert_eq!(daemon.home.read("out/begun"), small_file("/begun"));
    assert_eq!(daemon.home.names("out"), ["begun", "short", "short.1", "whole"]);
}

#[test]
fn check_integrity_keeps_a_sound_file_and_replaces_a_damaged_one() {
    let origin = origin();
    let daemon = Daemon::start();
    let checksum = format!("sha-256={}", sha256(&small_file("/f")));
    let options = json!({ "out": "f", "check-integrity": "true", "checksum": checksum });
    daemon.home.write("out/f", "damaged");
    for _ in 0..2 {
        assert_eq!(daemon.saves(&origin.url("/f"), options.clone()), "out/f");
    }
    assert_eq!((daemon.home.read("out/f"), origin.requests()), (small_file("/f"), 1));
}

#[test]
fn conditional_get_keeps_a_file_that_is_no_older_than_the_servers() {
    let dated = |date| Reply::new(200, b"server".to_vec()).header("Last-Modified", date);
    let origin = Origin::answering(move |request| match request.path() {
        "/old" => dated("Mon, 01 Jan 2001 00:00:00 GMT"),
        _ => dated("Fri, 01 Jan 2100 00:00:00 GMT"),
    })
    .start();
    let daemon = Daemon::start();
    for (name, expected) in [("old", b"user's"), ("new", b"server")] {
        daemon.home.write(&format!("out/{name}"), "user's");
        let options = json!({ "conditional-get": "true", "allow-overwrite": "true" });
        assert_eq!(daemon.home.read(&daemon.saves(&origin.url(&format!("/{name}")), options)), expected);
    }
}

#[test]
fn a_removed_download_gives_up_its_name_at_once() {
    let origin = origin();
    let daemon = Daemon::start();
    let options = json!({ "out": "f", "auto-file-renaming": "false" });
    let gid = daemon.add(&origin.url("/hang"), options.clone());
    daemon.receives(&gid, HANGS_AFTER);
    let calls = [message("remove", &json!([gid])), message("addUri", &json!([[origin.url("/1")], options]))];
    let (_, replies) = daemon.post(&json!(calls));
    assert_eq!(daemon.saved(replies[1]["result"].as_str().unwrap()), "out/f");
}
