//! A row over the limit fails alone in every format, and a row without an end is refused.

use super::*;

const TOO_LONG: &str = "the row is longer than the limit of 1 MiB";

fn picture(length: usize) -> String {
    format!("data:image/png;base64,{}", "A".repeat(length))
}

/// The URL of each good item, and the problem of each bad one.
fn outcomes(read: &Read) -> Vec<&str> {
    assert!(read.items.iter().all(|item| item.url.len() < 1000));
    read.items.iter().map(|item| item.problem.as_deref().unwrap_or(&item.url)).chain(read.error.as_deref()).collect()
}

#[test]
fn it_fails_alone_wherever_it_stands() {
    // The start, each row with `@` for its URL, what is between rows, and the end.
    let forms = [
        ("", "@", "\n", ""),
        ("", "@\n out=f", "\n", ""),
        ("name,url\n", "f,\"@\"", "\r\n", ""),
        ("Datei;Adresse\n", "f;\"@\"", "\n", ""),
        ("", "f.jpg\t@", "\n", ""),
        ("url,note\n", "\"@\",\"two\nlines\"", "\n", ""),
        ("note,url\n", "\"two\nlines\",\"@\"", "\n", ""),
        ("", "{\"id\": 1, \"url\": \"@\"}", "\n", ""),
        ("[", "{\"url\": \"@\"}", ",", "]"),
        ("{\"files\": [", "\"@\"", ",\n", "]}"),
        ("#!/bin/sh\n", "wget \\\n '@'", "\n", ""),
        ("", "url = \"@\"\noutput = f", "\n", ""),
        ("<metalink>", "<file name='f'><url>@</url></file>", "", "</metalink>"),
        ("<metalink>", "<file name='f'><url><![CDATA[@]]></url></file>", "", "</metalink>"),
    ];
    let picture = picture(2 << 20);
    for (start, row, between, end) in forms {
        for at in 0..3 {
            let mut urls = [A; 3];
            urls[at] = &picture;
            let text = format!("{start}{}{end}", urls.map(|url| row.replace('@', url)).join(between));
            urls[at] = TOO_LONG;
            assert_eq!(outcomes(&read("l", text)), urls, "{row} at {at}");
        }
    }
}

#[test]
fn it_fails_alone_in_a_workbook_and_in_parquet() {
    let picture = picture(2 << 20);
    for bytes in
        [binary::workbook(&[binary::sheet(&[&[A], &[&picture], &[B]])]), binary::nested_parquet(&[A, &picture, B])]
    {
        assert_eq!(outcomes(&read("l", bytes)), [A, TOO_LONG, B]);
    }
}

#[test]
fn the_rows_after_it_keep_their_line_numbers() {
    let wrapped = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n".repeat(30_000);
    let read = read("l", format!("name,url\na,\"{}\n{wrapped}\"\nb,{A}\n", picture(0)));
    assert_eq!(outcomes(&read), [TOO_LONG, A]);
    assert_eq!(read.items[1].place.as_ref().unwrap().line, 30_004);
}

#[test]
fn a_broken_quote_above_many_rows_is_not_taken_for_one_huge_cell() {
    let read = read("l", format!("name,url\n\"a,{A}\n{}", format!("b,{A}\n").repeat(50_000)));
    assert_eq!(read.items.iter().filter(|item| item.problem.is_none()).count(), 50_000);
}

#[test]
fn a_long_first_row_does_not_decide_the_format() {
    for length in [100_000, 5 << 20] {
        let read = read("l", format!("{{\"url\": \"{}\"}}\n{{\"url\": \"{A}\", \"name\": \"f\"}}\n", picture(length)));
        assert_eq!((read.items.len(), &read.brief()[1]), (2, &format!("f <- {A}")));
    }
    assert_eq!(read("l", format!("a.png\t{}\nf\t{A}\n", picture(400_000))).brief()[1], format!("f <- {A}"));
}

#[test]
fn a_row_with_too_many_cells_fails_alone() {
    let read = read("l", format!("name,url\na,data:{}\nb,{A}\n", ",".repeat(20_000)));
    assert_eq!(outcomes(&read), ["the row has more columns than the limit of 16,384", A]);
}

#[test]
fn a_row_that_never_ends_is_refused() {
    for start in ["", "{\"url\": \"", "<metalink><file><url>"] {
        let endless = std::io::Read::chain(start.as_bytes(), std::io::repeat(b'x'));
        let opened = read_items(&ListSource::new("l"), Input::Stream(Box::new(endless)), &Options::default());
        assert_eq!(opened.err().unwrap().to_string(), format!("l:1: {TOO_LONG}, and its end was not found"));
    }
}
