//! One module for each command.

pub(crate) mod books;
mod check;
mod chunk_options;
pub(crate) mod daemon;
mod dry_run;
pub(crate) mod forget;
pub(crate) mod get;
pub(crate) mod get_in_chunks;
pub(crate) mod manual;
pub(crate) mod report;
pub(crate) mod serve;
pub(crate) mod status;
pub(crate) mod submit;
pub(crate) mod user;
pub(crate) mod verify;
pub(crate) mod worker;
