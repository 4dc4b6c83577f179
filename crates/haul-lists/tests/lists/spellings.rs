//! One list in every spelling gives the same items.

use super::*;

/// The same text with other line ends, encodings and packing.
fn resaved(text: &str) -> Vec<Vec<u8>> {
    let utf16 = |order: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(order).collect();
    let (front, back) = text.as_bytes().split_at(text.len() / 2);
    vec![
        text.into(),
        text.trim_end().into(),
        format!("\u{feff}\n\n{}\n\n", text.replace('\n', "\r\n")).into(),
        text.replace('\n', "\n\n").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        [gzip(front), gzip(back)].concat(),
        zstd::encode_all(text.as_bytes(), 3).unwrap(),
    ]
}

#[track_caller]
pub(crate) fn assert_all_give(texts: &[String], expected: &[String]) {
    for text in texts {
        for (way, bytes) in resaved(text).iter().enumerate() {
            for label in ["list.csv", "stdin"] {
                assert_eq!(read(label, bytes).brief(), expected, "way {way} of {label}:\n{text}");
            }
        }
    }
}

#[test]
fn lists_of_urls() {
    let texts = [
        format!("{A}\n{B}\n"),
        format!("# pictures\r{A}  # the first\r  {B}\t\r"),
        format!("My links\nURL\n{A}\n\"{B}\"\n"),
        format!("<{A}>\n<{B}>\n"),
        format!("url,\n{A},\n\"{B}\",\n,\n"),
        format!("[\n  \"{A}\",\n  \"{B}\"\n]\n"),
        format!("{{\"count\": 2, \"next\": \"http://h.test/2\", \"tags\": [\"a\"], \"urls\": [\"{A}\", \"{B}\"]}}\n"),
    ];
    assert_all_give(&texts, &[format!(" <- {A}"), format!(" <- {B}")]);
}

#[test]
fn tables() {
    let texts = [
        format!("name,url\ncafé 1.xml,{A}\nsub/b.jpg,\"{B}\"\n"),
        format!("name,url\rcafé 1.xml,{A}\rsub/b.jpg,{B}\r"),
        format!("café 1.xml,{A}\nsub/b.jpg,{B}\n"),
        format!("{A},café 1.xml\n\"{B}\",sub/b.jpg\n"),
        format!("{A}\tcafé 1.xml\n{B}\tsub/b.jpg\n"),
        format!("café 1.xml {A}\nsub/b.jpg {B}\n"),
        format!("sep=;\nFile Name;URL\ncafé 1.xml;{A}\nsub/b.jpg;\"{B}\"\n;\n"),
        format!(
            "Links to fetch,,\n,,\nNotes, Link ,FILENAME\n\"two\nlines\",{A},café 1.xml\n,,\ny,\"{B}\",sub/b.jpg\n"
        ),
        format!("#|path|image_url\n1|café 1.xml|{A}\n2|sub/b.jpg|{B}\n"),
        format!("Datei;Adresse\ncafé 1.xml;{A}\nsub/b.jpg;\"{B}\"\n"),
        format!("name, url\ncafé 1.xml, \"{A}\"\nname, url\nsub/b.jpg, \"{B}\"\n"),
        format!("\"name,url\"\n\"café 1.xml,{A}\"\n\"sub/b.jpg,\"\"{B}\"\"\"\n"),
        format!(",title,url,file\n0,One,{A},café 1.xml\n1,Two,\"{B}\",sub/b.jpg\n"),
    ];
    assert_all_give(&texts, &named());
}

#[test]
fn json() {
    let texts = [
        format!(
            "{{\"url\": \"{A}\", \"name\": \"café 1.xml\"}}\n{{\"Name\": \"sub\\/b.jpg\", \"n\": [1], \"URL\": \"{B}\"}}\n"
        ),
        format!(
            "{{\n \"url\": \"{A}\",\n \"name\": \"caf\\u00e9 1.xml\"\n}}\n{{\n \"url\": \"{B}\",\n \"name\": \"sub/b.jpg\"\n}}\n"
        ),
        format!("[[\"café 1.xml\", \"{A}\"], [\"sub/b.jpg\", \"{B}\"]]\n"),
        format!("[\"name\", \"url\"]\n[\"café 1.xml\", \"{A}\"]\n[\"sub/b.jpg\", \"{B}\"]\n"),
        format!("{{\"café 1.xml\": \"{A}\", \"sub/b.jpg\": \"{B}\"}}\n"),
        format!(
            "{{\"url\": \"http://h.test/self\", \"files\": [{{\"path\": \"café 1.xml\", \"href\": \"{A}\"}},\n{{\"path\": \"sub/b.jpg\", \"href\": \"{B}\"}}]}}\n"
        ),
    ];
    assert_all_give(&texts, &named());
}

