//! `--accept-failure`, `--max-failures` and `--allow-empty`.

use std::time::Duration;

use haul_testkit::{Folder, Origin, Reply, Request};

use crate::run::*;

const ACCEPT: [&str; 2] = ["--accept-failure", "http_410,http_404"];

/// The row that a request of `with_list` is for.
fn row_of(request: &Request) -> usize {
    request.path()[1..].parse().unwrap()
}

fn with_dead_rows(count: usize) -> Origin {
    Origin::answering(move |request| if row_of(request) < count { Reply::status(404) } else { small(request) }).start()
}

#[test]
fn an_accepted_failure_is_reported_each_time_and_asked_for_only_in_an_update() {
    let origin = with_dead_rows(1);
    let folder = with_list(&origin, 3);
    for _ in 0..2 {
        folder.get_list(&ACCEPT).succeeds().says("1 accepted failure").says("404 Not Found").never_says("error");
    }
    let events = folder.get_list(&[&ACCEPT[..], &["--json", "-q"]].concat()).succeeds().json_lines();
    assert!(events[0]["cause_code"] == "http_404" && events[0]["accepted"] == true);
    assert!(events[1]["failed"] == 1 && events[1]["exit_status"] == 0);
    assert_eq!(folder.get_list(&[&ACCEPT[..], &["-q"]].concat()).succeeds().stderr, "");
    assert_eq!(folder.counts(), [3, 2, 1, 0]);
    assert_eq!(origin.count(404), 1);

    folder.get_list(&[&ACCEPT[..], &["--update"]].concat()).succeeds();
    folder.get_list(&["--accept-failure", "timeout"]).exits(1).says("1 of 3 items failed");
    assert_eq!(origin.count(404), 3);
}

#[test]
fn an_accepted_failure_is_asked_for_again_once_its_row_is_mended() {
    let origin = with_dead_rows(1);
    for (url, mirror) in [(origin.url("/1"), String::new()), (origin.url("/0"), origin.url("/1"))] {
        let folder = with_list(&origin, 1);
        folder.get_list(&ACCEPT).succeeds();
        folder.write("list.csv", format!("name,url,mirrors\nf0,{url},{mirror}\n"));
        folder.get_list(&ACCEPT).succeeds();
        assert_eq!(folder.read("out/f0"), small_file("/1"));
    }
}

#[test]
fn cause_codes_are_checked() {
    let folder = Folder::new();
    for (code, advice) in [("404", "write http_404"), ("http_40", "no HTTP status"), ("dead", "wrong_content")] {
        folder.get_list(&["--accept-failure", code]).exits(2).says(advice);
    }
    folder.get_list(&["--max-failures", "0"]).exits(2);
}

#[test]
fn too_many_failures_stop_a_run_and_later_runs_get_past_them() {
    let origin = with_dead_rows(5);
    let folder = with_list(&origin, 30);
    let flags = ["--max-failures", "3", "--per-host", "1"];
    folder.get_list(&flags).exits(1).says("stopped at the limit of 3 new failures");
    assert_eq!(origin.requests(), 3);
    assert_eq!(folder.counts()[1..3], [0, 3]);
    folder.get_list(&flags).exits(1).says("5 of 30 items failed").never_says("stopped");
    assert_has_small_files(&folder, 5..30);
}

#[test]
fn a_lapsed_token_stops_an_update_early_and_costs_no_file() {
    const ROWS: usize = 300;
    let origin = Origin::answering(|request| match request.nth {
        0..ROWS => small(request),
        _ => Reply::status(401).after(Duration::from_millis(5)),
    })
    .start();
    let folder = with_list(&origin, ROWS);
    folder.get_list(&[]).succeeds();
    let events = folder.get_list(&["--update", "--max-failures", "10", "--json", "-q"]).exits(1).json_lines();
    assert_eq!(events.last().unwrap()["exit_status"], 1);
    assert!((10..ROWS / 2).contains(&origin.count(401)));
    assert_has_small_files(&folder, 0..ROWS);
}

#[test]
fn accepted_failures_and_bad_rows_stop_no_run() {
    let origin = with_dead_rows(5);
    let folder = with_list(&origin, 10);
    folder.write("list.csv", [folder.read("list.csv"), b"bad,no URL,\n".to_vec()].concat());
    folder.get_list(&[&ACCEPT[..], &["--max-failures", "1"]].concat()).exits(1).never_says("stopped");
    assert_has_small_files(&folder, 5..10);
}

#[test]
fn a_list_without_rows_is_accepted_only_if_that_is_allowed() {
    let folder = Folder::new();
    for empty in ["", "\r\n\r\n", "\u{feff}", "# nothing tonight\n", "url\n", "name,url\n", "name;url\n;\n", "[]"] {
        folder.write("list.csv", empty);
        folder.get_list(&[]).exits(2);
        folder.get_list(&["--allow-empty"]).succeeds();
    }
    for broken in ["Unauthorized\n", "<html><body>Sign in</body></html>", "{\"error\": \"expired\"}", "[{\"url\":"] {
        folder.write("list.csv", broken);
        folder.get_list(&["--allow-empty"]).exits(2);
    }
    folder.haul(&["-i", "missing.csv", "--allow-empty"]).exits(2);

    let origin = with_dead_rows(0);
    let folder = with_list(&origin, 2);
    folder.haul(&["-i", "-", "-i", "list.csv", "-d", "out", "--allow-empty"]).succeeds().says("stdin: it is empty");
    assert_has_small_files(&folder, 0..2);
}
