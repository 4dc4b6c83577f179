//! Keeps text from becoming a formula in a spreadsheet, and reads back what spreadsheets do to text.

use std::borrow::Cow;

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
