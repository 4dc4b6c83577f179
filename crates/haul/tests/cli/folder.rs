//! What is already in the folder: finished files, strangers' files and older versions.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use haul_testkit::{Folder, KIB, Origin, Reply, content, sha256, wait_until};

use crate::run::*;

#[test]
fn a_rerun_asks_only_for_what_failed_or_was_deleted() {
    let origin =
        Origin::answering(
            |request| if request.path() == "/3" && request.nth < 20 { Reply::status(404) } else { small(request) },
        )
        .start();
    let folder = with_list(&origin, 20);
    folder.get_list(&[]).exits(1);
    fs::remove_file(folder.join("out/f9")).unwrap();
    folder.get_list(&[]).succeeds().says("Saved 2 files").says("18 already there");
    folder.get_list(&[]).succeeds().says("Nothing new");
    assert_has_small_files(&folder, 0..20);
    assert_eq!(origin.requests(), 22);
}

#[test]
fn a_strangers_file_counts_if_it_matches_and_is_otherwise_left_alone() {
    let origin = Origin::answering(small).start();
    let row = |n: usize, sum: &str| format!("f{n},{},{sum}", origin.url(&format!("/{n}")));
    let folder =
        with_rows([row(0, ""), row(1, ""), row(2, &sha256(&small_file("/2"))), row(3, &sha256(&small_file("/3")))]);
    let strangers = [small_file("/0"), b"mine".into(), small_file("/2"), content("same length", 2 * KIB)];
    strangers.iter().enumerate().for_each(|(n, bytes)| folder.write(&format!("out/f{n}"), bytes));

    folder.get_list(&[]).exits(1).says("2 of 4").says("list.csv:3").says("list.csv:5").says("--overwrite");
    assert!(strangers.iter().enumerate().all(|(n, bytes)| folder.read(&format!("out/f{n}")) == *bytes));
    folder.get_list(&["--overwrite"]).succeeds();
    assert_has_small_files(&folder, 0..4);
}

#[test]
fn a_finished_file_that_the_user_has_edited_is_not_replaced() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 1);
    folder.get_list(&[]).succeeds();
    folder.write("out/f0", "edited");
    for flags in [&[][..], &["--update"]] {
        folder.get_list(flags).exits(1).says("--overwrite");
        assert_eq!(folder.read("out/f0"), b"edited");
    }
}

#[test]
fn a_list_may_replace_its_own_file_and_not_another_lists() {
    let origin = Origin::answering(|request| Reply::file(request, request.target.clone())).start();
    let folder = with_rows([format!("f,{},", origin.url("/first"))]);
    folder.get_list(&[]).succeeds();
    folder.write("list.csv", format!("name,url\nf,{}", origin.url("/corrected")));
    folder.get_list(&[]).succeeds();
    folder.write("other.csv", format!("name,url\nf,{}", origin.url("/different")));
    folder.haul(&["-i", "other.csv", "-d", "out"]).exits(1).says("--overwrite");
    assert_eq!(folder.read("out/f"), b"/corrected");
}

#[test]
fn an_update_replaces_only_what_changed_and_files_keep_the_servers_time() {
    let version = Arc::new(AtomicUsize::new(1));
    let current = version.clone();
    let origin = Origin::answering(move |request| match (request.path(), current.load(SeqCst)) {
        ("/1", 2) => Reply::version(request, content("changed", 2 * KIB), 2),
        _ => small(request),
    })
    .start();
    let folder = with_list(&origin, 5);
    folder.get_list(&[]).succeeds();
    let stamp = |name: &str| fs::metadata(folder.join(name)).map(|file| (file.ino(), file.mtime())).unwrap();
    let untouched = stamp("out/f0");
    version.store(2, SeqCst);
    folder.get_list(&["--update"]).succeeds().says("Saved 1 file").says("4 up to date");
    assert_eq!(
        (origin.count(304), stamp("out/f0"), untouched.1, stamp("out/f1").1),
        (4, untouched, 1_735_689_600, 1_735_776_000)
    );
    assert_eq!(folder.read("out/f1"), content("changed", 2 * KIB));
}

