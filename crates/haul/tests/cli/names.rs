//! Which name a file gets.

use std::time::Duration;

use haul_testkit::{Folder, Origin, Reply};

use crate::run::*;
use crate::shards::samples;

fn echo() -> Origin {
    Origin::answering(|request| Reply::file(request, request.target.clone())).start()
}

/// Each file's name and text, after downloading `targets` from a plain list.
fn saved(origin: &Origin, targets: &[&str], flags: &[&str]) -> Vec<(String, String)> {
    let folder = Folder::new();
    folder.write("list.csv", targets.iter().map(|target| origin.url(target) + "\n").collect::<String>());
    folder.get_list(flags).succeeds();
    let requests = origin.requests();
    folder.get_list(flags).succeeds();
    assert_eq!(origin.requests(), requests, "a finished list made requests");
    let text = |name: &str| String::from_utf8(folder.read(&format!("out/{name}"))).unwrap();
    folder.names("out").into_iter().map(|name| (text(&name), name)).map(|(text, name)| (name, text)).collect()
}

#[test]
fn urls_that_end_in_one_name_all_survive_under_the_same_names_every_time() {
    let origin = echo();
    let targets = ["/a/data.csv", "/b/data.csv", "/DATA.csv", "/data.csv?page=2", "/get?token=1", "/get?token=2"];
    let files = saved(&origin, &targets, &[]);
    assert!(targets.iter().all(|target| files.iter().any(|file| file.1 == *target)), "{files:?}");
    assert!(files.contains(&("data.csv".into(), "/a/data.csv".into())));
    assert_eq!(files, saved(&origin, &targets, &[]));
}

#[test]
fn the_first_row_gets_a_name_that_servers_give_to_several_whichever_answers_first() {
    let origin = Origin::answering(|request| {
        let reply = Reply::file(request, request.target.clone())
            .header("Content-Disposition", "attachment; filename*=UTF-8''..%2Fcaf%C3%A9.pdf");
        reply.after(Duration::from_millis(if request.target.ends_with('1') { 300 } else { 0 }))
    })
    .start();
    let files = saved(&origin, &["/get?id=1", "/get?id=2", "/get?id=3"], &[]);
    assert!(files.len() == 3 && files.contains(&("café.pdf".into(), "/get?id=1".into())), "{files:?}");
}

#[test]
fn a_derived_name_is_decoded_once_and_made_safe() {
    let long = format!("/{}.tar.gz", "x".repeat(400));
    let files =
        saved(&echo(), &["/a%20b%2520.txt", "/%2E%2E%2Fup", "/con.txt", "/dir/", "/.profile", "/bell%07", &long], &[]);
    let names: Vec<&str> = files.iter().map(|file| file.0.as_str()).collect();
    assert_eq!(names[..6], ["_._up", "_con.txt", "_profile", "a b%20.txt", "bell_", "index.html"]);
    assert!(names[6].len() == 255 && names[6].ends_with(".tar.gz"));
}

#[test]
fn paths_can_be_kept() {
    let files = saved(&echo(), &["/a/b%20c/f.txt", "/d/f.txt"], &["--keep-paths"]);
    assert_eq!(Vec::from_iter(files.iter().map(|file| &file.0)), ["a/b c/f.txt", "d/f.txt"]);
}

#[test]
fn a_bad_name_fails_its_row_and_a_repeated_row_is_fetched_once() {
    let origin = echo();
    let rows = [
        ("ok", "/1"),
        ("../outside", "/2"),
        ("/etc/x", "/3"),
        (".haul/x", "/4"),
        ("ok", "/5"),
        ("ok", "/1"),
        ("ok/under", "/6"),
    ];
    let folder = with_rows(rows.map(|(name, target)| format!("{name},{},", origin.url(target))));
    for _ in 0..2 {
        let ended = folder.get_list(&["-j", "1"]).exits(1).says("5 of 6").says("an earlier row gives this name");
        assert!(
            [3, 4, 5, 6, 8].iter().all(|line| ended.stderr.contains(&format!("list.csv:{line} "))),
            "{}",
            ended.stderr
        );
        assert_eq!(folder.counts(), [6, 1, 5, 0]);
    }
    assert_eq!((folder.names(""), folder.read("out/ok")), (vec!["list.csv".into(), "out/ok".into()], b"/1".into()));
    assert_eq!(origin.log().iter().filter(|request| request.target == "/1").count(), 1);
}

