//! The chunks that a local run is at work on, so that one can wait for another.

use std::collections::BTreeSet;

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct RunningChunks(watch::Sender<BTreeSet<u64>>);

/// A chunk counts as running until this is dropped.
pub(crate) struct RunningChunk<'a> {
    chunks: &'a RunningChunks,
    number: u64,
}

impl RunningChunks {
    pub(crate) fn enter(&self, number: u64) -> RunningChunk<'_> {
        self.0.send_modify(|running| _ = running.insert(number));
        RunningChunk { chunks: self, number }
    }

    /// Waits until none of these chunks is running.
    pub(super) async fn wait_for(&self, numbers: &BTreeSet<u64>) {
        // This fails only without a sender, and `self` is one.
        let _ = self.0.subscribe().wait_for(|running| running.is_disjoint(numbers)).await;
    }
}

impl Drop for RunningChunk<'_> {
    fn drop(&mut self) {
        self.chunks.0.send_modify(|running| _ = running.remove(&self.number));
    }
}
