//! Bad rows fail alone; bad files are refused with their cause.

use super::*;

#[test]
fn a_broken_quote_costs_its_own_row() {
    let brief = read("l", format!("name,url\n\"a,{A}\nb,{A}\n\"c\",{A}\n\"d,{A}\ne,{A}\n")).brief();
    let broken = |line| format!("{line}: a quote is opened and never closed");
    assert_eq!(brief, [broken(2), format!("b <- {A}"), format!("c <- {A}"), broken(5), format!("e <- {A}")]);
}

#[test]
fn a_row_with_a_cell_too_many_is_not_guessed_at() {
    let brief = read("l", format!("url,name\n{A},a\n{B},b\n")).brief();
    assert!(brief[1].starts_with("3: the row has 3 cells"), "{brief:?}");
}

#[test]
fn a_bad_first_row_is_a_row_and_no_title() {
    for text in [
        format!("www.h.test/a\n{A}\n"),
        format!("a.xml,htp://h.test/a\nb.xml,{A}\n"),
        format!("{{\"url\": \"htt\n{{\"url\": \"{A}\"}}\n"),
    ] {
        let read = read("l", &text);
        assert_eq!((read.items.len(), read.error), (2, None), "{text}");
    }
}

#[test]
fn a_broken_json_line_fails_alone() {
    let brief =
        read("l", format!("{{\"url\": \"{A}\"}}\n{{\"url\": \"cut\n{{url}}\n{{\"other\": 1}}\n{{\"url\": \"{A}\"}}"))
            .brief();
    assert_eq!(Vec::from_iter(brief.iter().map(|item| &item[..2])), [" <", "2:", "3:", "4:", " <"], "{brief:?}");
}

#[test]
fn a_file_that_is_no_list_is_refused_with_the_cause() {
    let cases: [(Vec<u8>, &str); 12] = [
        (Vec::new(), "it is empty"),
        (b" \n\n# nothing\n".into(), "it is empty"),
        (b"name,url\n".into(), "a header and no rows"),
        (b"a,b\n1,2\n".into(), "no row has a usable URL"),
        (A.encode_utf16().flat_map(u16::to_le_bytes).collect(), "--encoding utf-16le"),
        (b"<!DOCTYPE html>\n<html><body>".into(), "a web page"),
        (b"PK\x03\x04 cut".into(), "cut off or damaged"),
        (b"PAR1 cut off here".into(), "cut off or damaged"),
        (b"BZh91AY".into(), "bzip2"),
        (vec![b'x'; 2 << 20], "limit of 1 MiB"),
        (format!("name,url{}\na,{A}", ",".repeat(20_000)).into(), "limit of 16,384"),
        (format!("[\"{}\"]", "x".repeat(2 << 20)).into(), "limit of 1 MiB"),
    ];
    for (bytes, cause) in cases {
        let read = read("l", bytes);
        assert!(
            read.items.is_empty() && read.error.as_ref().is_some_and(|error| error.contains(cause)),
            "{cause}: {read:?}"
        );
    }
}

#[test]
fn a_file_that_unpacks_without_end_is_refused() {
    let spaces = [b"[".to_vec(), vec![b' '; 80 << 20]].concat();
    assert!(read("l", zstd::encode_all(&spaces[..], 1).unwrap()).error.unwrap().contains("800 times"));
}

#[test]
fn a_file_that_is_cut_off_ends_in_an_error_and_never_in_half_a_url() {
    let urls = Vec::from_iter((0..300).map(|n| format!("http://h.test/{}.xml", n * 7919)));
    let files = urls.iter().map(|url| format!("<file name='f'><url>{url}</url></file>")).collect::<String>();
    let lines = urls.join("\n");
    let forms = [
        gzip(lines.as_bytes()),
        zstd::encode_all(lines.as_bytes(), 1).unwrap(),
        format!("{urls:?}").into(),
        format!("<metalink>{files}</metalink>").into(),
    ];
    for bytes in forms {
        assert_eq!(read("l", &bytes).items.len(), 300);
        for length in (9..bytes.len()).step_by(bytes.len() / 23).chain([bytes.len() - 1]) {
            let read = read("l", &bytes[..length]);
            assert!(
                read.error.is_some() && read.items.iter().zip(&urls).all(|(item, url)| item.url == *url),
                "{length}: {read:?}"
            );
        }
    }
}

