//! What a program that embeds haul brings to a run, in place of the terminal and standard input.

use std::sync::Arc;

use haul_core::item::PROGRAM_ROWS;
use haul_engine::Place;
use haul_lists::{Items, RowBatches};
use parking_lot::Mutex;

use crate::positions::Positions;
use crate::show::Relay;

/// The default is the command line, which brings nothing.
#[derive(Default)]
pub(crate) struct Caller {
    /// Takes what the terminal would show.
    pub(crate) relay: Option<Arc<Relay>>,
    /// The run's list.
    pub(crate) rows: Option<RowBatches>,
    /// Whether a row that lists several files fails, so that each row is one item.
    pub(crate) wants_one_item_a_row: bool,
    /// Learns the place of each item.
    pub(crate) positions: Option<Arc<Mutex<Positions>>>,
}

impl Caller {
    /// Notes each item's place as it is read. The URLs of a pattern have none, and are counted as rows.
    pub(crate) fn watch(self, items: Items) -> Items {
        let Some(positions) = self.positions else { return items };
        Box::new(items.zip(1..).map(move |(mut item, line)| {
            if let Ok(item) = &mut item {
                positions.lock().add(item.place.get_or_insert_with(|| Place::new(PROGRAM_ROWS, line)));
            }
            item
        }))
    }
}
