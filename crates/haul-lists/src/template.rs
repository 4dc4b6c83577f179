//! Text with `{column}` in it, which makes a URL or a name from a row.

use std::str::FromStr;

use haul_core::text::NUL_SYMBOL;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::cells::is_literal_url;
use crate::error::undecodable;
use crate::key_column::KeyColumn;
use crate::row::{Header, TableRow, find_column, heading_key};

/// All but the unreserved characters (RFC 3986, section 2.3).
const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// An ID such as a DOI may hold slashes that belong to the path.
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/').remove(b':').remove(b',').remove(b'(').remove(b')');

/// Text with placeholders for a row's cells: `{isbn}` by heading, `{2}` by number, and `{}` for the first column.
#[derive(Clone, Debug)]
pub struct Template {
    placeholders: Vec<Placeholder>,
    /// The text after the last placeholder.
    end: String,
}

#[derive(Clone, Debug)]
struct Placeholder {
    /// The text since the previous placeholder.
    before: String,
    /// A heading or a number.
    column: String,
}

/// What a template makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TemplateUse {
    Url,
    Name,
}

impl FromStr for Template {
    type Err = &'static str;

    fn from_str(mut text: &str) -> Result<Self, &'static str> {
        const UNPAIRED: &str = "a brace has no partner; write {column} for a cell, and {{ or }} for a brace";
        let mut placeholders = Vec::new();
        let mut before = String::new();
        while let Some(at) = text.find(['{', '}']) {
            before.push_str(&text[..at]);
            let rest = &text[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                before.push_str(&rest[..1]);
                text = &rest[2..];
                continue;
            }
            let (column, after) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')).ok_or(UNPAIRED)?;
            if column.contains('{') {
                return Err(UNPAIRED);
            }
            let column = if column.trim().is_empty() { "1" } else { column.trim() };
            placeholders.push(Placeholder { before: std::mem::take(&mut before), column: column.into() });
            text = after;
        }
        if placeholders.is_empty() {
            return Err("it has no {column}, so every row would give the same");
        }
        Ok(Self { placeholders, end: before + text })
    }
}

impl Template {
    /// The column for each placeholder. A list of one column needs no header, whatever the template calls that column.
    pub(crate) fn columns(&self, header: Option<&Header>, width: usize) -> Result<Vec<usize>, String> {
        let uses_one_column = self.placeholders.iter().all(|other| other.column == self.placeholders[0].column);
        if header.is_none() && width == 1 && uses_one_column {
            return Ok(vec![0; self.placeholders.len()]);
        }
        self.placeholders.iter().map(|placeholder| find_column(&placeholder.column, header, width)).collect()
    }

    /// Whether the last placeholder is the end of a URL's path.
    pub(crate) fn ends_in_cell(&self) -> bool {
        self.end.is_empty() || self.end.starts_with('?')
    }

    /// Fills in the cells of `columns`. In a URL they stay text: they cannot add a query or climb out of the path.
    pub(crate) fn fill(&self, columns: &[usize], row: &TableRow, usage: TemplateUse) -> Result<String, String> {
        let mut filled = String::new();
        for (placeholder, &column) in self.placeholders.iter().zip(columns) {
            filled.push_str(&placeholder.before);
            let name = &placeholder.column;
            match row.cell(column) {
                "" => return Err(format!("the column `{name}` is empty")),
                cell if cell.contains(char::REPLACEMENT_CHARACTER) => {
                    return Err(undecodable(&format!("column `{name}`")));
                }
                cell if cell.contains(NUL_SYMBOL) => return Err(format!("the column `{name}` has a NUL byte")),
                cell if is_rounded(cell) => {
                    return Err(format!("a spreadsheet has rounded the column `{name}` to {cell}; save it as text"));
                }
                // A cell that a URL starts with brings the scheme and the host, so it is not encoded.
                cell if usage == TemplateUse::Name || filled.is_empty() => filled.push_str(cell),
                // A key has no escapes, and `..` in it leads nowhere else.
                cell if is_literal_url(&filled) => filled.push_str(cell),
                cell if filled.contains(['?', '#']) => filled.extend(utf8_percent_encode(cell, IN_QUERY)),
                cell if cell.split('/').any(|part| part == "..") => {
                    return Err(format!("the column `{name}` leaves the URL's path"));
                }
                cell => filled.extend(utf8_percent_encode(cell, IN_PATH)),
            }
        }
        Ok(filled + &self.end)
    }
}

/// Whether a cell is a long number as a spreadsheet shows it: `9.78031E+12`.
fn is_rounded(cell: &str) -> bool {
    cell.split_once("E+")
        .is_some_and(|(digits, power)| digits.replace(',', ".").parse::<f64>().is_ok() && power.parse::<u8>().is_ok())
}

impl KeyColumn for Template {
    fn name(&self) -> &str {
        "ID"
    }

    fn is_heading(&self, cell: &str) -> bool {
        let key = heading_key(cell);
        let mut columns = self.placeholders.iter().map(|placeholder| &placeholder.column);
        columns.any(|column| column.parse::<usize>().is_err() && heading_key(column) == key)
    }

    fn given_headings(&self) -> Vec<&str> {
        let columns = self.placeholders.iter().map(|placeholder| placeholder.column.as_str());
        columns.filter(|column| column.parse::<usize>().is_err()).collect()
    }

    fn is_value(&self, _: &str) -> bool {
        false
    }

    fn is_bad_value(&self, _: &str) -> bool {
        false
    }

    fn accepts_any_text(&self) -> bool {
        true
    }
}
