//! Why a list cannot be read, and the limits past which it is not.

use std::io;

use haul_core::text::printable;

/// The longest line, row or JSON value, in bytes. docs/lists.md gives it as a limit.
pub(crate) const LONGEST_ROW: usize = 1 << 20;
/// A longer row fails alone if it ends within this many bytes, which are passed over in a second or so. Past that the
/// list is taken to be one endless row. docs/lists.md gives it as a limit.
pub(crate) const LONGEST_SKIPPED_ROW: usize = 256 << 20;
/// What is kept of an overlong row, so that messages can show which it is.
const KEPT_BYTES: usize = 200;
/// The problems of a row that is over a limit.
pub(crate) const TOO_LONG: &str = "the row is longer than the limit of 1 MiB";
pub(crate) const TOO_WIDE: &str = "the row has more columns than the limit of 16,384";
/// As many as Excel allows.
pub(crate) const MOST_COLUMNS: usize = 16_384;

/// A list that cannot be read, from the start or from some point on.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {}", printable(list), problem.line.map(|line| format!(":{line}")).unwrap_or_default(), problem.message)]
pub struct Error {
    /// What the list is called.
    pub list: String,
    /// What is wrong.
    pub problem: ListProblem,
}

/// What is wrong with a list as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListProblem {
    /// Where it shows, if that is known.
    pub line: Option<u64>,
    /// The cause, and what to do.
    pub message: String,
    /// Whether all that is wrong is that the list has no rows.
    pub has_no_rows: bool,
}

pub(crate) type Result<T> = std::result::Result<T, ListProblem>;

impl ListProblem {
    /// A problem that shows on no particular line.
    pub fn new(message: impl Into<String>) -> Self {
        Self { line: None, message: message.into(), has_no_rows: false }
    }

    pub(crate) fn no_rows(message: &str) -> Self {
        Self { has_no_rows: true, ..Self::new(message) }
    }

    pub(crate) fn at(line: u64, message: impl Into<String>) -> Self {
        Self { line: Some(line), ..Self::new(message) }
    }

    pub(crate) fn endless_row(line: u64) -> Self {
        Self::at(line, format!("{TOO_LONG}, and its end was not found"))
    }

    pub(crate) fn in_list(self, list: &str) -> Error {
        Error { list: list.into(), problem: self }
    }
}

/// The start of an overlong row, which stands for it.
pub(crate) fn kept_start(row: &[u8]) -> String {
    let start = String::from_utf8_lossy(&row[..row.len().min(KEPT_BYTES)]);
    format!("{}…", start.trim_end_matches(char::REPLACEMENT_CHARACTER))
}

/// The message for text in which bytes could not be decoded.
pub(crate) fn undecodable(what: &str) -> String {
    format!("the {what} is not valid text; name the list's encoding, as in --encoding windows-1252")
}

impl From<io::Error> for ListProblem {
    fn from(error: io::Error) -> Self {
        Self::new(error.to_string().split(" (os error").next().unwrap_or_default())
    }
}