#[test]
fn formats_made_for_downloads() {
    let files = format!(
        "<file name=\"caf&#233; 1.xml\">\n<url>{A}</url></file><file name='sub/b.jpg'><url><![CDATA[{B}]]></url></file>"
    );
    let texts = [
        format!("{A}\n  out=café 1.xml\n# next\n{B}\n\tdir=sub\n"),
        format!("<?xml version=\"1.0\"?>\n<metalink xmlns=\"urn:ietf:params:xml:ns:metalink\">{files}</metalink>\n"),
        format!(
            "<metalink version=\"3.0\"><files>{}</files></metalink>\n",
            files.replace("<url>", "<resources><url>").replace("</url>", "</url></resources>")
        ),
    ];
    assert_all_give(&texts, &named());
}

#[test]
fn aria2_gives_mirrors_checksums_and_headers_and_one_warning_for_the_rest() {
    let read = read(
        "l",
        format!(
            "{A}\t{B}\n checksum=md5={}\n header=X-Key: a:b\n split=4\n{A}\n split=2\n continue=true\n",
            "0".repeat(32)
        ),
    );
    let item = &read.items[0];
    assert_eq!(
        (&item.mirrors[..], &item.headers[..]),
        (&[B.to_owned()][..], &[("X-Key".to_owned(), "a:b".to_owned())][..])
    );
    assert_eq!(item.checksum.as_ref().unwrap().to_string(), format!("md5:{}", "0".repeat(32)));
    assert_eq!(read.warnings, ["l: these aria2 options were ignored: continue, split"]);
}

#[test]
fn metalink_gives_its_urls_by_priority_and_its_best_whole_hash() {
    let md5 = "1".repeat(32);
    let sha = "2".repeat(64);
    let text = format!(
        "<metalink><file name='f'><hash type='md5'>{md5}</hash><hash type='sha-256'>{sha}</hash>
         <pieces type='sha-256'><hash>{}</hash></pieces><url priority='1'>ftp://h.test/f</url><url>http://h.test/?a&amp;b</url>
         <url priority='2'>{A}</url><metaurl>http://h.test/f.torrent</metaurl></file></metalink>",
        "3".repeat(64)
    );
    let item = &read("l", text).items[0];
    assert_eq!(item.url, A);
    assert_eq!(item.mirrors, ["http://h.test/?a&b", "ftp://h.test/f"]);
    assert_eq!(item.checksum.as_ref().unwrap().hex(), sha);
}

#[test]
fn a_line_that_is_one_url_stays_one_unless_the_file_calls_itself_a_table() {
    for url in [B, "http://h.test/map?box=1,2,3,4", "http://h.test/my file, final.pdf", "http://h.test/a;v=1"] {
        for label in ["l.txt", "l.csv"] {
            assert_eq!(read(label, format!("{url}\n{url}\n")).items[1].url, url);
        }
    }
    let doubtful = format!("{A},b.xml\n");
    assert_eq!(read("l.csv", &doubtful).brief(), [format!("b.xml <- {A}")]);
    let plain = read("l.txt", &doubtful);
    assert!(plain.items[0].url == doubtful.trim() && plain.warnings[0].contains("--format csv"));
}

#[test]
fn a_legacy_encoding_fails_only_the_rows_that_it_would_garble() {
    let bytes = [b"name,url,note\ncaf\xe9,", A.as_bytes(), b",\nb,", A.as_bytes(), b",caf\xe9\n"].concat();
    let brief = read("l", &bytes).brief();
    assert!(
        brief[0].starts_with("2: ") && brief[0].contains("--encoding") && brief[1] == format!("b <- {A}"),
        "{brief:?}"
    );
    let source = ListSource { encoding: "windows-1252".parse().unwrap(), ..ListSource::new("l") };
    assert_eq!(read_as(source, bytes, &Options::default()).items[0].name.as_deref(), Some("café"));
}

#[test]
fn a_metalinks_torrent_is_no_mirror_and_its_size_counts() {
    let torrent = "<url type='bittorrent' preference='100'>http://h.test/f.torrent</url>";
    let file = |inner: String| format!("<file name='f'>{inner}</file>");
    let files = [
        file(format!("<size>12</size><resources>{torrent}<url type='http' preference='1'>{A}</url></resources>")),
        file(format!("<resources>{torrent}</resources>")),
        file(format!("<size>1 MB</size><resources><url>{A}</url></resources>")),
    ];
    let read = read("l", format!("<metalink version='3.0'><files>{}</files></metalink>", files.concat()));
    let item = &read.items[0];
    assert_eq!((item.url.as_str(), item.mirrors.len(), item.size), (A, 0, Some(12)));
    assert!(read.brief()[1].contains("only as a torrent") && read.brief()[2].contains("`1 MB`"), "{read:?}");
}
