//! Lets the job of one chunk take the names that servers suggest, without taking one that another chunk has.

use std::collections::BTreeSet;
use std::sync::Arc;

use haul_core::name::SafeName;
use haul_datasets::{NameTable, StoredItem};
use haul_engine::ItemId;
use haul_engine::internals::SharedNames;
use parking_lot::Mutex;
use tracing::debug;

pub(super) struct ChunkNames {
    table: Arc<Mutex<NameTable>>,
    /// For each of the job's items, whether its server may name it.
    is_derived: Vec<bool>,
    /// The folded names that belong to this job.
    own: Mutex<BTreeSet<String>>,
}

impl ChunkNames {
    pub(super) fn new<'a>(table: &Arc<Mutex<NameTable>>, items: impl Iterator<Item = &'a StoredItem>) -> Self {
        let mut is_derived = Vec::new();
        let mut own = BTreeSet::new();
        for item in items {
            // The name of a file that has been saved never changes.
            is_derived.push(item.is_derived && item.result.is_none() && item.earlier_size.is_none());
            if let Ok(name) = SafeName::from_list(&item.name) {
                own.insert(name.folded().into());
            }
        }
        Self { table: table.clone(), is_derived, own: Mutex::new(own) }
    }
}

impl SharedNames for ChunkNames {
    fn is_derived(&self, item: ItemId) -> bool {
        self.is_derived.get(item.index() as usize) == Some(&true)
    }

    fn reserve(&self, _item: ItemId, name: &SafeName) -> bool {
        let mut own = self.own.lock();
        if own.contains(&*name.folded()) {
            return true;
        }
        match self.table.lock().reserve(name) {
            Ok(true) => {
                own.insert(name.folded().into());
                true
            }
            Ok(false) => false,
            Err(error) => {
                debug!(%name, %error, "cannot tell whether a name is free, so it counts as taken");
                false
            }
        }
    }
}
