//! What follows the end of a fetch: the check of the whole part, and its way to the commit.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use bytes::Bytes;
use haul_core::cause::{Cause, CauseKind};
use haul_core::checksum::Checksum;
use haul_core::content::CodingGuess;
use haul_core::fetch::{FetchEnd, WriteOrder};
use haul_core::text::grouped;
use tracing::debug;

use super::schedule::Dispatcher;
use crate::change::Change;
use crate::hash::compare;
use crate::mailbox::ToCoordinator;
use crate::outcome::{EndedItem, Outcome};
use crate::sink::file::{Commit, Existing, FileInfo, Replace};
use crate::sink::interface::{SinkError, abandon};
use crate::sink::memory::MemorySink;
use crate::transfer::state::{Transfer, TransferState};
use crate::write::commit::{CommitRequest, WholeFile};
use crate::write::digest::WrittenBytes;
use crate::write::open_part::OpenPart;

/// What it means to save a file under a name that has this.
fn change_from(existing: Option<&Existing>) -> Change {
    if existing.and_then(Existing::stamp).is_some() { Change::Replaced } else { Change::New }
}

/// The bytes of a whole part that was received into memory, unless it is closed.
fn take_from_memory(part: &OpenPart, size: u64, crc32: u32) -> Result<Option<Bytes>, SinkError> {
    let Some(whole) = part.take_whole(&MemorySink)? else { return Ok(None) };
    Ok(whole.commit(&Commit { file: part.file.clone(), size, crc32, replace: Replace::Never })?.data)
}

impl Transfer {
    /// The request that ends an item without a new file. It makes room for the next item.
    fn end_with(&self, outcome: Outcome) -> CommitRequest {
        let mut state = self.state.lock();
        state.window = None;
        state.memory.take();
        let outcome = match (outcome, state.existing.get()) {
            (Outcome::Failed(cause), Some(Existing::Own(receipt))) => {
                Outcome::UpdateFailed(cause, receipt.clone().into())
            }
            (outcome, _) => outcome,
        };
        self.report_fetched();
        CommitRequest::Ended(Box::new(EndedItem::new(self.key, outcome)))
    }

    /// Ends an item whose file cannot be stored. If the sink itself is at fault, this stops the job instead.
    pub(super) fn end_for_sink(&self, error: SinkError) -> Option<CommitRequest> {
        let cause = self.job.mailbox.item_cause(error)?;
        self.discard_part(&mut self.state.lock());
        Some(self.end_with(Outcome::Failed(cause)))
    }

    /// The outcome of a fetch that has ended with the file under the item's name still good.
    fn keep(&self, state: &TransferState) -> Outcome {
        let existing = state.existing.get().cloned().unwrap_or(Existing::Nothing);
        // The list's size is not that of a step's result.
        let stamp = existing.stamp().filter(|_| self.job.step.is_none());
        if let Some(Err(cause)) = stamp.map(|stamp| self.compare_size(stamp.size)) {
            return Outcome::Failed(cause);
        }
        let name = state.name.clone();
        if let Some(file) = self.recorded.filter(|file| existing == Existing::Replaceable(file.stamp)) {
            return Outcome::UpToDate { name, file };
        }
        let version = state.fetch.content().map(|content| content.version.clone());
        Outcome::Kept { name, existing, crc32: None, version }
    }

    /// What the checks and the commit would make of the file whose start a check has seen. It blocks.
    fn foresee(&self) -> Result<Outcome, Cause> {
        let state = self.state.lock();
        let name = state.name.clone();
        let extension = state.foreseen_extension;
        let existing = state.existing.get().cloned().unwrap_or(Existing::Nothing);
        let mut version = state.fetch.content().map(|content| content.version.clone()).unwrap_or_default();
        drop(state);
        version.length = version.length.or(self.listed_size);
        if let Some(length) = version.length {
            self.compare_size(length)?;
        }
        self.job.sink.check_name(name.as_str())?;
        // Only all its bytes could show whether such a file is the item's. It stays in either case.
        if existing.stamp().is_some() && self.job.policy.replace(Some(&existing)) == Replace::Never {
            return Ok(Outcome::Kept { name, existing, crc32: None, version: None });
        }
        let name = extension.map(|extension| name.with_extension(extension)).unwrap_or(name);
        Ok(Outcome::WouldSave { name, version, change: change_from(Some(&existing)) })
    }

