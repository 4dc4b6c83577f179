//! The columns and captions of a picture set's rows.

use std::io::{Seek, Write};

use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType};
use parquet::file::writer::SerializedFileWriter;

use super::*;
use crate::binary::{nested_parquet, parquet, sheet, workbook};

fn read_pictures(bytes: impl AsRef<[u8]>) -> Read {
    // Only in a file are the rows looked at ahead.
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file.rewind().unwrap();
    read_input(ListSource::new("l"), Input::File(file), &Options { is_picture_set: true, ..Options::default() })
}

/// Each item's columns, with quotes around the strings.
fn columns(read: &Read) -> Vec<String> {
    let columns_of = |item: &Item| {
        let shown = item.columns.iter().enumerate().map(|(index, (heading, cell))| {
            if item.json_columns.contains(&index) { format!("{heading}={cell}") } else { format!("{heading}='{cell}'") }
        });
        Vec::from_iter(shown).join(" ")
    };
    read.items.iter().map(columns_of).collect()
}

fn captions(read: &Read) -> Vec<Option<&str>> {
    read.items.iter().map(|item| Some(item.columns[item.caption_column?].1.as_str())).collect()
}

#[test]
fn json_keeps_its_types_and_a_missing_key_is_null() {
    let list = format!(
        r#"{{"url":"{A}","ok":false,"id":"007","n":12345678901234567890123,"tags":["a"],"x":NaN}}
{{"url":"{B}","ok":"false","id":"","n":null,"late":1.0}}"#
    );
    assert_eq!(
        columns(&read_pictures(list)),
        [r#"ok=false id='007' n=12345678901234567890123 tags=["a"] x= late="#, "ok='false' id='' n= late=1.0 tags= x="]
    );
}

#[test]
fn an_objects_members_keep_their_types_as_columns() {
    let list = format!(r#"{{"image":{{"url":"{A}","width":5,"alt":"5"}},"ok":true}}"#);
    let rows = format!("{list}\n{list}\n");
    assert_eq!(columns(&read_pictures(rows)), ["image.width=5 image.alt='5' ok=true"; 2]);
}

#[test]
fn csv_is_text_in_every_row_and_keeps_its_checksums_as_columns() {
    let md5 = "a".repeat(32);
    let read = read_pictures(format!("url,id,nsfw,md5\n{A},1,false,{md5}\n{A},007\n"));
    assert_eq!(columns(&read), [format!("id='1' nsfw='false' md5='{md5}'"), "id='007' nsfw='' md5=''".into()]);
    assert_eq!(read.sums(), [format!("md5:{md5}"), String::new()]);
}

#[test]
fn a_sheet_has_numbers_and_nulls_and_its_padded_ids_are_text() {
    let rows = sheet(&[&["url", "id", "score"], &[A, "123", "0.5"], &[B, "12345"]]);
    let rows = rows.replace("r=\"C4\"", "r=\"C4\" s=\"1\"").replace("r=\"C5\"", "r=\"C5\" s=\"1\"");
    assert_eq!(columns(&read_pictures(workbook(&[rows]))), ["id='00123' score=0.5", "id='12345' score="]);
}

#[test]
fn parquet_keeps_its_types_and_a_whole_float_stays_a_float() {
    assert_eq!(columns(&read_pictures(parquet())), [format!("id={}", i64::MAX), "id=".into()]);
    let times = r#"seen='1969-12-31 23:59:59.999999999 +00:00' times=["00:00:01.000000007"]"#;
    assert!(columns(&read_pictures(nested_parquet(&[A])))[0].ends_with(times));

    let schema = "message list { required binary URL (UTF8); required boolean nsfw; required double score; }";
    let schema = parquet::schema::parser::parse_message_type(schema).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(&[A; 3].map(ByteArray::from), None, None).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<BoolType>().write_batch(&[false, true, false], None, None).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<DoubleType>().write_batch(&[1.0, 0.25, f64::INFINITY], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    assert_eq!(
        columns(&read_pictures(file.into_inner().unwrap())),
        ["nsfw=false score=1.0", "nsfw=true score=0.25", "nsfw=false score="]
    );
}

#[test]
fn a_picture_sets_caption_is_found_by_its_heading_or_its_sentences() {
    assert_eq!(captions(&read_pictures(format!("URL,TEXT\n{A},cat\n{A},\n"))), [Some("cat"), Some("")]);
    assert_eq!(captions(&read_pictures(format!("url,text,Caption\n{A},a,b\n"))), [Some("b")]);
    assert_eq!(captions(&read_pictures(format!("a dog asleep on a sofa\t{A}\n"))), [Some("a dog asleep on a sofa")]);
    assert_eq!(captions(&read_pictures(format!("url,title\n{A},cat\n"))), [None]);
    assert_eq!(captions(&read("l", format!("URL,TEXT\n{A},cat\n"))), [None]);
}

#[test]
fn a_given_caption_column_is_no_name_and_must_exist() {
    for is_picture_set in [false, true] {
        let read = |list: String, given: &str| {
            let options = Options { caption_column: Some(given.into()), is_picture_set, ..Options::default() };
            read_as(ListSource::new("l"), list, &options)
        };
        let named = read(format!("url,caption,Name\n{A},a,tabby\n"), "name");
        assert_eq!((captions(&named), named.brief()), (vec![Some("tabby")], vec![format!(" <- {A}")]));
        assert_eq!(captions(&read(format!("{A}\tcat\n"), "2")), [Some("cat")]);
        assert_eq!(
            read(format!("url,alt\n{A},a\n"), "text").brief(),
            ["l: there is no column `text`; the columns are url, alt"]
        );
        assert!(read(format!("{A}\n"), "text").error.unwrap().contains("no header with a column `text`"));
    }
}

#[test]
fn quotes_in_the_captions_of_unquoted_tsv_are_text() {
    let written = ["\"Open to the end", "\"Hello\" she said", "\"Hello\" and \"bye\"", "a 5\" nail"];
    for header in ["", "caption\turl\n"] {
        let list = String::from_iter(written.map(|caption| format!("{caption}\t{A}\n")));
        let options = Options { is_picture_set: true, caption_column: Some("1".into()), ..Options::default() };
        assert_eq!(
            captions(&read_as(ListSource::new("l.tsv"), format!("{header}{list}"), &options)),
            written.map(Some)
        );
    }
    assert_eq!(captions(&read_pictures(format!("caption\turl\n\"a \"\"b\"\"\"\t{A}\n"))), [Some("a \"b\"")]);
}
