//! Tells the program of a keyed item how far its transfer has come. For other items, all of this does nothing.

use haul_core::address::Address;

use super::state::{Transfer, TransferState};
use crate::mailbox::ToCoordinator;
use crate::write::open_part::OpenPart;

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

    pub(crate) fn report_fetched(&self) {
        if self.keyed.is_some() {
            self.job.mailbox.send(ToCoordinator::Fetched(self.key.id));
        }
    }
}
