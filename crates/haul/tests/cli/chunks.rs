//! A list that changes between runs whose records are chunks. Shards stand in for a bucket where they can.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use haul_testkit::{Folder, Origin, Reply, wait_until};
use rustix::process::Signal;

use crate::run::*;

/// Leaves one unfinished chunk of two rows that are signed `old`, at an origin that from then on takes only `new`.
fn interrupted() -> (Origin, Folder) {
    let has_expired = Arc::new(AtomicBool::new(false));
    let expired = has_expired.clone();
    let origin = Origin::answering(move |request| {
        if !expired.load(SeqCst) {
            small(request).after(Duration::from_secs(30))
        } else if request.target.ends_with("=new") {
            small(request)
        } else {
            Reply::status(403)
        }
    })
    .start();
    let folder = with_rows(signed(&origin, "old", 0..2));
    let first = folder.spawn(&[GET_LIST, &["--shards"]].concat());
    wait_until("both rows are asked for", || origin.requests() == 2);
    signal(&first, Signal::INT);
    finish(first).exits(130);
    has_expired.store(true, SeqCst);
    (origin, folder)
}

/// An origin that suggests `paper.pdf` for every target under `/get`. The first of them is answered last.
pub(crate) fn origin_naming_files() -> Origin {
    Origin::answering(|request| {
        if request.path() != "/get" {
            return small(request);
        }
        let delay = Duration::from_millis(if request.target == "/get?id=1" { 300 } else { 0 });
        small(request).header("Content-Disposition", "attachment; filename=paper.pdf").after(delay)
    })
    .start()
}

/// A list of nine rows without names, which come to eight files.
pub(crate) fn with_clashing_names(origin: &Origin) -> Folder {
    let targets = "/a/x.csv /b/x.csv /b/X.CSV /a/x.csv /p.jpg?token=A /p.jpg?token=B /get?id=1 /get?id=2 /get?id=3";
    let folder = Folder::new();
    folder.write("list.csv", Vec::from_iter(targets.split(' ').map(|target| origin.url(target))).join("\n"));
    folder
}

fn signed(origin: &Origin, signature: &str, numbers: std::ops::Range<usize>) -> Vec<String> {
    numbers.map(|n| format!("f{n},{}", origin.url(&format!("/{n}?X-Amz-Signature={signature}")))).collect()
}

#[test]
fn an_unfinished_chunk_takes_the_fresh_signatures_of_its_list() {
    let (origin, folder) = interrupted();
    folder.write("list.csv", format!("name,url\n{}", signed(&origin, "new", 0..2).join("\n")));
    folder.get_list(&["--shards"]).succeeds();
    assert_eq!((folder.counts(), origin.count(403)), ([2, 2, 0, 0], 0));
}

#[test]
fn an_unfinished_chunk_waits_for_a_list_that_has_its_rows() {
    let (origin, folder) = interrupted();
    folder.write("list.csv", format!("name,url\n{}\nf0,{}", signed(&origin, "new", 5..6)[0], origin.url("/other")));
    folder.get_list(&["--shards"]).exits(1).says("Saved").says("an unfinished run has this name");
    assert_eq!((folder.counts(), origin.requests()), ([4, 1, 1, 2], 3));
}

#[test]
fn a_bad_row_counts_once_however_its_list_is_named() {
    let origin = Origin::answering(small).start();
    let folder = with_rows([format!("f,{},", origin.url("/0")), format!("../up,{},", origin.url("/1"))]);
    folder.get_list(&["--shards"]).exits(1);
    folder.haul(&["-i", "./list.csv", "-d", "out", "--shards"]).exits(1);
    assert_eq!(folder.counts(), [2, 1, 1, 0]);
}

#[test]
fn no_login_is_stored_from_any_column() {
    let origin = Origin::answering(small).start();
    let folder = Folder::new();
    let [good, bad] = ["//me:hunter2@", "//me:hunter2/x@"].map(|login| origin.url("/0").replace("//", login));
    folder.write("list.csv", format!("link,note\n{good},{good}\n{bad},a@b\n"));
    folder.get_list(&["--shards", "--template", "{link}"]).exits(1).says("not stored").never_says("hunter2");
    assert_eq!(folder.counts(), [2, 1, 1, 0]);
    folder.shell("grep -r hunter2 out").exits(1);
}

#[test]
fn a_folder_with_a_ledger_and_shards_shows_each_by_its_own_flag() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 3);
    folder.get_list(&["--shards"]).succeeds();
    folder.write("other.txt", origin.url("/other"));
    folder.haul(&["-i", "other.txt", "-d", "out"]).succeeds();
    let ledger = folder.haul(&["status", "-d", "out", "--json"]).succeeds().says("--to out");
    assert_eq!(ledger.json_lines()[0]["total"], 1);
    assert_eq!(folder.haul(&["status", "--to", "out", "--json"]).succeeds().json_lines()[0]["total"], 3);
    folder.haul(&["verify", "-d", "out"]).succeeds().says("Checked 1 file").says("--to out");
    folder.haul(&["verify", "--to", "out"]).succeeds().says("Checked 3 files");
}

#[test]
fn a_submit_refuses_what_needs_one_machine() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    for flag in ["--update", "--trust-server-names"] {
        let submit = ["submit", "-i", "list.csv", "--to", "out", "--queue", &origin.url("/1/work.fifo"), flag];
        folder.haul(&submit).exits(2).says(&format!("{flag} does not go with a queue"));
    }
    assert_eq!(origin.requests(), 0);
}

#[test]
fn a_mistyped_bucket_is_not_taken_for_a_folder() {
    let origin = Origin::answering(small).start();
    with_list(&origin, 1).haul(&["-i", "list.csv", "--to", "s3:/bucket"]).exits(2).says("s3://BUCKET");
}
