//! How an item ends.

use std::sync::Arc;

use haul_core::cause::{Cause, CauseKind};
use haul_core::name::SafeName;
use haul_core::version::Version;
use tokio::sync::OwnedSemaphorePermit;

use crate::change::Change;
use crate::ledger::ItemKey;
use crate::platform::disk::Stamp;
use crate::sink::file::{Committed, Existing, Receipt};
use crate::step::Processed;

pub(crate) enum Outcome {
    /// haul has written the file.
    Saved {
        name: SafeName,
        receipt: Receipt,
        committed: Committed,
        change: Change,
        processed: Option<Arc<Processed>>,
    },
    /// The file that was there stays. What has been learned about it comes along.
    Kept {
        name: SafeName,
        existing: Existing,
        crc32: Option<u32>,
        version: Option<Version>,
    },
    /// The file that was there stays, and is just what the ledger has on record.
    UpToDate {
        name: SafeName,
        file: RecordedFile,
    },
    /// In a check: a run would save this version of the file.
    WouldSave {
        name: SafeName,
        version: Version,
        change: Change,
    },
    Failed(Cause),
    /// It has failed, and the file that haul saved for it before stays.
    UpdateFailed(Cause, Box<Receipt>),
}

/// What the ledger says of the file of a done item.
#[derive(Clone, Copy)]
pub(crate) struct RecordedFile {
    pub(crate) stamp: Stamp,
    pub(crate) crc32: Option<u32>,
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

/// The cause of an item that the program has cancelled.
pub(crate) fn cancelled() -> Cause {
    Cause::new(CauseKind::Abandoned, "the item was cancelled")
}
