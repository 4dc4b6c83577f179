//! CSV, TSV and the like: lines to cells, such that a broken quote costs one row and not the rest.

use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};

use crate::error::{LONGEST_ROW, ListProblem, MOST_COLUMNS, Result};
use crate::row::{RowStream, TableRow};
use crate::spreadsheet::unescape;
use crate::text::{TextLine, TextReader};

/// How a line splits into cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    /// The line is one cell.
    Whole,
    /// A URL at one end of the line, and a name at the other.
    Spaced,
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
}

/// A `#` line is a comment, unless it is a row or a header that happens to start so.
pub(super) fn is_comment(line: &str) -> bool {
    let Some(rest) = line.trim_start().strip_prefix('#') else { return false };
    rest.starts_with([' ', '#', '!']) || rest.starts_with("http") || !rest.contains([',', ';', '\t', '|'])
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
                let cut = if line.starts_with("http") { line.split_once(' ') } else { line.rsplit_once(' ') };
                row.cells = match cut {
                    Some((first, second)) => vec![cell(first), cell(second)],
                    None => vec![cell(line)],
                };
            }
            _ if memchr::memchr_iter(self.separator, line.text.as_bytes()).count() >= MOST_COLUMNS => {
                return Err(ListProblem::too_wide(line.number));
            }
            _ if !line.text.contains('"') => {
                row.cells = line.text.split(char::from(self.separator)).map(cell).collect();
                row.separator = Some(self.separator.into());
                self.width = self.width.max(row.cells.len());
            }
            _ if self.has_stray_quote(&line, text)? => row.cells = line.text.split('\t').map(cell).collect(),
            _ => match self.split_quoted(&line, text)? {
                Some(cells) => row.cells = cells,
                None => {
                    row.cells = vec![line.text];
                    row.problem = Some("a quote is opened and never closed".into());
                }
            },
        }
        Ok(Some(row))
    }

    /// Many programs write tabs and never quote. A quote is then just text, where its line is a whole row and so is
    /// the next.
    fn has_stray_quote(&self, line: &TextLine, text: &mut TextReader) -> Result<bool> {
        let is_whole = |line: &TextLine| line.text.split('\t').count() == self.width;
        if self.separator != b'\t'
            || self.width < 2
            || line.text.matches('"').count().is_multiple_of(2)
            || !is_whole(line)
        {
            return Ok(false);
        }
        let next = text.next_line()?;
        let is_stray = next.as_ref().is_none_or(is_whole);
        text.put_back(next);
        Ok(is_stray)
    }

    /// The cells of a row that has quotes and may go on over more lines. If it does not close, those are put back.
    fn split_quoted(&mut self, first: &TextLine, text: &mut TextReader) -> Result<Option<Vec<String>>> {
        // csv-core's output: the cells' bytes one after another, and the offset at which each cell ends.
        let mut bytes = Vec::new();
        let mut ends = Vec::new();
        let mut more: Vec<TextLine> = Vec::new();
        // People type a space after the separator, which would keep a quote from counting.
        let mut input = first.text.trim_start_matches(' ').to_owned();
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
            let next = if bytes.len() <= LONGEST_ROW { text.next_line()? } else { None };
            match next {
                Some(line) if self.may_continue(&line.text) => {
                    input.clone_from(&line.text);
                    more.push(line);
                }
                next => {
                    more.extend(next);
                    text.put_back(more);
                    return Ok(None);
                }
            }
        }
        let starts = [0].into_iter().chain(ends.iter().copied());
        let cell = |(start, &end): (usize, &usize)| unescape(&String::from_utf8_lossy(&bytes[start..end])).to_owned();
        Ok(Some(starts.zip(&ends).map(cell).collect()))
    }

    /// Whether a line can be the rest of a quoted cell: a quote that closes one is followed by a separator or nothing.
    fn may_continue(&self, line: &str) -> bool {
        let line = line.replace("\"\"", "");
        line.split_once('"')
            .is_none_or(|(_, after)| after.trim_matches(' ').bytes().next().is_none_or(|byte| byte == self.separator))
    }
}
