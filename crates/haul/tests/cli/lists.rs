//! Where lists come from, and what happens when they break. haul-lists tests the formats.

use std::io::Write;
use std::process::Stdio;

use haul_testkit::{Folder, Origin, Reply, wait_until};
use serde_json::json;

use crate::run::*;

#[test]
fn rows_from_a_slow_pipe_are_fetched_as_they_come() {
    let origin = Origin::answering(small).start();
    type Row = fn(&str, usize) -> String;
    let forms: [(&str, Row); 3] = [
        ("name,url\n", |url, n| format!("f{n},{url}\n")),
        ("", |url, n| format!("{url}\r\n  out=f{n}\r\n")),
        ("", |url, n| format!("{}\n", json!({"name": format!("f{n}"), "url": url}))),
    ];
    for (header, row) in forms {
        let folder = Folder::new();
        let mut run = folder.command(HAUL, &["-i", "-", "-d", "out"]).stdin(Stdio::piped()).spawn().unwrap();
        let mut pipe = run.stdin.take().unwrap();
        pipe.write_all(header.as_bytes()).unwrap();
        for n in 0..3 {
            pipe.write_all(row(&origin.url(&format!("/{n}")), n).as_bytes()).unwrap();
            wait_until("the row's file is there", || folder.names("out").len() > n);
        }
        drop(pipe);
        finish(run).succeeds();
        assert_has_small_files(&folder, 0..3);
    }
}

#[test]
fn a_list_at_a_url_that_breaks_off_is_never_reported_as_finished() {
    let files = Origin::answering(small).start();
    let list = with_list(&files, 3000).read("list.csv");
    let lists = Origin::answering(move |request| match request.path() {
        "/whole" => Reply::new(200, list.clone()),
        "/cut" => Reply::new(200, list.clone()).cut_after(list.len() - 20),
        _ => Reply::status(404),
    })
    .start();
    let folder = Folder::new();
    folder.haul(&["-i", &lists.url("/missing"), "-d", "out"]).exits(2).says("404 Not Found");
    assert!(!folder.join("out").exists());
    folder.haul(&["-i", &lists.url("/cut"), "-d", "out"]).exits(2).says("/cut").never_says("Saved");
    assert_has_small_files(&folder, 0..2999);
    assert_eq!(folder.haul(&["status", "-d", "out", "--json"]).json_lines()[0]["lists_complete"], false);
    folder.haul(&["-i", &lists.url("/whole"), "-d", "out", "-j", "1"]).succeeds();
    assert_has_small_files(&folder, 0..3000);
}

#[test]
fn a_list_that_cannot_be_used_gets_one_message_and_leaves_nothing() {
    let folder = Folder::new();
    folder.write("empty", "");
    folder.write("binary", b"\x7fELF\0\0\0");
    folder.write("ids", "1001\n1002\n");
    for (list, words) in [
        ("missing", "No such file"),
        ("empty", "it is empty"),
        ("binary", "binary data"),
        ("ids", "--template"),
        (".", "is a folder"),
    ] {
        assert_eq!(folder.haul(&["-i", list, "-d", "out"]).exits(2).says(words).stderr.lines().count(), 1);
    }
    assert!(!folder.join("out").exists());
}

#[test]
fn a_dry_run_shows_the_plan_and_every_problem_and_touches_nothing() {
    let origin = Origin::answering(small).start();
    let first = origin.url("/a/f.txt");
    let second = origin.url("/b/f.txt");
    let folder = with_rows(
        [format!(",{first},"), format!(",{second},"), format!(",{first},")]
            .into_iter()
            .chain((0..30).map(|n| format!("bad{n},junk,"))),
    );
    let plan = folder
        .get_list(&["--dry-run"])
        .exits(1)
        .says("list.csv:34")
        .says("2 items to download, 30 bad rows, 1 repeated row")
        .json_lines();
    assert_eq!((plan.len(), &plan[0]), (2, &json!({"name": "f.txt", "url": first})));
    assert_eq!((origin.requests(), folder.join("out").exists()), (0, false));
    folder.get_list(&[]).exits(1);
    assert_eq!(folder.read(&format!("out/{}", plan[1]["name"].as_str().unwrap())), small_file("/b/f.txt"));
}

#[test]
fn ids_become_urls_and_names() {
    let origin = Origin::answering(small).start();
    let folder = Folder::new();
    folder.write("list.csv", "Shelf;ID\na;007\nb;x y\n");
    folder.get_list(&["--template", &origin.url("/{id}"), "--name", "{shelf}/{id}.bin"]).succeeds();
    assert_eq!(
        (folder.read("out/a/007.bin"), folder.read("out/b/x y.bin")),
        (small_file("/007"), small_file("/x%20y"))
    );
}

#[test]
fn rows_that_leave_a_list_leave_its_counts() {
    let origin =
        Origin::answering(|request| if request.path() == "/2" { Reply::status(404) } else { small(request) }).start();
    let folder = with_list(&origin, 3);
    folder.get_list(&[]).exits(1);
    folder.write("list.csv", with_list(&origin, 2).read("list.csv"));
    folder.get_list(&[]).succeeds();
    assert_eq!(folder.counts(), [2, 2, 0, 0]);
}

#[test]
fn a_file_of_another_size_than_its_metalink_says_fails_or_comes_from_another_mirror() {
    let origin = Origin::answering(|request| match request.path() {
        "/right" => Reply::new(200, b"four".to_vec()),
        "/chunked" => Reply::new(200, b"and five".to_vec()).chunked(),
        _ => Reply::new(200, b"one".to_vec()),
    })
    .start();
    let file = |name: &str, paths: &[&str]| {
        let urls: String = paths.iter().map(|path| format!("<url>{}</url>", origin.url(path))).collect();
        format!("<file name='{name}'><size>4</size>{urls}</file>")
    };
    let files = [file("a", &["/short"]), file("b", &["/chunked"]), file("c", &["/short", "/right"])];
    let folder = Folder::new();
    folder.write("l.meta4", format!("<metalink>{}</metalink>", files.concat()));
    folder.haul(&["-i", "l.meta4", "-d", "out"]).exits(1).says("has 3 bytes, the list says 4").says("has 8 bytes");
    assert_eq!(folder.names("out"), ["c"]);
    assert_eq!(folder.read("out/c"), b"four");
    folder.haul(&["-i", "l.meta4", "-d", "shards", "--shards"]).exits(1).says("has 3 bytes, the list says 4");
}
