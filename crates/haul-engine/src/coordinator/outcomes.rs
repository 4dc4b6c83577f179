//! Records how each item has ended, counts it, and tells the program.

use haul_core::address::{redact, redact_for_log};
use haul_core::cause::Cause;
use rusqlite::Result;
use tracing::debug;

use super::state::Coordinator;
use crate::event::{Event, Failure};
use crate::item_id::ItemId;
use crate::ledger::{HeldEvent, ItemKey, LedgerItem};
use crate::outcome::{EndedItem, Outcome};
use crate::sink::file::{Existing, Receipt};

/// The event of an item whose row says all that there is to say.
pub(super) fn done_event(item: LedgerItem, held: HeldEvent) -> Event {
    let bytes = item.size.unwrap_or_default();
    Event::Done { id: held.key.id, name: item.name, bytes, kept: held.is_kept, crc32: item.crc32, data: None }
}

fn kept_event(id: ItemId, item: LedgerItem) -> Event {
    let key = ItemKey { row: item.row, id };
    done_event(item, HeldEvent { key, is_kept: true })
}

impl Coordinator {
    pub(super) fn record(&mut self, ended: EndedItem) -> Result<()> {
        let EndedItem { key, outcome, memory } = ended;
        self.transfers.remove(key.id);
        self.names.handle_end(key.row);
        let event = match outcome {
            Outcome::Saved { name, receipt, committed } => {
                // In a ledger that ends with the run, only a file that may yet be moved is looked up again.
                if !self.ledger.is_temporary() || self.names.movable.contains(key.row) {
                    self.ledger.record_saved(key.row, &receipt)?;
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
                Event::Done { id: key.id, name, bytes, kept: false, crc32: receipt.crc32, data: committed.data }
            }
            Outcome::Kept { name, existing, crc32, version } => {
                match existing {
                    Existing::Own(receipt) => self.ledger.record_saved(key.row, &receipt)?,
                    Existing::Replaceable(stamp) => self.ledger.record_unchanged(key.row, stamp)?,
                    Existing::Foreign(stamp) | Existing::OtherSource(stamp) => {
                        self.ledger.record_found(key.row, stamp, crc32, version.as_ref())?;
                    }
                    Existing::Nothing | Existing::NotAFile => unreachable!("only a file that is there can be kept"),
                }
                debug!(%name, "keeping the file that is there");
                kept_event(key.id, self.ledger.item(key.row)?)
            }
            Outcome::Failed(cause) => return self.record_failure(key, cause, None),
            Outcome::UpdateFailed(cause, receipt) => {
                // The ledger may know of the file only now, by its attribute or the journal.
                self.ledger.record_earlier_file(key.row, &receipt)?;
                return self.record_failure(key, cause, Some(receipt));
            }
        };
        let is_kept = self.count_done(&event);
        if self.names.movable.contains(key.row) {
            self.names.held_events += 1;
            self.names.may_release = true;
            return self.ledger.hold_event(HeldEvent { key, is_kept });
        }
        self.events.push_with_memory(event, memory);
        self.forget_if_nameless(key)
    }

    fn record_failure(&mut self, key: ItemKey, cause: Cause, earlier_file: Option<Box<Receipt>>) -> Result<()> {
        self.ledger.record_failed(key.row, &cause)?;
        self.names.lost.remove(&key.row);
        let failure = Failure { earlier_file, ..self.failure_of(key, cause)? };
        self.report_failure(failure);
        self.forget_if_nameless(key)
    }

    /// Without names there are no repeats to find, so the ledger need not grow with the list.
    fn forget_if_nameless(&self, key: ItemKey) -> Result<()> {
        if self.sink_options.has_names { Ok(()) } else { self.ledger.delete(key.row) }
    }

    /// Counts a done item, and returns whether its file was there already.
    fn count_done(&mut self, event: &Event) -> bool {
        let &Event::Done { bytes, kept, .. } = event else { return false };
        self.counts.done += 1;
        self.counts.kept += u64::from(kept);
        self.counts.bytes += bytes;
        kept
    }

    /// Reports an item that an earlier run, or another one, has finished.
    pub(super) fn report_already_done(&mut self, id: ItemId, item: LedgerItem) {
        debug!(name = item.name, "skipping an item that is done");
        let event = kept_event(id, item);
        self.count_done(&event);
        self.events.push(event);
    }

    pub(super) fn report_failed_item(&mut self, key: ItemKey, cause: Cause) -> Result<()> {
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
        self.events.push(Event::Failed(failure));
    }
}
