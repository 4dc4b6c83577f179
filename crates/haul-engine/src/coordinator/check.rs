//! Tells, in a check, what a run would do with each item. In any other job these methods do nothing.

use haul_core::address::redact;
use haul_core::cause::Cause;
use haul_core::version::Version;
use rusqlite::Result;

use super::state::Coordinator;
use crate::change::Change;
use crate::event::{Event, Failure};
use crate::item_id::ItemId;
use crate::ledger::{HeldEvent, ItemKey, LedgerItem, RowId};
use crate::planned::{Action, PlannedItem};
use crate::platform::disk::Stamp;
use crate::sink::file::{Receipt, Validators};

impl Coordinator {
    /// Records a file as if it had been saved, so that servers' names are given out as in a run.
    pub(super) fn record_would_save(&self, row: RowId, version: Version) -> Result<()> {
        let stamp = Stamp::new(version.length.unwrap_or_default(), 0);
        self.ledger.record_saved(row, &Receipt { validators: Some(Validators(version)), ..Receipt::new(stamp) })
    }

    /// Tells of an item that would be done, once its name is final.
    pub(super) fn plan_done(&mut self, HeldEvent { key, change }: HeldEvent) -> Result<()> {
        if !self.is_check {
            return Ok(());
        }
        let item = self.ledger.item(key.row)?;
        let served_length = item.version().and_then(|version| version.length);
        match change {
            None => self.plan_kept(key.id, &item),
            Some(Change::New) => self.plan(Some(key.id), &item, served_length, Action::Fetch),
            Some(Change::Replaced) => self.plan(Some(key.id), &item, served_length, Action::Replace),
        }
        Ok(())
    }

    pub(super) fn plan_kept(&mut self, id: ItemId, item: &LedgerItem) {
        if self.is_check {
            self.plan(Some(id), item, item.size, Action::Keep);
        }
    }

    pub(super) fn plan_failed(&mut self, key: ItemKey, cause: &Cause) -> Result<()> {
        if self.is_check {
            let item = self.ledger.item(key.row)?;
            self.plan(Some(key.id), &item, None, Action::Fail(cause.clone()));
        }
        Ok(())
    }

    pub(super) fn plan_pruned(&mut self, item: &LedgerItem) {
        if self.is_check {
            self.plan(None, item, item.size, Action::Prune);
        }
    }

    /// Tells of a row that would never become an item.
    pub(super) fn plan_rejected(&mut self, failure: &Failure) {
        if self.is_check {
            let Failure { id, name, url, cause, .. } = failure.clone();
            let planned = PlannedItem { id: Some(id), name, url, bytes: None, action: Action::Fail(cause) };
            self.events.push(Event::Planned(planned.into()));
        }
    }

    fn plan(&mut self, id: Option<ItemId>, item: &LedgerItem, bytes: Option<u64>, action: Action) {
        let planned = PlannedItem { id, name: Some(item.name.clone()), url: redact(&item.listed.url), bytes, action };
        self.events.push(Event::Planned(planned.into()));
    }
}
