//! Rows under a header, whatever their format, and how the header is found.

use std::cmp::Reverse;
use std::sync::Arc;

use haul_core::address::redact;
use haul_core::text::excerpt;

use crate::cells::is_file_name;
use crate::error::{Error, ListProblem, Result};
use crate::key_column::{KeyColumn, has_value, is_ftp_heading};
use crate::nested;
use crate::row::{Header, RowStream, TableRow, heading_key};

/// A title, a header and the first value come within this many rows. docs/lists.md gives it as a limit.
pub(crate) const MOST_SAMPLE_ROWS: usize = 1000;
/// The rows from which the columns are inferred, where no row has to be waited for. Chosen, not measured.
pub(crate) const USUAL_SAMPLE_ROWS: usize = 256;
/// Bounds the memory of a sample of very long rows.
const MOST_SAMPLE_BYTES: usize = 8 << 20;
/// A header comes within this many rows of the top. Chosen, not measured.
const HEADER_SEARCH_ROWS: usize = 50;
/// In a list of bare IDs, a label such as `id` comes within this many rows: after a title and a subtitle.
const LABEL_SEARCH_ROWS: usize = 3;
/// A shorter word that ends in "id" is more likely a value (`acid`, `Madrid`) than a label (`imageid`).
const SHORTEST_ID_LABEL: usize = 7;

/// A list's rows, without its title, its header and its empty rows.
pub struct Table {
    /// The first rows, by which the columns can be told. They are also the first that the table yields.
    pub sample: Vec<TableRow>,
    /// Things that a person should know about how the list was read.
    pub warnings: Vec<String>,
    /// Whether the header stood behind a `#`, and so may have been meant as no more than a comment.
    pub(crate) has_commented_header: bool,
    rows: RowStream,
    label: Arc<str>,
}

impl Iterator for Table {
    type Item = std::result::Result<TableRow, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let row = self.rows.next()?;
        if row.is_err() {
            self.rows = Box::new(std::iter::empty());
        }
        Some(row.map_err(|problem| problem.in_list(&self.label)))
    }
}

/// The first rows of a list, title and header included.
#[derive(Default)]
struct TopRows {
    rows: Vec<TableRow>,
    /// Whether one of them has a value for the key column.
    has_value: bool,
    /// Whether they ended at a limit, and not with the list.
    is_full: bool,
    /// What ended the list right after them.
    error: Option<ListProblem>,
}

impl TopRows {
    /// Reads `count` rows, or as many as it takes to come upon a value.
    fn read(rows: &mut RowStream, count: usize, key: &dyn KeyColumn) -> Result<Self> {
        let mut top = Self::default();
        let mut bytes = 0;
        loop {
            let wanted = if top.has_value { count } else { MOST_SAMPLE_ROWS };
            if top.rows.len() >= wanted || bytes >= MOST_SAMPLE_BYTES {
                top.is_full = true;
                return Ok(top);
            }
            match rows.next() {
                Some(Ok(row)) => {
                    // Where any text is a value, the first row may be a header, but the second is not.
                    top.has_value |= !row.is_over_limit()
                        && (has_value(&row, key) || (key.accepts_any_text() && !top.rows.is_empty()));
                    bytes += row.cells.iter().map(|cell| cell.len() + size_of::<String>()).sum::<usize>();
                    top.rows.push(row);
                }
                Some(Err(problem)) if top.has_value => {
                    top.error = Some(problem);
                    return Ok(top);
                }
                Some(Err(problem)) => return Err(problem),
                None => return Ok(top),
            }
        }
    }

    fn preamble(&self, key: &dyn KeyColumn) -> Preamble {
        if self.rows.iter().any(|row| row.header.is_some()) {
            return Preamble::None;
        }
        if let Some(at) = known_header(&self.rows, key) {
            return Preamble::KnownHeader { at };
        }
        if let Some(at) = guessed_header(&self.rows, key) {
            return Preamble::GuessedHeader { at };
        }
        if !self.has_value || key.accepts_any_text() {
            return Preamble::None;
        }
        let width = self.rows.iter().find(|row| has_value(row, key)).map_or(0, TableRow::filled);
        let is_title = |row: &&TableRow| is_only_words(row, key) && (row.filled() == 1 || row.filled() < width);
        match self.rows.iter().take_while(is_title).count() {
            0 => Preamble::None,
            count => Preamble::Titles { last: count - 1 },
        }
    }
}

