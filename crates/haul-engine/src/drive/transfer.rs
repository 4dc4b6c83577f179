//! One item while it is in memory: its fetch, its part, and the name that it is heading for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use futures_util::future::AbortHandle;
use haul_core::checksum::Checksum;
use haul_core::fetch::{Fetch, FetchOptions};
use haul_core::request::RequestId;
use haul_net::ItemAccess;
use parking_lot::Mutex;

use super::{Run, Store};
use crate::disk::commit::Commit;
use crate::disk::part::Part;
use crate::progress::Running;
use crate::task::{Checkpoint, ItemId, Seat, Target, Task};

const CHECKPOINT_EVERY: Duration = Duration::from_millis(500);
/// How many transfers may wait for a retry outside their hosts' windows.
const MOST_STANDING: usize = 8192;

pub(super) struct Transfer {
    pub(super) run: Arc<Run>,
    pub(super) id: ItemId,
    pub(super) is_derived: bool,
    pub(super) checksum: Option<Checksum>,
    pub(super) access: ItemAccess,
    /// Whether the ledger knew the version of the file that is there.
    pub(super) had_version: bool,
    /// Set once no ticket of this transfer is of any use.
    pub(super) is_over: AtomicBool,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub(super) fetch: Fetch,
    pub(super) target: Target,
    pub(super) part: Option<Arc<Part>>,
    pub(super) lanes: Vec<(RequestId, AbortHandle)>,
    /// When the last checkpoint was asked for, and the bytes received by then.
    checkpointed: Option<(Instant, u64)>,
    seat: Option<Seat>,
    is_standing: bool,
}

impl Transfer {
    pub(super) fn new(run: Arc<Run>, task: Task) -> (Arc<Self>, Option<Box<Checkpoint>>) {
        let mut fetch = Fetch::new(FetchOptions { has_checksum: task.checksum.is_some(), ..run.rules }, task.sources);
        let had_version = task.have.is_some();
        if let Some(version) = task.have {
            fetch.set_saved_version(*version);
        }
        let state = State {
            fetch,
            target: task.target,
            part: None,
            lanes: Vec::new(),
            checkpointed: None,
            seat: task.seat,
            is_standing: false,
        };
        let Task { id, is_derived, checksum, headers, checkpoint, .. } = task;
        let transfer = Self {
            run,
            id,
            is_derived,
            checksum,
            access: ItemAccess::new(&headers),
            had_version,
            is_over: false.into(),
            state: state.into(),
        };
        (Arc::new(transfer), checkpoint)
    }

    /// Starts a part for the version that the fetch has just begun, in place of any earlier one.
    pub(super) fn begin_part(&self, state: &mut State) {
        self.discard_part(state);
        let Some(content) = state.fetch.content() else { return };
        let algorithm = self.checksum.as_ref().or(content.offered.as_ref()).map(Checksum::algorithm);
        let Store::Disk { parts, .. } = &self.run.store else {
            let run = self.run.clone();
            return self
                .run
                .writer
                .push(self.id, move || run.pipe().into_iter().for_each(|pipe| pipe.begin(algorithm)));
        };
        let name = format!("{}-{}", self.run.number, self.run.part_serial.fetch_add(1, SeqCst));
        state.part = Some(Arc::new(Part::new(parts.clone(), name, content.version.length, algorithm)));
        state.checkpointed = None;
    }

    pub(super) fn discard_part(&self, state: &mut State) {
        if let Some(part) = state.part.take() {
            self.run.writer.push(self.id, move || part.discard());
        }
    }

    /// What a checkpoint of the part would say, but for its extents. There is none for bytes that cannot be joined.
    pub(super) fn checkpoint(&self, state: &State) -> Option<(Arc<Part>, Box<Checkpoint>)> {
        let (part, content) = (state.part.clone()?, state.fetch.content().filter(|_| state.fetch.can_join())?);
        let checkpoint = Checkpoint {
            file: part.name().into(),
            source: content
                .source
                .and_then(|source| state.fetch.sources().nth(source))
                .map(|url| url.identity().into())
                .unwrap_or_default(),
            version: content.version.clone(),
            offered: content.offered.as_ref().map(Checksum::to_string),
            extents: Vec::new(),
        };
        Some((part, Box::new(checkpoint)))
    }

    /// Has the bytes written so far synced and recorded. It may block.
    pub(super) fn save(&self, part: Arc<Part>, mut checkpoint: Box<Checkpoint>) {
        // The extents are noted before the sync, so a checkpoint never claims bytes that came after it.
        checkpoint.extents = part.extents();
        if !checkpoint.extents.is_empty() {
            self.run.commit(Commit::Checkpoint(self.id, part, checkpoint));
        }
    }

    fn save_later(self: &Arc<Self>, state: &State) {
        if let Some((part, checkpoint)) = self.checkpoint(state) {
            let transfer = self.clone();
            self.run.writer.push(self.id, move || transfer.save(part, checkpoint));
        }
    }

    pub(super) fn save_if_due(self: &Arc<Self>, state: &mut State, now: Instant) {
        let Some(received) = state.fetch.content().map(|content| content.received()) else { return };
        let (at, saved) = *state.checkpointed.get_or_insert((now, 0));
        if now - at >= CHECKPOINT_EVERY && received != saved {
            state.checkpointed = Some((now, received));
            self.save_later(state);
        }
    }

    /// Saves and closes the part of a transfer that has no request running.
    pub(super) fn rest(self: &Arc<Self>, state: &State) {
        if let Some(part) = state.part.clone() {
            self.save_later(state);
            self.run.writer.push(self.id, move || part.close());
        }
    }

    /// Frees the seat of a transfer that waits for a retry, so that broken items do not fill their host's window.
    pub(super) fn stand(&self, state: &mut State) {
        if state.seat.is_some() && self.run.standing.load(SeqCst) < MOST_STANDING {
            self.run.standing.fetch_add(1, SeqCst);
            (state.seat, state.is_standing) = (None, true);
        }
    }

    pub(super) fn running(&self) -> Option<Running> {
        let state = self.state.lock();
        let content = state.fetch.content()?;
        Some(Running {
            name: state.target.name.to_string(),
            received: content.received(),
            length: content.version.length,
            connections: state.lanes.len() as u32,
        })
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.run.standing.fetch_sub(usize::from(self.state.get_mut().is_standing), SeqCst);
    }
}
