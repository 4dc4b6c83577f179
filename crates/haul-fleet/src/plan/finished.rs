//! Tells a dry run how many of a list's items an output has.

use haul_datasets::{NameTable, NamedRow, Result, StopSignal, Store};
use haul_engine::Item;
use haul_engine::internals::{FailureRules, FinishedCounts};

use super::earlier::{EarlierRuns, Retries, find_records};
use crate::options::{ChunkOptions, ListOptions};

/// Counts the rows whose items an output's records call finished. It changes nothing, and every call blocks.
pub struct FinishedRows {
    names: NameTable,
    counts: FinishedCounts,
}

impl FinishedRows {
    /// Reads the records of `store`, if it has any. An item whose failure is `accepted` is finished too.
    pub fn read(store: &Store, list: &ListOptions, accepted: FailureRules) -> Result<Option<Self>> {
        let Some(records) = find_records(store, list, &ChunkOptions::default())? else { return Ok(None) };
        let retries = Retries { accepted, ..Retries::default() };
        let earlier = EarlierRuns::read(&records, records.chunks()?, list, retries, &StopSignal::default())?;
        Ok(Some(Self { names: earlier.names, counts: FinishedCounts::default() }))
    }

    /// Takes the list's next row.
    pub fn take(&mut self, row: Item) -> Result<()> {
        if let NamedRow::Known(item) = self.names.add(row)? {
            self.counts.done += u64::from(item.size().is_some());
            self.counts.accepted += u64::from(self.names.has_accepted_failure(&item));
        }
        Ok(())
    }

    /// What the rows so far have come to.
    pub fn counts(&self) -> FinishedCounts {
        self.counts
    }
}
