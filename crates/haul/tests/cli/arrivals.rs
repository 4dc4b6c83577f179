//! What a run has brought: `saved`, `report --changed`, and `--archive` for files that are taken away.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use haul_testkit::{Folder, Origin, Reply, sha256};
use serde_json::{Value, json};

use crate::run::*;

/// A site whose `/0` has the version that the test sets, and is refused while that is 0. Its other files never change.
pub(crate) fn changing_site() -> (Origin, Arc<AtomicUsize>) {
    let version = Arc::new(AtomicUsize::new(1));
    let current = version.clone();
    let origin = Origin::answering(move |request| match current.load(SeqCst) {
        _ if request.path() != "/0" => small(request),
        0 => Reply::status(404),
        number => Reply::version(request, format!("version {number}").into_bytes(), number),
    });
    (origin.start(), version)
}

/// The name and the change of each `saved` event, sorted.
fn saved(folder: &Folder, flags: &[&str]) -> Vec<String> {
    let events = folder.get_list(&[flags, &["--json", "-q"]].concat()).succeeds().json_lines();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let saved = events.iter().filter(|event| event["event"] == "saved");
    let mut lines = Vec::from_iter(saved.map(|event| text(&event["name"]) + " " + &text(&event["change"])));
    lines.sort();
    lines
}

fn changed(folder: &Folder) -> Vec<Value> {
    let rows = folder.haul(&["report", "-d", "out", "--changed", "--format", "jsonl"]).succeeds().json_lines();
    rows.iter().map(|row| row["name"].clone()).collect()
}

fn take_away(folder: &Folder) {
    for name in folder.names("out") {
        fs::remove_file(folder.join("out").join(name)).unwrap();
    }
}

#[test]
fn the_events_and_the_report_name_just_what_a_run_brought() {
    let (origin, version) = changing_site();
    let folder = with_list(&origin, 2);
    assert_eq!(saved(&folder, &[]), ["f0 new", "f1 new"]);
    assert_eq!(changed(&folder), ["f0", "f1"]);

    version.store(2, SeqCst);
    folder.write("list.csv", with_list(&origin, 3).read("list.csv"));
    assert_eq!(saved(&folder, &["--update"]), ["f0 replaced", "f2 new"]);
    folder.haul(&["verify", "-d", "out", "--repair"]).succeeds();
    assert_eq!(changed(&folder), ["f0", "f2"]);

    assert!(saved(&folder, &["--update"]).is_empty());
    assert!(changed(&folder).is_empty());
}

#[test]
fn saved_has_the_servers_name_and_no_secret() {
    let named = |_: &_| Reply::new(200, "abc").header("Content-Disposition", "attachment; filename=paper.txt");
    let origin = Origin::answering(named).start();
    let events = Folder::new().haul(&[&origin.url("/get?token=hunter2"), "--json", "-q"]).succeeds().json_lines();
    let url = origin.url("/get?token=***");
    assert_eq!(events[0], json!({"event": "saved", "name": "paper.txt", "url": url, "bytes": 3, "change": "new"}));
    assert_eq!(events.len(), 2);
}

#[test]
fn neither_a_file_that_was_only_found_nor_a_pipe_is_saved() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 2);
    folder.write("out/f0", small_file("/0"));
    assert_eq!(saved(&folder, &[]), ["f1 new"]);
    assert_eq!(changed(&folder), ["f1"]);
    folder.haul(&[&origin.url("/0"), "-o", "-", "--json"]).succeeds().never_says("\"saved\"");
}

#[test]
fn reading_a_ledger_of_the_first_format_leaves_it_as_it_is() {
    let ledger = include_bytes!("ledger-1.sqlite");
    let folder = Folder::new();
    folder.write("out/.haul/ledger.sqlite", ledger);
    assert!(changed(&folder).is_empty());
    assert_eq!(folder.counts(), [4, 1, 2, 1]);
    assert!(folder.read("out/.haul/ledger.sqlite") == ledger);
}

#[test]
fn a_ledger_of_the_first_format_is_migrated_while_a_reader_has_it() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    folder.write("out/.haul/ledger.sqlite", include_bytes!("ledger-1.sqlite"));
    let reader = fs::File::create(folder.join("out/.haul/haul.lock")).unwrap();
    reader.lock_shared().unwrap();
    folder.get_list(&[]).succeeds();
    assert_eq!(changed(&folder), ["f0"]);
}

#[test]
fn an_archive_does_not_miss_the_files_that_were_taken_away() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 3);
    folder.get_list(&[]).succeeds();
    take_away(&folder);
    folder.haul(&["verify", "-d", "out"]).exits(1).says("missing");

    folder.get_list(&["--archive"]).succeeds().says("Nothing new");
    assert_eq!(folder.counts(), [3, 3, 0, 0]);
    folder.haul(&["verify", "-d", "out", "--repair"]).succeeds().says("Checked 0 files").says("--archive");
    assert_eq!(origin.requests(), 3);

    folder.get_list(&[]).succeeds();
    assert_has_small_files(&folder, 0..3);
    take_away(&folder);
    folder.haul(&["verify", "-d", "out"]).exits(1).says("missing");
}

#[test]
fn an_archive_still_verifies_the_files_that_are_there() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    folder.get_list(&["--archive"]).succeeds();
    folder.write("out/f0", "damaged");
    folder.haul(&["verify", "-d", "out"]).exits(1).says("1 damaged");
}

#[test]
fn an_update_of_an_archive_brings_only_what_has_changed() {
    let (origin, version) = changing_site();
    let checked = format!("f1,{},{}", origin.url("/1"), sha256(&small_file("/1")));
    let folder = with_rows([format!("f0,{},", origin.url("/0")), checked]);
    let update = ["--archive", "--update"];
    folder.get_list(&update).succeeds();
    take_away(&folder);
    assert!(saved(&folder, &update).is_empty());

    version.store(0, SeqCst);
    folder.get_list(&update).exits(1).says("404");
    version.store(1, SeqCst);
    assert!(saved(&folder, &update).is_empty(), "a failed update must not bring the same file again");

    version.store(2, SeqCst);
    assert_eq!(saved(&folder, &update), ["f0 new"]);
    assert_eq!(origin.log().iter().filter(|request| request.path() == "/1").count(), 1);
}

#[test]
fn an_archived_url_keeps_its_name_and_its_record() {
    let origin = Origin::answering(small).start();
    let folder = Folder::new();
    let [first, second] = ["/a/data.bin", "/b/data.bin"].map(|path| origin.url(path));
    folder.haul(&[&first, "-d", "out", "--archive"]).succeeds();
    take_away(&folder);
    folder.haul(&[&second, &first, "-d", "out", "--archive"]).succeeds();
    assert_eq!(origin.requests(), 2);
    assert!(matches!(&folder.names("out")[..], [name] if name.starts_with("data-")));
}

#[test]
fn a_look_ahead_knows_the_archive_and_runs_no_command() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    folder.get_list(&["--archive"]).succeeds();
    take_away(&folder);
    folder.write("list.csv", with_list(&origin, 2).read("list.csv"));
    let flags = ["--archive", "--exec", "touch ran"];
    let plan = folder.get_list(&[&flags[..], &["--check"]].concat()).succeeds().json_lines();
    assert_eq!(Vec::from_iter(plan.iter().map(|line| &line["action"])), ["keep", "fetch"]);
    folder.get_list(&[&flags[..], &["--dry-run"]].concat()).succeeds().says("1 item to download");
    assert!(!folder.join("ran").exists());
    assert_eq!(changed(&folder), ["f0"]);
}
