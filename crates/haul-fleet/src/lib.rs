//! Work in chunks: submitting them to a queue, the workers that take them, and where their files go.
//! `docs/fleet.md` describes it for operators. Every call here blocks.
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod carry;
mod entry;
mod error;
mod names;
mod order;
mod output;
mod records;
mod shard;
mod spool;
mod submit;
mod worker;

pub use carry::{Carrier, Fetcher, Watcher};
pub use entry::{Entry, Outcome};
pub use error::{Error, Result};
pub use names::{Named, Names};
pub use order::Terms;
pub use output::Output;
pub use records::{Records, Status, Tally};
pub use submit::{Submission, Submitted};
pub use worker::{Observer, Worker};
