//! The server's SQL, as functions on a transaction. The same statements run on SQLite and on PostgreSQL.
//!
//! In SQL, a row's `state` is 0 while it waits, 1 when it is done and 2 when it has failed. These are literals so that
//! the databases can use the partial indexes on them.

pub(crate) mod accounts;
pub(crate) mod activity;
pub(crate) mod chunks;
pub(crate) mod covers;
pub(crate) mod file_warnings;
pub(crate) mod forms;
pub(crate) mod imports;
mod job_id;
pub(crate) mod jobs;
pub(crate) mod library;
pub(crate) mod location;
pub(crate) mod mending;
mod preview;
pub(crate) mod quota;
pub(crate) mod reading;
pub(crate) mod rows;
pub(crate) mod scheduling;
pub(crate) mod server_names;
pub(crate) mod settings;
pub(crate) mod status;
pub(crate) mod task;
#[cfg(test)]
mod tests;
pub(crate) mod time;
pub(crate) mod tokens;

pub(crate) use job_id::JobId;
