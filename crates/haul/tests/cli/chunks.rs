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
    let origin = Origin::answering(move |request| match expired.load(SeqCst) {
        true if request.target.ends_with("=new") => small(request),
        true => Reply::status(403),
        false => small(request).after(Duration::from_secs(30)),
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
    let (origin, folder) = (Origin::answering(small).start(), Folder::new());
    let [good, bad] = ["//me:hunter2@", "//me:hunter2/x@"].map(|login| origin.url("/0").replace("//", login));
    folder.write("list.csv", format!("link,note\n{good},{good}\n{bad},a@b\n"));
    folder.get_list(&["--shards", "--template", "{link}"]).exits(1).says("not stored").never_says("hunter2");
    assert_eq!(folder.counts(), [2, 1, 1, 0]);
    folder.shell("grep -r hunter2 out").exits(1);
}

#[test]
fn a_mistyped_bucket_is_not_taken_for_a_folder() {
    let origin = Origin::answering(small).start();
    with_list(&origin, 1).haul(&["-i", "list.csv", "--to", "s3:/bucket"]).exits(2).says("s3://BUCKET");
}
