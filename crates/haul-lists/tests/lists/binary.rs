//! Workbooks and Parquet.

use haul_lists::SheetChoice;
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::file::writer::SerializedFileWriter;

use super::*;

const OFFICE: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const STYLES: &str = "<styleSheet><numFmts><numFmt numFmtId='164' formatCode='00000'/></numFmts>
                      <cellXfs><xf numFmtId='0'/><xf numFmtId='164'/></cellXfs></styleSheet>";

/// A workbook with these sheets' XML. Each sheet's link `r1` leads to `A`.
pub(crate) fn workbook(sheets: &[String]) -> Vec<u8> {
    let relations = |inner: String| format!("<Relationships>{inner}</Relationships>");
    let relation = |id: usize, kind: &str, target: &str| {
        format!("<Relationship Id=\"r{id}\" Type=\"{OFFICE}/{kind}\" Target=\"{target}\"/>")
    };
    let numbers = || 1..=sheets.len();
    let listed: String = numbers().map(|n| format!("<sheet name=\"S{n}\" sheetId=\"{n}\" r:id=\"r{n}\"/>")).collect();
    let mut parts = vec![
        ("[Content_Types].xml".into(), "<Types/>".into()),
        ("xl/styles.xml".into(), STYLES.into()),
        ("_rels/.rels".into(), relations(relation(1, "officeDocument", "xl/workbook.xml"))),
        ("xl/workbook.xml".into(), format!("<workbook xmlns:r=\"{OFFICE}\"><sheets>{listed}</sheets></workbook>")),
        (
            "xl/_rels/workbook.xml.rels".into(),
            relations(numbers().map(|n| relation(n, "worksheet", &format!("worksheets/sheet{n}.xml"))).collect()),
        ),
    ];
    for (sheet, n) in sheets.iter().zip(1..) {
        parts.push((
            format!("xl/worksheets/sheet{n}.xml"),
            format!("<worksheet xmlns:r=\"{OFFICE}\">{sheet}</worksheet>"),
        ));
        parts.push((format!("xl/worksheets/_rels/sheet{n}.xml.rels"), relations(relation(1, "hyperlink", A))));
    }
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in parts {
        archive.start_file::<String, ()>(name, zip::write::FileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Rows from the cell B3 on. A cell of digits is a number.
pub(crate) fn sheet(rows: &[&[&str]]) -> String {
    let cell = |place: String, text: &str| match text.parse::<f64>() {
        Ok(_) => format!("<c r=\"{place}\"><v>{text}</v></c>"),
        Err(_) => format!("<c r=\"{place}\" t=\"inlineStr\"><is><t>{text}</t></is></c>"),
    };
    let row = |(cells, n): (&&[&str], u32)| {
        format!(
            "<row r=\"{n}\">{}</row>",
            cells.iter().zip('B'..).map(|(text, column)| cell(format!("{column}{n}"), text)).collect::<String>()
        )
    };
    format!("<sheetData>{}</sheetData>", rows.iter().zip(3..).map(row).collect::<String>())
}

#[test]
fn the_first_sheet_with_urls_is_read_below_its_title() {
    let files =
        sheet(&[&["Files"], &[], &["Name", "URL", "Id"], &["café 1.xml", A, "9.780306406157E+12"], &["sub/b.jpg", B]]);
    let read = read("l", workbook(&[sheet(&[&["Read me"]]), files]));
    assert_eq!(
        (read.brief(), &read.warnings[..]),
        (named().into(), &["l: only the sheet `S2` was read; to read another, move it to the front".to_owned()][..])
    );
    assert_eq!(
        (read.items[0].place.as_ref().unwrap().line, &read.items[0].columns[..]),
        (6, &[("Id".into(), "9780306406157".into())][..])
    );
}

#[test]
fn a_cell_that_shows_only_a_links_title_gives_its_target() {
    let formula =
        format!("<row r=\"6\"><c r=\"C6\" t=\"str\"><f>HYPERLINK(\"{A}\",\"Get\")</f><v>Get</v></c></row></sheetData>");
    let rows = sheet(&[&["Name", "Link"], &["a.xml", "Download"], &["b.jpg", B]]).replace("</sheetData>", &formula);
    let linked = rows + "<hyperlinks><hyperlink ref=\"C4\" r:id=\"r1\"/></hyperlinks>";
    assert_eq!(
        read("l", workbook(&[linked])).brief(),
        [format!("a.xml <- {A}"), format!("b.jpg <- {B}"), format!(" <- {A}")]
    );
}

#[test]
fn a_number_format_keeps_an_ids_leading_zeros() {
    let ids = sheet(&[&["id"], &["123"], &["45"]]).replace("r=\"B4\"", "r=\"B4\" s=\"1\"");
    let options = Options { template: "http://h/{id}".parse().ok(), ..Options::default() };
    assert_eq!(
        read_as(ListSource::new("l"), workbook(&[ids]), &options).brief(),
        [" <- http://h/00123", " <- http://h/45"]
    );
}

/// Two row groups of a row each. The second has no `id`.
pub(crate) fn parquet() -> Vec<u8> {
    let schema = "message list { required binary URL (UTF8); required binary name; optional int64 id; }";
    let schema = parquet::schema::parser::parse_message_type(schema).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    for (texts, id) in [([A, "café 1.xml"], &[i64::MAX][..]), ([B, "sub/b.jpg"], &[])] {
        let mut group = file.next_row_group().unwrap();
        for text in texts {
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<ByteArrayType>().write_batch(&[ByteArray::from(text)], None, None).unwrap();
            column.close().unwrap();
        }
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int64Type>().write_batch(id, Some(&[id.len() as i16]), None).unwrap();
        column.close().unwrap();
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

#[test]
fn parquet_gives_its_rows_as_text() {
    let read = read("l", parquet());
    assert_eq!(read.brief(), named());
    assert_eq!(
        (&read.items[0].columns[..], read.items[1].columns.len()),
        (&[("id".into(), i64::MAX.to_string())][..], 0)
    );
}

#[test]
fn a_sheet_is_picked_by_name_or_number() {
    let book = workbook(&[sheet(&[&[A]]), sheet(&[&[B]]), sheet(&[&["Read me"]])]);
    let read = |sheet| read_as(ListSource { sheet, ..ListSource::new("l") }, &book, &Options::default());
    let given = |name: &str| read(SheetChoice::Given(name.into()));
    for name in ["S2", "s2 ", "2"] {
        assert_eq!((given(name).brief(), given(name).warnings), (vec![format!(" <- {B}")], vec![]));
    }
    assert_eq!(given("Files").brief(), ["l: there is no sheet `Files`; the sheets are S1, S2, S3"]);
    assert!(given("S3").error.unwrap().contains("in the sheet `S3`, no row has a usable URL"));
    assert!(read(SheetChoice::NotGiven).warns_of("--sheet"));
}

/// A row for each URL, which is inside a struct.
pub(crate) fn nested_parquet(urls: &[&str]) -> Vec<u8> {
    let schema = "message list {
        required group image { required binary url (UTF8); }
        required group hashes { required binary md5 (UTF8); }
        required int64 seen (TIMESTAMP(NANOS,true));
        required group times (LIST) { repeated group list { required int64 element (TIME(NANOS,true)); } }
    }";
    let schema = parquet::schema::parser::parse_message_type(schema).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    for url in urls {
        let mut group = file.next_row_group().unwrap();
        for text in [url, "a".repeat(32).as_str()] {
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<ByteArrayType>().write_batch(&[ByteArray::from(text)], None, None).unwrap();
            column.close().unwrap();
        }
        for (nanos, levels) in [(-1, None), (1_000_000_007, Some((&[1][..], &[0][..])))] {
            let mut column = group.next_column().unwrap().unwrap();
            let (definition, repetition) = levels.unzip();
            column.typed::<Int64Type>().write_batch(&[nanos], definition, repetition).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

#[test]
fn parquets_structs_are_read_as_json_and_its_nanoseconds_as_times() {
    let read = read("l", nested_parquet(&[A]));
    assert_eq!((read.brief(), read.sums()), (vec![format!(" <- {A}")], vec![format!("md5:{}", "a".repeat(32))]));
    let cells = Vec::from_iter(read.items[0].columns.iter().map(|(_, cell)| cell));
    assert_eq!(cells, ["1969-12-31 23:59:59.999999999 +00:00", r#"["00:00:01.000000007"]"#]);
}