#[test]
fn a_corrected_url_gets_the_name_that_the_mistyped_one_held() {
    let origin =
        Origin::answering(|request| if request.path() == "/typo/f" { Reply::status(404) } else { small(request) })
            .start();
    let folder = Folder::new();
    folder.haul(&[&origin.url("/typo/f")]).exits(1).says("404 Not Found");
    folder.haul(&[&origin.url("/right/f")]).succeeds();
    assert_eq!((folder.read("f"), folder.join(".haul").exists()), (small_file("/right/f"), false));
}

#[test]
fn patterns_stand_for_many_urls_unless_that_is_turned_off() {
    let origin = echo();
    let folder = Folder::new();
    folder.haul(&[&origin.url("/{a,b}/[08-10:2]"), "-o", "out/#1-#2.txt"]).succeeds();
    assert_eq!(folder.names("out"), ["a-08.txt", "a-10.txt", "b-08.txt", "b-10.txt"]);
    assert_eq!(folder.read("out/b-10.txt"), b"/b/10");
    folder.haul(&[&origin.url("/f?q=[1-2]"), "--no-glob"]).succeeds();
    assert_eq!(folder.read("f"), b"/f?q=[1-2]");
}

#[test]
fn the_target_of_a_redirect_names_a_file_only_if_servers_are_trusted() {
    let origin = Origin::answering(|request| match request.path() {
        "/latest" => Reply::redirect("/v2/tool%202.zip?signature=1"),
        "/data.csv" => Reply::redirect("/blobs/5f3a"),
        "/offered" => Reply::redirect("/stored.bin"),
        "/stored.bin" => small(request).header("Content-Disposition", "attachment; filename=offer.pdf"),
        _ => small(request),
    })
    .start();
    let new_folder = || with_rows(["/latest", "/data.csv", "/offered"].map(|path| format!(",{},", origin.url(path))));
    let trusting = new_folder();
    trusting.get_list(&["--trust-server-names"]).succeeds();
    assert_eq!(trusting.names("out"), ["data.csv", "offer.pdf", "tool 2.zip"]);

    let packed = new_folder();
    packed.get_list(&["--trust-server-names", "--shards"]).succeeds();
    assert_eq!(Vec::from_iter(samples(&packed).into_iter().map(|sample| sample.0)), trusting.names("out"));

    let plain = new_folder();
    plain.get_list(&[]).succeeds();
    assert_eq!(plain.names("out"), ["data.csv", "latest", "offer.pdf"]);
}

#[test]
fn a_file_keeps_the_name_that_the_first_release_gave_it() {
    // The first reply names nothing, which is all that the release could make of the later ones.
    let origin = Origin::answering(|request| match request.nth {
        0 => Reply::file(request, "old"),
        _ => Reply::version(request, "new", 2).header("Content-Disposition", "attachment; filename=caf%E9.pdf"),
    })
    .start();
    let folder = with_rows([format!(",{},", origin.url("/get"))]);
    folder.get_list(&[]).succeeds();
    folder.get_list(&["--update"]).succeeds();
    assert_eq!((folder.names("out"), folder.read("out/get")), (vec!["get".into()], b"new".into()));
    std::fs::remove_dir_all(folder.join("out/.haul")).unwrap();
    folder.get_list(&[]).succeeds();
    assert_eq!(folder.names("out"), ["get"]);

    folder.haul(&["-i", "list.csv", "-d", "fresh"]).succeeds();
    assert_eq!(folder.names("fresh"), ["café.pdf"]);
}
