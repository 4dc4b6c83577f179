//! CSV, TSV and the like: lines to cells, such that a broken quote costs one row and not the rest.

use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};

use super::words;
use crate::cells::is_url;
use crate::error::{LONGEST_ROW, LONGEST_SKIPPED_ROW, ListProblem, MOST_COLUMNS, Result, TOO_LONG, TOO_WIDE};
use crate::row::{RowStream, TableRow};
use crate::spreadsheet::unescape;
use crate::text::{TextLine, TextReader, count_quotes};

/// How a line splits into cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    /// The line is one cell.
    Whole,
    /// A URL at one end of the line, and a name at the other.
    Spaced,
    /// A checksum and more, between spaces.
    Words,
    Separated(u8),
    /// The same, inside quotes around the whole row, as a spreadsheet saves what it opened with the wrong separator.
    Wrapped(u8),
}

pub(super) fn rows(mut text: TextReader, dialect: Dialect) -> RowStream {
    let mut splitter = Splitter::new(dialect);
    Box::new(std::iter::from_fn(move || splitter.next_row(&mut text).transpose()))
}

pub(super) struct Splitter {
    dialect: Dialect,
    separator: u8,
    reader: csv_core::Reader,
    /// The cells of the widest row so far that had no quotes.
    width: usize,
    has_read_a_row: bool,
}

/// How a row with quotes ends.
enum QuotedRow {
    Cells(Vec<String>),
    /// The lines after its first are rows of their own, and have been put back.
    Unclosed,
    /// Its lines have been passed over.
    TooLong,
}

/// Whether a line opens or closes a code block of Markdown.
pub(super) fn is_fence(line: &str) -> bool {
    line.trim_start().strip_prefix("```").is_some_and(|rest| !rest.contains(':'))
}

/// A `#` line is a comment, unless it is a row or a header that happens to start so.
pub(super) fn is_comment(line: &str) -> bool {
    let Some(rest) = line.trim_start().strip_prefix('#') else { return is_fence(line) };
    rest.starts_with([' ', '#', '!'])
        || rest.starts_with("http")
        || is_url(rest)
        || !rest.contains([',', ';', '\t', '|'])
}

/// The text inside quotes that enclose all of `line` and nothing else.
fn unwrapped(line: &str) -> Option<String> {
    let inner = line.trim().strip_prefix('"')?.strip_suffix('"')?;
    (!inner.replace("\"\"", "").contains('"')).then(|| inner.replace("\"\"", "\""))
}

impl Splitter {
    pub(super) fn new(dialect: Dialect) -> Self {
        let separator = if let Dialect::Separated(byte) | Dialect::Wrapped(byte) = dialect { byte } else { b',' };
        Self {
            dialect,
            separator,
            width: 0,
            has_read_a_row: false,
            reader: ReaderBuilder::new().delimiter(separator).terminator(Terminator::Any(b'\n')).build(),
        }
    }

    pub(super) fn next_row(&mut self, text: &mut TextReader) -> Result<Option<TableRow>> {
        let mut line = loop {
            match text.next_line()? {
                Some(line) if line.text.is_empty() || is_comment(&line.text) => {}
                Some(line) => break line,
                None => return Ok(None),
            }
        };
        let is_first = !std::mem::replace(&mut self.has_read_a_row, true);
        if let Some(overlong) = line.overlong {
            if overlong.has_odd_quotes && matches!(self.dialect, Dialect::Separated(_)) {
                // The row goes on until its last cell is closed.
                self.split_quoted(line.number, "\"", text)?;
            }
            return Ok(Some(TableRow::over_limit(line.number, &line.text, TOO_LONG)));
        }
        let mut row = TableRow { line: line.number, ..TableRow::default() };
        let cell = |text: &str| unescape(text).to_owned();
        if matches!(self.dialect, Dialect::Whole | Dialect::Wrapped(_)) {
            line.text = unwrapped(&line.text).unwrap_or(line.text);
        }
        match self.dialect {
            Dialect::Whole => row.cells = vec![cell(&line.text)],
            Dialect::Spaced => {
                let line = line.text.trim();
                // The name may have spaces in it, so the cut is at the space next to the URL.
                let starts_with_url = line.starts_with("http") || is_url(line);
                let cut = if starts_with_url { line.split_once(' ') } else { line.rsplit_once(' ') };
                row.cells = match cut {
                    Some((first, second)) => vec![cell(first), cell(second)],
                    None => vec![cell(line)],
                };
            }
            Dialect::Words => {
                row.cells = words::split(&line.text).into_iter().take(MOST_COLUMNS).collect();
                row.separator = Some(' ');
            }
            _ if memchr::memchr_iter(self.separator, line.text.as_bytes()).count() >= MOST_COLUMNS => {
                // A first row with nothing like a URL in it is the header, which the others cannot do without.
                if is_first && !line.text.contains(':') {
                    return Err(ListProblem::at(line.number, TOO_WIDE));
                }
                row = TableRow::over_limit(line.number, &line.text, TOO_WIDE);
            }
            _ if !line.text.contains('"') => {
                row.cells = line.text.split(char::from(self.separator)).map(cell).collect();
                row.separator = Some(self.separator.into());
                self.width = self.width.max(row.cells.len());
            }
            _ if self.has_stray_quote(&line, text)? => row.cells = line.text.split('\t').map(cell).collect(),
            _ => match self.split_quoted(line.number, &line.text, text)? {
                QuotedRow::Cells(cells) => row.cells = cells,
                QuotedRow::TooLong => row = TableRow::over_limit(line.number, &line.text, TOO_LONG),
                QuotedRow::Unclosed => {
                    row.cells = vec![line.text];
                    row.problem = Some("a quote is opened and never closed".into());
                }
            },
        }
        Ok(Some(row))
    }

