//! What a job holds until it has pruned.

use super::failed_rows::FailedRows;
use super::files::Files;
use super::limit::PruneLimit;
use super::survey::Survey;
use crate::ledger::ItemKey;

pub(crate) struct Pruning {
    pub(crate) limit: PruneLimit,
    pub(crate) files: Files,
    /// How many files were on record before the job.
    pub(crate) saved_before: u64,
    pub(crate) failed: FailedRows,
    /// Items that wait for the pruning, since what it removes may be in their way.
    pub(crate) obstructed: Vec<ItemKey>,
    /// It is taken once all other items have ended.
    pub(crate) survey: Option<Survey>,
}
