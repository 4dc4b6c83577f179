//! Rows under a header, whatever their format, and how the header is found.

use std::sync::Arc;

use crate::error::{Problem, Result};
use crate::formats::{self, Opened, Source};
use crate::{Error, Input};

/// The names of a row's columns.
pub type Header = Arc<[Arc<str>]>;

/// One row of a list.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// The line or row where it starts, counted from 1.
    pub line: u64,
    /// Its cells, as text.
    pub cells: Vec<String>,
    /// Its columns' names, if it has any. In JSON they can differ from row to row.
    pub header: Option<Header>,
    /// Why it could not be split into cells. Its text is then in the first.
    pub problem: Option<String>,
    /// The separator between its cells, if a value could have been cut in two by it.
    pub separator: Option<char>,
}

impl Row {
    /// The cell in `column`, which is empty if the row is shorter.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// The number of cells up to the last that is not empty.
    pub(crate) fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// What a list is read for. It tells the rows from the header and from any title above that.
pub trait Sought: Send + Sync {
    /// What is sought, for messages: `URL`.
    fn name(&self) -> &str;
    /// Whether `cell` could head the column.
    fn is_heading(&self, cell: &str) -> bool;
    /// Whether `cell` could be a value in the column.
    fn is_value(&self, cell: &str) -> bool;
    /// Whether `cell` looks like a try at a value, so that its row is a bad one and no title.
    fn is_bad_value(&self, cell: &str) -> bool;
    /// What is wrong with a bad value, as the end of a sentence that begins with it.
    fn fault(&self, _cell: &str) -> Option<String> {
        None
    }
    /// Whether any text can be a value, as with IDs.
    fn is_anything(&self) -> bool {
        false
    }
}

/// A heading in lower case, without spaces and punctuation.
pub fn heading_key(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub(crate) type Rows = Box<dyn Iterator<Item = Result<Row>> + Send>;

/// A list's rows, without its title, its header and its empty rows.
pub struct Table {
    /// The first rows, by which the columns can be told. They are also the first that the table yields.
    pub sample: Vec<Row>,
    /// Things that a person should know about how the list was read.
    pub warnings: Vec<String>,
    rows: Rows,
    label: Arc<str>,
}

/// Opens a list as a table. One with nothing in it that is `sought` is refused.
pub fn read_table(source: &Source, input: Input, sought: Arc<dyn Sought>) -> std::result::Result<Table, Error> {
    let open = || match formats::open(source, input, &sought, false)? {
        Opened::Table(table) => Ok(table),
        Opened::Items(_) => Err(Problem::new(format!("it is a list of downloads, with no {}", sought.name()))),
    };
    open().map_err(|problem| problem.of(&source.label))
}

/// A title, a header and the first value come within this many rows.
pub(crate) const SAMPLE_ROWS: usize = 1000;

pub(crate) fn has_value(row: &Row, sought: &dyn Sought) -> bool {
    row.cells.iter().any(|cell| sought.is_value(cell))
}

/// The row that has a heading for what is sought, above the first value. A title may have such a word too, but has
/// fewer cells.
pub(crate) fn headed(sample: &[Row], sought: &dyn Sought) -> Option<usize> {
    let above = sample.iter().enumerate().take_while(|(_, row)| !has_value(row, sought)).take(50);
    let headed = above.filter(|(_, row)| row.cells.iter().any(|cell| sought.is_heading(cell)));
    headed.min_by_key(|(_, row)| std::cmp::Reverse(row.filled())).map(|(at, _)| at)
}

/// A header in words that haul does not know.
fn unknown_header(sample: &[Row], sought: &dyn Sought) -> Option<usize> {
    let has_digit = |row: &Row| row.cells.iter().any(|cell| cell.contains(|c: char| c.is_ascii_digit()));
    // A lone word above IDs may as well be the first of them.
    let is_label = |word: &str| {
        word.ends_with("id") && word.len() > 6 || ["id", "ids", "name", "key", "code", "number", "isbn"].contains(&word)
    };
    let first = match sought.is_anything() {
        true if sample.iter().all(|row| row.filled() == 1) => {
            return sample.iter().take(3).position(|row| is_label(&heading_key(row.cell(0))));
        }
        true => sample.iter().take(50).position(has_digit).filter(|&first| sample[first..].iter().all(has_digit))?,
        false => sample.iter().position(|row| has_value(row, sought)).filter(|&first| sample[first].filled() > 1)?,
    };
    first.checked_sub(1).filter(|&at| sample[at].filled() >= sample[first].filled() && is_words(&sample[at], sought))
}

/// Whether a row could be a title or a header, and is no try at an item.
fn is_words(row: &Row, sought: &dyn Sought) -> bool {
    let is_word = |cell: &String| {
        let is_file = !cell.contains(' ') && crate::columns::is_file_name(cell);
        !sought.is_value(cell) && !sought.is_bad_value(cell) && !is_file
    };
    row.problem.is_none() && row.cells.iter().all(is_word)
}

impl Table {
    /// Finds the header among the first `count` of `rows`, or as many as it takes to come upon a value.
    pub(crate) fn new(label: &Arc<str>, rows: Rows, count: usize, sought: &dyn Sought) -> Result<Self> {
        let mut rows = rows.filter(|row| !row.as_ref().is_ok_and(|row| row.filled() == 0));
        let (mut sample, mut broken, mut is_found) = (Vec::new(), None, false);
        let mut bytes = 0;
        while sample.len() < if is_found { count } else { SAMPLE_ROWS } && bytes < 8 << 20 {
            match rows.next() {
                Some(Ok(row)) => {
                    is_found |= has_value(&row, sought) || sought.is_anything() && !sample.is_empty();
                    bytes += row.cells.iter().map(|cell| cell.len() + 24).sum::<usize>();
                    sample.push(row);
                }
                Some(Err(problem)) if is_found => {
                    broken = Some(problem);
                    break;
                }
                Some(Err(problem)) => return Err(problem),
                None => break,
            }
        }
        let Some(first) = sample.first().cloned() else { return Err(Problem::new("it is empty")) };

        let mut warnings = Vec::new();
        let is_keyed = sample.iter().any(|row| row.header.is_some());
        let known = if is_keyed { None } else { headed(&sample, sought) };
        let header_at = known.or_else(|| unknown_header(&sample, sought).filter(|_| !is_keyed));
        let header: Option<Header> =
            header_at.map(|at| sample[at].cells.iter().map(|cell| cell.as_str().into()).collect());
        let is_title = |row: &&Row| is_words(row, sought);
        let skipped = match header_at {
            Some(at) => at + 1,
            None if is_found && !is_keyed && !sought.is_anything() => {
                let width = sample.iter().find(|row| has_value(row, sought)).map_or(0, Row::filled);
                sample.iter().take_while(|row| is_title(row) && (row.filled() == 1 || row.filled() < width)).count()
            }
            None => 0,
        };
        if known.is_none() && skipped > 0 {
            let Row { line, cells, .. } = &sample[skipped - 1];
            let (text, kind) =
                (haul_core::text::excerpt(&cells.join(" ")), if header.is_some() { "the header" } else { "a title" });
            warnings.push(format!("{label}:{line}: `{}` was taken for {kind}", text.trim()));
        }
        sample.drain(..skipped);
        let is_headed =
            known.is_some() || first.header.iter().flat_map(|header| header.iter()).any(|name| sought.is_heading(name));
        // Under its own heading, a value may come late.
        let may_follow = is_headed && sample.len() + skipped >= SAMPLE_ROWS;
        if sample.is_empty() {
            return Err(Problem::new("it has a header and no rows"));
        }
        if !is_found && !may_follow && !sought.is_anything() {
            return Err(nothing_found(sample.iter().find(|row| !is_title(row)).unwrap_or(&sample[0]), sought));
        }

        // Files that were joined have their header again.
        let is_header =
            |row: &Row, header: &Header| row.cells.iter().map(String::as_str).eq(header.iter().map(|name| &**name));
        let place = move |mut row: Row| match &header {
            Some(header) if is_header(&row, header) => None,
            _ => {
                row.header = row.header.or_else(|| header.clone());
                Some(row)
            }
        };
        let sample: Vec<Row> = sample.into_iter().filter_map(&place).collect();
        let rest =
            rows.take(if broken.is_some() { 0 } else { usize::MAX }).filter_map(move |row| row.map(&place).transpose());
        let rows = Box::new(sample.clone().into_iter().map(Ok).chain(broken.map(Err)).chain(rest));
        Ok(Self { sample, warnings, rows, label: label.clone() })
    }
}

fn nothing_found(example: &Row, sought: &dyn Sought) -> Problem {
    let text = haul_core::address::redact(&example.cells.join(", "));
    let bad = example.cells.iter().filter(|cell| sought.is_bad_value(cell)).max_by_key(|cell| cell.len());
    let fault = bad.and_then(|cell| Some(format!("{} {}", haul_core::text::excerpt(cell), sought.fault(cell)?)));
    let why = example.problem.clone().or(fault).map(|problem| format!(" ({problem})")).unwrap_or_default();
    Problem::new(format!(
        "no row has a usable {}; line {} is `{}`{why}",
        sought.name(),
        example.line,
        haul_core::text::excerpt(&text)
    ))
}

impl Iterator for Table {
    type Item = std::result::Result<Row, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let row = self.rows.next()?;
        if row.is_err() {
            self.rows = Box::new(std::iter::empty());
        }
        Some(row.map_err(|problem| problem.of(&self.label)))
    }
}
