//! `--max-time` against a body that never ends. The limits' arithmetic is tested in haul-core, on made-up time.

use haul_testkit::{Body, Folder, MIB, Origin, Reply, S3, aws_variables};

use crate::run::*;

/// It is far above what a small file takes on a busy machine.
pub(crate) const MAX_TIME: [&str; 2] = ["--max-time", "3s"];

/// A list of ten small files, but for `f9`, which never ends.
pub(crate) fn with_endless_item() -> (Origin, Folder) {
    let origin = Origin::answering(|request| match request.path() {
        "/9" => Reply::new(200, Body::Sparse(1 << 40)).chunked().at_rate(MIB),
        _ => small(request),
    })
    .start();
    let folder = with_list(&origin, 10);
    (origin, folder)
}

#[test]
fn an_endless_body_fails_alone_in_a_folder_and_leaves_no_part() {
    let (_origin, folder) = with_endless_item();
    let ended = folder.get_list(&[&MAX_TIME[..], &["--json"]].concat()).exits(1).says("--max-time (3s)");
    assert!(ended.json_lines().iter().any(|event| event["cause_code"] == "too_slow"));
    assert_has_small_files(&folder, 0..9);
    assert!(!folder.join("out/.haul/parts").exists());
}

#[test]
fn an_endless_body_fails_alone_in_shards() {
    let (_origin, folder) = with_endless_item();
    folder.get_list(&[&MAX_TIME[..], &["--shards"]].concat()).exits(1).says("--max-time");
    assert_eq!(folder.counts(), [10, 9, 1, 0]);
}

#[test]
fn an_endless_body_ends_a_pipe() {
    let (origin, folder) = with_endless_item();
    let ended = folder.haul(&[&MAX_TIME[..], &[&origin.url("/9"), "-o", "-"]].concat());
    ended.exits(1).says("--max-time").says("is not whole");
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn an_endless_body_fails_alone_in_a_bucket() {
    let s3 = S3::start();
    let (_origin, folder) = with_endless_item();
    let mut get = folder.command(HAUL, &["get", "-i", "list.csv", "--to", "s3://bucket/run"]);
    finish(get.args(MAX_TIME).envs(aws_variables(s3.port())).spawn().unwrap()).exits(1).says("1 of 10 items failed");
    assert_eq!(s3.get("run/f8"), Some(small_file("/8")));
    assert_eq!((s3.get("run/f9"), s3.open_uploads()), (None, 0));
}
