//! Buckets in stores that fail requests, refuse keys, or lack a part of S3.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use haul_testkit::{Conditions, FakeS3, Folder, MIB, Origin, Reply, Request, aws_variables, content};

use crate::run::*;

fn get(folder: &Folder, s3: &FakeS3, flags: &[&str]) -> Ended {
    let mut command = folder.command(HAUL, &["get", "-i", "list.csv", "--to", "s3://bucket/run"]);
    finish(command.args(flags).envs(aws_variables(s3.origin.port())).spawn().unwrap())
}

fn is_put_of(request: &Request, name: &str) -> bool {
    request.method == "PUT" && request.path() == format!("/bucket/run/{name}")
}

#[test]
fn a_timeout_or_a_conflict_at_the_store_is_retried() {
    let origin = Origin::answering(small).start();
    for (status, code) in
        [(400, "RequestTimeout"), (409, "ConditionalRequestConflict"), (409, "OperationAborted"), (409, "Conflict")]
    {
        let puts = AtomicUsize::new(0);
        let s3 = FakeS3::start(Conditions::Honoured, move |request| {
            (is_put_of(request, "f0") && puts.fetch_add(1, SeqCst) < 2).then(|| FakeS3::error(status, code))
        });
        get(&with_list(&origin, 1), &s3, &[]).succeeds().never_says("warning");
        assert_eq!((s3.get("run/f0"), s3.origin.count(status)), (Some(small_file("/0")), 2), "{code}");
    }
}

#[test]
fn a_key_that_the_store_refuses_fails_alone_and_is_retried_by_the_next_run() {
    let origin = Origin::answering(small).start();
    for (status, code) in [(403, "AccessDenied"), (400, "InvalidArgument"), (400, "KeyTooLongError")] {
        let is_refused = Arc::new(AtomicBool::new(true));
        let refuses = is_refused.clone();
        let s3 = FakeS3::start(Conditions::Honoured, move |request| {
            (request.path() == "/bucket/run/f1" && refuses.load(SeqCst)).then(|| FakeS3::error(status, code))
        });
        let folder = with_list(&origin, 4);
        get(&folder, &s3, &[]).exits(1).says("1 of 4 items failed").says("list.csv:3");
        assert_eq!([0, 1, 2, 3].map(|n| s3.get(&format!("run/f{n}")).is_some()), [true, false, true, true], "{code}");
        is_refused.store(false, SeqCst);
        get(&folder, &s3, &[]).succeeds().says("Saved 1 file");
    }
}

#[test]
fn a_store_that_begins_to_refuse_every_key_stops_the_run_and_fails_no_item() {
    let origin = Origin::answering(small).start();
    let is_revoked = AtomicBool::new(false);
    let s3 = FakeS3::start(Conditions::Honoured, move |request| {
        is_revoked.fetch_or(is_put_of(request, "f0"), SeqCst);
        is_revoked.load(SeqCst).then(|| FakeS3::error(403, "AccessDenied"))
    });
    let ended = get(&with_list(&origin, 1), &s3, &[]).says("access is denied").never_says("for this object");
    assert!(matches!(ended.code, Some(2 | 3)), "{}", ended.stderr);
}

#[test]
fn a_store_without_conditional_writes_keeps_what_haul_did_not_write() {
    let big = Bytes::from(content("big", 17 * MIB));
    let served = big.clone();
    let origin = Origin::answering(move |request| match request.path() {
        "/0" | "/1" => Reply::file(request, served.clone()),
        _ => small(request),
    })
    .start();
    for conditions in [Conditions::Ignored, Conditions::NotImplemented] {
        let s3 = FakeS3::start(conditions, |_| None);
        s3.put("run/f1", b"mine");
        s3.put("run/f3", b"mine");
        let folder = with_list(&origin, 4);
        get(&folder, &s3, &[]).exits(1).says("2 of 4 items failed").says("no conditional writes");
        assert!(s3.get("run/f0").unwrap() == big);
        let others = ["run/f1", "run/f2", "run/f3"].map(|key| s3.get(key).unwrap());
        assert!(others == [b"mine".into(), small_file("/2"), b"mine".into()], "{conditions:?}");
        get(&folder, &s3, &["--overwrite"]).succeeds();
        assert_eq!(s3.get("run/f3"), Some(small_file("/3")));
    }
}

#[test]
fn a_file_of_unknown_length_and_a_shard_go_up_in_equal_parts() {
    let big = Bytes::from(content("big", 25 * MIB + 1));
    let served = big.clone();
    let origin = Origin::answering(move |_| Reply::new(200, served.clone()).chunked()).start();
    for (flags, key, start) in [(&[][..], "run/f0", 0), (&["--shards"], "run/shard-000000.tar", 512)] {
        let s3 = FakeS3::start(Conditions::Honoured, |_| None);
        get(&with_list(&origin, 1), &s3, flags).succeeds();
        assert!(s3.get(key).unwrap()[start..].starts_with(&big));
        assert_eq!(s3.origin.log().iter().filter(|request| request.target.contains("partNumber")).count(), 4);
    }
}
