//! Admits rows, and turns pending items into transfers as their hosts' windows have room.

use std::sync::Arc;
use std::time::Duration;

use haul_core::version::Version;
use rusqlite::Result;
use tracing::debug;

use super::feed::WITH_OTHER_RUNS;
use super::state::Coordinator;
use crate::event::Event;
use crate::existing::{ExistingPolicy, Purpose, inspect};
use crate::intake::admit::Admission;
use crate::intake::row::{Download, IncomingRow, Start};
use crate::ledger::{ItemKey, ItemState, LedgerItem};
use crate::outcome::{EndedItem, Outcome, RecordedFile};
use crate::platform::disk::Stamp;
use crate::sink::file::{Existing, Source};
use crate::sink::interface::SinkError;
use crate::sink::options::WriteOrder;
use crate::transfer::state::{Inspection, NewTransfer, Transfer};
use crate::transfer::window::WindowPermit;

/// After a batch of fewer rows than this, rows get this long to gather. Otherwise a list that is read more slowly than
/// it is admitted would wake the coordinator for each row.
const SMALL_BATCH: usize = 256;
const GATHER_TIME: Duration = Duration::from_millis(1);

/// The version of the file under an item's name or taken away from it, if the ledger's record is about that very file.
fn saved_version(item: &LedgerItem, existing: &Inspection, policy: ExistingPolicy) -> Option<Version> {
    let is_recorded_file = match existing.get()? {
        Existing::Replaceable(stamp) => item.saved_stamp() == Some(*stamp),
        Existing::Foreign(stamp) => item.modified.is_none() && item.size == Some(stamp.size),
        Existing::Nothing => policy.may_be_taken_away(item),
        _ => false,
    };
    // A checksum says more than the server's word that nothing has changed.
    if is_recorded_file && item.listed.checksum.is_none() { item.version() } else { None }
}

/// Whether the file under an item's name is the very one that the ledger says haul saved.
fn has_saved_file(item: &LedgerItem, existing: &Inspection) -> bool {
    matches!(existing.get(), Some(Existing::Replaceable(stamp)) if item.saved_stamp() == Some(*stamp))
}

impl Coordinator {
    /// Whether the next of the rows that were taken from the inbox may be admitted. A stream takes one at a time.
    pub(super) fn can_admit(&self) -> bool {
        let is_streams_turn = self.counts.pending() == 0 && self.counts.failed == 0;
        !self.rows.taken.is_empty() && (self.sink_options.order != WriteOrder::Stream || is_streams_turn)
    }

    pub(super) fn empty_inbox(&mut self) {
        let rows = &mut self.rows;
        if let Some(end) = rows.inbox.take(&mut rows.taken) {
            rows.end.get_or_insert(end);
        }
        rows.inbox_due = None;
        // A keyed item takes the place of one that has ended, so any wait would leave that place empty.
        if rows.taken.len() < SMALL_BATCH && !self.mailbox.has_keyed_items() {
            self.rows.not_before = self.now() + GATHER_TIME;
        }
    }

    pub(super) fn admit_rows(&mut self) -> Result<()> {
        if self.rows.taken.is_empty() && self.rows.inbox_due.is_some_and(|due| due <= self.now()) {
            self.empty_inbox();
        }
        while self.can_admit() {
            for item in self.intake.take_relisted(&self.ledger, &self.rows.taken)? {
                self.admit_relisted(item)?;
            }
            if let Some(row) = self.next_row() {
                self.admit(row)?;
            }
        }
        self.feed.store(&self.ledger)?;
        self.complete_list_if_ended()
    }

    fn complete_list_if_ended(&mut self) -> Result<()> {
        let Some(end) = &self.rows.end else { return Ok(()) };
        if self.counts.has_list_ended || !self.rows.taken.is_empty() {
            return Ok(());
        }
        self.counts.has_list_ended = true;
        if end.is_err() {
            return Ok(());
        }
        self.queue_unlisted_hooks()?;
        self.intake.lists.complete(&self.ledger)?;
        // An unfinished item may have a file from an earlier run, which pruning needs its record for.
        if self.pruning.is_some() { Ok(()) } else { self.intake.forget_unfinished(&self.ledger) }
    }

