//! Tells a list's format from its first bytes, and hands it to that format's reader.

use std::sync::Arc;

use haul_core::item::Item;

use super::commands::{curl_config, script};
use super::delimited::{self, Dialect};
use super::{json, lines, metalink, parquet, sniff, unsupported, xlsx};
use crate::error::{ListProblem, Result};
use crate::input::{Input, PeekedInput};
use crate::key_column::KeyColumn;
use crate::row::RowStream;
use crate::source::{Format, ListSource, SheetChoice};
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
        return Err(ListProblem::no_rows("it is empty"));
    }
    let table = |rows: RowStream, count| Table::new(&source.label, rows, count, &**key).map(OpenedList::Table);
    let format = source.format.or(binary_format(&input.magic));
    if matches!(source.sheet, SheetChoice::Given(_)) && format != Some(Format::Xlsx) {
        (source.warn)(format!("{}: it is no workbook, so --sheet does not apply", source.label));
    }
    match format {
        Some(Format::Xlsx) => return xlsx::open(source, input.into_file()?, key).map(OpenedList::Table),
        Some(Format::Parquet) => return table(parquet::rows(input.into_file()?)?, USUAL_SAMPLE_ROWS),
        _ => {}
    }
    if let Some(message) = unsupported::by_magic(&input.magic, source.extension().as_deref()) {
        return Err(ListProblem::new(message));
    }

    let mut text = TextReader::decode(input, source.encoding)?;
    match source.format.or(structured_format(text.peek_start())) {
        Some(Format::Json) => {
            let count = if text.may_stall() { 1 } else { USUAL_SAMPLE_ROWS };
            table(json::rows(source, text, key.clone()), count)
        }
        Some(Format::Metalink) => Ok(OpenedList::Items(Box::new(metalink::items(source, text)?))),
        _ => open_lines(source, text, &**key, url_lines),
    }
}

/// Tells apart the formats that are read by lines.
fn open_lines(
    source: &ListSource,
    mut text: TextReader,
    key: &dyn KeyColumn,
    url_lines: UrlLines,
) -> Result<OpenedList> {
    let mut sample = sniff::LineSample::read(&mut text, key)?;
    let format = source.format.or_else(|| if key.accepts_any_text() { None } else { command_format(source, &sample) });
    if let Some(format @ (Format::Script | Format::CurlConfig)) = format {
        text.put_back(sample.lines);
        let items =
            if format == Format::Script { script::items(source, text) } else { curl_config::items(source, text) };
        return items.map(OpenedList::Items);
    }

    let url_column = key.numbered_columns().url;
    // URLs between tabs are columns, and not mirrors, to a user who has picked one of them.
    let has_mirrors = url_column.is_none() && lines::has_aria2_mirrors(&sample.lines);
    let is_aria2 = url_lines == UrlLines::AsItems && (has_mirrors || lines::has_aria2_options(&sample.lines));
    let may_be_table = !is_aria2 && sample.declared_dialect(format) != Some(Dialect::Whole);
    let has_commented_header = may_be_table && sample.uncomment_header(key)?;
    let dialect = match sample.declared_dialect(format) {
        Some(dialect) => dialect,
        None if is_aria2 && format.is_none() => Dialect::Whole,
        None => sample.guess_dialect(source, key)?,
    };
    let count = sample.split(dialect)?.len().clamp(1, MOST_SAMPLE_ROWS);
    text.put_back(sample.lines);
    if dialect == Dialect::Whole && url_lines == UrlLines::AsItems {
        let items = lines::items(source, text, key)?;
        if let Some(column @ 1..) = url_column {
            let number = column + 1;
            (source.warn)(format!(
                "{}: it has no column {number} with URLs, so each line was taken whole",
                source.label
            ));
        }
        return Ok(OpenedList::Items(Box::new(items)));
    }
    let mut table = Table::new(&source.label, delimited::rows(text, dialect), count, key)?;
    table.has_commented_header = has_commented_header;
    Ok(OpenedList::Table(table))
}

fn command_format(source: &ListSource, sample: &sniff::LineSample) -> Option<Format> {
    let is_called_script = sample.has_shebang || source.format_by_extension() == Some(Format::Script);
    if curl_config::looks_like_config(&sample.lines) {
        Some(Format::CurlConfig)
    } else if script::looks_like_script(&sample.lines, is_called_script) {
        Some(Format::Script)
    } else {
        None
    }
}

fn binary_format(magic: &[u8]) -> Option<Format> {
    match magic {
        b"PK\x03\x04" => Some(Format::Xlsx),
        b"PAR1" => Some(Format::Parquet),
        _ => None,
    }
}

/// JSON or XML, by the start of the text. `<http…>` is a URL in angle brackets.
fn structured_format(start: &[u8]) -> Option<Format> {
    if json::find_start(start).is_some() {
        Some(Format::Json)
    } else if start.starts_with(b"<") && !start.starts_with(b"<http") {
        Some(Format::Metalink)
    } else {
        None
    }
}
