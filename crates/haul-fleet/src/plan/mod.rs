//! Names a list's rows, cuts them into chunks, and mends what earlier runs have left.

mod planner;
mod spool;

pub(crate) use planner::{ChunkSender, PlannedChunk, Planner, open_records};
