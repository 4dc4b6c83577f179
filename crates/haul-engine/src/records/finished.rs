//! Counts a list's items that earlier runs have finished, by a run's own rules and without a request.

use std::sync::Arc;

use haul_core::item::Item;
use haul_core::naming::Naming;

use crate::error::Error;
use crate::intake::admit::{Admission, Intake};
use crate::intake::row::IncomingRow;
use crate::item_id::ItemId;
use crate::ledger::Ledger;
use crate::sink::interface::Sink;

/// Matches items with a copy of their folder's ledger.
pub struct FinishedItems {
    pub(crate) ledger: Ledger,
    pub(crate) intake: Intake,
    pub(crate) sink: Arc<dyn Sink>,
    pub(crate) naming: Naming,
    pub(crate) counts: FinishedCounts,
}

/// The items that only an update would ask about.
#[derive(Clone, Copy, Debug, Default)]
pub struct FinishedCounts {
    /// Those that are done.
    pub done: u64,
    /// Those whose failure is accepted.
    pub accepted: u64,
}

impl FinishedItems {
    /// Takes the next item.
    pub fn take(&mut self, item: Item) -> Result<(), Error> {
        // No event is sent, so the items need no ids of their own.
        let row = IncomingRow::new(ItemId::new(0), item, self.naming);
        let admission = self.intake.admit(&self.ledger, row).map_err(|error| self.ledger.fail(&error))?;
        match admission {
            Admission::Kept(_) => self.counts.done += 1,
            Admission::StillFailed(..) => self.counts.accepted += 1,
            Admission::Pending(item, download) if self.sink.marked_file(&item.name, &download.source()).is_some() => {
                self.counts.done += 1;
            }
            _ => {}
        }
        Ok(())
    }

    /// The counts so far.
    pub fn counts(&self) -> FinishedCounts {
        self.counts
    }
}
