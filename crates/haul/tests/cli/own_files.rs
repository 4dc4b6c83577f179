//! Which files haul knows for its own, and what it does with them.

use haul_testkit::{Folder, KIB, MIB, Origin, Reply, content};
use rustix::process::Signal;

use crate::run::*;

#[test]
fn a_lone_file_that_has_changed_stays_until_an_update_replaces_it() {
    let origin = Origin::answering(|request| match request.nth {
        0 => Reply::version(request, "old", 1),
        _ => Reply::version(request, "newer", 2),
    })
    .start();
    let folder = Folder::inside(env!("CARGO_TARGET_TMPDIR").as_ref());
    let url = origin.url("/f");
    folder.haul(&[&url]).succeeds();
    if rustix::fs::setxattr(folder.join("f"), "user.test", b"", rustix::fs::XattrFlags::empty()).is_err() {
        folder.haul(&[&url]).exits(1).says("--overwrite");
        return;
    }
    folder.haul(&[&url, "--dry-run"]).succeeds().says("0 items to download, 1 already done");
    folder.haul(&[&url]).succeeds().says("f has changed on the server; use --update");
    assert_eq!(folder.read("f"), b"old");
    assert_eq!(folder.haul(&[&url, "--update", "--check"]).succeeds().json_lines()[0]["action"], "replace");
    folder.haul(&[&url, "--update"]).succeeds();
    assert_eq!(folder.read("f"), b"newer");

    folder.haul(&[&url, "-d", "edited"]).succeeds();
    folder.write("edited/f", "mine");
    folder.haul(&[&url, "-d", "edited"]).exits(1).says("a different file already has this name");
}

#[test]
fn in_an_update_another_list_may_give_a_name_a_new_url() {
    let origin =
        Origin::answering(|request| if request.path() == "/dead" { Reply::status(404) } else { small(request) })
            .start();
    let folder = Folder::new();
    let night = |list: &str, paths: &[&str], flags: &[&str]| {
        let rows = String::from_iter(paths.iter().map(|path| format!("f,{}\n", origin.url(path))));
        folder.write(list, format!("name,url\n{rows}"));
        folder.haul(&[&["-i", list, "-d", "out"], flags].concat())
    };
    night("1.csv", &["/a"], &[]).succeeds();
    night("2.csv", &["/b"], &[]).exits(1).says("use --update or --overwrite");
    night("3.csv", &["/b"], &["--update"]).succeeds();
    assert_eq!(folder.read("out/f"), small_file("/b"));
    assert_eq!(folder.counts(), [1, 1, 0, 0]);

    night("4.csv", &["/dead"], &["--update"]).exits(1);
    assert_eq!(folder.read("out/f"), small_file("/b"));
    night("5.csv", &["/c", "/d"], &["--update"]).exits(1).says("an earlier row gives this name to another URL");
    assert_eq!(folder.read("out/f"), small_file("/c"));

    folder.write("out/f", "mine");
    night("6.csv", &["/e"], &["--update"]).exits(1).says("use --overwrite");
    assert_eq!(folder.read("out/f"), b"mine");
}

#[test]
fn status_counts_the_bytes_of_an_interrupted_file_apart_from_the_done_ones() {
    let file = content("big", 2 * MIB);
    let origin = Origin::answering(move |request| match request.nth {
        0 => Reply::file(request, file.clone()).hang_after(MIB),
        _ => Reply::file(request, file.clone()),
    })
    .start();
    let folder = with_list(&origin, 1);
    let run = folder.spawn_with_events(&[GET_LIST, &["--per-host", "1"]].concat());
    folder.wait_for_event("bytes have come", |event| event["received"].as_u64() >= Some(256 * KIB as u64));
    signal(&run, Signal::INT);
    finish(run).exits(130);

    let status = || folder.haul(&["status", "-d", "out", "--json"]).succeeds().json_lines().remove(0);
    assert_eq!(status()["bytes"], 0);
    let partial_bytes = status()["partial_bytes"].as_u64().unwrap();
    assert!(folder.haul(&["status", "-d", "out"]).text().contains("Unfinished files hold"));
    folder.get_list(&["--per-host", "1"]).succeeds();
    assert!(partial_bytes > 0 && origin.log()[1].first_byte() == partial_bytes);
    assert!(status()["bytes"] == 2 * MIB && status()["partial_bytes"] == 0);
}
