//! What holds for any list.

use haul_lists::pattern::Pattern;
use haul_lists::{Sums, Template, spreadsheet};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn rows() -> impl Strategy<Value = Vec<(String, String, String)>> {
    let name = "[a-z=+@'é][a-z ,;|\"=é]{0,8}[a-z]";
    proptest::collection::vec(
        (name, "https?://h\\.test/[a-z0-9,;|=?&%/.]{0,16}", "[a-z][a-z ,;\t\"\n#]{0,12}[a-z]"),
        1..12,
    )
}

/// Gives its bytes a few at a time.
struct Dribble(Cursor<Vec<u8>>, usize);

impl std::io::Read for Dribble {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let count = buffer.len().min(self.1);
        self.0.read(&mut buffer[..count])
    }
}

fn samples() -> Vec<Vec<u8>> {
    let texts = [
        format!("name,url\n\"a\nb\",{A}\nc,\"{B}\"\n"),
        format!("{A}\t{B}\n out=a\n checksum=md5=00\n"),
        format!("{{\"files\": [{{\"url\": \"{A}\", \"n\": [1, {{}}]}}, [\"{B}\"]]}}"),
        format!("{{\"url\": \"{A}\"}}\n{{\"url\": \"{B}\"}}\n"),
        format!("#!/bin/sh\nB=a\ncd d && wget -qO $B \\\n '{A}' > log; (curl -o \"b\" {B})\n"),
        format!("url = \"{A}\"\noutput = \"a\"\nnext\n--url {B}\n"),
        format!("'{A}' a.xml 12 MD5Sum:{}\n", "a".repeat(32)),
        format!("# run\tfastq_ftp\tfastq_md5\nr\th.test/a.gz;h.test/b.gz\t{0};{0}\n", "a".repeat(32)),
        format!("Here:\n```json\n{{\"licenses\": [{{\"url\": \"{A}\"}}], \"images\": [{{\"url\": \"{B}\"}}]}}\n```\n"),
        format!("<metalink><file name='a'><url priority='1'>{A}&amp;</url></file></metalink>"),
    ];
    texts
        .map(String::into_bytes)
        .into_iter()
        .chain([binary::parquet(), binary::workbook(&[binary::sheet(&[&["url"], &[A]])])])
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_a_csv_writer_saves_is_read_back(rows in rows(), separator in proptest::sample::select(&b",;\t|"[..]), is_crlf: bool, step in 1..40_usize) {
        let end = if is_crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
        let mut writer = csv::WriterBuilder::new().delimiter(separator).terminator(end).from_writer(Vec::new());
        writer.write_record(["name", "note", "url"]).unwrap();
        for (name, url, note) in &rows {
            writer.write_record([&*spreadsheet::escape(name), note, url]).unwrap();
        }
        let input = Input::Stream(Box::new(Dribble(Cursor::new(writer.into_inner().unwrap()), step)));
        let items = read_items(&ListSource::new("l"), input, &Options::default()).unwrap().map(Result::unwrap);
        let found: Vec<_> = items.map(|mut item| (item.name.unwrap(), item.url, item.columns.remove(0).1)).collect();
        prop_assert_eq!(found, rows);
    }

    #[test]
    fn what_a_json_writer_saves_is_read_back(rows in rows(), form in 0..3_u8, step in 1..40_usize) {
        let objects = Vec::from_iter(rows.iter().map(|(name, url, note)| serde_json::json!({"name": name, "url": url, "note": note})));
        let text = match form {
            0 => objects.iter().map(|object| format!("{object}\n")).collect(),
            1 => serde_json::to_string_pretty(&objects).unwrap(),
            _ => serde_json::json!({"items": objects}).to_string(),
        };
        let input = Input::Stream(Box::new(Dribble(Cursor::new(text.into()), step)));
        let items = read_items(&ListSource::new("l"), input, &Options::default()).unwrap().map(Result::unwrap);
        let found: Vec<_> = items.map(|mut item| (item.name.unwrap(), item.url, item.columns.remove(0).1)).collect();
        prop_assert_eq!(found, rows);
    }

    #[test]
    fn a_damaged_list_gives_items_with_a_place_or_an_error(
        mut bytes in proptest::sample::select(samples()),
        damage in proptest::collection::vec((any::<prop::sample::Index>(), proptest::sample::select(&b"\"\\[]{}<>,\t\n\r\0\xff\x01 #="[..])), 1..6),
    ) {
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        let read = read("l", bytes);
        prop_assert!(read.error.is_some() || !read.items.is_empty());
        prop_assert!(read.items.iter().all(|item| item.place.as_ref().is_some_and(|place| place.line > 0)));
    }

    #[test]
    fn a_pattern_gives_as_many_urls_as_it_counts(text in "[\\[\\]{},:a-c0-2é-]{0,14}") {
        if let Some(pattern) = Pattern::parse(&text).ok().filter(|pattern| pattern.count() < 1000) {
            prop_assert_eq!(pattern.count(), pattern.expand().count() as u64);
        }
        let has_place = text.contains('{');
        prop_assert!(text.parse::<Template>().is_err() || has_place);
    }

    #[test]
    fn a_sum_is_found_under_its_name_in_either_style(name in "[a-z(][a-z ()=*é]{0,10}[a-z)]", hex in "[0-9a-f]{64}", is_bsd: bool) {
        let text = if is_bsd { format!("SHA256 ({name}) = {hex}") } else { format!("{hex}  {name}") };
        let sums = Sums::read(&ListSource::new("S"), Input::Stream(Box::new(Cursor::new(text)))).unwrap();
        prop_assert_eq!(sums.of_name(&name).map(|checksum| checksum.hex()), Some(hex));
    }
}
