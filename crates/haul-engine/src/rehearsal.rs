//! What a job would do, worked out by its own rules on a scratch ledger.

use std::sync::Arc;

use haul_core::item::Item;

use crate::Error;
use crate::clerk::intake::{Admission, Intake};
use crate::clerk::rows::Row;
use crate::disk::folder::Folder;
use crate::ledger::{Ledger, Places};
use crate::progress::Failure;

/// Tells what a job in an empty folder would do with each item, without a request.
pub struct Rehearsal {
    ledger: Ledger,
    intake: Intake,
    keep_paths: bool,
}

/// What a job would do with an item.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Prospect {
    /// Fetch it. The item has the name that it would be saved under, unless the server suggests another.
    Fetched(Item),
    /// Count it once, with an earlier one.
    Repeated,
    /// Fail it.
    Failed(Failure),
}

impl Rehearsal {
    pub(crate) fn new(keep_paths: bool) -> Result<Self, Error> {
        let scratch = tempfile::Builder::new()
            .prefix("haul-")
            .tempdir()
            .map_err(Error::disk("write to", std::env::temp_dir()))?;
        let (ledger, _) = Ledger::open(Places::new(scratch.path(), None), false)?;
        let intake =
            Intake::new(Arc::new(Folder::open(scratch.path())?), crate::clerk::intake::Purpose::Fetch, false, true);
        // The open files serve as well without names, and so nothing is left however the process ends.
        let mut rehearsal = Self { ledger, intake, keep_paths };
        rehearsal.ledger.begin().map_err(|error| rehearsal.ledger.fault(&error))?;
        drop(scratch);
        Ok(rehearsal)
    }

    /// Takes the next item.
    pub fn take(&mut self, mut item: Item) -> Result<Prospect, Error> {
        let mut lean = Item::new(item.url.clone());
        (lean.name, lean.checksum, lean.place) = (item.name.take(), item.checksum.clone(), item.place.clone());
        (lean.mirrors, lean.headers, lean.problem) = (item.mirrors.clone(), item.headers.clone(), item.problem.take());
        match self
            .intake
            .admit(&self.ledger, Row::check(lean, self.keep_paths))
            .map_err(|error| self.ledger.fault(&error))?
        {
            Admission::Pending(entry, _) => Ok(Prospect::Fetched(item.named(entry.name))),
            Admission::Rejected(failure) => Ok(Prospect::Failed(failure)),
            Admission::Repeated | Admission::Kept(_) | Admission::Contested(_) => Ok(Prospect::Repeated),
        }
    }
}
