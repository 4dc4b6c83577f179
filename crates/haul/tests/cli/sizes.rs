//! `--size-column`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use haul_testkit::{Folder, Origin, Reply};

use crate::run::*;

const SIZES: &[&str] = &["--size-column", "length"];

#[test]
fn a_file_of_another_size_fails_and_gets_no_name() {
    let origin = Origin::answering(small).start();
    let folder = Folder::new();
    let rows = ["2048", "", "2047", "2 KB"].into_iter().enumerate();
    let rows = String::from_iter(rows.map(|(n, size)| format!("f{n},{},{size}\n", origin.url(&format!("/{n}")))));
    folder.write("list.csv", format!("name,url,length\n{rows}"));
    let ended = folder.get_list(SIZES).exits(1).says("the file has 2,048 bytes, the list says 2,047");
    ended.says("the size `2 KB` is not an exact number of bytes");
    assert_has_small_files(&folder, [0, 1]);
}

#[test]
fn the_first_row_of_a_json_file_may_lack_its_size() {
    let origin = Origin::answering(small).start();
    let folder = Folder::new();
    let rows = serde_json::json!([{"url": origin.url("/a")}, {"url": origin.url("/b"), "length": 7}]);
    folder.write("list.json", rows.to_string());
    folder.haul(&["-i", "list.json", "-d", "out", "--size-column", "length"]).exits(1).says("the list says 7");
    assert_eq!(folder.names("out"), ["a"]);
}

#[test]
fn a_new_size_in_the_list_binds_a_file_that_is_there() {
    let served = Arc::new(AtomicUsize::new(3));
    let length = served.clone();
    let origin = Origin::answering(move |request| {
        let length = length.load(SeqCst);
        Reply::version(request, vec![b'x'; length], length)
    })
    .start();
    let folder = Folder::new();
    let get = |size: usize| {
        folder.write("list.csv", format!("url,length\n{},{size}\n", origin.url("/f")));
        folder.get_list(SIZES)
    };
    folder.write("out/f", "xxx");
    get(4).exits(1).says("the list says 4");
    std::fs::remove_file(folder.join("out/f")).unwrap();
    get(3).succeeds();
    get(4).exits(1).says("the list says 4");
    assert_eq!(folder.read("out/f"), b"xxx");
    served.store(4, SeqCst);
    get(4).succeeds();
    assert_eq!(folder.read("out/f"), b"xxxx");
    let requests = origin.requests();
    get(4).succeeds();
    assert_eq!(origin.requests(), requests);
}
