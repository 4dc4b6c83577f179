//! A set of items, at a bit each.

use std::collections::HashMap;

use crate::task::ItemId;

#[derive(Default)]
pub(super) struct IdSet(HashMap<ItemId, [u64; 8]>);

impl IdSet {
    pub(super) fn insert(&mut self, id: ItemId) {
        self.0.entry(id >> 9).or_default()[(id >> 6 & 7) as usize] |= 1 << (id & 63);
    }

    pub(super) fn contains(&self, id: ItemId) -> bool {
        self.0.get(&(id >> 9)).is_some_and(|block| block[(id >> 6 & 7) as usize] >> (id & 63) & 1 == 1)
    }
}
