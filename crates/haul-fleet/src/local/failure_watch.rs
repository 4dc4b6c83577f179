//! Keeps the rows that fail in a run that prunes a bucket, since their old objects must stay.

use std::io;
use std::sync::Arc;

use haul_datasets::{Error, Result, StoredItem};
use haul_engine::internals::{FailedRow, FailedRows, PlannedItem};
use haul_engine::{Item, SavedFile};
use parking_lot::Mutex;

use super::options::LocalOptions;
use crate::observer::Observer;

/// Stands before a run's observer, and passes everything on to it.
pub(super) struct FailureWatch {
    observer: Arc<dyn Observer>,
    pub(super) rows: Mutex<FailedRows>,
    /// Why a row could not be kept.
    error: Mutex<Option<io::Error>>,
}

impl FailureWatch {
    pub(super) fn new(options: &LocalOptions) -> Self {
        let rows = Mutex::new(FailedRows::new(options.list.naming()));
        Self { observer: options.run.observer.clone(), rows, error: Mutex::default() }
    }

    pub(super) fn handle_row(&self, item: &Item) {
        if let Some(place) = &item.place {
            self.rows.lock().handle_row(place);
        }
    }

    /// Fails if a row could not be kept.
    pub(super) fn check_complete(&self) -> Result<()> {
        self.error.lock().take().map_or(Ok(()), |error| Err(Error::temporary_file(error)))
    }
}

impl Observer for FailureWatch {
    fn warn(&self, warning: String) {
        self.observer.warn(warning);
    }

    fn failed(&self, item: &StoredItem) {
        let place = item.place();
        let name = Some(item.name.as_str()).filter(|name| !name.is_empty());
        if let Err(error) = self.rows.lock().add(FailedRow { place: place.as_ref(), name, url: &item.url }) {
            *self.error.lock() = Some(error);
        }
        self.observer.failed(item);
    }

    fn saved(&self, file: &SavedFile) {
        self.observer.saved(file);
    }

    fn pruned(&self, item: &StoredItem) {
        self.observer.pruned(item);
    }

    fn checked(&self, item: PlannedItem) {
        self.observer.checked(item);
    }
}
