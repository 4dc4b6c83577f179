//! The build for Windows, under Wine.

use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use haul_testkit::{Authority, Folder, KIB, MIB, Origin, Reply, content, wait_until};
use rustix::process::Signal;

use super::build::{Build, variable};
use crate::big_files::{OLD, slow};
use crate::run::*;

/// The codes for green and for clearing a line. Wine's console writes neither of its own accord.
const ANSI_CODES: [&str; 2] = ["\x1b[32m", "\x1b[2K"];

fn windows() -> Build {
    Build::run_by(&format!("'{}' '{}'", variable("HAUL_WINE"), variable("HAUL_WINDOWS")))
}

/// A path in `folder` as Windows spells it. Wine has the root as drive Z.
fn windows_path(folder: &Folder, name: &str) -> String {
    format!("Z:{}", folder.join(name).to_str().unwrap().replace('/', "\\"))
}

/// Serves each path with the number of its version, which the test can raise.
fn changing_origin() -> (Origin, Arc<AtomicUsize>) {
    let version = Arc::new(AtomicUsize::new(1));
    let served = version.clone();
    let origin = Origin::answering(move |request| {
        let version = served.load(SeqCst);
        Reply::version(request, format!("{} {version}", request.path()), version)
    });
    (origin.start(), version)
}

/// Fetches a small and a big file with one build, ends it midway with `ending`, and goes on with another.
fn assert_resumes(first: &Build, ending: Signal, second: &Build) -> Ended {
    let rate = Arc::new(AtomicUsize::new(64 * KIB));
    let served_rate = rate.clone();
    let origin = Origin::answering(move |request| match request.path() {
        "/big" => Reply::file(request, OLD.clone()).at_rate(served_rate.load(SeqCst)),
        _ => small(request),
    })
    .start();
    let folder = with_rows([format!("a/small,{},", origin.url("/small")), format!("a/big,{},", origin.url("/big"))]);
    let child = first.spawn(&folder, &[GET_LIST, &["--per-host", "4"]].concat());
    // Wine's locks and SQLite's own do not see each other, so the build that writes the ledger also reads it.
    wait_until("a part of the big file is recorded", || {
        let status = first.run(&folder, &["status", "-d", "out", "--json"]).json_lines();
        status.first().is_some_and(|status| status["done"] == 1 && status["partial_bytes"].as_u64() >= Some(MIB as u64))
    });
    signal(&child, ending);
    let ended = finish(child);
    assert!(!folder.join("out/a/big").exists());

    rate.store(100 * MIB, SeqCst);
    let asked_before = origin.requests();
    let sent_before = origin.sent();
    second.run(&folder, GET_LIST).succeeds();
    assert!(folder.read("out/a/big") == *OLD, "wrong bytes");
    assert!(origin.sent() - sent_before < OLD.len() - MIB / 2, "the file was fetched from its start");
    assert!(origin.log()[asked_before..].iter().all(|request| request.path() == "/big"));
    second.run(&folder, &["verify", "-d", "out"]).succeeds();
    ended
}

/// Starts a Windows program that keeps a file open, as its standard input, until the flag is cleared.
fn hold_open(folder: &Folder, name: &str, is_held: &Arc<AtomicBool>) -> (Child, Origin) {
    let is_held = is_held.clone();
    let has_started = folder.join("started");
    let origin = Origin::answering(move |request| {
        std::fs::write(&has_started, "").unwrap();
        wait_until("the file is let go", || !is_held.load(SeqCst));
        small(request)
    })
    .start();
    let script = format!("Z:{} {} -o NUL <{name}", variable("HAUL_WINDOWS").replace('/', "\\"), origin.url("/f"));
    let child = folder.command(&variable("HAUL_WINE"), &["cmd", "/c", &script]).spawn().unwrap();
    wait_until("the file is open", || folder.join("started").exists());
    (child, origin)
}

#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn a_list_is_fetched() {
    windows().assert_fetches_a_list();
}

#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn a_list_may_come_through_a_pipe() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 3);
    let haul = windows();
    folder.shell(&format!("cat list.csv | {} -i - -d out", haul.program)).succeeds();
    assert_has_small_files(&folder, 0..3);
}

#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn books_are_imported_through_the_server() {
    windows().assert_serves_an_import();
}

#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn a_slow_file_is_split_over_tls_and_nothing_is_left_behind() {
    let authority = Authority::new();
    let origin = Origin::answering(|request| slow(request).at_rate(256 * KIB)).secured_by(&authority).start();
    let folder = Folder::new();
    let output = windows_path(&folder, "out/big.bin");
    windows().run(&folder, &[&origin.url("/f"), "-o", &output, "--cacert", &authority.cacert()]).succeeds();
    assert!(folder.read("out/big.bin") == *OLD, "wrong bytes");
    assert!(origin.log().iter().filter(|request| request.first_byte() > 0).count() >= 3);
    assert_eq!(std::fs::read_dir(folder.join("out")).unwrap().count(), 1);
}

#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn a_killed_run_goes_on() {
    assert_eq!(assert_resumes(&windows(), Signal::KILL, &windows()).code, None);
}

#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn a_folder_goes_on_on_the_other_system() {
    let linux = Build::run_by(HAUL);
    assert_resumes(&linux, Signal::KILL, &windows());
    // Wine turns this signal into Ctrl-C.
    assert_resumes(&windows(), Signal::INT, &linux).exits(130).says("Interrupted");
}