    fn next_row(&mut self) -> Option<IncomingRow> {
        let row = self.rows.taken.pop_front()?;
        if let (Some(pruning), Some(place)) = (&mut self.pruning, &row.origin.place) {
            pruning.failed.handle_row(place);
        }
        Some(row)
    }

    /// Admits the next row, for which the intake has taken `item` already.
    fn admit_relisted(&mut self, item: LedgerItem) -> Result<()> {
        let Some(IncomingRow { origin, download: Ok(download), start, .. }) = self.next_row() else {
            unreachable!("an item is taken only for a good row")
        };
        self.counts.total += 1;
        self.enqueue(ItemKey { row: item.row, id: origin.id }, item, download, start)
    }

    fn admit(&mut self, mut row: IncomingRow) -> Result<()> {
        if let Some(keyed) = row.keyed.take() {
            return self.admit_keyed(row, keyed);
        }
        let id = row.origin.id;
        let start = row.start;
        let admission = if self.sink_options.has_names {
            self.intake.admit(&self.ledger, row)?
        } else {
            self.intake.admit_as_new(&self.ledger, row)?
        };
        if !matches!(admission, Admission::Repeated(_)) {
            self.counts.total += 1;
        }
        match admission {
            Admission::Repeated(item) => {
                debug!(name = item.name, "skipping a row that repeats an earlier one");
                self.counts.repeated += 1;
                self.events.push(Event::Repeated { id });
            }
            Admission::Rejected(failure) => {
                self.failures.exempt(id);
                self.plan_rejected(&failure);
                self.report_failure(failure);
            }
            Admission::StillFailed(row, cause) => return self.report_failed_item(ItemKey { row, id }, cause),
            Admission::Kept(item) => return self.report_already_done(id, item),
            Admission::Pending(item, download) => {
                return self.enqueue(ItemKey { row: item.row, id }, item, download, start);
            }
            Admission::WithOtherRun(row) => {
                self.counts.with_other_runs += 1;
                self.feed.add_to_backlog(WITH_OTHER_RUNS, ItemKey { row, id });
            }
        }
        Ok(())
    }

    /// Starts a pending item, or has it wait. [`Feed::store`](super::feed::Feed::store) must follow.
    pub(super) fn enqueue(&mut self, key: ItemKey, item: LedgerItem, download: Download, start: Start) -> Result<()> {
        if start == Start::Cancelled {
            return self.record_cancelled(key);
        }
        if start == Start::WhenResumed {
            self.paused.insert(key.id, key.row);
            return Ok(());
        }
        if self.may_be_named_by_server(key, &item) {
            self.names.unnamed.insert(key.row);
        }
        if start == Start::First {
            self.start_transfer(key, item, download, None)?;
            if let Some(transfer) = self.transfers.get(key.id) {
                self.dispatcher.move_to_front(transfer);
            }
        } else if let Some(window) = self.feed.offer(download.checked.sources[0].host().as_str(), key) {
            self.start_transfer(key, item, download, Some(window))?;
        }
        Ok(())
    }

    /// The same, for an item that has waited in the ledger.
    pub(super) fn enqueue_from_ledger(&mut self, key: ItemKey, start: Start) -> Result<()> {
        let item = self.ledger.item(key.row)?;
        match Download::of_item(&item) {
            Ok(download) => self.enqueue(key, item, download, start),
            Err(cause) => self.record(EndedItem::new(key, Outcome::Failed(cause))),
        }
    }

    pub(super) fn refill_windows(&mut self) -> Result<()> {
        while let Some(host) = self.windows_to_refill.pop_front() {
            let (keys, permits): (Vec<ItemKey>, Vec<WindowPermit>) =
                self.feed.refill(&self.ledger, &host)?.into_iter().unzip();
            let mut permits = permits.into_iter();
            for neighbours in keys.chunk_by(|key, next| key.row + 1 == next.row) {
                let items = self.ledger.items_from(neighbours[0].row, neighbours.len())?;
                if !items.iter().map(|item| item.row).eq(neighbours.iter().map(|key| key.row)) {
                    return Err(rusqlite::Error::QueryReturnedNoRows);
                }
                for (&key, item) in neighbours.iter().zip(items) {
                    let window = permits.next();
                    match Download::of_item(&item) {
                        Ok(download) => self.start_transfer(key, item, download, window)?,
                        Err(cause) => self.record(EndedItem::new(key, Outcome::Failed(cause)))?,
                    }
                }
            }
        }
        Ok(())
    }

