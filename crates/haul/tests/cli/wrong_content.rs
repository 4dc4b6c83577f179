//! Web pages and stubs that come in place of a file.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use haul_testkit::{Folder, KIB, MIB, Origin, Reply, Request, books, sha256};

use crate::big_files::{OLD, fetches};
use crate::compression::gzip;
use crate::downloads::LOOPBACK;
use crate::run::*;
use crate::server::Server;
use crate::shards::samples;

const PAGE: &str = "<!DOCTYPE html>\n<html><head><title>Sign in</title></head><body></body></html>\n";
const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n";

pub(crate) fn page() -> Reply {
    Reply::new(200, PAGE).header("Content-Type", "text/html")
}

/// An origin that serves small files, and answers with `instead` while its switch is on.
pub(crate) fn lapsing(instead: fn(&Request) -> Reply) -> (Origin, Arc<AtomicBool>) {
    let has_lapsed = Arc::new(AtomicBool::new(false));
    let switch = has_lapsed.clone();
    let answer = move |request: &Request| if has_lapsed.load(SeqCst) { instead(request) } else { small(request) };
    (Origin::answering(answer).start(), switch)
}

fn listing(origin: &Origin, names: &[&str]) -> Folder {
    with_rows(names.iter().map(|name| format!("{name},{},", origin.url(&format!("/{name}")))))
}

#[test]
fn a_page_fails_in_place_of_another_kind_of_file_and_arrives_where_it_was_asked_for() {
    let origin = Origin::answering(|_| page()).start();
    let folder = listing(&origin, &["data.zip", "table.csv", "page.html", "about"]);
    folder.get_list(&[]).exits(1).says("2 of 4").says("a web page titled `Sign in`").says("--allow-html");
    assert_eq!((folder.names("out"), origin.requests()), (vec!["about".into(), "page.html".into()], 4));
    // A cause names no flag, since the server's pages and the library show it too.
    let report = folder.haul(&["report", "-d", "out", "--failed"]).never_says("--allow-html").text();
    assert_eq!(report.matches(",wrong_content,").count(), 2);

    folder.get_list(&["--allow-html"]).succeeds().never_says("warning");
    assert_eq!(folder.read("out/data.zip"), PAGE.as_bytes());
}

#[test]
fn the_bytes_decide_however_they_are_labelled_and_sent() {
    let origin = Origin::answering(|request| match request.path() {
        "/labelled.zip" => Reply::new(200, PAGE).header("Content-Type", "application/zip"),
        "/trickled.zip" => Reply::new(200, " ".repeat(2 * KIB) + PAGE).chunked().at_rate(8 * KIB),
        "/packed.tar.gz" => Reply::new(200, gzip(PAGE.as_bytes())).header("Content-Encoding", "gzip"),
        _ => small(request).header("Content-Type", "text/html"),
    })
    .start();
    let folder = listing(&origin, &["labelled.zip", "trickled.zip", "packed.tar.gz", "real.zip"]);
    folder.get_list(&[]).exits(1).says("3 of 4");
    assert_eq!(folder.names("out"), ["real.zip"]);
}

#[test]
fn a_matching_checksum_overrules_and_another_does_not_hide_what_came() {
    let origin = Origin::answering(|_| page()).start();
    let url = origin.url("/data.zip");
    let folder =
        with_rows([format!("a.zip,{url},{}", sha256(PAGE.as_bytes())), format!("b.zip,{url},{}", sha256(b""))]);
    folder.get_list(&[]).exits(1).says("a web page titled").never_says("warning");
    assert_eq!(folder.names("out"), ["a.zip"]);
}

#[test]
fn a_page_reaches_no_pipe_shard_or_server() {
    let origin = Origin::answering(|_| page()).start();
    let folder = listing(&origin, &["data.zip", "page.html"]);
    assert_eq!(folder.haul(&[&origin.url("/data.zip"), "-o", "-"]).exits(1).says("a web page").text(), "");
    assert_eq!(folder.haul(&[&origin.url("/about"), "-o", "-"]).succeeds().text(), PAGE);

    folder.get_list(&["--shards"]).exits(1).says("a web page");
    assert_eq!(samples(&folder), [("page.html".into(), PAGE.into())]);
    folder.get_list(&["--shards", "--allow-html"]).succeeds();
    assert_eq!(samples(&folder).len(), 2);

    let library = books::open_library();
    let server = Server::start(&library, &LOOPBACK, &[]);
    let user = server.user("user");
    let job = user.upload("/downloads", [origin.url("/data.zip"), origin.url("/page.html")]);
    assert_eq!(user.finished(&job), [2, 1, 1, 0]);
}

