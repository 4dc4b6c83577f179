//! What the sink already has for an item: a file under its name, or the part that an earlier run left.

use std::io::ErrorKind;
use std::time::Instant;

use haul_core::address::Address;
use haul_core::checksum::Checksum;
use haul_core::fetch::{Fetch, FetchEnd, ResumeState};
use tracing::debug;

use super::state::{Inspection, Transfer, TransferState};
use crate::existing::{Evidence, ExistingAction, Purpose};
use crate::hash::read_checksums;
use crate::ledger::Checkpoint;
use crate::sink::file::Existing;
use crate::sink::interface::SinkError;

impl Transfer {
    /// Whether [`prepare`](Self::prepare) has anything to do.
    pub(crate) fn needs_preparing(&self, state: &TransferState) -> bool {
        let is_in_question = match &state.existing {
            Inspection::Skipped | Inspection::Done(Existing::Nothing) => false,
            Inspection::Due | Inspection::Done(Existing::NotAFile | Existing::Own(_)) => true,
            Inspection::Done(_) => self.source.checksum.is_some(),
        };
        is_in_question || state.earlier_checkpoint.is_some()
    }

    /// Ends the item without a request where the sink allows that, and otherwise takes up its part. It blocks.
    pub(crate) fn prepare(&self, now: Instant) {
        let is_due = matches!(self.state.lock().existing, Inspection::Due);
        if is_due && let Err(error) = self.inspect() {
            return self.fail_for_sink(error);
        }
        if self.existing_has_checksum() {
            return self.state.lock().fetch.finish(FetchEnd::Kept);
        }
        if self.job.is_stopping() {
            return;
        }
        let mut state = self.state.lock();
        let own_file = match state.existing.get() {
            Some(Existing::Own(receipt)) => Some(receipt.clone()),
            _ => None,
        };
        // Somebody else's file does not matter yet if the server may give the item another name.
        if own_file.is_some() || self.unnamed_url.is_none() {
            self.judge_existing(&mut state);
        }
        if let Some(validators) = own_file.and_then(|receipt| receipt.validators)
            && self.job.policy.purpose == Purpose::Update
            && !validators.0.may_be_left_packed(state.name.as_str())
        {
            state.fetch.set_saved_version(validators.0);
        }
        let checkpoint = state.earlier_checkpoint.take().filter(|_| !state.fetch.is_over());
        drop(state);
        if let Some(checkpoint) = checkpoint {
            self.restore(*checkpoint, now);
        }
    }

    /// Asks the sink what is under the item's name. It blocks.
    pub(crate) fn inspect(&self) -> Result<(), SinkError> {
        let name = self.state.lock().name.clone();
        let existing = self.job.sink.inspect(name.as_str(), Some(&self.source))?;
        self.state.lock().existing = Inspection::Done(existing);
        Ok(())
    }

    /// Fails the item, or stops the job if the sink itself is at fault.
    pub(crate) fn fail_for_sink(&self, error: SinkError) {
        if let Some(cause) = self.job.mailbox.item_cause(error) {
            let mut state = self.state.lock();
            state.sink_failure = Some(cause.clone());
            state.fetch.finish(FetchEnd::Failed(cause));
        }
    }

    /// Whether the file under the item's name has to be read to tell if it has the item's checksum.
    pub(crate) fn must_hash_existing(&self, state: &TransferState) -> bool {
        let is_unproven = |existing: &Existing| existing.stamp().is_some() && !matches!(existing, Existing::Own(_));
        // The checksum is not that of a step's result.
        self.source.checksum.is_some() && self.job.step.is_none() && state.existing.get().is_some_and(is_unproven)
    }

    /// Reads the file under the item's name, if need be, and returns whether it has the item's checksum. It blocks.
    pub(crate) fn existing_has_checksum(&self) -> bool {
        let state = self.state.lock();
        let Some(checksum) = self.source.checksum.as_ref().filter(|_| self.must_hash_existing(&state)) else {
            return false;
        };
        let name = state.name.clone();
        drop(state);
        let stop = &self.job.mailbox.is_stopping;
        let found =
            self.job.sink.read(name.as_str()).and_then(|file| read_checksums(file, &[checksum.algorithm()], stop));
        found.is_ok_and(|found| found.checksums.contains(checksum))
    }

    /// Ends the fetch if the file under the item's name is to stay.
    pub(crate) fn judge_existing(&self, state: &mut TransferState) {
        let Some(existing) = state.existing.get() else { return };
        let evidence = Evidence {
            has_checksum: self.source.checksum.is_some(),
            knows_version: self.knows_version,
            served: state.fetch.content().map(|content| &content.version),
        };
        match self.job.policy.decide(existing, &evidence) {
            ExistingAction::Fetch => {}
            ExistingAction::Keep => state.fetch.finish(FetchEnd::Kept),
            ExistingAction::Fail(cause) => state.fetch.finish(FetchEnd::Failed(cause)),
        }
    }

    fn restore(&self, checkpoint: Checkpoint, now: Instant) {
        let Ok(stored) = self.job.sink.reopen(&checkpoint.part_key) else { return };
        let offered = checkpoint.server_checksum.as_deref().filter(|_| self.job.fetch_options.server_digests);
        let offered: Option<Checksum> = offered.and_then(|text| text.parse().ok());
        let name = self.state.lock().name.clone();
        if self.source.checksum.is_none() && checkpoint.version.may_be_left_packed(name.as_str()) {
            return stored.discard();
        }
        let part = self.new_part(name.clone(), checkpoint.version.clone(), offered.as_ref(), None);
        let extents = match part.restore(stored, &checkpoint.extents, &self.job.mailbox.is_stopping) {
            Ok(extents) => extents,
            Err(error) if error.kind() == ErrorKind::Interrupted => return,
            Err(error) => {
                debug!(%name, %error, "the unfinished file cannot be read; starting again");
                return part.discard();
            }
        };
        let mut state = self.state.lock();
        let source = source_of(&checkpoint, &state.fetch);
        // Without its source, only a checksum can show that the bytes belong to the file.
        let is_usable = source.is_some() || self.source.checksum.is_some();
        if is_usable && state.cancelled.is_some() && self.keyed.is_some() {
            drop(state);
            return part.abandon();
        }
        if !is_usable || state.fetch.is_over() {
            drop(state);
            return part.discard();
        }
        let done = Vec::from_iter(extents.into_iter().map(|extent| extent.range));
        debug!(%name, bytes = done.iter().map(|range| range.end - range.start).sum::<u64>(), "resuming");
        state.part = Some(part.clone());
        state.fetch.resume(now, ResumeState { version: checkpoint.version, source, offered, done });
        self.report_counts(&state);
        drop(state);
        self.report_written(&part);
    }
}

/// Which of a fetch's sources gave the bytes of a checkpoint.
fn source_of(checkpoint: &Checkpoint, fetch: &Fetch) -> Option<usize> {
    if let Some(index) = fetch.sources().position(|listed| listed.identity() == checkpoint.source) {
        return Some(index);
    }
    // A URL that differs in its query may be signed in a way that haul does not know. Its ETag will tell.
    checkpoint.version.etag.as_ref()?;
    let earlier = Address::parse(&checkpoint.source).ok()?;
    fetch.sources().position(|listed| earlier.may_be_resigned(listed))
}
