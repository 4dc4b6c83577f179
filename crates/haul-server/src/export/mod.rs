//! The files that users take away, written as streams.

pub(crate) mod archive;
mod batches;
pub(crate) mod library;
pub(crate) mod report;
mod sheet;
