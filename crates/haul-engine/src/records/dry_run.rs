//! What a job would do, worked out by its own rules on a temporary ledger.

use haul_core::item::Item;
use haul_core::naming::DerivedName;

use crate::error::Error;
use crate::event::Failure;
use crate::existing::{ExistingPolicy, Purpose};
use crate::intake::admit::{Admission, Intake};
use crate::intake::row::IncomingRow;
use crate::item_id::ItemId;
use crate::ledger::Ledger;

/// Tells what a job in an empty folder would do with each item, without a request.
pub struct DryRun {
    ledger: Ledger,
    intake: Intake,
    derived_name: DerivedName,
    items: u64,
}

/// What a job would do with an item.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Prediction {
    /// Fetch it. The item has the name that it would be saved under, unless the server suggests another.
    Fetched(Item),
    /// Count it once, with an earlier one.
    Repeated,
    /// Fail it.
    Failed(Failure),
}

impl DryRun {
    pub(crate) fn new(derived_name: DerivedName) -> Result<Self, Error> {
        let intake =
            Intake::new(None, ExistingPolicy { purpose: Purpose::Fetch, overwrite: false, trusts_length: false });
        Ok(Self { ledger: Ledger::temporary()?, intake, derived_name, items: 0 })
    }

    /// Takes the next item.
    pub fn take(&mut self, mut item: Item) -> Result<Prediction, Error> {
        // The other columns decide nothing, so they stay out of the ledger.
        let columns = std::mem::take(&mut item.columns);
        let row = IncomingRow::new(ItemId::new(self.items), item.clone(), self.derived_name);
        item.columns = columns;
        self.items += 1;
        match self.intake.admit(&self.ledger, row).map_err(|error| self.ledger.fail(&error))? {
            Admission::Pending(stored, _) => Ok(Prediction::Fetched(item.named(stored.name))),
            Admission::Repeated(_) => Ok(Prediction::Repeated),
            Admission::Rejected(failure) => Ok(Prediction::Failed(failure)),
            Admission::Kept(_) | Admission::WithOtherRun(_) => unreachable!("a temporary ledger has no other runs"),
        }
    }
}
