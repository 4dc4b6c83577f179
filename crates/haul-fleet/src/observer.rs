//! What a submit, a worker and a local run tell their caller.

use haul_datasets::StoredItem;
use haul_engine::SavedFile;
use haul_engine::internals::PlannedItem;

use crate::records::ReportCounts;

/// What has become of a list's rows so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanSummary {
    /// The items in new chunks.
    pub new_items: u64,
    /// The items in the unfinished chunks of earlier runs that are to be done now.
    pub resumed_items: u64,
    /// The chunks that hold both kinds.
    pub chunks: u64,
    /// Rows that repeat an earlier row.
    pub repeated: u64,
    /// Rows whose items an earlier run has.
    pub known: u64,
    /// Those of them whose items have failed for a cause that is accepted.
    pub accepted: u64,
    /// Rows that cannot be fetched.
    pub rejected: u64,
    /// What had ended in the output before this run.
    pub earlier: ReportCounts,
}

impl PlanSummary {
    /// The items that are to be fetched.
    pub fn items(&self) -> u64 {
        self.new_items + self.resumed_items
    }
}

/// Follows a submit, a worker or a local run. It may be called on any thread.
pub trait Observer: Send + Sync {
    /// Takes what a person should know.
    fn warn(&self, _warning: String) {}
    /// A row cannot be fetched, or a local run has stored a report in which this item has failed.
    fn failed(&self, _item: &StoredItem) {}
    /// A local run has saved an object, or the shard that a file is in.
    fn saved(&self, _file: &SavedFile) {}
    /// A local run has pruned this item's object, or would if it were no check.
    fn pruned(&self, _item: &StoredItem) {}
    /// A check has found out what a run would do with an item.
    fn checked(&self, _item: PlannedItem) {}
    /// A submit has come this far.
    fn planned(&self, _so_far: &PlanSummary) {}
    /// A worker is through with a chunk, and has these counts if it finished it.
    fn chunk_ended(&self, _to: &str, _chunk: u64, _counts: Option<ReportCounts>) {}
}

/// Observes nothing.
impl Observer for () {}
