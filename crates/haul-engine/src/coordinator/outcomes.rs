//! Records how each item has ended, counts it, and tells the program.

use haul_core::address::{redact, redact_for_log};
use haul_core::cause::Cause;
use rusqlite::Result;
use tokio::sync::OwnedSemaphorePermit;
use tracing::debug;

use super::state::Coordinator;
use crate::change::Change;
use crate::event::{Event, Failure};
use crate::item_id::ItemId;
use crate::ledger::{AfterHook, Arrival, HeldEvent, ItemKey, LedgerItem};
use crate::outcome::{EndedItem, Outcome};
use crate::sink::file::{Existing, Receipt};

/// The event of an item whose row says all that there is to say.
pub(super) fn done_event(item: LedgerItem, held: HeldEvent) -> Event {
    let bytes = item.size.unwrap_or_default();
    let HeldEvent { key, change } = held;
    Event::Done {
        id: key.id,
        name: item.name,
        bytes,
        kept: change.is_none(),
        change,
        crc32: item.crc32,
        data: None,
        processed: None,
    }
}

fn kept_event(id: ItemId, item: LedgerItem) -> Event {
    let key = ItemKey { row: item.row, id };
    done_event(item, HeldEvent { key, change: None })
}

fn change_of(event: &Event) -> Option<Change> {
    if let Event::Done { change, .. } = event { *change } else { None }
}

impl Coordinator {
    /// Records what the transfers have ended with. Most items of an update are up to date, and neighbours among those
    /// share one statement.
    pub(super) fn record_all(&mut self, ended: Vec<EndedItem>) -> Result<()> {
        let up_to_date = ended.iter().filter(|item| matches!(item.outcome, Outcome::UpToDate { .. }));
        let mut rows = Vec::from_iter(up_to_date.map(|item| item.key.row));
        rows.sort_unstable();
        for neighbours in rows.chunk_by(|row, next| row + 1 == *next) {
            self.ledger.record_up_to_date(neighbours[0]..=neighbours[neighbours.len() - 1])?;
        }
        ended.into_iter().try_for_each(|item| self.record(item))
    }

    /// An item that is [up to date](Outcome::UpToDate) must come through [`record_all`](Self::record_all).
    pub(super) fn record(&mut self, ended: EndedItem) -> Result<()> {
        let EndedItem { key, outcome, memory } = ended;
        self.transfers.remove(key.id);
        self.names.handle_end(key.row);
        if self.policy.has_step
            && let Outcome::Saved { name, .. } | Outcome::Kept { name, .. } | Outcome::WouldSave { name, .. } = &outcome
        {
            self.ledger.record_final_name(key.row, name)?;
        }
        let event = match self.keep_marked_file(key.row, outcome)? {
            Outcome::Saved { name, receipt, committed, change, processed } => {
                // In a ledger that ends with the run, only a file that may yet be moved or has a hook is looked up again.
                let hook_due = self.hook_key();
                if !self.ledger.is_temporary() || self.names.movable.contains(key.row) || hook_due.is_some() {
                    let arrival = Arrival { receipt: &receipt, hook_due, is_archived: self.policy.archive };
                    self.ledger.record_arrival(key.row, &arrival)?;
                }
                self.ledger.release_when_durable(committed.journal_entry);
                // Data cannot wait in the ledger with a held event, so such an item keeps the name that it has.
                if committed.data.is_some() {
                    self.names.movable.remove(key.row);
                    self.names.lost.remove(&key.row);
                }
                let bytes = receipt.stamp.size;
                debug!(%name, bytes, "saved");
                let name = name.to_string();
                Event::Done {
                    id: key.id,
                    name,
                    bytes,
                    kept: false,
                    change: Some(change),
                    crc32: receipt.crc32,
                    data: committed.data,
                    processed,
                }
            }
            Outcome::Kept { name, existing, crc32, version } => {
                // The file under a name that the server has just given may be one that a dead run has saved.
                if matches!(existing, Existing::Own(_)) || self.names.movable.contains(key.row) {
                    self.recover_arrival(&mut self.ledger.item(key.row)?, &existing)?;
                }
                match existing {
                    Existing::Own(receipt) => self.ledger.record_saved(key.row, &receipt)?,
                    Existing::Replaceable(stamp) => self.ledger.record_unchanged(key.row, stamp)?,
                    Existing::Foreign(stamp) | Existing::OtherSource(stamp) => {
                        self.ledger.record_found(key.row, stamp, crc32, version.as_ref())?;
                    }
                    Existing::Nothing => self.ledger.record_still_archived(key.row)?,
                    Existing::NotAFile => unreachable!("only a file can be kept"),
                }
                debug!(%name, "keeping the file that is there");
                let item = self.ledger.item(key.row)?;
                self.update_archive_mark(&item)?;
                kept_event(key.id, item)
            }
            Outcome::UpToDate { name, file } => {
                debug!(%name, "keeping the file that is there");
                let name = name.as_str().into();
                let bytes = file.stamp.size;
                Event::Done {
                    id: key.id,
                    name,
                    bytes,
                    kept: true,
                    change: None,
                    crc32: file.crc32,
                    data: None,
                    processed: None,
                }
            }
            Outcome::WouldSave { version, change, .. } => {
                self.record_would_save(key.row, version)?;
                done_event(self.ledger.item(key.row)?, HeldEvent { key, change: Some(change) })
            }
            Outcome::Failed(cause) => return self.record_failure(key, cause, None),
            Outcome::UpdateFailed(cause, receipt) => {
                // The ledger may know of the file only now, by its attribute or the journal.
                self.ledger.record_earlier_file(key.row, &receipt)?;
                return self.record_failure(key, cause, Some(receipt));
            }
        };
        if !self.awaits_hook(key.row)? {
            self.count_done(&event);
        }
        if self.names.movable.contains(key.row) {
            self.names.held_events += 1;
            self.names.may_release = true;
            return self.ledger.hold_event(HeldEvent { key, change: change_of(&event) });
        }
        self.deliver(key, event, memory)
    }

