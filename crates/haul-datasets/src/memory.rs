//! The bound on the memory that unfinished objects and samples hold.

use haul_engine::sink::MemoryBudget;

/// A file holds up to 32 MiB of ranges that came early, and three parts of 8 MiB on their way to a bucket.
const PER_FILE: u64 = 56 << 20;
/// Four of the largest files fit, and leave room for smaller ones. Chosen, not measured.
const TOTAL: u64 = 256 << 20;

/// A new budget. A process makes one, and gives a clone to each of its bucket and shard sinks.
pub fn memory_budget() -> MemoryBudget {
    MemoryBudget::new(TOTAL, PER_FILE)
}
