//! Which name a file gets.

use std::time::Duration;

use haul_testkit::{Folder, Origin, Reply};

use crate::run::*;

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
