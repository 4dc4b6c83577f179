//! The items that are in memory, and what they share with the others of their job.

pub(crate) mod context;
mod prepare;
mod report;
pub(crate) mod request_hook;
pub(crate) mod state;
pub(crate) mod window;
