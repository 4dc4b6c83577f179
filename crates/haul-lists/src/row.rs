//! A row of cells, whatever format it came from, and the header that names its columns.

use std::sync::Arc;

use haul_core::text::excerpt;

use crate::error::{Result, TOO_LONG, TOO_WIDE, kept_start};

/// The names of a row's columns.
pub type Header = Arc<[Arc<str>]>;

/// What a format's reader yields.
pub(crate) type RowStream = Box<dyn Iterator<Item = Result<TableRow>> + Send>;

/// One row of a list.
#[derive(Clone, Debug, Default)]
pub struct TableRow {
    /// The line or row where it starts, counted from 1.
    pub line: u64,
    /// Its cells, as text.
    pub cells: Vec<String>,
    /// What its cells were in their list. It is empty in a format without types, such as CSV.
    pub types: Vec<CellType>,
    /// Its columns' names, if it has any. In JSON they can differ from row to row.
    pub header: Option<Header>,
    /// Why it could not be split into cells. Its text is then in the first.
    pub problem: Option<String>,
    /// The separator between its cells, if a value could have been cut in two by it.
    pub separator: Option<char>,
}

/// What a cell was in its list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellType {
    /// A string, or something that JSON has no type for, such as a date.
    Text,
    /// A boolean, a number, an array or an object, as JSON writes it. If its text is empty, it is null.
    Json,
    /// A number in a column of floats. A whole one has no decimal point, since it may be an ID.
    Float,
}

/// A cell of a format that has types.
pub(crate) type TypedCell = (String, CellType);

impl FromIterator<TypedCell> for TableRow {
    fn from_iter<I: IntoIterator<Item = TypedCell>>(typed_cells: I) -> Self {
        let (cells, types) = typed_cells.into_iter().unzip();
        Self { cells, types, ..Self::default() }
    }
}

impl TableRow {
    /// A row that fails alone for being over a limit. Only the start of its text is kept.
    pub(crate) fn over_limit(line: u64, text: &str, problem: &'static str) -> Self {
        let cells = vec![kept_start(text.trim_end_matches('…').as_bytes())];
        Self { line, cells, problem: Some(problem.into()), ..Self::default() }
    }

    /// Such a row says nothing of the list's layout.
    pub(crate) fn is_over_limit(&self) -> bool {
        matches!(self.problem.as_deref(), Some(TOO_LONG | TOO_WIDE))
    }

    /// The cell in `column`, which is empty if the row is shorter.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// The type of the cell in `column`. A missing cell is null, if the format has types.
    pub(crate) fn cell_type(&self, column: usize) -> CellType {
        match self.types.get(column) {
            Some(&known) => known,
            None if column >= self.cells.len() && !self.types.is_empty() => CellType::Json,
            None => CellType::Text,
        }
    }

    /// About the memory that its cells take.
    pub(crate) fn bytes(&self) -> usize {
        self.cells.iter().map(|cell| size_of::<String>() + cell.len()).sum()
    }

    /// The number of cells up to the last that is not empty.
    pub(crate) fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    /// The number of cells that are not empty.
    pub(crate) fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The names of its columns, which are none without a header.
    pub(crate) fn headings(&self) -> &[Arc<str>] {
        self.header.as_deref().unwrap_or_default()
    }
}

/// A heading in lower case, without spaces and punctuation.
pub fn heading_key(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The column that the user gave by heading or by number, in a table of `width` columns. The error is a message.
pub(crate) fn find_column(given: &str, header: Option<&Header>, width: usize) -> std::result::Result<usize, String> {
    let headings: &[Arc<str>] = header.map_or(&[], |header| header);
    let column = headings
        .iter()
        .position(|heading| **heading == *given)
        .or_else(|| headings.iter().position(|heading| heading_key(heading) == heading_key(given)))
        .or_else(|| given.parse::<usize>().ok()?.checked_sub(1));
    match (column, header) {
        (Some(column), _) if column < width => Ok(column),
        (_, Some(header)) => {
            Err(format!("there is no column `{}`; the columns are {}", excerpt(given), excerpt(&header.join(", "))))
        }
        (_, None) if given.parse::<usize>().is_ok() => {
            Err(format!("there is no column `{given}`; the columns are numbered from 1 to {width}"))
        }
        (_, None) => {
            Err(format!("there is no header with a column `{}`; add one, or give the column's number", excerpt(given)))
        }
    }
}