#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn an_update_replaces_and_prunes_the_files_of_either_system() {
    for first in [windows(), Build::run_by(HAUL)] {
        let (origin, version) = changing_origin();
        let row = |name: &str| format!("{name},{}", origin.url(&format!("/{name}")));
        let folder = Folder::new();
        folder.write("list.csv", format!("name,url\n{}\n{}\n", row("a/stays"), row("b/goes")));
        first.run(&folder, GET_LIST).succeeds();
        let update = [GET_LIST, &["--update", "--prune", "--max-prune", "1"]].concat();
        windows().run(&folder, &update).succeeds().says("2 files up to date");

        version.store(2, SeqCst);
        folder.write("list.csv", format!("name,url\n{}\n", row("a/stays")));
        windows().run(&folder, &update).succeeds();
        assert_eq!(folder.names("out"), ["a/stays"]);
        assert_eq!(folder.read("out/a/stays"), b"/a/stays 2");
    }
}

#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn a_file_that_another_program_holds_fails_alone_and_stays_whole() {
    let (origin, version) = changing_origin();
    let folder = with_list(&origin, 2);
    let haul = windows();
    haul.run(&folder, GET_LIST).succeeds();
    version.store(2, SeqCst);
    let is_held = Arc::new(AtomicBool::new(true));
    let (holder, _holders_origin) = hold_open(&folder, r"out\f0", &is_held);
    let update = [GET_LIST, &["--update"]].concat();
    haul.run(&folder, &update).exits(1).says("another program has the file open");
    assert_eq!([folder.read("out/f0"), folder.read("out/f1")], [b"/0 1", b"/1 2"]);

    is_held.store(false, SeqCst);
    finish(holder).succeeds();
    haul.run(&folder, &update).succeeds();
    assert_eq!(folder.read("out/f0"), b"/0 2");
}

#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn paths_may_be_long_and_names_that_fold_are_kept_apart() {
    let origin = Origin::answering(small).start();
    let deep = ["d".repeat(100), "e".repeat(100), "f".repeat(100)].join("/");
    let rows = [
        (format!("{deep}/file"), "/0"),
        (String::new(), "/Read.me"),
        (String::new(), "/READ.ME"),
        ("nul".into(), "/3"),
    ];
    let folder = with_rows(rows.iter().map(|(name, target)| format!("{name},{},", origin.url(target))));
    let arguments = [&windows_path(&folder, "list.csv"), "-d", &windows_path(&folder, &deep)];
    windows().run(&folder, &[&["-i"], &arguments[..]].concat()).succeeds();

    let mut saved = Vec::from_iter(folder.names(&deep).iter().map(|name| folder.read(&format!("{deep}/{name}"))));
    let mut served = rows.map(|(_, target)| small_file(target));
    saved.sort();
    served.sort();
    assert!(saved == served, "{:?}", folder.names(&deep));
}

#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn two_runs_share_a_folder() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 300);
    let haul = windows();
    for run in [haul.spawn(&folder, GET_LIST), haul.spawn(&folder, GET_LIST)] {
        finish(run).succeeds();
    }
    assert_has_small_files(&folder, 0..300);
    assert_eq!(origin.requests(), 300);
}

#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn shards_are_packed_and_verified() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 30);
    let haul = windows();
    haul.run(&folder, &[GET_LIST, &["--shards", "--chunk", "10"]].concat()).succeeds();
    haul.run(&folder, &["verify", "-d", "out"]).succeeds().says("Checked 30 files");
}

#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn exec_takes_a_windows_path_and_gives_no_name_to_a_shell() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    let haul = windows();
    for command in ["cmd /c type {}", "powershell -Command Import-Thing -File {}", "wsl gzip {}"] {
        haul.run(&folder, &[GET_LIST, &["--exec", command]].concat()).exits(2).says("name as code");
    }
    folder.write("copies/other", "");
    haul.run(&folder, &[GET_LIST, &["--exec", r"C:\windows\system32\xcopy {} copies"]].concat()).succeeds();
    assert_eq!(folder.read("copies/f0"), small_file("/0"));
}

#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn a_large_file_keeps_its_bytes_while_the_old_one_is_held() {
    let large = bytes::Bytes::from(vec![7; 65 * MIB]);
    let served = large.clone();
    let origin = Origin::answering(move |request| Reply::file(request, served.clone()).at_rate(4 * MIB)).start();
    let folder = with_list(&origin, 1);
    folder.write("out/f0", "old");
    let is_held = Arc::new(AtomicBool::new(true));
    let (holder, _holders_origin) = hold_open(&folder, r"out\f0", &is_held);
    let haul = windows();
    let overwrite = [GET_LIST, &["--overwrite", "--per-host", "2"]].concat();
    haul.run(&folder, &overwrite).exits(3).says("another program has the file open");

    is_held.store(false, SeqCst);
    finish(holder).succeeds();
    let sent_before = origin.sent();
    haul.run(&folder, &overwrite).succeeds();
    assert!(folder.read("out/f0") == large, "wrong bytes");
    assert!(origin.sent() - sent_before < large.len() / 2, "the file was fetched from its start");
}

/// Wine's console takes such a code for text, and a bar with one would wrap and never be cleared.
#[test]
#[ignore = "needs Wine and a build for Windows; `scripts/test windows` runs it"]
fn the_bar_is_drawn_without_ansi_codes() {
    let origin = Origin::answering(|request| Reply::file(request, content("f", MIB)).at_rate(MIB / 2)).start();
    let haul = windows();
    let command = format!("stty columns 100 rows 20; '{}' {}", haul.program, origin.url("/f"));
    let folder = Folder::new();
    let ended = finish(folder.command("script", &["--return", "--command", &command, "screen"]).spawn().unwrap());
    let screen = ended.succeeds().text();
    assert!(screen.contains('━'), "{screen}");
    assert!(!ANSI_CODES.iter().any(|code| screen.contains(code)), "{screen}");
}
