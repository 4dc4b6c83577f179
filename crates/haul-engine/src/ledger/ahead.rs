//! Reads items ahead. A list that is run again meets its items in their order, which spares a search for each.

use std::collections::VecDeque;

use super::{Entry, Ledger, Result};
use crate::task::ItemId;

const PAGE: usize = 128;

/// The items after the last one that was met. They are forgotten with the transaction, and when an item is deleted.
#[derive(Default)]
pub(super) struct Ahead {
    entries: VecDeque<Entry>,
    last: ItemId,
    /// How many items in a row were met in their order.
    streak: usize,
}

impl Ahead {
    pub(super) fn forget(&mut self) {
        self.entries.clear();
    }
}

impl Ledger {
    /// The item after the last one that was met, if it `fits`. It may lack this run's own changes to it.
    pub(crate) fn next_if(&self, fits: impl Fn(&Entry) -> bool) -> Option<Entry> {
        self.ahead.borrow_mut().entries.pop_front_if(|entry| fits(entry))
    }

    /// Notes that a row has matched the item `id`.
    pub(crate) fn met(&self, id: ItemId) -> Result<()> {
        let mut ahead = self.ahead.borrow_mut();
        (ahead.streak, ahead.last) = (if id == ahead.last + 1 { ahead.streak + 1 } else { 0 }, id);
        if ahead.entries.front().is_none_or(|next| next.id != id + 1) {
            // A list in another order must not pay for pages that it does not use.
            ahead.entries = if ahead.streak < 4 {
                VecDeque::new()
            } else {
                self.entries_from(id + 1, ahead.streak.min(PAGE))?.into()
            };
        }
        Ok(())
    }
}