    /// Sends the `Done` event of an item whose name is final, or first has its file go through the hook.
    pub(super) fn deliver(&mut self, key: ItemKey, done: Event, memory: Option<OwnedSemaphorePermit>) -> Result<()> {
        self.announce_saved(key.row, &done)?;
        if self.awaits_hook(key.row)? {
            return self.queue_hook(HeldEvent { key, change: change_of(&done) }, AfterHook::End);
        }
        self.plan_done(HeldEvent { key, change: change_of(&done) })?;
        self.events.push_with_memory(done, memory);
        self.forget_if_nameless(key)
    }

    fn record_failure(&mut self, key: ItemKey, cause: Cause, earlier_file: Option<Box<Receipt>>) -> Result<()> {
        if self.retry_after_pruning(key, &cause)? {
            return Ok(());
        }
        self.ledger.record_failed(key.row, &cause)?;
        self.names.lost.remove(&key.row);
        self.plan_failed(key, &cause)?;
        let failure = Failure { earlier_file, ..self.failure_of(key, cause)? };
        self.report_failure(failure);
        self.forget_if_nameless(key)
    }

    /// Without names there are no repeats to find, so the ledger need not grow with the list.
    fn forget_if_nameless(&self, key: ItemKey) -> Result<()> {
        if self.sink_options.has_names { Ok(()) } else { self.ledger.delete(key.row) }
    }

    fn count_done(&mut self, event: &Event) {
        let &Event::Done { bytes, kept, .. } = event else { return };
        self.counts.done += 1;
        self.counts.kept += u64::from(kept);
        self.counts.bytes += bytes;
    }

    /// Reports an item that an earlier run, or another one, has finished.
    pub(super) fn report_already_done(&mut self, id: ItemId, item: LedgerItem) -> Result<()> {
        let key = ItemKey { row: item.row, id };
        self.update_archive_mark(&item)?;
        if item.has_failed_hook() {
            self.ledger.forget_hook_failure(item.row)?;
        }
        if self.hooks.is_some() && item.hook_due.is_some() {
            return self.queue_hook(HeldEvent { key, change: None }, AfterHook::End);
        }
        debug!(name = item.name, "skipping an item that is done");
        self.plan_kept(id, &item);
        let event = kept_event(id, item);
        self.count_done(&event);
        self.events.push(event);
        Ok(())
    }

    /// Ends an item whose file has had its turn at the hook.
    pub(super) fn end_after_hook(&mut self, held: HeldEvent) -> Result<()> {
        self.ledger.release(held.key.row)?;
        let item = self.ledger.item(held.key.row)?;
        if let Some(cause) = item.cause {
            let failure = Failure { name: Some(item.name), ..self.failure_of(held.key, cause)? };
            self.report_failure(failure);
        } else {
            let event = done_event(item, held);
            self.count_done(&event);
            self.events.push(event);
        }
        Ok(())
    }

    pub(super) fn report_failed_item(&mut self, key: ItemKey, cause: Cause) -> Result<()> {
        self.plan_failed(key, &cause)?;
        let failure = self.failure_of(key, cause)?;
        self.report_failure(failure);
        Ok(())
    }

    fn failure_of(&self, key: ItemKey, cause: Cause) -> Result<Failure> {
        let item = self.ledger.item(key.row)?;
        let place = self.ledger.place_in_list(&item.listed)?;
        let name = if item.is_derived { None } else { Some(item.name) };
        Ok(Failure { id: key.id, place, url: redact(&item.listed.url), name, cause, earlier_file: None })
    }

    pub(super) fn report_failure(&mut self, failure: Failure) {
        debug!(url = %redact_for_log(&failure.url), cause = %failure.cause, "the item has failed");
        self.counts.failed += 1;
        self.spare_file_of(&failure);
        self.failures.handle_failure(failure.id, &failure.cause);
        self.events.push(Event::Failed(failure));
    }
}
