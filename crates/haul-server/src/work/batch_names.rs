//! Lets one run of the engine take the names that servers suggest, without taking one that another row of its job has.

use haul_core::name::SafeName;
use haul_datasets::StoredItem;
use haul_db::Database;
use haul_engine::ItemId;
use haul_engine::internals::SharedNames;
use tracing::debug;

use crate::store::chunks::LeasedChunk;
use crate::store::server_names;

pub(super) struct BatchNames {
    database: Database,
    chunk: LeasedChunk,
    /// For each of the run's items that its server may name, the number of its row.
    unnamed_rows: Vec<Option<u64>>,
}

impl BatchNames {
    /// `numbers` are those of the rows of `items`.
    pub(super) fn new(database: &Database, chunk: &LeasedChunk, items: &[StoredItem], numbers: &[u64]) -> Self {
        let unnamed_rows = items.iter().zip(numbers).map(|(item, &number)| item.is_derived.then_some(number)).collect();
        Self { database: database.clone(), chunk: chunk.clone(), unnamed_rows }
    }

    fn row_of(&self, item: ItemId) -> Option<u64> {
        *self.unnamed_rows.get(item.index() as usize)?
    }
}

impl SharedNames for BatchNames {
    fn is_derived(&self, item: ItemId) -> bool {
        self.row_of(item).is_some()
    }

    /// Otherwise a file would not count as saved until the rows before it had ended.
    fn prefers_earlier_rows(&self) -> bool {
        false
    }

    fn reserve(&self, item: ItemId, name: &SafeName) -> bool {
        let Some(number) = self.row_of(item) else { return false };
        let chunk = &self.chunk;
        let reserved =
            self.database.write(|tx| Ok(chunk.is_current(tx)? && server_names::reserve(tx, chunk.job, number, name)?));
        reserved.unwrap_or_else(|error| {
            debug!(%name, %error, "cannot tell whether a name is free, so it counts as taken");
            false
        })
    }
}