/// What comes before a list's first row of data. The numbers are indices of the top rows.
#[derive(Clone, Copy)]
enum Preamble {
    /// Nothing, or each row brings its own header, as in JSON and Parquet.
    None,
    /// A header with a heading for the key column, under any titles.
    KnownHeader {
        at: usize,
    },
    /// A header in words that haul does not know, under any titles.
    GuessedHeader {
        at: usize,
    },
    Titles {
        last: usize,
    },
}

impl Preamble {
    fn row_count(self) -> usize {
        match self {
            Self::None => 0,
            Self::KnownHeader { at } | Self::GuessedHeader { at } | Self::Titles { last: at } => at + 1,
        }
    }

    fn header(self, rows: &[TableRow]) -> Option<Header> {
        match self {
            Self::KnownHeader { at } | Self::GuessedHeader { at } => {
                Some(rows[at].cells.iter().map(|cell| cell.as_str().into()).collect())
            }
            Self::None | Self::Titles { .. } => None,
        }
    }

    /// Says which row was left out on a guess.
    fn warning(self, label: &str, rows: &[TableRow]) -> Option<String> {
        let (row, kind) = match self {
            Self::GuessedHeader { at } => (&rows[at], "the header"),
            Self::Titles { last } => (&rows[last], "a title"),
            Self::None | Self::KnownHeader { .. } => return None,
        };
        Some(format!("{label}:{}: `{}` was taken for {kind}", row.line, excerpt(&row.cells.join(" ")).trim()))
    }
}

impl Table {
    /// A table of which every row is data, even an empty one.
    pub(crate) fn of_data(label: &Arc<str>, sample: Vec<TableRow>, rest: RowStream) -> Self {
        let rows = Box::new(sample.clone().into_iter().map(Ok).chain(rest));
        Self { sample, warnings: Vec::new(), has_commented_header: false, rows, label: label.clone() }
    }

    /// Finds the header among the first `count` of `rows`, or as many as it takes to come upon a value.
    pub(crate) fn new(label: &Arc<str>, rows: RowStream, count: usize, key: &dyn KeyColumn) -> Result<Self> {
        let mut rows: RowStream = Box::new(rows.filter(|row| !row.as_ref().is_ok_and(|row| row.filled() == 0)));
        let mut top = TopRows::read(&mut rows, count, key)?;
        if nested::holds_key_column(&top.rows, key) {
            top.rows = top.rows.into_iter().map(nested::flatten).collect();
            top.has_value |= top.rows.iter().any(|row| has_value(row, key));
            rows = Box::new(rows.map(|row| row.map(nested::flatten)));
        }
        let Some(first) = top.rows.first() else { return Err(ListProblem::no_rows("it is empty")) };
        let preamble = top.preamble(key);
        let data = &top.rows[preamble.row_count()..];
        if data.is_empty() {
            return Err(ListProblem::no_rows("it has a header and no rows"));
        }

        // Under a heading for the key column, the first value may come after the sample.
        let has_key_heading = matches!(preamble, Preamble::KnownHeader { .. })
            || first.headings().iter().any(|heading| key.is_heading(heading));
        let value_may_follow = has_key_heading && top.is_full;
        let header = preamble.header(&top.rows);
        let has_value_under_heading = |row: &TableRow| {
            let headings = header.as_deref().unwrap_or(row.headings());
            headings.iter().zip(&row.cells).any(|(heading, cell)| key.is_value_under(heading, cell))
        };
        let has_usable_row = top.has_value
            || (key.accepts_any_text() && !data.iter().all(TableRow::is_over_limit))
            || data.iter().any(has_value_under_heading);
        if !has_usable_row && !value_may_follow {
            let example = data.iter().find(|row| !is_only_words(row, key)).unwrap_or(&data[0]);
            return Err(no_value_found(example, key));
        }

        let warnings = Vec::from_iter(preamble.warning(label, &top.rows));
        let sample: Vec<TableRow> = data.iter().filter_map(|row| under_header(row.clone(), header.as_ref())).collect();
        let rest: RowStream = match top.error {
            Some(problem) => Box::new(std::iter::once(Err(problem))),
            None => Box::new(rows.filter_map(move |row| row.map(|row| under_header(row, header.as_ref())).transpose())),
        };
        let rows = Box::new(sample.clone().into_iter().map(Ok).chain(rest));
        Ok(Self { sample, warnings, has_commented_header: false, rows, label: label.clone() })
    }
}

