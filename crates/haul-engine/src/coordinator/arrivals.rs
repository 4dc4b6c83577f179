//! Tells which files have arrived, also those that a dead run could not tell of, and which may be taken away.

use haul_core::name::SafeName;
use rusqlite::Result;
use tracing::debug;

use super::state::Coordinator;
use crate::change::Change;
use crate::event::{Event, SavedFile};
use crate::existing::Purpose;
use crate::ledger::{ItemKey, ItemState, LedgerItem, RowId};
use crate::outcome::{EndedItem, Outcome};
use crate::sink::file::{Existing, Receipt};

impl Coordinator {
    /// Starts a new list of changed files, unless this run joins another or only repairs what the last one brought.
    pub(super) fn begin_run(&mut self) -> Result<()> {
        if self.ledger.is_alone() && self.policy.purpose != Purpose::Repair {
            self.ledger.count_run()?;
        }
        self.ledger.join_last_run()
    }

    /// Sends [`Event::Saved`] if the program wants it, and `done` is about a file that this run has written.
    pub(super) fn announce_saved(&mut self, row: RowId, done: &Event) -> Result<()> {
        if self.saved_events
            && let Event::Done { name, bytes, change: Some(change), .. } = done
        {
            let url = self.ledger.item(row)?.listed.url;
            self.events.push(Event::Saved(SavedFile::new(name.clone(), &url, *bytes, *change)));
        }
        Ok(())
    }

    /// Recovers a dead run's file before a fetch can replace it. One that is sure to be kept is recovered when it is.
    pub(super) fn recover_before_fetch(&mut self, item: &mut LedgerItem, existing: &Existing) -> Result<()> {
        let Existing::Own(_) = existing else { return self.recover_arrival(item, existing) };
        if self.policy.purpose == Purpose::Fetch {
            return Ok(());
        }
        // The item is about to be recorded as done, and the dead run may not have synced its file's name.
        if let Err(error) = self.sink.sync_names() {
            self.mailbox.stop(error.into_fatal());
            return Ok(());
        }
        let recorded = item.saved_stamp();
        self.recover_arrival(item, existing)?;
        if item.saved_stamp() != recorded {
            item.state = ItemState::Done;
            self.ledger.take(item, ItemState::Done)?;
        }
        Ok(())
    }

    /// Counts the file under an item's name as having arrived in this run, if only the journal of another knows it.
    pub(super) fn recover_arrival(&mut self, item: &mut LedgerItem, existing: &Existing) -> Result<()> {
        let receipt = match existing {
            _ if existing.stamp() == item.saved_stamp() => return Ok(()),
            Existing::Own(receipt) => receipt.clone(),
            Existing::Replaceable(stamp) => Receipt::new(*stamp),
            _ => return Ok(()),
        };
        let Some(note) = self.sink.journal_note(&item.name, receipt.stamp) else { return Ok(()) };
        debug!(name = item.name, "the file was saved just before a crash");
        self.ledger.record_recovered(item.row, &receipt, note.hook.as_deref())?;
        if self.saved_events {
            let change = if item.size.is_some() { Change::Replaced } else { Change::New };
            let file = SavedFile::new(item.name.clone(), &item.listed.url, receipt.stamp.size, change);
            self.events.push(Event::Saved(file));
        }
        *item = self.ledger.item(item.row)?;
        Ok(())
    }

    /// Records whether a finished item's file may be taken away, for `verify` to know.
    pub(super) fn update_archive_mark(&self, item: &LedgerItem) -> Result<()> {
        if item.is_archived == self.policy.archive {
            return Ok(());
        }
        self.ledger.set_archived(item.row, self.policy.archive)
    }

    /// Ends the update of an item whose file was taken away, if its checksum says that it cannot have changed. It
    /// returns whether it has.
    pub(super) fn keep_archived(&mut self, key: ItemKey, item: &LedgerItem, existing: &Existing) -> Result<bool> {
        if *existing != Existing::Nothing || !self.policy.may_be_taken_away(item) {
            return Ok(false);
        }
        // If the update fails, only the mark says that the item was finished once.
        self.update_archive_mark(item)?;
        if item.state != ItemState::Done || item.listed.checksum.is_none() {
            return Ok(false);
        }
        let Ok(name) = SafeName::from_list(&item.name) else { return Ok(false) };
        let outcome = Outcome::Kept { name, existing: Existing::Nothing, crc32: None, version: None };
        self.record(EndedItem::new(key, outcome))?;
        Ok(true)
    }
}