#[test]
fn links_in_the_folder_lead_nothing_out_of_it() {
    let origin = Origin::answering(small).start();
    let folder = with_rows(["dir/a", "dir/deeper/b", "file"].map(|name| format!("{name},{},", origin.url("/f"))));
    folder.write("outside/precious", "mine");
    fs::create_dir(folder.join("out")).unwrap();
    symlink("../outside", folder.join("out/dir")).unwrap();
    symlink("../outside/precious", folder.join("out/file")).unwrap();
    folder.get_list(&[]).exits(1).says("3 of 3").says("leaves the folder");
    folder.get_list(&["--overwrite"]).exits(1).says("2 of 3");
    assert_eq!((folder.names("outside"), folder.read("outside/precious")), (vec!["precious".into()], b"mine".into()));
}

#[test]
fn the_ledger_can_lie_elsewhere_and_only_its_owner_reads_it() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 3);
    for _ in 0..2 {
        folder.get_list(&["--state", "state"]).succeeds();
    }
    assert_eq!((origin.requests(), folder.join("out/.haul").exists()), (3, false));
    assert_eq!(fs::metadata(folder.join("state/ledger.sqlite")).unwrap().permissions().mode() & 0o077, 0);
    assert!(folder.haul(&["status", "-d", "out", "--state", "state"]).succeeds().text().contains("done     3"));
}

#[test]
fn a_folder_that_cannot_be_made_gets_one_message_and_no_request() {
    let origin = Origin::answering(small).start();
    let folder = Folder::new();
    folder.write("file", "");
    let ended = folder
        .haul(&[&origin.url("/f"), "-d", "file/out"])
        .exits(3)
        .says("cannot create the folder file/out")
        .says("with -d");
    assert_eq!((ended.stderr.lines().count(), origin.requests()), (2, 0));
}

#[test]
fn a_url_that_was_fetched_without_a_ledger_can_be_updated() {
    let origin = Origin::answering(|request| {
        if request.nth < 2 { Reply::file(request, "old") } else { Reply::version(request, "new", 2) }
    })
    .start();
    let folder = Folder::inside(env!("CARGO_TARGET_TMPDIR").as_ref());
    let url = origin.url("/f");
    folder.haul(&[&url]).succeeds();
    let has_attributes =
        rustix::fs::setxattr(folder.join("f"), "user.test", b"", rustix::fs::XattrFlags::empty()).is_ok();
    folder.haul(&[&url, "--update"]).succeeds().says("is up to date");
    folder.haul(&[&url, "--update"]).exits(if has_attributes { 0 } else { 1 });
    assert_eq!(folder.read("f"), if has_attributes { b"new" } else { b"old" });
}

#[test]
fn an_edit_made_during_an_update_is_kept_and_the_item_counts_as_done_meanwhile() {
    let may_answer = Arc::new(AtomicUsize::new(0));
    let gate = may_answer.clone();
    let origin = Origin::answering(move |request| {
        wait_until("the test lets it answer", || request.nth <= gate.load(SeqCst));
        Reply::version(request, "from the server", request.nth + 1)
    })
    .start();
    let folder = with_list(&origin, 1);
    folder.get_list(&[]).succeeds();
    let update = folder.spawn(&[GET_LIST, &["--update"]].concat());
    wait_until("the update has asked", || origin.requests() == 2);
    folder.write("out/f0", "edited");
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert_eq!(folder.counts(), [1, 1, 0, 0]);
    may_answer.store(1, SeqCst);
    finish(update).exits(1).says("--overwrite");
    assert_eq!(folder.read("out/f0"), b"edited");
}

#[test]
fn a_file_that_was_found_is_checked_again_once_it_is_touched() {
    let origin = Origin::answering(small).start();
    let folder = with_rows([format!("f,{},{}", origin.url("/f"), sha256(&small_file("/f")))]);
    folder.write("out/f", small_file("/f"));
    folder.get_list(&[]).succeeds();
    folder.write("out/f", [0; 2 * KIB]);
    fs::File::open(folder.join("out/f")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    folder.get_list(&[]).exits(1).says("--overwrite");
}
