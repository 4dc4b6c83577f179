//! `haul get --to s3://…`.

use std::process::Child;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use haul_testkit::{Folder, MIB, Origin, Relay, Reply, S3, aws_variables, content, sha256, wait_until};
use rustix::process::Signal;

use crate::run::*;

const GET: &[&str] = &["get", "-i", "list.csv", "--to", "s3://bucket/run"];

fn spawn(folder: &Folder, port: u16, arguments: &[&[&str]]) -> Child {
    folder.command(HAUL, &arguments.concat()).envs(aws_variables(port)).env("TMPDIR", folder.path()).spawn().unwrap()
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn an_object_appears_only_when_it_is_whole_verified_and_in_nobody_s_way() {
    let (s3, big) = (S3::start(), Bytes::from(content("big", 70 * MIB + 1)));
    let served = big.clone();
    let origin =
        Origin::answering(
            move |request| if request.path() == "/big" { Reply::file(request, served.clone()) } else { small(request) },
        )
        .start();
    let (wrong, odd) = (sha256(b"other"), "a b/ü+%20#&=[1]~.txt");
    let rows = [
        ("big", "/big", &*sha256(&big)),
        ("bad-big", "/big", &wrong),
        ("bad", "/0", &wrong),
        (odd, "/1", ""),
        ("taken", "/2", ""),
        ("same", "/3", ""),
    ];
    let folder = with_rows(rows.map(|(name, path, sum)| format!("{name},{},{sum}", origin.url(path))));
    s3.put("run/taken", b"mine");
    s3.put("run/same", &small_file("/3"));

    // No local file may grow to the big one's size.
    let limited = folder
        .command("sh", &["-c", "ulimit -f 40000; exec \"$@\"", "sh", HAUL])
        .args(GET)
        .envs(aws_variables(s3.port()))
        .spawn();
    finish(limited.unwrap()).exits(1).says("3 of 6 items failed").says("--overwrite");
    assert!(s3.get("run/big").unwrap() == big);
    let others = ["bad-big", "bad", odd, "taken"].map(|name| s3.get(&format!("run/{name}")));
    assert_eq!((others, s3.open_uploads()), ([None, None, Some(small_file("/1")), Some(b"mine".into())], 0));

    let before = origin.requests();
    folder.write("list.csv", format!("name,url\ntaken,{}\nbig,{}\n", origin.url("/2"), origin.url("/big")));
    finish(spawn(&folder, s3.port(), &[GET, &["--overwrite"]])).succeeds();
    assert_eq!((s3.get("run/taken"), origin.requests()), (Some(small_file("/2")), before + 1));
    let status =
        finish(spawn(&folder, s3.port(), &[&["status", "--to", "s3://bucket/run", "--json"]])).json_lines().remove(0);
    assert_eq!([&status["total"], &status["done"], &status["failed"]], [6, 4, 2]);
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn an_object_that_appears_during_an_upload_in_parts_stays() {
    let (s3, big) = (Arc::new(S3::start()), Bytes::from(content("big", 20 * MIB)));
    let other_writer = s3.clone();
    let origin = Origin::answering(move |request| {
        // The first request only shows that the file is big.
        if request.nth == 1 {
            other_writer.put("run/f0", b"mine");
        }
        Reply::file(request, big.clone())
    })
    .start();
    finish(spawn(&with_list(&origin, 1), s3.port(), &[GET])).exits(1).says("--overwrite");
    assert_eq!((s3.get("run/f0"), s3.open_uploads()), (Some(b"mine".into()), 0));
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn a_finished_name_takes_another_url_with_overwrite() {
    let (s3, origin) = (S3::start(), Origin::answering(small).start());
    let folder = with_list(&origin, 1);
    finish(spawn(&folder, s3.port(), &[GET])).succeeds();
    folder.write("list.csv", format!("name,url\nf0,{}", origin.url("/1")));
    finish(spawn(&folder, s3.port(), &[GET])).exits(1).says("--overwrite");
    finish(spawn(&folder, s3.port(), &[GET, &["--overwrite"]])).succeeds().says("Saved 1 file");
    let status = finish(spawn(&folder, s3.port(), &[&["status", "--to", "s3://bucket/run", "--json"]])).json_lines();
    assert_eq!((s3.get("run/f0"), status[0]["total"].as_u64()), (Some(small_file("/1")), Some(1)));
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn a_run_outlasts_an_outage_and_goes_on_after_an_interruption() {
    let (s3, origin) =
        (S3::start(), Origin::answering(|request| small(request).after(Duration::from_millis(40))).start());
    let (relay, folder) = (Relay::start(s3.port(), Duration::ZERO), with_list(&origin, 300));
    let first = spawn(&folder, relay.port(), &[GET, &["--per-host", "2"]]);
    wait_until("some objects are there", || s3.get("run/f60").is_some());
    signal(&first, Signal::INT);
    finish(first).exits(130);

    let (before, second) =
        (origin.requests(), spawn(&folder, relay.port(), &[GET, &["--per-host", "2", "--chunk", "50"]]));
    wait_until("the second run is at work", || origin.requests() > before + 20);
    relay.set_cut(true);
    std::thread::sleep(Duration::from_secs(8));
    relay.set_cut(false);
    finish(second).succeeds();
    assert!((0..300).all(|n| s3.get(&format!("run/f{n}")) == Some(small_file(&format!("/{n}")))));
    assert!(origin.log()[before..].iter().all(|request| request.path() != "/60"));
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn a_wrong_bucket_is_told_before_anything_is_fetched() {
    let (s3, origin) = (S3::start(), Origin::answering(small).start());
    let arguments = ["-i", "list.csv", "--to", "s3://other/run"];
    finish(spawn(&with_list(&origin, 1), s3.port(), &[&arguments])).exits(2).says("no such bucket");
    assert_eq!(origin.requests(), 0);
}

#[test]
#[ignore = "needs SeaweedFS; scripts/test runs it"]
fn a_wrong_signature_is_told_before_anything_is_fetched() {
    let (s3, origin) = (S3::start(), Origin::answering(small).start());
    let folder = with_list(&origin, 1);
    let with = |name, value| {
        finish(folder.command(HAUL, GET).envs(aws_variables(s3.port())).env(name, value).spawn().unwrap())
    };
    with("AWS_SECRET_ACCESS_KEY", "hunter2").exits(2).says("the secret key is wrong").never_says("hunter2");
    with("AWS_ACCESS_KEY_ID", "nobody").exits(2).says("the access key is not known");
    assert_eq!(origin.requests(), 0);
}
