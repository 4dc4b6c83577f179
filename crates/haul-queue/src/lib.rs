//! Messages that are handed out under leases, at least once each, from a database's tables or from SQS.
//! Every call here blocks.
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod consumer;
mod error;
mod latch;
mod lease;
mod queue;
mod sqs;
mod table;

pub use consumer::Consumer;
pub use error::{Error, Result};
pub use latch::{CancellableWait, Latch, Notifier, Subscription};
pub use lease::{Disposition, Lease};
pub use queue::{Delivery, Extension, Message, Queue};
pub use sqs::SqsQueue;
pub use table::TableQueue;
