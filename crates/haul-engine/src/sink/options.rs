//! What a sink tells the engine about itself.

use std::sync::Arc;

pub use haul_core::fetch::WriteOrder;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The default budget lets eight files each hold the 32 MiB by which ranges may run ahead of an in-order sink.
const DEFAULT_BUDGET: u64 = 256 << 20;
const DEFAULT_PART_MEMORY: u64 = 32 << 20;
/// A file of unknown length reserves this share of the budget, so that many such files can run at once.
const UNKNOWN_LENGTH_SHARE: u64 = 16;
/// A budget is counted in KiB, since a semaphore takes no more than `u32::MAX` permits at once.
const UNIT: u64 = 1 << 10;

/// How a sink wants to be used. Start from the default, which suits a simple sink, and change fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SinkOptions {
    /// The order in which bytes are written.
    pub order: WriteOrder,
    /// How parts are committed.
    pub commits: CommitMode,
    /// The bound on the memory of unfinished files. `None` suits only a sink that is written by position and
    /// buffers nothing.
    pub memory: Option<MemoryBudget>,
    /// Whether files are stored under their names. If so, a repeated row counts once and no two items get one name.
    /// If not, every row is an item.
    pub has_names: bool,
    /// Whether the engine should try a name without [inspecting](super::Sink::inspect) it first, as in an empty folder.
    pub expects_free_names: bool,
    /// Whether inspecting a name may take long, so that many are inspected at once on a pool of threads. A sink that
    /// clears this is inspected by the thread that keeps the ledger, and holds the whole job up meanwhile.
    pub is_remote: bool,
    /// Whether a file that haul did not write counts as an item's if it has the right length. If not, its bytes are
    /// compared.
    pub trusts_length: bool,
    /// The size above which an item fails as too large, unless the job has a limit of its own.
    pub largest_file: Option<u64>,
}

impl Default for SinkOptions {
    fn default() -> Self {
        Self {
            order: WriteOrder::InOrder,
            commits: CommitMode::Immediate,
            memory: Some(MemoryBudget::new(DEFAULT_BUDGET, DEFAULT_PART_MEMORY)),
            has_names: true,
            expects_free_names: false,
            is_remote: true,
            trusts_length: false,
            largest_file: None,
        }
    }
}

/// When and where a sink's parts are committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommitMode {
    /// As soon as each is whole, with no sync.
    Immediate,
    /// In batches, each between a [sync of the parts](super::Sink::sync_parts) and a
    /// [sync of the names](super::Sink::sync_names).
    Synced,
    /// As soon as each is whole, with no sync, and this many at once. It is for commits that take a request.
    Concurrent(usize),
}

/// A bound on the memory that large unfinished files hold together. A file that does not fit waits for its turn.
///
/// Clones share one budget.
#[derive(Clone, Debug)]
pub struct MemoryBudget {
    free: Arc<Semaphore>,
    total: u64,
    per_part: u64,
}

impl MemoryBudget {
    /// A budget of `total` bytes, for a sink in which no part holds more than `per_part`.
    pub fn new(total: u64, per_part: u64) -> Self {
        let total = total.clamp(UNIT, u64::from(u32::MAX) * UNIT);
        Self { free: Arc::new(Semaphore::new((total / UNIT) as usize)), total, per_part: per_part.min(total) }
    }

    /// Whether the two are clones of one budget.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.free, &other.free)
    }

    /// Waits until a file of `length` bytes fits.
    pub(crate) async fn reserve(self, length: Option<u64>) -> OwnedSemaphorePermit {
        let bytes = length.unwrap_or(self.total / UNKNOWN_LENGTH_SHARE).min(self.per_part);
        self.free.acquire_many_owned((bytes / UNIT) as u32).await.expect("the semaphore is never closed")
    }
}