    /// Many programs write tabs and never quote. A quote is then just text: where it is closed in the middle of a cell,
    /// or where it stays open and its line is a whole row and so is the next.
    fn has_stray_quote(&self, line: &TextLine, text: &mut TextReader) -> Result<bool> {
        if self.separator != b'\t' {
            return Ok(false);
        }
        let is_balanced = |text: &str| text.matches('"').count().is_multiple_of(2);
        let mut cells = line.text.split('\t');
        if cells.clone().all(is_balanced) {
            return Ok(cells.any(|cell| cell.starts_with('"') && unwrapped(cell).is_none()));
        }
        let width = if self.width == 0 { cells.count() } else { self.width };
        let is_whole = |line: &TextLine| line.text.split('\t').count() == width;
        if width < 2 || is_balanced(&line.text) || !is_whole(line) {
            return Ok(false);
        }
        let next = text.next_line()?;
        let is_stray = next.as_ref().is_none_or(is_whole);
        text.put_back(next);
        Ok(is_stray)
    }

    /// The cells of a row that has quotes and may go on over more lines.
    fn split_quoted(&mut self, number: u64, first: &str, text: &mut TextReader) -> Result<QuotedRow> {
        // csv-core's output: the cells' bytes one after another, and the offset at which each cell ends.
        let mut bytes = Vec::new();
        let mut ends = Vec::new();
        let mut more: Vec<TextLine> = Vec::new();
        // People type a space after the separator, which would keep a quote from counting.
        let mut input = first.trim_start_matches(' ').to_owned();
        if !input.contains("\"\"") && !input.starts_with('"') {
            let separator = char::from(self.separator);
            input = input.replacen(&format!("{separator} \""), &format!("{separator}\""), 1);
        }
        self.reader.reset();
        loop {
            input.push('\n');
            let used = bytes.len();
            let found = ends.len();
            bytes.resize(used + input.len(), 0);
            ends.resize(found + memchr::memchr_iter(self.separator, input.as_bytes()).count() + 1, 0);
            let (state, _, written, ended) =
                self.reader.read_record(input.as_bytes(), &mut bytes[used..], &mut ends[found..]);
            bytes.truncate(used + written);
            ends.truncate(found + ended);
            if state == ReadRecordResult::Record {
                break;
            }
            if bytes.len() > LONGEST_ROW && !self.are_rows(&more) {
                skip_to_closing_quote(number, text)?;
                return Ok(QuotedRow::TooLong);
            }
            let next = if bytes.len() <= LONGEST_ROW { text.next_line()? } else { None };
            match next {
                Some(line) if line.overlong.is_some_and(|line| line.has_odd_quotes) => return Ok(QuotedRow::TooLong),
                Some(line) if line.overlong.is_none() && self.may_continue(&line.text) => {
                    input.clone_from(&line.text);
                    more.push(line);
                }
                next => {
                    more.extend(next);
                    text.put_back(more);
                    return Ok(QuotedRow::Unclosed);
                }
            }
        }
        let starts = [0].into_iter().chain(ends.iter().copied());
        let cell = |(start, &end): (usize, &usize)| unescape(&String::from_utf8_lossy(&bytes[start..end])).to_owned();
        Ok(QuotedRow::Cells(starts.zip(&ends).map(cell).collect()))
    }

    /// Whether the lines after an open quote look like rows, and not like the text of one huge cell.
    fn are_rows(&self, lines: &[TextLine]) -> bool {
        let is_row = |line: &&TextLine| {
            let cells = memchr::memchr_iter(self.separator, line.text.as_bytes()).count() + 1;
            line.text.contains("://") || cells >= self.width.max(2)
        };
        lines.iter().filter(is_row).count() * 2 >= lines.iter().filter(|line| !line.text.is_empty()).count()
    }

    /// Whether a line can be the rest of a quoted cell: a quote that closes one is followed by a separator or nothing.
    fn may_continue(&self, line: &str) -> bool {
        let line = line.replace("\"\"", "");
        line.split_once('"')
            .is_none_or(|(_, after)| after.trim_matches(' ').bytes().next().is_none_or(|byte| byte == self.separator))
    }
}

/// Passes over the rest of a quoted cell, in the row that starts at line `number`.
fn skip_to_closing_quote(number: u64, text: &mut TextReader) -> Result<()> {
    let mut skipped = 0;
    while skipped <= LONGEST_SKIPPED_ROW
        && let Some(line) = text.next_line()?
    {
        let has_odd_quotes = !count_quotes(line.text.as_bytes()).is_multiple_of(2);
        if line.overlong.map_or(has_odd_quotes, |line| line.has_odd_quotes) {
            return Ok(());
        }
        skipped += line.length() + 1;
    }
    Err(ListProblem::endless_row(number))
}
