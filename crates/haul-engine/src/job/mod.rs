//! A job as a program sees it: its settings, its start, and the handles on it while it runs.

pub(crate) mod builder;
pub(crate) mod handle;
mod read_only;
pub(crate) mod running;
pub(crate) mod settings;
mod start;