    /// Hashes what is left of a part. It blocks, and returns false if the job stops first.
    fn hash_rest(&self, part: &Arc<OpenPart>) -> Result<bool, SinkError> {
        let Some(read_back) = part.read_back(&*self.job.sink)? else { return Ok(part.unhashed() == 0) };
        match read_back.catch_up(&self.job.mailbox.is_stopping) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// A size from the list binds as its checksum does.
    fn compare_size(&self, size: u64) -> Result<(), Cause> {
        let Some(listed) = self.listed_size.filter(|&listed| listed != size) else { return Ok(()) };
        Err(Cause::new(
            CauseKind::Checksum,
            format!("the file has {} bytes, the list says {}", grouped(size), grouped(listed)),
        ))
    }

    /// Compares a part with the list's checksum, or else with the server's.
    fn compare_checksum(&self, part: &OpenPart, server_checksum: Option<&Checksum>) -> Result<(), Cause> {
        match (part.checksum(), &self.source.checksum, server_checksum) {
            (Some(found), Some(expected), _) => compare(&found, expected, "the list"),
            (Some(found), None, Some(expected)) => compare(&found, expected, "the server"),
            _ => Ok(()),
        }
    }

    /// Tells the fetch of a wrong checksum, unless that may be the checksum of the file unpacked, or of it packed.
    fn handle_mismatch(&self, state: &mut TransferState, cause: Cause) {
        let can_start_over = self.job.sink_options.order != WriteOrder::Stream;
        if state.coding_guess == CodingGuess::Made && can_start_over {
            state.coding_guess = CodingGuess::Reversed;
            state.fetch.handle_wrong_coding();
        } else {
            state.coding_guess = CodingGuess::None;
            state.fetch.handle_mismatch(cause);
        }
    }

    /// Seals a part that has passed its checks, and makes room for the next item.
    pub(super) fn seal(&self, part: &OpenPart, size: u64, crc32: u32) -> Result<Option<CommitRequest>, SinkError> {
        let Some(mut sink_part) = part.take_whole(&*self.job.sink)? else { return Ok(None) };
        let mut state = self.state.lock();
        let file = FileInfo { name: state.name.clone(), ..part.file.clone() };
        let commit = Commit { file, size, crc32, replace: self.job.policy.replace(state.existing.get()) };
        let change = change_from(state.existing.get());
        let memory = state.memory.take();
        state.part = None;
        state.window = None;
        let warning = state.warning.take();
        drop(state);
        if let Some(warning) = warning {
            self.job.mailbox.send(ToCoordinator::Warning(warning));
        }
        if let Err(error) = sink_part.seal(&commit) {
            abandon(sink_part);
            return Err(error);
        }
        self.report_fetched();
        Ok(Some(CommitRequest::File(Box::new(WholeFile { key: self.key, part: sink_part, commit, change, memory }))))
    }
}

impl Dispatcher {
    /// Acts on the end of a fetch, after all of the transfer's writes.
    pub(super) fn finish(self: &Arc<Self>, transfer: &Arc<Transfer>, state: &mut TransferState, end: FetchEnd) {
        transfer.report_fetched_if_small(state);
        let outcome = match end {
            FetchEnd::Complete if transfer.job.is_check() => {
                let probed = transfer.clone();
                return transfer.on_writer(move || {
                    let outcome = probed.foresee().unwrap_or_else(Outcome::Failed);
                    Some(probed.end_with(outcome))
                });
            }
            FetchEnd::Complete => return self.check_on_writer(transfer),
            FetchEnd::Kept => {
                transfer.discard_part(state);
                transfer.keep(state)
            }
            FetchEnd::Failed(cause) => {
                // Counted here, a failure stops further requests before it is recorded. A file that is in the way may
                // yet turn out to be the item's own.
                if cause.kind() != CauseKind::Exists {
                    transfer.job.failures.handle_failure(transfer.key.id, &cause);
                }
                // What came before the network failed is kept for the next run.
                let is_useless = matches!(cause.kind(), CauseKind::Changed | CauseKind::Exists | CauseKind::TooLarge);
                let is_called_off = state.cancelled.is_some() && transfer.keyed.is_none();
                if is_useless || is_called_off || !state.fetch.can_join() {
                    transfer.discard_part(state);
                } else {
                    transfer.save_checkpoint(state);
                }
                Outcome::Failed(cause)
            }
        };
        let ending = transfer.clone();
        transfer.on_writer(move || Some(ending.end_with(outcome)));
    }

