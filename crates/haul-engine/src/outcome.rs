//! How an item ends.

use haul_core::cause::Cause;
use haul_core::name::SafeName;
use haul_core::version::Version;
use tokio::sync::OwnedSemaphorePermit;

use crate::change::Change;
use crate::ledger::ItemKey;
use crate::sink::file::{Committed, Existing, Receipt};

pub(crate) enum Outcome {
    /// haul has written the file.
    Saved {
        name: SafeName,
        receipt: Receipt,
        committed: Committed,
        change: Change,
    },
    /// The file that was there stays. What has been learned about it comes along.
    Kept {
        name: SafeName,
        existing: Existing,
        crc32: Option<u32>,
        version: Option<Version>,
    },
    /// In a check: a run would save this version of the file.
    WouldSave {
        version: Version,
        change: Change,
    },
    Failed(Cause),
    /// It has failed, and the file that haul saved for it before stays.
    UpdateFailed(Cause, Box<Receipt>),
}

pub(crate) struct EndedItem {
    pub(crate) key: ItemKey,
    pub(crate) outcome: Outcome,
    /// The file's share of its sink's memory budget.
    pub(crate) memory: Option<OwnedSemaphorePermit>,
}

impl EndedItem {
    pub(crate) fn new(key: ItemKey, outcome: Outcome) -> Self {
        Self { key, outcome, memory: None }
    }
}
