//! Letting go of what has left the lists. The limit, the rule for failed rows and the warnings hold for every destination.

pub(crate) mod failed_rows;
mod files;
mod going_files;
pub(crate) mod guard;
pub(crate) mod limit;
mod state;
mod survey;
pub(crate) mod warning;

pub(crate) use files::{Files, Verdict};
pub(crate) use state::Pruning;
pub(crate) use survey::{Judged, Survey};
