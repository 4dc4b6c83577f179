//! A step between transport and sink, which checks or changes each whole file in memory.

use bytes::Bytes;
use haul_core::cause::Cause;
use haul_core::content::BodyLabel;
use tokio::sync::OwnedSemaphorePermit;

use crate::sink::options::MemoryBudget;

/// [`Step::screen_opening`] sees at least this many bytes of a longer file. It is more than any magic number needs.
pub(crate) const OPENING_FOR_STEP: usize = 32;

/// Checks or changes each file of a job before its sink sees it. A cause that it returns fails the item with no retry.
///
/// The list's checksum and size, and the server's, are about the file as it came.
pub trait Step: Send + Sync {
    /// The extensions that its results can have, the likeliest first. Each file's name gets that of its result. With
    /// none, names stay as they are.
    fn extensions(&self) -> &'static [&'static str];

    /// The size above which a file fails as too large.
    fn largest_file(&self) -> u64;

    /// What a folder's ledger keeps of it.
    fn record(&self) -> StepRecord;

    /// Whether its results may join those of the step that left `earlier`.
    fn may_follow(&self, earlier: &StepRecord) -> bool;

    /// Refuses a reply by its headers. It must not block.
    fn screen_label(&self, label: &BodyLabel) -> Result<(), Cause>;

    /// Refuses a file by its first bytes, which spares the download of the rest. Otherwise it returns the extension
    /// that the result would have. It must not block.
    fn screen_opening(&self, opening: &[u8]) -> Result<&'static str, Cause>;

    /// Makes the bytes that are to be saved. It runs on a pool, and must reserve any large amount of `memory` first.
    fn run(&self, file: Bytes, memory: &StepMemory) -> Result<(Bytes, Processed), Cause>;
}

/// The settings of the step that a folder's files have been through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepRecord {
    /// In a form from which the step can be made again.
    pub settings: String,
    /// As a person would give them.
    pub description: String,
}

/// What a step has made of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Processed {
    /// The extension of the result's format, without the dot.
    pub extension: &'static str,
    /// The result's `Content-Type`.
    pub media_type: &'static str,
    /// The result's size in bytes.
    pub size: u64,
    /// What the step has found out, by name.
    pub facts: Vec<(&'static str, serde_json::Value)>,
}

/// A bound on the working memory of all steps that run at once.
pub struct StepMemory(MemoryBudget);

/// A share of a [`StepMemory`], until it is dropped.
pub struct StepReservation {
    _permit: OwnedSemaphorePermit,
}

impl StepMemory {
    pub(crate) fn new(total: u64) -> Self {
        Self(MemoryBudget::new(total, total))
    }

    /// Blocks until `bytes` are free. Work that needs more than there is gets all of it, and so runs alone.
    pub fn reserve(&self, bytes: u64) -> StepReservation {
        StepReservation { _permit: pollster::block_on(self.0.clone().reserve(Some(bytes))) }
    }
}
