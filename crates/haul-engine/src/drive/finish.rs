//! What follows the outcome of a fetch: the check of the finished part, and its way to the committer.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use haul_core::cause::{Cause, CauseKind};
use haul_core::checksum::Checksum;
use haul_core::fetch::FetchEnd;

use super::transfer::{State, Transfer};
use super::{Dispatcher, Store};
use crate::disk::commit::{Commit, Finished};
use crate::disk::hash::compare;
use crate::disk::mark;
use crate::disk::part::BIG;
use crate::pipe::Pipe;
use crate::task::{Settlement, Stamp};

impl Transfer {
    /// Acts on the outcome, after all of the transfer's writes.
    pub(super) fn conclude(self: &Arc<Self>, dispatcher: &Arc<Dispatcher>, state: &mut State, outcome: FetchEnd) {
        let transfer = self.clone();
        let settlement = match outcome {
            FetchEnd::Complete if self.run.pipe().is_some() => {
                return self.run.writer.push(self.id, move || transfer.check_piped());
            }
            FetchEnd::Complete => {
                let dispatcher = dispatcher.clone();
                return self.run.writer.push(self.id, move || transfer.check_soon(dispatcher));
            }
            FetchEnd::Kept => {
                self.discard_part(state);
                let version = state.fetch.content().map(|content| content.version.clone());
                Settlement::Kept { target: state.target.clone(), crc: None, version }
            }
            FetchEnd::Failed(cause) => {
                // What came before the network failed is kept for the next run.
                let is_void = matches!(cause.kind(), CauseKind::Changed | CauseKind::Exists | CauseKind::TooLarge);
                if is_void || !state.fetch.can_join() {
                    self.discard_part(state)
                } else {
                    self.rest(state)
                }
                Settlement::Failed(cause)
            }
        };
        self.run.writer.push(self.id, move || transfer.run.commit(Commit::Settle(transfer.id, Box::new(settlement))));
    }

    /// Checks a small part here on the writer's thread, and one with much left to hash on another.
    fn check_soon(self: Arc<Self>, dispatcher: Arc<Dispatcher>) {
        let Some(part) = self.state.lock().part.clone().filter(|part| part.unhashed() > BIG) else {
            return self.check(&dispatcher);
        };
        part.close();
        dispatcher.clone().spawn(async move {
            let again = dispatcher.clone();
            dispatcher.on_disk(&self, move |transfer| transfer.check(&again)).await;
        });
    }

    fn compare(&self, found: Option<Checksum>, offered: Option<Checksum>) -> Result<(), Cause> {
        let expected = self
            .checksum
            .as_ref()
            .map(|own| (own, "the list"))
            .or(offered.as_ref().map(|offered| (offered, "the server")));
        found.zip(expected).map_or(Ok(()), |(found, (expected, who))| compare(&found, expected, who))
    }

    fn check_piped(&self) {
        let state = self.state.lock();
        let (Some(pipe), Some(content)) = (self.run.pipe(), state.fetch.content()) else { return };
        let stamp = Stamp { size: content.received(), modified: 0 };
        let settlement = match pipe.end(stamp.size).map(|found| self.compare(found, content.offered.clone())) {
            Ok(Ok(())) => {
                Settlement::Saved { name: state.target.name.clone(), stamp, crc: 0, version: content.version.clone() }
            }
            Ok(Err(cause)) => Settlement::Failed(cause),
            Err(error) => return self.run.fault(Pipe::fault(error)),
        };
        self.run.commit(Commit::Settle(self.id, Box::new(settlement)));
    }

    fn check(self: &Arc<Self>, dispatcher: &Arc<Dispatcher>) {
        let state = self.state.lock();
        let (Some(part), Some(content)) = (state.part.clone(), state.fetch.content()) else { return };
        let (version, offered, size) = (content.version.clone(), content.offered.clone(), content.received());
        let target = state.target.clone();
        drop(state);

        let sealed =
            part.seal(size, version.modified_at()).and_then(|sealed| Ok((sealed, part.checksum(&self.run.stop)?)));
        let ((stamp, crc), found) = match sealed {
            Ok(sealed) => sealed,
            Err(error) if error.kind() == ErrorKind::Interrupted => return self.rest(&self.state.lock()),
            Err(error) => return self.run.fault(part.fault(error)),
        };
        if let Err(cause) = self.compare(found, offered) {
            let mut state = self.state.lock();
            self.discard_part(&mut state);
            state.fetch.handle_mismatch(cause);
            self.is_over.store(false, SeqCst);
            dispatcher.advance(self, &mut state);
            drop(state);
            return dispatcher.start_all();
        }
        if let (Store::Disk { parts, .. }, true) = (&self.run.store, self.run.marks_files) {
            let source = self.state.lock().fetch.sources().next().cloned();
            source.inspect(|source| mark::set(&parts.path.join(part.name()), source, stamp, crc, &version));
        }
        let file = Finished { part, target, overwrite: self.run.overwrite, stamp, crc, version };
        match &self.run.store {
            // With no sync to wait for, the rename is cheapest now, while the file is in this processor's cache.
            // Naming a big file may mean reading or copying it, which must not hold up the writing.
            Store::Disk { folder, parts, sync: false } if size <= BIG => match file.name(folder, parts) {
                Ok(settlement) => self.run.commit(Commit::Settle(self.id, Box::new(settlement))),
                Err(error) => self.run.fault(error),
            },
            _ => self.run.commit(Commit::File(self.id, Box::new(file))),
        }
    }
}
