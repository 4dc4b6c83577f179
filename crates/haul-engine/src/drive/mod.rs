//! Drives haul-core's decisions with real connections, files and time.
//!
//! Locks are taken in one order: a transfer's, then the dispatcher's.

mod admit;
mod dispatch;
mod finish;
mod lane;
mod throttle;
mod transfer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Sender, SyncSender};

pub(crate) use dispatch::Dispatcher;
use haul_core::fetch::FetchOptions;
use haul_net::JobAccess;
pub(crate) use throttle::Throttle;

use crate::Error;
use crate::disk::commit::Commit;
use crate::disk::folder::{Folder, Parts};
use crate::disk::writer::Writer;
use crate::pipe::Pipe;
use crate::progress::Counters;
use crate::task::Note;

/// Where a job's bytes go.
pub(crate) enum Store {
    Disk { folder: Arc<Folder>, parts: Arc<Parts>, sync: bool },
    Pipe(Pipe),
}

/// What the transfers of one job share. When the last of them drops it, the job's disk threads wind down.
pub(crate) struct Run {
    /// The run's number in the ledger, which keeps its parts apart from other runs'.
    pub(crate) number: i64,
    pub(crate) rules: FetchOptions,
    pub(crate) overwrite: bool,
    pub(crate) update: bool,
    /// Whether files get a [mark](crate::disk::mark), since the ledger is not meant to stay.
    pub(crate) marks_files: bool,
    pub(crate) asking: JobAccess,
    pub(crate) store: Store,
    pub(crate) writer: Writer,
    pub(crate) commits: SyncSender<Commit>,
    pub(crate) notes: Sender<Note>,
    pub(crate) counters: Arc<Counters>,
    pub(crate) stop: Arc<AtomicBool>,
    pub(crate) part_serial: AtomicU64,
    /// Transfers that gave up their seat to wait for a retry.
    pub(crate) standing: AtomicUsize,
}

impl Run {
    fn is_stopped(&self) -> bool {
        self.stop.load(SeqCst)
    }

    fn pipe(&self) -> Option<&Pipe> {
        if let Store::Pipe(pipe) = &self.store { Some(pipe) } else { None }
    }

    fn tell(&self, note: Note) {
        let _ = self.notes.send(note);
    }

    /// Stops the job for a fault on this side, which fails no item.
    fn fault(&self, error: Error) {
        self.stop.store(true, SeqCst);
        self.tell(Note::Stop(error));
    }

    /// May block while the disk is behind, so it is never called on a network thread.
    fn commit(&self, commit: Commit) {
        let _ = self.commits.send(commit);
    }
}
