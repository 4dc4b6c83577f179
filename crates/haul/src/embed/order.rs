//! Puts a fetch's items in the input's order, and says which must wait so that few bytes pile up behind a slow one.

use std::collections::{BTreeMap, BTreeSet};

/// Later items are paused while the finished ones that wait for their turn have this many bytes.
const MOST_HELD_BYTES: usize = 64 << 20;
/// So many of the next items keep running meanwhile. Chosen, not measured.
const NEVER_PAUSED: u64 = 8;

/// What to do with an item that has not ended.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Pacing {
    Pause(u64),
    Resume(u64),
}

/// Finished items that wait for those before them.
pub(super) struct Reorder<T> {
    /// The index whose turn it is.
    next: u64,
    held: BTreeMap<u64, (T, usize)>,
    held_bytes: usize,
    paused: BTreeSet<u64>,
    /// While items are being paused: the index up to which that has been done.
    paused_until: Option<u64>,
}

impl<T> Reorder<T> {
    pub(super) fn new() -> Self {
        Self { next: 0, held: BTreeMap::new(), held_bytes: 0, paused: BTreeSet::new(), paused_until: None }
    }

    pub(super) fn push(&mut self, index: u64, item: T, bytes: usize) {
        self.paused.remove(&index);
        self.held.insert(index, (item, bytes));
        self.held_bytes += bytes;
    }

    /// The item whose turn it is, if it has ended.
    pub(super) fn pop(&mut self) -> Option<T> {
        let (item, bytes) = self.held.remove(&self.next)?;
        self.next += 1;
        self.held_bytes -= bytes;
        Some(item)
    }

    /// Whether no further item should be started.
    pub(super) fn is_full(&self) -> bool {
        self.paused_until.is_some()
    }

    /// What has to change, now that `started` items have been given to the job.
    pub(super) fn pace(&mut self, started: u64) -> Vec<Pacing> {
        if self.held_bytes >= MOST_HELD_BYTES {
            self.paused_until.get_or_insert(0);
        } else if self.held_bytes < MOST_HELD_BYTES / 2 {
            self.paused_until = None;
        }
        let Some(paused_until) = self.paused_until else {
            return std::mem::take(&mut self.paused).into_iter().map(Pacing::Resume).collect();
        };
        let first_to_wait = self.next + NEVER_PAUSED;
        let mut changes = Vec::from_iter(self.paused.extract_if(..first_to_wait, |_| true).map(Pacing::Resume));
        for index in (paused_until.max(first_to_wait)..started).filter(|index| !self.held.contains_key(index)) {
            self.paused.insert(index);
            changes.push(Pacing::Pause(index));
        }
        self.paused_until = Some(started);
        changes
    }
}

#[cfg(test)]
mod tests {
    use super::Pacing::{Pause, Resume};
    use super::*;

    #[test]
    fn later_items_wait_while_too_many_bytes_are_held_and_each_goes_on_before_its_turn() {
        let mut order = Reorder::new();
        order.push(9, "large", MOST_HELD_BYTES);
        assert_eq!(order.pop(), None);
        assert_eq!(order.pace(12), [Pause(8), Pause(10), Pause(11)]);
        assert_eq!(order.pace(13), [Pause(12)]);

        order.push(0, "first", 1);
        assert_eq!(order.pop(), Some("first"));
        assert_eq!(order.pace(13), [Resume(8)]);

        for index in 1..9 {
            order.push(index, "small", 1);
        }
        assert_eq!(std::iter::from_fn(|| order.pop()).last(), Some("large"));
        assert_eq!(order.pace(13), [Resume(10), Resume(11), Resume(12)]);
        assert!(!order.is_full());
    }
}
