//! The names and source keys of a ledger that this run alone has filled, so that a new one needs no search.

use std::hash::{BuildHasher, RandomState};

use crate::spill::HashFilter;

/// The first filter is for this many keys, and takes 48 KiB. When one is full, the next is this many times larger.
const FIRST_CAPACITY: usize = 32_768;
const GROWTH: usize = 8;
/// These hold 2.4 million keys in 3.4 MiB. Beyond that every key is searched for, and memory stays flat.
const MOST_FILTERS: usize = 3;

pub(super) struct KeyFilter {
    hasher: RandomState,
    filters: Vec<HashFilter>,
    /// How many more keys the last filter takes.
    room: usize,
    /// Whether the ledger may have keys that the filters lack.
    is_incomplete: bool,
}

impl KeyFilter {
    /// A filter for a ledger that has no items.
    pub(super) fn new() -> Self {
        Self { hasher: RandomState::new(), filters: Vec::new(), room: 0, is_incomplete: false }
    }

    /// Has every key searched for from now on.
    pub(super) fn give_up(&mut self) {
        self.is_incomplete = true;
        self.filters = Vec::new();
    }

    pub(super) fn insert(&mut self, key: &str) {
        if self.room == 0 && self.filters.len() == MOST_FILTERS {
            self.give_up();
        }
        if self.is_incomplete {
            return;
        }
        if self.room == 0 {
            self.room = FIRST_CAPACITY * GROWTH.pow(self.filters.len() as u32);
            self.filters.push(HashFilter::with_capacity(self.room));
        }
        self.room -= 1;
        let last = self.filters.len() - 1;
        self.filters[last].insert(self.hasher.hash_one(key));
    }

    /// False means that the ledger does not have the key.
    pub(super) fn may_contain(&self, key: &str) -> bool {
        if self.is_incomplete {
            return true;
        }
        let hash = self.hasher.hash_one(key);
        self.filters.iter().any(|filter| filter.may_contain(hash))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_found_after_the_filter_has_grown_and_few_others_are() {
        let mut filter = KeyFilter::new();
        let keys = || (0..2 * FIRST_CAPACITY).map(|number| number.to_string());
        keys().for_each(|key| filter.insert(&key));
        assert!(keys().all(|key| filter.may_contain(&key)));
        assert!(keys().filter(|key| filter.may_contain(&format!("other {key}"))).count() < FIRST_CAPACITY / 10);
        filter.give_up();
        assert!(filter.may_contain("any"));
    }
}
