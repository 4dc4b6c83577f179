//! What a run with `--prune` says at its end.

use anyhow::Result;
use haul_core::text::count;
use haul_engine::Progress;

use super::reporter::Reporter;
use crate::exit::prune_refusal;

/// Whether a run has worked on all of its items, even if it then refused to prune.
pub(crate) fn has_reached_end(result: &Result<()>) -> bool {
    result.as_ref().err().is_none_or(|error| prune_refusal(error).is_some())
}

pub(crate) fn note_pruning(reporter: &Reporter, progress: &Progress, result: &Result<()>) {
    if progress.pruned > 0 {
        reporter.note(&format!("Pruned {}.", count(progress.pruned, "file")));
    } else if !has_reached_end(result) {
        reporter.note("Nothing was pruned, since the run did not come to its end.");
    }
}
