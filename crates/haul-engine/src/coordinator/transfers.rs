//! A job's transfers by their ids, so that commands can reach them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::item_id::ItemId;
use crate::transfer::state::Transfer;

/// Transfers that have ended are dropped after this many new ones, or after half as many as there are.
const INSERTS_BETWEEN_SWEEPS: usize = 512;

#[derive(Default)]
pub(super) struct Transfers {
    by_id: BTreeMap<ItemId, Arc<Transfer>>,
    inserts_since_sweep: usize,
}

impl Transfers {
    pub(super) fn get(&self, id: ItemId) -> Option<&Arc<Transfer>> {
        self.by_id.get(&id)
    }

    pub(super) fn insert(&mut self, transfer: Arc<Transfer>) {
        self.by_id.insert(transfer.key.id, transfer);
        self.inserts_since_sweep += 1;
        if self.inserts_since_sweep >= INSERTS_BETWEEN_SWEEPS.max(self.by_id.len() / 2) {
            self.inserts_since_sweep = 0;
            // Thousands of files may wait for one sync, and their transfers need not. One that is over and that nobody
            // else holds has passed its check, and so cannot start again.
            self.by_id.retain(|_, transfer| Arc::strong_count(transfer) > 1 || !transfer.is_finished.load(SeqCst));
        }
    }

    pub(super) fn remove(&mut self, id: ItemId) {
        self.by_id.remove(&id);
    }

    pub(super) fn clear(&mut self) {
        self.by_id.clear();
    }
}
