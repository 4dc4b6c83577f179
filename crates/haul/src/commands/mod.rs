//! One module for each command.

#[cfg(feature = "server")]
pub(crate) mod books;
mod check;
mod chunk_options;
#[cfg(feature = "daemon")]
pub(crate) mod daemon;
mod dry_run;
pub(crate) mod forget;
pub(crate) mod get;
pub(crate) mod get_in_chunks;
pub(crate) mod manual;
pub(crate) mod report;
#[cfg(feature = "server")]
pub(crate) mod serve;
pub(crate) mod status;
#[cfg(feature = "fleet")]
pub(crate) mod submit;
#[cfg(feature = "server")]
pub(crate) mod user;
pub(crate) mod verify;
#[cfg(feature = "fleet")]
pub(crate) mod worker;
