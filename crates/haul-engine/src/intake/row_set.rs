//! A set of the ledger's rows, at a bit each.

use std::collections::BTreeMap;

use crate::ledger::RowId;

const ROWS_PER_WORD: RowId = u128::BITS as RowId;

/// No word is zero.
#[derive(Default)]
pub(crate) struct RowSet(BTreeMap<RowId, u128>);

fn word_of(row: RowId) -> RowId {
    row.div_euclid(ROWS_PER_WORD)
}

fn bit_of(row: RowId) -> u128 {
    1 << row.rem_euclid(ROWS_PER_WORD)
}

impl RowSet {
    pub(crate) fn insert(&mut self, row: RowId) {
        *self.0.entry(word_of(row)).or_default() |= bit_of(row);
    }

    pub(crate) fn remove(&mut self, row: RowId) {
        let Some(word) = self.0.get_mut(&word_of(row)) else { return };
        *word &= !bit_of(row);
        if *word == 0 {
            self.0.remove(&word_of(row));
        }
    }

    pub(crate) fn contains(&self, row: RowId) -> bool {
        self.0.get(&word_of(row)).is_some_and(|word| word & bit_of(row) != 0)
    }

    pub(crate) fn first(&self) -> Option<RowId> {
        let (index, word) = self.0.first_key_value()?;
        Some(index * ROWS_PER_WORD + RowId::from(word.trailing_zeros()))
    }

    pub(crate) fn pop_first(&mut self) -> Option<RowId> {
        self.first().inspect(|&row| self.remove(row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_row_moves_on_across_words() {
        let mut set = RowSet::default();
        for row in [5, 127, 128, 1000] {
            set.insert(row);
        }
        for row in [5, 127, 128, 1000] {
            assert!(set.first() == Some(row) && set.contains(row));
            set.remove(row);
            assert!(!set.contains(row));
        }
        assert_eq!(set.first(), None);
    }
}