#[test]
fn a_failed_update_keeps_the_files_and_they_still_verify() {
    let (origin, has_lapsed) = lapsing(|_| page());
    let names = ["a.zip", "no-extension"];
    let folder = listing(&origin, &names);
    folder.get_list(&[]).succeeds();
    has_lapsed.store(true, SeqCst);
    for flags in [&["--update"][..], &["--update"], &[]] {
        folder.get_list(flags).exits(1).says("2 of 2").says("a web page");
        assert!(names.iter().all(|name| folder.read(&format!("out/{name}")) == small_file(&format!("/{name}"))));
        folder.haul(&["verify", "-d", "out"]).succeeds().says("Checked 2 files").says("2 files could not be updated");
    }
    assert_eq!(folder.counts(), [2, 0, 2, 0]);
    assert!(folder.haul(&["status", "-d", "out"]).text().contains("still there for 2 failed items"));

    folder.write("out/a.zip", [0; 2 * KIB]);
    std::fs::remove_file(folder.join("out/no-extension")).unwrap();
    folder.haul(&["verify", "-d", "out"]).exits(1).says("a.zip: the file's bytes have changed").says("lacks 1 item");
    has_lapsed.store(false, SeqCst);
    folder.haul(&["verify", "-d", "out", "--repair"]).says("Repaired 1 file");
    folder.get_list(&["--update"]).succeeds();
    folder.haul(&["verify", "-d", "out"]).succeeds().never_says("warning");
}

#[test]
fn a_pointer_is_saved_with_a_warning_and_replaces_no_file() {
    let (origin, has_lapsed) = lapsing(|_| Reply::new(200, LFS_POINTER));
    let folder = listing(&origin, &["model.bin"]);
    folder.get_list(&[]).succeeds();
    has_lapsed.store(true, SeqCst);
    folder.get_list(&["--update"]).exits(1).says("a Git LFS pointer");
    assert_eq!(folder.read("out/model.bin"), small_file("/model.bin"));
    folder.haul(&[&origin.url("/new.bin")]).succeeds().says("warning: new.bin is a Git LFS pointer");
}

#[test]
fn a_page_in_the_middle_of_a_download_costs_none_of_its_bytes() {
    let is_signed_in = Arc::new(AtomicBool::new(false));
    let switch = is_signed_in.clone();
    let origin = Origin::answering(move |request| match request.nth {
        0 => Reply::file(request, OLD.clone()).cut_after(MIB),
        _ if is_signed_in.load(SeqCst) => Reply::file(request, OLD.clone()),
        _ => page(),
    })
    .start();
    let folder = listing(&origin, &["big"]);
    folder.get_list(&[]).exits(1).says("a web page");
    switch.store(true, SeqCst);
    let asked = origin.requests();
    folder.get_list(&[]).succeeds();
    assert!(folder.read("out/big") == *OLD && origin.log()[asked].first_byte() > 0);
}

#[test]
fn a_page_that_answers_only_ranges_or_an_expired_link_is_got_round() {
    fetches(&OLD, &[], |request| match request.range() {
        Some(_) => page(),
        None => Reply::file(request, OLD.clone()).cut_after(if request.nth == 0 { MIB } else { usize::MAX }),
    });
    fetches(&OLD, &[], |request| match (request.path(), request.nth) {
        ("/f", nth) => Reply::redirect(&format!("/signed-{nth}")),
        ("/signed-0", 1) => Reply::file(request, OLD.clone()).cut_after(MIB),
        ("/signed-0", _) => page(),
        _ => Reply::file(request, OLD.clone()),
    });
}

#[test]
fn a_mirror_that_sends_a_page_is_dropped() {
    let origin = Origin::answering(|request| if request.host == 0 { page() } else { small(request) }).hosts(2).start();
    let folder = Folder::new();
    folder.write("list.csv", format!("{}\t{}\n  out=a.zip\n", origin.url_at(0, "/a"), origin.url_at(1, "/a")));
    folder.get_list(&[]).succeeds();
    assert_eq!(folder.read("out/a.zip"), small_file("/a"));
}
