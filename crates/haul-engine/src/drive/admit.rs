//! What is already on disk for an item: a file under its name, or the part that an earlier run left.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use haul_core::checksum::Checksum;
use haul_core::fetch::{FetchEnd, ResumeState};
use haul_core::name::SafeName;
use tokio::sync::oneshot;

use super::transfer::{State, Transfer};
use super::{Dispatcher, Store};
use crate::disk::commit::name_in_use;
use crate::disk::hash::sums;
use crate::disk::part::Part;
use crate::task::{Checkpoint, Note, Occupant};

impl Transfer {
    /// Whether the disk must be looked at before the first request.
    pub(super) fn needs_a_look(&self) -> bool {
        match self.state.lock().target.occupant {
            Occupant::Nobody => false,
            Occupant::NotAFile => true,
            Occupant::Ours(_) | Occupant::Foreign(_) => self.checksum.is_some(),
        }
    }

    /// Settles the item without a request where the disk allows that, and takes up its part. It blocks.
    pub(super) fn look(&self, checkpoint: Option<Box<Checkpoint>>) {
        if self.holds_checksum() {
            return self.state.lock().fetch.finish(FetchEnd::Kept);
        }
        if self.run.is_stopped() {
            return;
        }
        // The server may yet give the file another name.
        if !self.is_derived {
            let mut state = self.state.lock();
            if let Err(outcome) = self.judge_occupant(&state) {
                return state.fetch.finish(outcome);
            }
        }
        if let Some(checkpoint) = checkpoint {
            self.restore(*checkpoint);
        }
    }

    /// Whether the file under the item's name has the item's checksum. It blocks.
    fn holds_checksum(&self) -> bool {
        let target = self.state.lock().target.clone();
        let (Some(checksum), Occupant::Ours(_) | Occupant::Foreign(_)) = (&self.checksum, target.occupant) else {
            return false;
        };
        let Store::Disk { folder, .. } = &self.run.store else { return false };
        let found =
            folder.read(target.name.as_str()).and_then(|file| sums(&file, &[checksum.algorithm()], &self.run.stop));
        found.is_ok_and(|(_, found)| found.contains(checksum))
    }

    fn restore(&self, checkpoint: Checkpoint) {
        let Checkpoint { file, source, version, offered, extents } = checkpoint;
        let offered: Option<Checksum> = offered.and_then(|offered| offered.parse().ok());
        let algorithm = self.checksum.as_ref().or(offered.as_ref()).map(Checksum::algorithm);
        let Store::Disk { parts, .. } = &self.run.store else { return };
        let part = Part::new(parts.clone(), file, version.length, algorithm);
        let done = match part.restore(&extents, &self.run.stop) {
            Ok(extents) => extents.into_iter().map(|extent| extent.range).collect(),
            Err(error) if error.kind() == ErrorKind::Interrupted => return,
            Err(_) => return part.discard(),
        };
        let mut state = self.state.lock();
        // A URL that differs in its query may be signed in a way that haul does not know. Its ETag will tell.
        let is_like = |earlier: Address, listed: &Address| version.etag.is_some() && earlier.may_be_resigned(listed);
        let source = (state.fetch.sources().position(|listed| listed.identity() == source)).or_else(|| {
            state
                .fetch
                .sources()
                .position(|listed| Address::parse(&source).is_ok_and(|earlier| is_like(earlier, listed)))
        });
        if source.is_none() && self.checksum.is_none() {
            return part.discard();
        }
        state.part = Some(Arc::new(part));
        state.fetch.resume(Instant::now(), ResumeState { version, source, offered, done });
    }

    /// Decides whether to go on, given what is under the item's name and what is known of the server's file. Any
    /// checksum has been compared already.
    pub(super) fn judge_occupant(&self, state: &State) -> Result<(), FetchEnd> {
        let stamp = match state.target.occupant {
            Occupant::Nobody | Occupant::Ours(_) => return Ok(()),
            Occupant::NotAFile if self.run.overwrite => return Ok(()),
            Occupant::NotAFile => {
                return Err(FetchEnd::Failed(Cause::new(CauseKind::Exists, "a folder or link has this name")));
            }
            Occupant::Foreign(stamp) => stamp,
        };
        let version = state.fetch.content().map(|content| &content.version);
        let is_same_length =
            self.checksum.is_none() && version.is_some_and(|version| version.length == Some(stamp.size));
        let is_same_date = version
            .and_then(|version| version.modified)
            .map(|modified| modified as i64 == stamp.modified / 1_000_000_000);
        let counts_as_done = match (self.run.update, self.run.overwrite) {
            (true, overwrite) => is_same_length && !self.had_version && is_same_date.unwrap_or(!overwrite),
            (false, overwrite) => is_same_length && !overwrite,
        };
        // With no length to compare yet, the bytes are compared when they are there.
        let is_undecided = self.checksum.is_none() && version.is_none_or(|version| version.length.is_none());
        match counts_as_done {
            true => Err(FetchEnd::Kept),
            false if self.run.overwrite || is_undecided => Ok(()),
            false => Err(FetchEnd::Failed(name_in_use())),
        }
    }

    /// Takes the name that the server suggests, or the variant of it that the ledger gives out.
    pub(super) async fn claim(self: &Arc<Self>, dispatcher: &Dispatcher, name: SafeName) -> Result<(), FetchEnd> {
        let (reply, answer) = oneshot::channel();
        self.run.tell(Note::Claim(self.id, name, reply));
        // No answer means that the job is stopping, and then this lane is about to be broken off.
        let Ok(target) = answer.await else { return std::future::pending().await };
        self.state.lock().target = target.map_err(FetchEnd::Failed)?;
        if self.checksum.is_some() && dispatcher.on_disk(self, |transfer| transfer.holds_checksum()).await == Some(true)
        {
            return Err(FetchEnd::Kept);
        }
        if self.run.stop.load(SeqCst) { std::future::pending().await } else { Ok(()) }
    }
}
