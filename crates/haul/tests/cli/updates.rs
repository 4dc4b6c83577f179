//! Which dates `--update` goes by, and what it makes of a list whose rows have moved.

use std::fs;

use haul_testkit::{Origin, Reply};

use crate::run::*;

/// The file after an update, if it first is `old` under one date and then `new` under another. The server says that it
/// is unchanged to any request with a condition.
fn after_update(dates: [&'static str; 2], etag: Option<&'static str>) -> Vec<u8> {
    let origin = Origin::answering(move |request| {
        let is_conditional = request.header("if-modified-since").or(request.header("if-none-match")).is_some();
        let reply = match request.nth {
            0 => Reply::new(200, "old"),
            _ if is_conditional => Reply::status(304),
            _ => Reply::new(200, "new"),
        };
        let reply = reply.header("Last-Modified", dates[request.nth.min(1)]);
        if let Some(etag) = etag { reply.header("ETag", etag) } else { reply }
    })
    .start();
    let folder = with_list(&origin, 1);
    folder.get_list(&[]).succeeds();
    folder.get_list(&["--update"]).succeeds();
    folder.read("out/f0")
}

#[test]
fn a_date_that_cannot_be_true_hides_no_change() {
    let epoch = "Thu, 01 Jan 1970 00:00:01 GMT";
    for date in [epoch, "Tue, 01 Jan 1980 00:00:01 GMT", "Fri, 01 Jan 2100 00:00:00 GMT"] {
        assert_eq!(after_update([date; 2], None), b"new", "{date}");
        assert_eq!(after_update([date; 2], Some("\"v1\"")), b"old", "{date}");
    }
    // nginx makes its ETag of the date and the length.
    assert_eq!(after_update([epoch; 2], Some("\"1-3\"")), b"new");
}

#[test]
fn a_true_date_is_trusted_unless_it_goes_back() {
    let date = "Thu, 02 Jan 2025 00:00:00 GMT";
    assert_eq!(after_update([date; 2], None), b"old");
    assert_eq!(after_update([date, "Wed, 01 Jan 2025 00:00:00 GMT"], None), b"new");
}

#[test]
fn rows_that_have_moved_keep_their_files_and_are_reported_by_their_new_lines() {
    let origin = Origin::answering(small).start();
    let folder = with_list(&origin, 60);
    folder.get_list(&[]).succeeds();
    let list = String::from_utf8(folder.read("list.csv")).unwrap();
    let stays = |row: &&str| !row.starts_with("f10,") && !row.starts_with("f30,");
    folder.write("list.csv", String::from_iter(list.split_inclusive('\n').filter(stays)));
    fs::remove_file(folder.join("out/f20")).unwrap();
    folder.write("out/f25", "edited");
    folder.write("out/f50", "edited");

    // The header is line 1.
    folder.get_list(&["--update", "--prune"]).exits(1).says("list.csv:26 ").says("list.csv:50 ");
    assert_eq!(folder.counts(), [58, 56, 2, 0]);
    assert_eq!(folder.read("out/f20"), small_file("/20"));
    assert_eq!(folder.read("out/f25"), b"edited");
    assert_eq!(folder.names("out").len(), 58);
}
