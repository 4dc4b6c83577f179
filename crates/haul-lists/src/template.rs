//! Text with `{column}` in it, which makes a URL or a name from a row.

use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::columns::{find, no_such_column};
use crate::table::{Header, Row, Sought, heading_key};

/// All but the unreserved characters (RFC 3986, section 2.3).
const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// An ID such as a DOI may hold slashes that belong to the path.
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/').remove(b':').remove(b',').remove(b'(').remove(b')');

/// Text with places for a row's cells: `{isbn}` by heading, `{2}` by number, and `{}` for the first column.
#[derive(Clone, Debug)]
pub struct Template {
    /// The text before each place, and the column that goes there.
    places: Vec<(String, String)>,
    end: String,
}

impl FromStr for Template {
    type Err = &'static str;

    fn from_str(mut text: &str) -> Result<Self, &'static str> {
        let (mut places, mut before) = (Vec::new(), String::new());
        while let Some(at) = text.find(['{', '}']) {
            before.push_str(&text[..at]);
            let rest = &text[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                before.push_str(&rest[..1]);
                text = &rest[2..];
                continue;
            }
            let place =
                rest.strip_prefix('{').and_then(|rest| rest.split_once('}')).filter(|place| !place.0.contains('{'));
            let (column, after) =
                place.ok_or("a brace has no partner; write {column} for a cell, and {{ or }} for a brace")?;
            places.push((
                std::mem::take(&mut before),
                if column.trim().is_empty() { "1".into() } else { column.trim().into() },
            ));
            text = after;
        }
        if places.is_empty() {
            return Err("it has no {column}, so every row would give the same");
        }
        Ok(Self { places, end: before + text })
    }
}

impl Template {
    /// The column for each place. A list of one column needs no header, whatever its place is called.
    pub(crate) fn columns(&self, header: Option<&Header>, width: usize) -> Result<Vec<usize>, String> {
        let is_lone = header.is_none() && width == 1 && self.places.iter().all(|place| place.1 == self.places[0].1);
        let column = |(_, name): &(String, String)| {
            find(name, header)
                .filter(|&column| column < width)
                .or(is_lone.then_some(0))
                .ok_or_else(|| no_such_column(name, header))
        };
        self.places.iter().map(column).collect()
    }

    /// Fills in the cells of `columns`. In a URL they stay text: they cannot add a query or climb out of the path.
    pub(crate) fn fill(&self, columns: &[usize], row: &Row, is_url: bool) -> Result<String, String> {
        let mut filled = String::new();
        for ((before, name), &column) in self.places.iter().zip(columns) {
            filled.push_str(before);
            match row.cell(column) {
                "" => return Err(format!("the column `{name}` is empty")),
                cell if cell.contains('\u{fffd}') => {
                    return Err(crate::items::undecodable(&format!("column `{name}`")));
                }
                cell if is_rounded(cell) => {
                    return Err(format!("a spreadsheet has rounded the column `{name}` to {cell}; save it as text"));
                }
                cell if !is_url || filled.is_empty() => filled.push_str(cell),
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

impl Sought for Template {
    fn name(&self) -> &str {
        "ID"
    }

    fn is_heading(&self, cell: &str) -> bool {
        let key = heading_key(cell);
        self.places.iter().any(|(_, name)| name.parse::<usize>().is_err() && heading_key(name) == key)
    }

    fn is_value(&self, _: &str) -> bool {
        false
    }

    fn is_bad_value(&self, _: &str) -> bool {
        false
    }

    fn is_anything(&self) -> bool {
        true
    }
}
