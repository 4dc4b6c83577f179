//! Names a list's rows, cuts them into chunks, and mends what earlier runs have left.

mod earlier;
mod finished;
mod planner;
mod repeats;
mod spool;

pub(crate) use earlier::{EarlierRuns, Retries, find_records, open_records};
pub use finished::FinishedRows;
pub(crate) use planner::{ChunkSender, PlannedChunk, Planner};
