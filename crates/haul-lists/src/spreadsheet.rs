//! Keeps text from becoming a formula in a spreadsheet, and reads back what spreadsheets do to text.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use haul_core::text::printable;

use crate::cells::trim_invisible;

/// Where CSV is written to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CsvTarget {
    /// A file or a pipe, which gets control characters as they are.
    File,
    /// A terminal, for which they are spelled out.
    Terminal,
}

impl CsvTarget {
    /// The kind that `output` is.
    pub fn of(output: &impl IsTerminal) -> Self {
        if output.is_terminal() { Self::Terminal } else { Self::File }
    }
}

/// Writes CSV whose cells stay text in a spreadsheet.
pub struct CsvWriter<W: Write> {
    csv: csv::Writer<W>,
    target: CsvTarget,
}

impl<W: Write> CsvWriter<W> {
    /// A writer that has written nothing yet, not even a header.
    pub fn new(output: W, target: CsvTarget) -> Self {
        Self { csv: csv::Writer::from_writer(output), target }
    }

    /// Writes a row.
    pub fn write(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
        let cells = cells.into_iter().map(|cell| match self.target {
            CsvTarget::File => escape(cell.as_ref()).into_owned(),
            CsvTarget::Terminal => escape(&printable(cell.as_ref())).into_owned(),
        });
        self.csv.write_record(cells).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    }

    /// Writes what is left.
    pub fn flush(&mut self) -> io::Result<()> {
        self.csv.flush()
    }
}

fn is_formula(cell: &str) -> bool {
    let cell = cell.trim_start_matches('\'');
    cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err()
}

/// Puts an apostrophe before a cell that a spreadsheet would run. haul's readers take it off again.
pub fn escape(cell: &str) -> Cow<'_, str> {
    if is_formula(cell) { format!("'{cell}").into() } else { cell.into() }
}

/// The text that a CSV cell stands for: without spaces around it, the mark of [`escape`], or a `="…"` wrapper.
pub(crate) fn unescape(cell: &str) -> &str {
    let cell = trim_invisible(cell);
    match cell.strip_prefix('\'') {
        Some(rest) if is_formula(rest) => rest,
        _ => cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell),
    }
}
