//! Finds an item's position in the input from its place, which is all that a chunk's records know of it.

use std::collections::HashMap;
use std::sync::Arc;

use haul_engine::Place;

/// Rows on consecutive lines.
struct Stretch {
    first_line: u64,
    first_index: u64,
}

/// The positions of the rows so far. A list that has a row on each line takes one entry.
#[derive(Default)]
pub(crate) struct Positions {
    stretches: HashMap<Arc<str>, Vec<Stretch>>,
    last_place: Option<Place>,
    rows: u64,
}

impl Positions {
    /// Notes the place of the next item. The items of one line share a position.
    pub(crate) fn add(&mut self, place: &Place) {
        let last_line = self.last_place.as_ref().filter(|last| last.list == place.list).map(|last| last.line);
        if !place.has_line() || last_line == Some(place.line) {
            return;
        }
        if last_line != Some(place.line - 1) {
            let stretch = Stretch { first_line: place.line, first_index: self.rows };
            self.stretches.entry(place.list.clone()).or_default().push(stretch);
        }
        self.last_place = Some(place.clone());
        self.rows += 1;
    }

    pub(crate) fn index(&self, place: &Place) -> Option<u64> {
        let stretches = self.stretches.get(&place.list)?;
        let stretch = stretches[..stretches.partition_point(|stretch| stretch.first_line <= place.line)].last()?;
        Some(stretch.first_index + (place.line - stretch.first_line))
    }
}
