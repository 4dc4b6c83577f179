//! `haul get --to s3://…`.

use std::io::{BufRead, BufReader};
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use haul_testkit::{Folder, KIB, MIB, Origin, Relay, Reply, S3, aws_variables, content, sha256, wait_until};
use rustix::process::Signal;

use crate::chunks::{origin_naming_files, with_clashing_names};
use crate::run::*;
use crate::wrong_content::{lapsing, page};

const GET: &[&str] = &["get", "-i", "list.csv", "--to", "s3://bucket/run"];
const VERIFY: &[&str] = &["verify", "--to", "s3://bucket/run"];

fn spawn(folder: &Folder, port: u16, arguments: &[&[&str]]) -> Child {
    folder.command(HAUL, &arguments.concat()).envs(aws_variables(port)).env("TMPDIR", folder.path()).spawn().unwrap()
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn an_object_appears_only_when_it_is_whole_verified_and_in_nobody_s_way() {
    let s3 = S3::start();
    let big = Bytes::from(content("big", 70 * MIB + 1));
    let served = big.clone();
    let origin =
        Origin::answering(
            move |request| if request.path() == "/big" { Reply::file(request, served.clone()) } else { small(request) },
        )
        .start();
    let wrong = sha256(b"other");
    let odd = "a b/ü+%20#&=[1]~.txt";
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
    let s3 = Arc::new(S3::start());
    let big = Bytes::from(content("big", 20 * MIB));
    let other_writer = s3.clone();
    let origin = Origin::answering(move |request| {
        if request.nth == 0 {
            return Reply::file(request, big.clone()).cut_after(12 * MIB);
        }
        wait_until("the upload has begun", || other_writer.open_uploads() == 1);
        other_writer.put("run/f0", b"mine");
        Reply::file(request, big.clone())
    })
    .start();
    finish(spawn(&with_list(&origin, 1), s3.port(), &[GET, &["--per-host", "1"]])).exits(1).says("--overwrite");
    assert_eq!((s3.get("run/f0"), s3.open_uploads()), (Some(b"mine".into()), 0));
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn a_finished_name_takes_another_url_with_overwrite() {
    let s3 = S3::start();
    let origin = Origin::answering(small).start();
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
    let s3 = S3::start();
    let origin = Origin::answering(|request| small(request).after(Duration::from_millis(40))).start();
    let relay = Relay::start(s3.port(), Duration::ZERO);
    let folder = with_list(&origin, 300);
    let first = spawn(&folder, relay.port(), &[GET, &["--per-host", "2"]]);
    wait_until("some objects are there", || s3.get("run/f60").is_some());
    signal(&first, Signal::INT);
    finish(first).exits(130);

    let before = origin.requests();
    let mut second = spawn(&folder, relay.port(), &[GET, &["--per-host", "2", "--chunk", "50"]]);
    let mut said = BufReader::new(second.stderr.take().unwrap()).lines().map(Result::unwrap);
    wait_until("the second run is at work", || origin.requests() > before + 20);
    relay.cut();
    assert!(said.any(|line| line.contains("trying again until it is back")));
    relay.restore();
    assert!(said.any(|line| line.contains("s3://bucket/run is back")));
    finish(second).succeeds();
    assert!((0..300).all(|n| s3.get(&format!("run/f{n}")) == Some(small_file(&format!("/{n}")))));
    assert!(origin.log()[before..].iter().all(|request| request.path() != "/60"));
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn a_bucket_gets_the_names_that_a_folder_gets() {
    let s3 = S3::start();
    let origin = origin_naming_files();
    let folder = with_clashing_names(&origin);
    folder.get_list(&[]).succeeds();
    assert_eq!(folder.names("out").len(), 8);
    assert_eq!(folder.read("out/paper.pdf"), small_file("/get?id=1"));

    let flags = ["--chunk", "7", "--trust-server-names"];
    finish(spawn(&folder, s3.port(), &[GET, &flags])).succeeds();
    for name in folder.names("out") {
        assert!(s3.get(&format!("run/{name}")) == Some(folder.read(&format!("out/{name}"))), "{name} differs");
    }
    let before = origin.requests();
    finish(spawn(&folder, s3.port(), &[GET, &flags])).succeeds().says("Nothing new: 8 files");
    assert_eq!(origin.requests(), before);
    finish(spawn(&folder, s3.port(), &[VERIFY])).succeeds();

    finish(spawn(&folder, s3.port(), &[&["-i", "list.csv", "--to", "s3://bucket/wary"]])).succeeds();
    assert_eq!(s3.get("wary/get"), Some(small_file("/get?id=1")));
    assert_eq!(s3.get("wary/paper.pdf"), None);
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn an_update_replaces_what_has_changed_or_is_gone_and_nothing_else() {
    let s3 = S3::start();
    let version = Arc::new(AtomicUsize::new(1));
    let served = version.clone();
    let big = |version: usize| Bytes::from(content(&version.to_string(), 17 * MIB));
    let origin = Origin::answering(move |request| match (request.path(), served.load(SeqCst)) {
        ("/0", version) => Reply::version(request, big(version), version),
        ("/1", version) => Reply::version(request, content("changing", version), version),
        _ => small(request),
    })
    .start();
    let folder = with_list(&origin, 6);
    let update = || finish(spawn(&folder, s3.port(), &[GET, &["--update", "--chunk", "4"]]));
    update().succeeds().says("Saved 6 files");
    update().succeeds().says("Nothing new: 6 files up to date");
    assert_eq!(origin.count(304), 6);
    let second_round = format!("run/.haul/fleet/chunks/000000001/report.1.2.0.{}.jsonl", 4 * KIB);
    assert!(s3.get(&second_round).is_none() && s3.get(&second_round.replace("report.1", "report.0")).is_some());

    version.store(2, SeqCst);
    s3.delete("run/f2");
    update().succeeds().says("Saved 3 files");
    assert!(s3.get("run/f0").unwrap() == big(2));
    assert_eq!([s3.get("run/f1"), s3.get("run/f2")], [Some(content("changing", 2)), Some(small_file("/2"))]);
    finish(spawn(&folder, s3.port(), &[VERIFY])).succeeds().says("Checked 6 files").never_says("only the length");

    // A new URL replaces haul's own object, and nothing replaces a stranger's.
    s3.put("run/f5", b"mine");
    folder.write("list.csv", format!("name,url\nf4,{}\nf5,{}\n", origin.url("/moved"), origin.url("/5")));
    update().exits(1).says("1 of 2 items failed").says("--overwrite");
    assert_eq!([s3.get("run/f4"), s3.get("run/f5")], [Some(small_file("/moved")), Some(b"mine".into())]);
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn verify_finds_objects_that_are_gone_or_changed_and_repair_fetches_only_those() {
    let s3 = S3::start();
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 10);
    finish(spawn(&folder, s3.port(), &[GET, &["--chunk", "4"]])).succeeds();
    s3.delete("run/f1");
    s3.put("run/f2", b"short");
    s3.put("run/f9", &small_file("/other"));
    let found = finish(spawn(&folder, s3.port(), &[VERIFY])).exits(1).says("3 damaged or missing");
    found.says("f1: the file is missing").says("f2: the file has 5 bytes").says("f9: the file's bytes have changed");

    finish(spawn(&folder, s3.port(), &[VERIFY, &["--repair"]])).succeeds().says("Repaired 3 files");
    assert!((0..10).all(|n| s3.get(&format!("run/f{n}")) == Some(small_file(&format!("/{n}")))));
    assert_eq!(origin.requests(), 13);
    finish(spawn(&folder, s3.port(), &[VERIFY])).succeeds();
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn a_big_file_without_ranges_is_asked_for_once_as_an_object_or_a_sample() {
    let s3 = S3::start();
    let big = Bytes::from(content("big", 30 * MIB));
    let served = big.clone();
    let origin = Origin::answering(move |_| Reply::new(200, served.clone()).chunked()).start();
    let folder = with_list(&origin, 1);
    finish(spawn(&folder, s3.port(), &[GET])).succeeds();
    assert!(s3.get("run/f0").unwrap() == big);
    finish(spawn(&folder, s3.port(), &[&["-i", "list.csv", "--to", "s3://bucket/packed", "--shards"]])).succeeds();
    assert!(s3.get("packed/shard-000000.tar").unwrap()[512..].starts_with(&big));
    assert_eq!(origin.requests(), 2);
    finish(spawn(&folder, s3.port(), &[&["verify", "--to", "s3://bucket/packed"]])).succeeds();
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn two_runs_at_once_both_end_well_with_each_row_there_once() {
    let s3 = S3::start();
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 60);
    for layout in [&["--to", "s3://bucket/files"][..], &["--to", "s3://bucket/packed", "--shards"]] {
        let get = [&["get", "-i", "list.csv", "--chunk", "15"], layout];
        for run in [(); 2].map(|()| spawn(&folder, s3.port(), &get)) {
            finish(run).succeeds();
        }
        finish(spawn(&folder, s3.port(), &get)).succeeds().says("Nothing new: 60 files");
        finish(spawn(&folder, s3.port(), &[&["verify"], &layout[..2]])).succeeds().says("Checked 60 files");
    }
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn a_wrong_bucket_is_told_before_anything_is_fetched() {
    let s3 = S3::start();
    let origin = Origin::answering(small).start();
    let arguments = ["-i", "list.csv", "--to", "s3://other/run"];
    finish(spawn(&with_list(&origin, 1), s3.port(), &[&arguments])).exits(2).says("no such bucket");
    assert_eq!(origin.requests(), 0);
}

#[test]
#[ignore = "needs SeaweedFS; scripts/test runs it"]
fn a_wrong_signature_is_told_before_anything_is_fetched() {
    let s3 = S3::start();
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    let with = |name, value| {
        finish(folder.command(HAUL, GET).envs(aws_variables(s3.port())).env(name, value).spawn().unwrap())
    };
    with("AWS_SECRET_ACCESS_KEY", "hunter2").exits(2).says("the secret key is wrong").never_says("hunter2");
    with("AWS_ACCESS_KEY_ID", "nobody").exits(2).says("the access key is not known");
    assert_eq!(origin.requests(), 0);
}

#[test]
#[ignore = "needs an S3 server; scripts/test runs it"]
fn a_failed_update_keeps_the_objects_and_they_still_verify() {
    let s3 = S3::start();
    let (origin, has_lapsed) = lapsing(|_| page());
    let folder = with_rows(["a.zip", "b"].map(|name| format!("{name},{},", origin.url(&format!("/{name}")))));
    let haul = |arguments: &[&[&str]]| finish(spawn(&folder, s3.port(), arguments));
    haul(&[GET]).succeeds();
    has_lapsed.store(true, SeqCst);
    for _ in 0..2 {
        haul(&[GET, &["--update"]]).exits(1).says("2 of 2").says("a web page");
        assert_eq!([s3.get("run/a.zip"), s3.get("run/b")], [Some(small_file("/a.zip")), Some(small_file("/b"))]);
        haul(&[VERIFY]).succeeds().says("Checked 2 files").says("2 files could not be updated");
        let status = haul(&[&["status", "--to", "s3://bucket/run", "--json"]]).json_lines().remove(0);
        assert_eq!([&status["total"], &status["failed"], &status["failed_updates"]], [2; 3]);
    }
    has_lapsed.store(false, SeqCst);
    haul(&[GET, &["--update"]]).succeeds();
    haul(&[VERIFY]).succeeds().never_says("warning");
}
