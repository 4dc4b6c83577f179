//! CSV, TSV and their kin: lines to cells, such that a broken quote costs one row and not the rest.

use csv_core::{ReadRecordResult, ReaderBuilder, Terminator};

use crate::error::{LONGEST_ROW, MOST_COLUMNS, Problem, Result};
use crate::spreadsheet::unescape;
use crate::table::{Row, Rows};
use crate::text::{Line, Text};

/// How a line falls into cells.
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

pub(super) fn rows(mut text: Text, dialect: Dialect) -> Rows {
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

    pub(super) fn next_row(&mut self, text: &mut Text) -> Result<Option<Row>> {
        let mut line = loop {
            match text.next_line()? {
                Some(line) if line.text.is_empty() || is_comment(&line.text) => {}
                Some(line) => break line,
                None => return Ok(None),
            }
        };
        let mut row = Row { line: line.number, ..Row::default() };
        let cell = |text: &str| unescape(text).to_owned();
        if matches!(self.dialect, Dialect::Whole | Dialect::Wrapped(_)) {
            line.text = unwrapped(&line.text).unwrap_or(line.text);
        }
        match self.dialect {
            Dialect::Whole => row.cells = vec![cell(&line.text)],
            Dialect::Spaced => {
                let line = line.text.trim();
                let cut = if line.starts_with("http") { line.split_once(' ') } else { line.rsplit_once(' ') };
                row.cells = cut.map_or_else(|| vec![cell(line)], |(first, second)| vec![cell(first), cell(second)]);
            }
            _ if memchr::memchr_iter(self.separator, line.text.as_bytes()).count() >= MOST_COLUMNS => {
                return Err(Problem::too_wide(line.number));
            }
            _ if !line.text.contains('"') => {
                row.cells = line.text.split(char::from(self.separator)).map(cell).collect();
                (row.separator, self.width) = (Some(self.separator.into()), self.width.max(row.cells.len()));
            }
            _ if self.has_stray_quote(&line, text)? => row.cells = line.text.split('\t').map(cell).collect(),
            _ => match self.quoted(&line, text)? {
                Some(cells) => row.cells = cells,
                None => (row.cells, row.problem) = (vec![line.text], Some("a quote is opened and never closed".into())),
            },
        }
        Ok(Some(row))
    }

    /// Many programs write tabs and never quote. A quote is then just text, where its line is a whole row and so is
    /// the next.
    fn has_stray_quote(&self, line: &Line, text: &mut Text) -> Result<bool> {
        let is_whole = |line: &Line| line.text.split('\t').count() == self.width;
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
    fn quoted(&mut self, first: &Line, text: &mut Text) -> Result<Option<Vec<String>>> {
        let (mut bytes, mut ends, mut used, mut found) = (Vec::new(), Vec::new(), 0, 0);
        let mut more: Vec<Line> = Vec::new();
        // People type a space after the separator, which would keep a quote from counting.
        let mut input = first.text.trim_start_matches(' ').to_owned();
        if !input.contains("\"\"") && !input.starts_with('"') {
            let separator = char::from(self.separator);
            input = input.replacen(&format!("{separator} \""), &format!("{separator}\""), 1);
        }
        self.reader.reset();
        loop {
            input.push('\n');
            bytes.resize(used + input.len(), 0);
            ends.resize(found + memchr::memchr_iter(self.separator, input.as_bytes()).count() + 1, 0);
            let (state, _, written, ended) =
                self.reader.read_record(input.as_bytes(), &mut bytes[used..], &mut ends[found..]);
            (used, found) = (used + written, found + ended);
            if state == ReadRecordResult::Record {
                break;
            }
            let next = if used <= LONGEST_ROW { text.next_line()? } else { None };
            let goes_on = next.as_ref().is_some_and(|line| self.may_continue(&line.text));
            more.extend(next);
            match more.last().filter(|_| goes_on) {
                Some(line) => input = line.text.clone(),
                None => {
                    text.put_back(more);
                    return Ok(None);
                }
            }
        }
        let starts = [0].into_iter().chain(ends[..found].iter().copied());
        let cell = |(start, &end): (usize, &usize)| unescape(&String::from_utf8_lossy(&bytes[start..end])).to_owned();
        Ok(Some(starts.zip(&ends[..found]).map(cell).collect()))
    }

    /// Whether a line can be the rest of a quoted cell: a quote that closes one is followed by a separator or nothing.
    fn may_continue(&self, line: &str) -> bool {
        let line = line.replace("\"\"", "");
        line.split_once('"')
            .is_none_or(|(_, after)| after.trim_matches(' ').bytes().next().is_none_or(|byte| byte == self.separator))
    }
}
