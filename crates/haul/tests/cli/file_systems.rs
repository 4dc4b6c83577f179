//! File systems that lack a call, as SMB shares and FUSE drivers do. strace makes the calls fail.

use haul_testkit::{Folder, MIB, Origin, content};

use crate::run::*;

/// Downloads a file while each of `calls` fails with `error`, and says whether the file is there and whole.
fn get_without(calls: &str, error: &str) -> (Ended, bool) {
    // Large enough for its room to be reserved.
    let bytes = content("f", 2 * MIB);
    let origin = Origin::serving(&bytes).start();
    // The usual temporary folder may be in memory, where nothing is synced.
    let folder = Folder::inside(env!("CARGO_TARGET_TMPDIR").as_ref());
    let injection = format!("--inject={calls}:error={error}");
    let arguments = ["--follow-forks", "--output=calls", &injection, HAUL, &origin.url("/f")];
    let ended = finish(folder.command("strace", &arguments).spawn().unwrap());
    assert!(String::from_utf8_lossy(&folder.read("calls")).contains("(INJECTED)"), "haul made none of {calls}");
    (ended, std::fs::read(folder.join("f")).is_ok_and(|saved| saved == bytes))
}

#[test]
#[ignore = "needs strace; scripts/test runs it"]
fn a_download_does_without_preallocation_attributes_dates_and_an_exclusive_rename() {
    for (calls, error) in [("fallocate,fsetxattr,utimensat", "EOPNOTSUPP"), ("renameat2", "EINVAL")] {
        let (ended, is_saved) = get_without(calls, error);
        ended.succeeds().never_says("warning");
        assert!(is_saved, "{calls}");
    }
}

#[test]
#[ignore = "needs strace; scripts/test runs it"]
fn without_a_sync_haul_says_what_it_cannot_promise() {
    let (ended, is_saved) = get_without("fsync,syncfs", "EINVAL");
    ended.says("cannot sync, so a power cut may leave files");
    assert!(is_saved);
}

#[test]
#[ignore = "needs strace; scripts/test runs it"]
fn without_locks_haul_asks_for_another_place_for_its_records() {
    let (ended, is_saved) = get_without("flock", "ENOLCK");
    ended.exits(3).says("files cannot be locked there").says("--state");
    assert!(!is_saved);
}
