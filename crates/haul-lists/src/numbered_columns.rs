//! The columns that the user has given by number. They show how a line is to be split where its text leaves that open.

use crate::cells::{is_url, is_url_without_scheme};
use crate::row::TableRow;

/// The columns that the user has given by number, counted from 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct NumberedColumns {
    pub(crate) url: Option<usize>,
    name: Option<usize>,
    pub(crate) size: Option<usize>,
}

impl NumberedColumns {
    /// From what the user gave for each, which may also be a heading.
    pub(crate) fn of(url: Option<&str>, name: Option<&str>, size: Option<&str>) -> Self {
        let index = |given: Option<&str>| given?.parse::<usize>().ok()?.checked_sub(1);
        Self { url: index(url), name: index(name), size: index(size) }
    }

    pub(crate) fn is_empty(self) -> bool {
        self.url.is_none() && self.name.is_none() && self.size.is_none()
    }

    /// Whether a row has been split so that it has these columns, with a URL where one should be.
    pub(crate) fn are_in(self, row: &TableRow) -> bool {
        let last_other = self.name.max(self.size);
        if row.cells.len() < 2 || last_other.is_some_and(|column| column >= row.cells.len()) {
            return false;
        }
        match self.url {
            // Every line has a first column, so asking for it is no reason to cut a URL at its commas.
            Some(0) if last_other.is_none() => holds_url(row.cell(0)) && !may_be_one_url(row),
            Some(url) => holds_url(row.cell(url)),
            None => row.cells.iter().enumerate().any(|(column, cell)| Some(column) != self.name && is_url(cell)),
        }
    }
}

fn holds_url(cell: &str) -> bool {
    is_url(cell) || is_url_without_scheme(cell)
}

/// Whether the cells after the first read like the rest of its path or query.
fn may_be_one_url(row: &TableRow) -> bool {
    let has_query = row.cell(0).contains('?');
    row.cells[1..].iter().any(|cell| !is_url(cell) && (has_query || cell.contains(['/', '=', '&'])))
}
