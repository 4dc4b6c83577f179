//! What a picture set remembers of a row's columns, for when a later list has the row again.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::item::StoredItem;

/// A report gives this to a column that has the heading of one of its own.
const REPORT_PREFIX: &str = "list_";
/// Enough that a change goes unnoticed only once in four billion.
const DIGEST_DIGITS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum EarlierColumns {
    /// Of a failed row: each heading, and whether its cell was JSON.
    Types(Vec<(String, bool)>),
    /// Of any other row: a hash of its values.
    Digest(String),
}

/// A report has the same values in another order and under other headings, so neither counts.
fn digest(row: &StoredItem) -> String {
    let mut cells = Vec::from_iter(row.columns.iter().map(|(_, cell)| cell.as_str()).filter(|cell| !cell.is_empty()));
    cells.sort_unstable();
    blake3::hash(cells.join("\0").as_bytes()).to_hex()[..DIGEST_DIGITS].into()
}

impl EarlierColumns {
    pub(super) fn of(row: &StoredItem) -> Self {
        if !row.has_failed() {
            return Self::Digest(digest(row));
        }
        let columns = row.columns.iter().enumerate();
        Self::Types(columns.map(|(index, (heading, _))| (heading.clone(), row.json_columns.contains(&index))).collect())
    }

    pub(super) fn differ_from(&self, row: &StoredItem) -> bool {
        matches!(self, Self::Digest(earlier) if *earlier != digest(row))
    }

    /// Gives a row that has come back in a report the headings that it had and, since CSV has none, its types.
    pub(super) fn restore(&self, row: &mut StoredItem) {
        let Self::Types(earlier) = self else { return };
        let has_own_types = !row.json_columns.is_empty();
        let find = |heading: &str| earlier.iter().find(|(known, _)| known == heading);
        for (index, (heading, cell)) in row.columns.iter_mut().enumerate() {
            let Some((known, was_json)) = find(heading).or_else(|| find(heading.strip_prefix(REPORT_PREFIX)?)) else {
                continue;
            };
            heading.clone_from(known);
            if !was_json || has_own_types {
                continue;
            }
            // A spreadsheet saves `false` as `FALSE`.
            if ["true", "false"].iter().any(|word| cell.eq_ignore_ascii_case(word)) {
                cell.make_ascii_lowercase();
            }
            if cell.is_empty() || serde_json::from_str::<IgnoredAny>(cell).is_ok() {
                row.json_columns.push(index);
            }
        }
    }
}