#[test]
fn several_urls_in_one_place_and_extra_cells_are_not_taken_for_one_url() {
    for text in [
        format!("{A} {A}"),
        format!("name,url\nf,\"{A}, {A}\""),
        format!("name,url\na,{A},note"),
        format!("a.pdf,\nb.pdf,{A}"),
    ] {
        let read = read("l", &text);
        assert!(read.items[0].problem.is_some() || read.items[0].url.is_empty(), "{text}: {read:?}");
    }
    assert_eq!(read("l", format!("http://h.test/get?from=a.xml,{A}")).items[0].problem, None);
}

#[test]
fn json_by_columns_is_refused_and_nested_rows_are_found() {
    for text in [
        format!("{{\"name\": [\"a\"], \"url\": [\"{A}\"]}}"),
        format!("{{\"name\": {{\"0\": \"a\"}}, \"url\": {{\"0\": \"{A}\"}}}}"),
    ] {
        assert!(read("l", text).error.unwrap().contains("orient"));
    }
    assert_eq!(
        read("l", format!("{{\"data\": {{\"items\": [{{\"url\": \"{A}\"}}]}}, \"page\": 1}}")).brief(),
        [format!(" <- {A}")]
    );
}

#[test]
fn a_stray_nul_fails_at_most_its_row() {
    let brief = read("l", format!("name,url,note\na\0,{A},\nb,{A},\0\0\nc,{A},\n")).brief();
    assert_eq!(brief, ["2: the URL or the name has a NUL byte".into(), format!("b <- {A}"), format!("c <- {A}")]);
}

fn archive(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in parts {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_document_or_a_picture_is_called_what_it_is() {
    let office = |part| archive(&[("[Content_Types].xml", "<Types/>"), (part, "")]);
    let old_office = || b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0".to_vec();
    let cases = [
        ("l.xlsx", office("word/document.xml"), "a Word document"),
        ("l", office("ppt/presentation.xml"), "a presentation"),
        ("l", office("xl/workbook.bin"), "a binary Excel workbook"),
        ("l", archive(&[("mimetype", "application/vnd.oasis.opendocument.spreadsheet")]), "OpenDocument spreadsheet"),
        ("l", archive(&[("mimetype", "application/vnd.oasis.opendocument.text")]), "a text document"),
        ("l", archive(&[("mimetype", "application/epub+zip")]), "an e-book"),
        ("l", archive(&[("Index/Document.iwa", "")]), "Numbers, Pages or Keynote"),
        ("l", archive(&[("list.csv", A)]), "a zip archive"),
        ("l.DOC", old_office(), "a Word document"),
        ("l.xls", old_office(), "password-protected Excel file"),
        ("l", old_office(), "Word or Excel"),
        ("l", format!("{{\\rtf1\\ansi\n{A}\\par}}").into(), "rich text"),
        ("l", b"%PDF-1.7".into(), "a PDF"),
        ("l", b"\x89PNG\r\n\x1a\n".into(), "a picture"),
        ("l", b"\xff\xd8\xff\xe0\0\x10JFIF".into(), "a picture"),
        ("metadata.db", b"SQLite format 3\0".into(), "SQLite database"),
    ];
    for (label, bytes, kind) in cases {
        let read = read(label, bytes);
        assert!(read.error.as_ref().is_some_and(|error| error.contains(kind)), "{kind}: {read:?}");
    }
    assert_eq!(read("l.csv", format!("SQLite.pdf,{A}")).brief(), [format!("SQLite.pdf <- {A}")]);
}
