//! Tells the program of a keyed item how far its transfer has come. For other items, all of this does nothing.

use std::sync::atomic::Ordering::SeqCst;

use haul_core::address::Address;

use super::state::{Transfer, TransferState};
use crate::write::open_part::OpenPart;

/// Fetching a file of this size again takes only a moment. Chosen, not measured.
const SMALL_FILE: u64 = 1 << 20;

impl Transfer {
    pub(crate) fn report_counts(&self, state: &TransferState) {
        let (Some(keyed), Some(content)) = (&self.keyed, state.fetch.content()) else { return };
        keyed.watch.update(|progress| {
            progress.length = content.version.length;
            progress.received = content.received();
            progress.connections = state.requests.len() as u32;
        });
    }

    /// Notes that a reply from `address` has been accepted, and so the name is settled.
    pub(crate) fn report_accepted(&self, state: &TransferState, address: &Address) {
        let Some(keyed) = &self.keyed else { return };
        keyed.watch.update(|progress| {
            progress.name = Some(state.name.clone());
            progress.address = Some(address.clone());
        });
    }

    pub(crate) fn report_written(&self, part: &OpenPart) {
        let Some(keyed) = &self.keyed else { return };
        let written = part.extents().into_iter().map(|extent| extent.range).collect();
        keyed.watch.update(|progress| progress.written = written);
    }

    /// Tells of the end of a fetch at once if the file is small, since those gather before they are written. A large
    /// one is told of after its check, which may take long and may send it back to the network.
    pub(crate) fn report_fetched_if_small(&self, state: &TransferState) {
        if state.fetch.content().is_none_or(|content| content.received() <= SMALL_FILE) {
            self.report_fetched();
        }
    }

    pub(crate) fn report_fetched(&self) {
        if self.keyed.is_some() && !self.has_reported_fetched.swap(true, SeqCst) {
            self.job.mailbox.add_fetched(self.key.id);
        }
    }
}
