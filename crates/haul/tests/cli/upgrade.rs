//! A download that an earlier release began, and that this one finishes.

use std::os::unix::fs::MetadataExt;

use haul_testkit::{Folder, Origin, Reply};
use serde_json::json;

use crate::run::*;

/// `list.csv` and `out`, as haul 0.1.0 left them after Ctrl-C. `done.txt`, `sub/checked.txt` and `paper.pdf`, which the
/// server named, are done. `gone.txt` failed with a 404. `big.txt` has a part with a checkpoint, and `waiting.txt` was
/// never asked for. The URLs are on `files.test`, which the test reaches through a proxy, so they hold no port.
const HALF_DONE: &[u8] = include_bytes!("half-done-0.1.0.tar.gz");
const SITE: &str = "http://files.test";
/// The bytes of `big.txt` that are in its part.
const CHECKPOINT: u64 = 50_000;

/// The files that the sample was made from. Each line of the big one is its own offset.
fn file_at(path: &str) -> Vec<u8> {
    match path {
        "/big" => (0..128 << 10).step_by(16).flat_map(|offset| format!("{offset:015}\n").into_bytes()).collect(),
        _ => path.into(),
    }
}

fn half_done_folder() -> Folder {
    let folder = Folder::new();
    tar::Archive::new(flate2::read::GzDecoder::new(HALF_DONE)).unpack(folder.path()).unwrap();
    folder
}

/// The ledger's `user_version`, which is in its header (sqlite.org/fileformat.html).
fn ledger_format(folder: &Folder) -> u32 {
    const USER_VERSION: std::ops::Range<usize> = 60..64;
    u32::from_be_bytes(folder.read("out/.haul/ledger.sqlite")[USER_VERSION].try_into().unwrap())
}

#[test]
fn a_ledger_of_the_first_release_keeps_its_format_until_it_is_changed() {
    let folder = half_done_folder();
    assert!(folder.haul(&["report", "-d", "out", "--changed", "--format", "jsonl"]).succeeds().json_lines().is_empty());
    folder.get_list(&["--dry-run"]).succeeds().says("3 items to download, 3 already done");
    assert_eq!((folder.counts(), ledger_format(&folder)), ([6, 3, 1, 2], 1));

    folder.haul(&["forget", "-d", "out", "--failed"]).succeeds();
    assert_eq!((folder.counts(), ledger_format(&folder)), ([5, 3, 0, 2], 2));
}

#[test]
fn a_half_done_folder_of_the_first_release_goes_on_whole() {
    let folder = half_done_folder();
    assert_eq!(folder.counts(), [6, 3, 1, 2]);
    let finished = ["out/done.txt", "out/sub/checked.txt", "out/paper.pdf"];
    let inodes = || finished.map(|name| folder.join(name).metadata().unwrap().ino());
    let inodes_before = inodes();

    let proxy =
        Origin::answering(|request| Reply::file(request, file_at(request.target.strip_prefix(SITE).unwrap()))).start();
    folder.get_list(&["--proxy", &proxy.url("")]).succeeds().says("Saved 3 files").says("3 already there");

    for request in proxy.log() {
        match &request.target[SITE.len()..] {
            "/big" => assert!(request.range().unwrap().start >= CHECKPOINT, "the part was not resumed"),
            path => assert!(["/gone", "/waiting"].contains(&path), "{path} was finished, and was asked for again"),
        }
    }
    assert_eq!(inodes(), inodes_before);
    let files = [
        ("big.txt", "/big"),
        ("done.txt", "/done"),
        ("gone.txt", "/gone"),
        ("paper.pdf", "/get?id=7"),
        ("sub/checked.txt", "/checked"),
        ("waiting.txt", "/waiting"),
    ];
    assert_eq!(folder.names("out"), files.map(|(name, _)| name));
    for (name, path) in files {
        assert!(folder.read(&format!("out/{name}")) == file_at(path), "{name} has wrong bytes");
    }
    assert_eq!(folder.counts(), [6, 6, 0, 0]);
    assert!(!folder.join("out/.haul/parts").exists());

    // What the release recorded of its files still serves: their sums, their versions and the list's other columns.
    folder.haul(&["verify", "-d", "out"]).succeeds().says("Checked 6 files").never_says("only the length");
    folder.get_list(&["--proxy", &proxy.url(""), "--update"]).succeeds().says("6 files up to date");
    let report = folder.haul(&["report", "-d", "out", "--format", "jsonl"]).succeeds().json_lines();
    assert_eq!([&report[0]["name"], &report[0]["note"]], [&json!("done.txt"), &json!("kept")]);
}