    /// Has bytes hashed that have just been written, on a thread of their part's own if they are many.
    pub(super) fn hash_beside_writing(
        &self,
        transfer: &Transfer,
        part: &Arc<OpenPart>,
        written: WrittenBytes,
    ) -> Result<(), SinkError> {
        if let Some(read_back) = part.hash_written(&*transfer.job.sink, written)? {
            let mailbox = transfer.job.mailbox.clone();
            // An error shows again when the rest is hashed.
            let catch_up = move || drop(mailbox.catch_panic(|| read_back.catch_up(&mailbox.is_stopping)));
            self.executor.spawn_blocking(Box::new(catch_up));
        }
        Ok(())
    }

    fn check_on_writer(self: &Arc<Self>, transfer: &Arc<Transfer>) {
        let dispatcher = self.clone();
        let checked = transfer.clone();
        transfer.on_writer(move || dispatcher.check(&checked).unwrap_or_else(|error| checked.end_for_sink(error)));
    }

    /// Checks a complete part. It returns no request if the item goes on elsewhere, or the job is stopping.
    fn check(self: &Arc<Self>, transfer: &Arc<Transfer>) -> Result<Option<CommitRequest>, SinkError> {
        let job = &transfer.job;
        let mut state = transfer.state.lock();
        if let Some(cause) = state.sink_failure.take() {
            return Err(cause.into());
        }
        // A stopping job may have aborted the request before it had a part.
        let (Some(part), Some(content)) = (state.part.clone(), state.fetch.content()) else { return Ok(None) };
        let size = content.received();
        let Some(crc32) = part.crc32(size) else {
            if !job.is_stopping() {
                return Err(io::Error::other("not all that was received has been written").into());
            }
            // A write has failed, as on a full disk, or was dropped. That is no fault of the item.
            transfer.save_checkpoint(&state);
            return Ok(None);
        };
        let server_checksum = content.offered.clone();
        drop(state);

        if part.has_much_to_hash() {
            part.suspend();
            self.hash_on_pool(transfer, part);
            return Ok(None);
        }
        if !transfer.hash_rest(&part)? {
            transfer.save_checkpoint(&transfer.state.lock());
            return Ok(None);
        }
        let compared = transfer.compare_checksum(&part, server_checksum.as_ref());
        let Err(cause) = transfer.compare_size(size).and(compared) else {
            let Some(step) = job.step.clone() else { return transfer.seal(&part, size, crc32) };
            if let Some(bytes) = take_from_memory(&part, size, crc32)? {
                self.queue_for_step(transfer, step, part.file.clone(), bytes);
            }
            return Ok(None);
        };
        self.change(transfer, |state| {
            debug!(name = %state.name, %cause, "the file has the wrong checksum");
            transfer.discard_part(state);
            transfer.handle_mismatch(state, cause);
            // A cancel that came during the check found the fetch at its end, and so has not ended it.
            if let Some(cause) = state.cancelled.clone() {
                state.fetch.finish(FetchEnd::Failed(cause));
            }
            transfer.is_finished.store(false, SeqCst);
        });
        Ok(None)
    }

    /// Hashes a large part where it does not hold up the writer, and then has it checked again.
    fn hash_on_pool(self: &Arc<Self>, transfer: &Arc<Transfer>, part: Arc<OpenPart>) {
        let dispatcher = self.clone();
        let transfer = transfer.clone();
        self.executor.spawn(Box::pin(async move {
            match dispatcher.on_pool(&transfer, move |transfer| transfer.hash_rest(&part)).await {
                Some(Ok(true)) => return dispatcher.check_on_writer(&transfer),
                Some(Err(error)) => transfer.fail_for_sink(error),
                Some(Ok(false)) | None => {}
            }
            if transfer.job.is_stopping() {
                transfer.save_checkpoint(&transfer.state.lock());
            } else {
                dispatcher.check_on_writer(&transfer);
            }
        }));
    }
}