    /// Looks at what is under an item's name, unless that is needless or takes a request.
    fn inspect_name(
        &self,
        item: &LedgerItem,
        source: &Source,
        purpose: Purpose,
    ) -> std::result::Result<Inspection, SinkError> {
        if purpose == Purpose::Refetch || (self.sink_options.expects_free_names && item.size.is_none()) {
            Ok(Inspection::Skipped)
        } else if self.sink_options.is_remote {
            Ok(Inspection::Due)
        } else {
            inspect(&*self.sink, &item.name, source, item.saved_stamp()).map(Inspection::Done)
        }
    }

    /// Makes an item pending if an update has taken it as done without a look at its file, and it is not.
    fn confirm_done(&self, item: &mut LedgerItem, existing: &Inspection) -> Result<()> {
        let is_unconfirmed = self.policy.takes_items_unseen() && item.state == ItemState::Done && item.cause.is_none();
        if !is_unconfirmed || has_saved_file(item, existing) || self.intake.is_done(item) {
            return Ok(());
        }
        item.state = ItemState::Pending;
        self.ledger.record_pending(item.row)
    }

    /// What the ledger says of an item's file, if nothing would need to be added to that when the file is kept.
    fn complete_record(&self, item: &LedgerItem, existing: &Inspection) -> Option<RecordedFile> {
        let is_complete =
            item.state == ItemState::Done && item.is_archived == self.policy.archive && has_saved_file(item, existing);
        let stamp = item.saved_stamp().filter(|_| is_complete)?;
        Some(RecordedFile { stamp, crc32: item.crc32 })
    }

    /// The file of a done item, if a step made it from one whose checksum the list still gives. An update cannot compare
    /// the two, and has no need to.
    fn unchangeable_result(&self, item: &LedgerItem, existing: &Inspection) -> Option<Stamp> {
        let is_proven = self.policy.has_step && item.state == ItemState::Done && item.listed.checksum.is_some();
        item.saved_stamp().filter(|_| is_proven && has_saved_file(item, existing))
    }

    fn start_transfer(
        &mut self,
        key: ItemKey,
        mut item: LedgerItem,
        mut download: Download,
        window: Option<WindowPermit>,
    ) -> Result<()> {
        let Some(job) = self.job.clone() else { return Ok(()) };
        self.recover_name(key, &mut item, &mut download)?;
        let source = Arc::new(download.source());
        let existing = match self.inspect_name(&item, &source, job.policy.purpose) {
            Ok(existing) => existing,
            Err(error) => {
                let Some(cause) = self.mailbox.item_cause(error) else { return Ok(()) };
                return self.record(EndedItem::new(key, Outcome::Failed(cause)));
            }
        };
        self.confirm_done(&mut item, &existing)?;
        if let Some(existing) = existing.get() {
            self.recover_before_fetch(&mut item, existing)?;
            if self.queue_hook_before_fetch(key, &item, existing)? || self.keep_archived(key, &item, existing)? {
                return Ok(());
            }
        }
        if let Some(stamp) = self.unchangeable_result(&item, &existing) {
            let existing = Existing::Replaceable(stamp);
            let outcome = Outcome::Kept { name: download.checked.name, existing, crc32: None, version: None };
            return self.record(EndedItem::new(key, outcome));
        }
        let new = NewTransfer {
            key,
            download,
            source,
            saved_version: saved_version(&item, &existing, job.policy),
            recorded: self.complete_record(&item, &existing),
            existing,
            checkpoint: item.checkpoint(),
            window,
            keyed: None,
            unnamed_url: self.may_be_named_by_server(key, &item).then_some(item.listed.url),
        };
        let transfer = Transfer::new(job, new);
        self.dispatcher.add(&transfer);
        self.transfers.insert(transfer);
        Ok(())
    }
}
