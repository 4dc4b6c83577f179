//! The columns of a picture's sample. They keep their types, and every sample of a list has the same ones.

use std::collections::HashSet;
use std::sync::Arc;

use haul_core::item::Item;

use crate::row::CellType;

/// Rows of JSON with more different keys than this are no table, and filling each up would only waste room.
const MOST_SHARED_COLUMNS: usize = 256;

/// Adds a column to `item`, with its type.
pub(crate) fn push_typed(item: &mut Item, heading: Arc<str>, mut text: String, cell_type: CellType) {
    if cell_type == CellType::Float {
        if !text.parse().is_ok_and(f64::is_finite) {
            // JSON has no NaN and no infinity.
            text.clear();
        } else if !text.contains(['.', 'e', 'E']) {
            text.push_str(".0");
        }
    }
    if cell_type != CellType::Text {
        item.json_columns.push(item.columns.len());
    }
    item.columns.push((heading, text));
}

/// The headings that a list's first rows have between them. In JSON each row may have other keys.
#[derive(Default)]
pub(crate) struct SharedColumns {
    headings: Vec<Arc<str>>,
}

impl SharedColumns {
    /// Takes the headings of one of those rows.
    pub(crate) fn extend(&mut self, headings: impl Iterator<Item = Arc<str>>) {
        for heading in headings {
            if self.headings.len() < MOST_SHARED_COLUMNS && !self.headings.contains(&heading) {
                self.headings.push(heading);
            }
        }
    }

    /// Gives `item` a null for each of the columns that it lacks.
    pub(crate) fn fill(&self, item: &mut Item) {
        let own_headings = || item.columns.iter().map(|(heading, _)| heading);
        if self.headings.is_empty() || own_headings().eq(&self.headings) {
            return;
        }
        let own: HashSet<Arc<str>> = own_headings().cloned().collect();
        for heading in self.headings.iter().filter(|&heading| !own.contains(heading)) {
            push_typed(item, heading.clone(), String::new(), CellType::Json);
        }
    }
}
