//! What a person or a program sees of a running job.

mod bars;
mod canvas;
mod failures;
mod hints;
#[cfg(feature = "server")]
pub(crate) mod import;
pub(crate) mod json;
mod meter;
mod plan;
mod prune;
mod relay;
mod reporter;
mod terminal;
mod text;

pub(crate) use failures::{FailedItem, LISTED};
pub(crate) use haul_core::text::{count, size};
pub(crate) use hints::{FOLDER_HINT, hint};
pub(crate) use plan::Plan;
pub(crate) use prune::{has_reached_end, note_pruning};
pub use relay::ProgressLine;
pub(crate) use relay::{ProgressLines, Relay};
pub(crate) use reporter::{Reporter, StdoutUse, Watched};
pub(crate) use terminal::{above_bars, add_bar, hide_bars, log, say, write_stderr};
pub(crate) use text::time;