/// Gives a row the table's header, or drops it if it repeats the header, as happens when files are joined.
fn under_header(mut row: TableRow, header: Option<&Header>) -> Option<TableRow> {
    if let Some(header) = header {
        if row.cells.iter().map(String::as_str).eq(header.iter().map(|name| &**name)) {
            return None;
        }
        row.header.get_or_insert_with(|| header.clone());
    }
    Some(row)
}

/// The row that has a heading for the key column, above the first value. A title may have such a word too, but has
/// fewer cells.
pub(crate) fn known_header(rows: &[TableRow], key: &dyn KeyColumn) -> Option<usize> {
    let above_values = rows.iter().enumerate().take_while(|(_, row)| !has_value(row, key)).take(HEADER_SEARCH_ROWS);
    // By itself, `Public FTP` is a title.
    let is_header = |row: &TableRow| {
        row.cells.iter().any(|cell| key.is_heading(cell) && (row.filled() > 1 || !is_ftp_heading(cell)))
    };
    let with_heading = above_values.filter(|(_, row)| is_header(row));
    with_heading.min_by_key(|(_, row)| Reverse(row.filled())).map(|(at, _)| at)
}

/// The row of words right above the first row of data, if it is at least as wide.
fn guessed_header(rows: &[TableRow], key: &dyn KeyColumn) -> Option<usize> {
    let first_data = if !key.accepts_any_text() {
        rows.iter().position(|row| has_value(row, key)).filter(|&first| rows[first].filled() > 1)?
    } else if rows.iter().all(|row| row.filled() == 1) {
        // A lone word above IDs may as well be the first of them, so only a usual label counts.
        return rows.iter().take(LABEL_SEARCH_ROWS).position(|row| is_id_label(&heading_key(row.cell(0))));
    } else {
        // IDs can be any text, so the data is taken to start where every row has a digit.
        let has_digit = |row: &TableRow| row.cells.iter().any(|cell| cell.contains(|c: char| c.is_ascii_digit()));
        let first = rows.iter().take(HEADER_SEARCH_ROWS).position(has_digit)?;
        if !rows[first..].iter().all(has_digit) {
            return None;
        }
        first
    };
    let above = rows[..first_data].iter().rposition(|row| !row.is_over_limit())?;
    (rows[above].filled() >= rows[first_data].filled() && is_only_words(&rows[above], key)).then_some(above)
}

fn is_id_label(word: &str) -> bool {
    (word.ends_with("id") && word.len() >= SHORTEST_ID_LABEL)
        || ["id", "ids", "name", "key", "code", "number", "isbn"].contains(&word)
}

/// Whether a row could be a title or a header: it has no value, good or bad, and no file's name.
fn is_only_words(row: &TableRow, key: &dyn KeyColumn) -> bool {
    let is_word = |cell: &String| {
        let is_file = !cell.contains(' ') && is_file_name(cell);
        !key.is_value(cell) && !key.is_bad_value(cell) && !is_file
    };
    row.problem.is_none() && row.cells.iter().all(is_word)
}

fn no_value_found(example: &TableRow, key: &dyn KeyColumn) -> ListProblem {
    let text = excerpt(&redact(&example.cells.join(", ")));
    let mut message = format!("no row has a usable {}; line {} is `{text}`", key.name(), example.line);
    let bad_cell = example.cells.iter().filter(|cell| key.is_bad_value(cell)).max_by_key(|cell| cell.len());
    if let Some(problem) = &example.problem {
        message += &format!(" ({problem})");
    } else if let Some(cell) = bad_cell
        && let Some(fault) = key.fault(cell)
    {
        message += &format!(" ({} {fault})", excerpt(&redact(cell)));
    } else if let Some(advice) = key.advice() {
        message += &format!(" ({advice})");
    }
    ListProblem::new(message)
}
