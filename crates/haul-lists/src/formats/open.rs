//! Tells a list's format from its first bytes, and hands it to that format's reader.

use std::sync::Arc;

use haul_core::item::Item;

use super::delimited::{self, Dialect};
use super::{json, lines, metalink, parquet, sniff, xlsx};
use crate::error::{ListProblem, Result};
use crate::input::{Input, PeekedInput};
use crate::key_column::KeyColumn;
use crate::row::RowStream;
use crate::source::{Format, ListSource};
use crate::table::{MOST_SAMPLE_ROWS, Table, USUAL_SAMPLE_ROWS};
use crate::text::TextReader;

pub(crate) enum OpenedList {
    Table(Table),
    /// The formats that are made for downloads need no columns to be found.
    Items(Box<dyn Iterator<Item = Result<Item>> + Send>),
}

/// How to read text that has one value on each line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UrlLines {
    /// As URLs, with aria2's mirrors and options.
    AsItems,
    /// As a table of one column.
    AsRows,
}

pub(crate) fn open(
    source: &ListSource,
    input: Input,
    key: &Arc<dyn KeyColumn>,
    url_lines: UrlLines,
) -> Result<OpenedList> {
    let input = PeekedInput::open(input)?;
    if input.magic.is_empty() {
        return Err(ListProblem::new("it is empty"));
    }
    let table = |rows: RowStream, count| Table::new(&source.label, rows, count, &**key).map(OpenedList::Table);
    match source.format.or(binary_format(&input.magic)) {
        Some(Format::Xlsx) => return xlsx::open(source, input.into_file()?, key).map(OpenedList::Table),
        Some(Format::Parquet) => return table(parquet::rows(input.into_file()?)?, USUAL_SAMPLE_ROWS),
        _ => {}
    }
    if let Some(message) = unsupported_format(&input.magic, &source.label) {
        return Err(ListProblem::new(message));
    }

    let mut text = TextReader::decode(input, source.encoding)?;
    match source.format.or(structured_format(text.peek_start())) {
        Some(Format::Json) => {
            let count = if text.may_stall() { 1 } else { USUAL_SAMPLE_ROWS };
            table(json::rows(text, key.clone()), count)
        }
        Some(Format::Metalink) => Ok(OpenedList::Items(Box::new(metalink::items(source, text)?))),
        _ => {
            let sample = sniff::LineSample::read(&mut text, &**key)?;
            let is_aria2 = url_lines == UrlLines::AsItems && lines::looks_like_aria2(&sample.lines);
            let dialect = match sample.declared_dialect(source.format) {
                Some(dialect) => dialect,
                None if is_aria2 && source.format.is_none() => Dialect::Whole,
                None => sample.guess_dialect(source, &**key)?,
            };
            let count = sample.split(dialect)?.len().clamp(1, MOST_SAMPLE_ROWS);
            text.put_back(sample.lines);
            if dialect == Dialect::Whole && url_lines == UrlLines::AsItems {
                Ok(OpenedList::Items(Box::new(lines::items(source, text, &**key)?)))
            } else {
                table(delimited::rows(text, dialect), count)
            }
        }
    }
}

fn binary_format(magic: &[u8]) -> Option<Format> {
    match magic {
        b"PK\x03\x04" => Some(Format::Xlsx),
        b"PAR1" => Some(Format::Parquet),
        _ => None,
    }
}

/// What to say of a file that people mistake for a list that haul reads.
fn unsupported_format(magic: &[u8], label: &str) -> Option<&'static str> {
    match magic {
        b"\xd0\xcf\x11\xe0" => Some("it is an old or password-protected Excel file; save it as .xlsx or CSV"),
        b"\xfd7zX" => Some("it is packed with xz; unpack it first, or use gzip or zstd"),
        [b'B', b'Z', b'h', b'1'..=b'9'] => Some("it is packed with bzip2; unpack it first, or use gzip or zstd"),
        b"ARRO" if label.ends_with(".feather") || label.ends_with(".arrow") => {
            Some("it is an Arrow file; save it as Parquet")
        }
        b"%PDF" => Some("it is a PDF, not a list"),
        _ => None,
    }
}

/// JSON or XML, by the start of the text. `<http…>` is a URL in angle brackets.
fn structured_format(start: &[u8]) -> Option<Format> {
    if json::looks_like_json(start) {
        Some(Format::Json)
    } else if start.starts_with(b"<") && !start.starts_with(b"<http") {
        Some(Format::Metalink)
    } else {
        None
    }
}
