//! One thing to download, as a list or a program gives it.

use std::fmt;
use std::sync::Arc;

use crate::address::redact;
use crate::cause::Cause;
use crate::checksum::Checksum;

/// One file to download.
///
/// Nothing is checked here: an item with a bad URL or name fails alone when a job takes it.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Item {
    /// Where to get the file.
    pub url: String,
    /// The path to save it under, relative to the job's folder. Without one, the server or the URL names it.
    pub name: Option<String>,
    /// What the file must hash to.
    pub checksum: Option<Checksum>,
    /// How many bytes the file must have.
    pub size: Option<u64>,
    /// Other URLs of the same file, best first.
    pub mirrors: Vec<String>,
    /// Request headers for this item alone, as names and values.
    pub headers: Vec<(String, String)>,
    /// The row's other columns, as names and values. They travel through to the report.
    pub columns: Vec<(Arc<str>, String)>,
    /// The indexes of the columns whose text is JSON, in order. An empty one is null. Only picture sets have any.
    #[doc(hidden)]
    pub json_columns: Vec<usize>,
    /// The index of the column that is the caption of the item's sample.
    #[doc(hidden)]
    pub caption_column: Option<usize>,
    /// The line of a list that the item came from.
    pub place: Option<Place>,
    /// Why the row could not be read. Such an item is counted as failed and never requested.
    pub problem: Option<String>,
    /// The same for a cause of any kind, such as that of a folder which could not be listed.
    #[doc(hidden)]
    pub failure: Option<Cause>,
}

impl Item {
    /// An item that the server or the URL will name.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    /// Saves the file under `name`, which may hold folders.
    #[must_use]
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Fails the item unless the file hashes to `checksum`.
    #[must_use]
    pub fn with_checksum(mut self, checksum: Checksum) -> Self {
        self.checksum = Some(checksum);
        self
    }
}

impl fmt::Debug for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Item")
            .field("url", &redact(&self.url))
            .field("name", &self.name)
            .field("checksum", &self.checksum)
            .field("place", &self.place)
            .field("problem", &self.problem)
            .finish_non_exhaustive()
    }
}

/// A row of a list, shown as `list.csv:17`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// What the list is called.
    pub list: Arc<str>,
    /// The line or row, counted from 1. It is 0 for a file that was found in a folder, whose URL is then the list.
    pub line: u64,
}

impl Place {
    /// The place of `line` in `list`.
    pub fn new(list: impl Into<Arc<str>>, line: u64) -> Self {
        Self { list: list.into(), line }
    }

    /// The place of an item in a list that has no lines, such as a tree of folders.
    #[doc(hidden)]
    pub fn without_line(list: Arc<str>) -> Self {
        Self { list, line: 0 }
    }

    /// Whether it names a line, and not only a list.
    #[doc(hidden)]
    pub fn has_line(&self) -> bool {
        self.line > 0
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_line() { write!(f, "{}:{}", self.list, self.line) } else { f.write_str(&self.list) }
    }
}

/// What the rows that a program hands over are called as a list.
pub const PROGRAM_ROWS: &str = "<rows>";

/// Whether a list is called after the way by which it came, such as a pipe, so that other lists have the same label.
pub fn is_piped_list(label: &str) -> bool {
    matches!(label, "-" | "stdin" | "/dev/stdin" | PROGRAM_ROWS)
        || label.starts_with("/dev/fd/")
        || label.starts_with("/proc/self/fd/")
}
