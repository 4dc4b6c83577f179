//! What the queue holds, and how its changes become durable and known.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use haul_engine::ItemId;
use haul_engine::internals::Bandwidth;
use tokio::sync::broadcast;

use super::downloads::Downloads;
use crate::download::JobId;
use crate::error::{Error, Warn};
use crate::folders::Folders;
use crate::gid::{Gid, Key};
use crate::jobs::Jobs;
use crate::options::Options;
use crate::store::Store;

/// A listener that is this many commits behind is dropped.
const MOST_UNREAD_COMMITS: usize = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    Start,
    Pause,
    Stop,
    Complete,
    Error,
}

pub(crate) type Notification = (Notice, Gid);
/// Gets the notifications of each commit together.
pub(crate) type Listener = broadcast::Receiver<Arc<[Notification]>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Working,
    /// The jobs have lost their folders. New ones are opened once all have ended.
    Reopening,
    Stopping,
}

pub(crate) struct Queue {
    pub(crate) downloads: Downloads,
    pub(crate) global: Options,
    pub(crate) folders: Folders,
    /// The speed of all downloads, and its limit.
    pub(crate) bandwidth: Arc<Bandwidth>,
    /// How many downloads have stopped, those whose results have been dropped included.
    pub(crate) stopped_total: u64,
    pub(super) jobs: Jobs,
    /// Whose each of the engine's items is. The download may be gone by now.
    pub(super) runs: HashMap<(JobId, ItemId), Key>,
    pub(super) phase: Phase,
    pub(super) warn: Warn,
    pub(super) store: Store,
    pub(super) pending: Pending,
    listeners: broadcast::Sender<Arc<[Notification]>>,
}

/// What goes with the next commit, beside the changed downloads.
#[derive(Default)]
pub(super) struct Pending {
    pub(super) has_global_change: bool,
    /// The hashes of a session file's entries.
    pub(super) imported: Vec<blake3::Hash>,
    /// These wait for the commit: a crash must not take back what was told, or find a download without its record.
    pub(super) notifications: Vec<Notification>,
    pub(super) to_forget: Vec<Key>,
}

impl Queue {
    /// Reads the store. It must be called on the runtime, and nothing starts before the first commit.
    pub(crate) fn open(store: Store, folders: Folders, mut jobs: Jobs, warn: Warn) -> Result<Self, Error> {
        let mut downloads = Downloads::default();
        store.for_each_download(|download| downloads.load(download))?;
        let mut global = store.global_options()?;
        if let Err(refusal) = folders.settle(&mut global) {
            warn(format!("the global option `dir` is reset. {refusal}"));
            global.set("dir", "");
        }
        jobs.open(&folders.usual().root).map_err(Error::Engine)?;
        // A part can be dropped only while the job of its folder is open.
        for root in folders.allowed() {
            if jobs.has_ledger(root) {
                jobs.open(root).map_err(Error::Engine)?;
            }
        }
        let queue = Self {
            stopped_total: downloads.stopped.len() as u64,
            downloads,
            global,
            folders,
            bandwidth: Arc::default(),
            jobs,
            runs: HashMap::new(),
            phase: Phase::Working,
            warn,
            store,
            pending: Pending::default(),
            listeners: broadcast::Sender::new(MOST_UNREAD_COMMITS),
        };
        queue.apply_overall_limit();
        Ok(queue)
    }

    pub(super) fn apply_overall_limit(&self) {
        self.bandwidth.set_limit(Instant::now(), self.global.number("max-overall-download-limit"));
    }

    pub(crate) fn listen(&self) -> Listener {
        self.listeners.subscribe()
    }

    pub(super) fn notify(&mut self, notice: Notice, gid: Gid) {
        self.pending.notifications.push((notice, gid));
    }

    /// If the store's file has been deleted, makes a new one, which the next commit fills.
    pub(super) fn restore_store(&mut self) -> Result<(), Error> {
        if self.store.is_deleted() {
            self.store.start_again(self.folders.state())?;
            self.downloads.mark_all_changed();
            self.pending.has_global_change = true;
        }
        Ok(())
    }

    fn has_unsaved_changes(&self) -> bool {
        let Self { downloads, pending, .. } = self;
        let has_changed_downloads = !downloads.changed.is_empty() || !downloads.deleted_rows.is_empty();
        has_changed_downloads || pending.has_global_change || !pending.imported.is_empty()
    }

    /// Stores what has changed. After an error that is tried again with the next change.
    pub(super) fn save(&mut self) -> Result<(), Error> {
        if self.has_unsaved_changes() {
            self.restore_store()?;
            let Self { downloads, pending, .. } = self;
            self.store.commit(|changeset| {
                downloads.deleted_rows.iter().try_for_each(|&row| changeset.delete(row))?;
                let mut changed = Vec::from_iter(downloads.changed.iter().map(|&gid| downloads.get(gid)));
                changed.sort_unstable_by_key(|download| download.row);
                changed.into_iter().try_for_each(|download| changeset.put(download))?;
                pending.imported.iter().try_for_each(|hash| changeset.put_imported(hash))?;
                if pending.has_global_change { changeset.put_global_options(&self.global) } else { Ok(()) }
            })?;
            downloads.changed.clear();
            downloads.deleted_rows = Vec::new();
        }
        let Pending { notifications, to_forget, .. } = std::mem::take(&mut self.pending);
        self.jobs.forget(&Vec::from_iter(to_forget.iter().map(Key::to_string)));
        if !notifications.is_empty() {
            let _ = self.listeners.send(notifications.into());
        }
        Ok(())
    }

    /// Makes all that has been saved survive a power cut.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        self.store.sync()
    }
}
