//! Reads items ahead. A list that is run again meets its items in their order, which spares a search for each.

use std::collections::VecDeque;

use rusqlite::Result;

use crate::ledger::{Ledger, LedgerItem, RowId};

/// Pages grow with the streak up to this size, past which a query's own cost no longer shows.
const LARGEST_PAGE: usize = 128;
/// A list in another order must not pay for pages that it does not use, so reading ahead takes a streak of this many.
const SHORTEST_STREAK: usize = 4;

#[derive(Default)]
pub(super) struct ReadAhead {
    /// The items after the last one that was matched.
    items: VecDeque<LedgerItem>,
    /// The ledger's generation when they were read.
    generation: u64,
    last: RowId,
    /// How many items in a row were matched in their order.
    streak: usize,
}

impl ReadAhead {
    /// The item after the last one that was matched, if it `fits`. It may lack this run's own changes to it.
    pub(super) fn next_if(&mut self, ledger: &Ledger, fits: impl Fn(&LedgerItem) -> bool) -> Option<LedgerItem> {
        if self.generation != ledger.generation() {
            self.items.clear();
        }
        self.items.pop_front_if(|item| fits(item))
    }

    /// Notes that a row of the list has matched the item in `row`.
    pub(super) fn handle_match(&mut self, ledger: &Ledger, row: RowId) -> Result<()> {
        self.streak = if row == self.last + 1 { self.streak + 1 } else { 0 };
        self.last = row;
        if self.items.front().is_some_and(|next| next.row == row + 1) {
            return Ok(());
        }
        self.items.clear();
        if self.streak >= SHORTEST_STREAK {
            self.items = ledger.items_from(row + 1, self.streak.min(LARGEST_PAGE))?.into();
            self.generation = ledger.generation();
        }
        Ok(())
    }
}
