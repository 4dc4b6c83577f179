//! The examples, run as a user would.

use std::io::Write;
use std::process::{Command, Stdio};

use haul_testkit::{Folder, Origin};

fn run(folder: &Folder, name: &str, arguments: &[&str], input: &str) -> String {
    let example = std::env::current_exe().unwrap().with_file_name(format!("../examples/{name}"));
    let mut command = Command::new(example);
    command.args(arguments).current_dir(folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
#[ignore = "needs the examples, which only a whole `cargo test` builds; scripts/test runs it"]
fn the_examples_run() {
    let origin = Origin::serving(b"a\nb\n").start();
    let folder = Folder::new();
    let url = origin.url("/f");
    let list = format!("{url}\njunk\n");

    assert_eq!(run(&folder, "one_file", &[&url, "f"], ""), "f has 4 bytes\n");
    assert!(run(&folder, "long_list", &["out", "60"], &list).ends_with("finished: 1 done, 1 failed\n"));
    assert_eq!([folder.read("f"), folder.read("out/f")], [b"a\nb\n"; 2]);

    assert_eq!(run(&folder, "into_memory", &[&url], ""), format!("{url}: 4 bytes, 2 lines\n1 of 1 fetched\n"));

    assert_eq!(run(&folder, "own_sink", &["files.sqlite"], &list), "1 saved, 0 there already, 1 failed\n");
    assert_eq!(run(&folder, "own_sink", &["files.sqlite"], &list), "0 saved, 1 there already, 1 failed\n");
    let database = rusqlite::Connection::open(folder.join("files.sqlite")).unwrap();
    let stored: Vec<u8> = database.query_row("SELECT bytes FROM file WHERE name = 'f'", [], |row| row.get(0)).unwrap();
    assert_eq!(stored, b"a\nb\n");
}
