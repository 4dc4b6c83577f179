//! Keeps text from becoming a formula in a spreadsheet, and reads back what spreadsheets do to text.

use std::borrow::Cow;
use std::io::{self, Write};

use haul_core::text::printable;

/// Writes CSV whose cells stay text in a spreadsheet.
pub struct Sheet<W: Write> {
    csv: csv::Writer<W>,
    is_terminal: bool,
}

impl<W: Write> Sheet<W> {
    /// For a terminal, control characters are spelled out too.
    pub fn new(output: W, is_terminal: bool) -> Self {
        Self { csv: csv::Writer::from_writer(output), is_terminal }
    }

    /// Writes a row.
    pub fn write(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
        let safe = |cell: &str| escape(&if self.is_terminal { printable(cell) } else { cell.into() }).into_owned();
        self.csv.write_record(cells.into_iter().map(|cell| safe(cell.as_ref()))).map_err(|error| {
            match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            }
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
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    match cell.strip_prefix('\'') {
        Some(rest) if is_formula(rest) => rest,
        _ => cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell),
    }
}
