//! Work in chunks. `plan` cuts a list into chunks and stores them in the `records` beside the output, and `run` fetches
//! one chunk. `local` does both in one process, and `queue` does them on many machines. `docs/fleet.md` describes it
//! for operators.
//!
//! This crate is an inner part of haul, and its interface changes with it.

// The records have parts that only workers use.
#![cfg_attr(not(feature = "queue"), allow(dead_code, unused_imports))]

mod local;
mod observer;
mod options;
mod parallel;
mod plan;
#[cfg(feature = "queue")]
mod queue;
mod records;
mod run;
mod verify;

pub use haul_datasets::shard::{is_usable_extension, tar_name};
pub use haul_datasets::{Error, Fetcher, ItemResult, PictureNames, PictureOptions, Result, Store, StoredItem};
pub use local::{LocalMonitor, LocalOptions, RunSettings, repair, run_local};
pub use observer::{Observer, PlanSummary};
pub use options::{ChunkOptions, Layout, ListOptions};
pub use plan::FinishedRows;
#[cfg(feature = "queue")]
pub use queue::{Submission, Worker};
pub use records::{ChunkRecords, RecordsStatus, ReportCounts, Selection, forget};
pub use verify::{ChunkDamage, Finding, verify};
