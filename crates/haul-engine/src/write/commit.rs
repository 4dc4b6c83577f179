//! Gives whole files their names, and decides when anything is synced.
//!
//! For a sink that syncs, the order is: sync the parts, commit each, sync the names, and only then tell the
//! coordinator. So a final name means a whole file, and a record means a final name, after a power cut too.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc};

use crate::change::Change;
use crate::error::Error;
use crate::hash::read_checksums;
use crate::ledger::{Checkpoint, ItemKey, RowId};
use crate::mailbox::{DrainGuard, Mailbox, ToCoordinator};
use crate::outcome::{EndedItem, Outcome, cancelled};
use crate::platform::disk::Stamp;
use crate::platform::executor::Executor;
use crate::sink::file::{Commit, Existing, Receipt};
use crate::sink::interface::{Part, Sink, SinkError, abandon};
use crate::sink::options::CommitMode;

/// How long files gather for one sync. A crash loses this much finished work, plus the time that a sync takes.
const BATCH_TIME: Duration = Duration::from_millis(100);
/// The most files that wait for a sync. Past that, the writer waits. It is about a second of small files.
const LARGEST_BATCH: usize = 16_384;
/// Committing a file above this size may mean reading or copying it, which must not hold up the writer.
const SLOW_TO_COMMIT: u64 = 1 << 20;
/// How many such commits run at once for a sink that has not said.
const SLOW_COMMITS_AT_ONCE: usize = 4;

/// What the writer passes on. Those of one item keep their order.
pub(crate) enum CommitRequest {
    File(Box<WholeFile>),
    /// A part has been suspended, and may be recorded once it is synced.
    Checkpoint(RowId, Box<Checkpoint>),
    /// An item has ended without a new file.
    Ended(Box<EndedItem>),
}

/// A part that is whole, checked and sealed.
pub(crate) struct WholeFile {
    pub(crate) key: ItemKey,
    pub(crate) part: Box<dyn Part>,
    pub(crate) commit: Commit,
    pub(crate) change: Change,
    pub(crate) memory: Option<OwnedSemaphorePermit>,
}

/// Takes a job's commit requests.
#[derive(Clone)]
pub(crate) struct CommitQueue {
    committer: Arc<Committer>,
    /// Leads to the thread that syncs, if the sink does.
    batches: Option<mpsc::Sender<CommitRequest>>,
}

struct Committer {
    sink: Arc<dyn Sink>,
    mode: CommitMode,
    executor: Arc<dyn Executor>,
    mailbox: Arc<Mailbox>,
    /// Turns for commits on the pool of threads.
    turns: Arc<Semaphore>,
    /// The transfers that have yet to end. With none, there is no reason to wait for a larger batch.
    expected: AtomicU64,
    batch_is_due: Notify,
    /// The last field, so that the sink is dropped before the job is told that all has ended.
    _drain: Arc<DrainGuard>,
}

impl CommitQueue {
    pub(crate) fn start(
        sink: Arc<dyn Sink>,
        mode: CommitMode,
        executor: Arc<dyn Executor>,
        drain: Arc<DrainGuard>,
    ) -> Result<Self, Error> {
        let at_once = if let CommitMode::Concurrent(at_once) = mode { at_once.max(1) } else { SLOW_COMMITS_AT_ONCE };
        let committer = Arc::new(Committer {
            sink,
            mode,
            executor: executor.clone(),
            mailbox: drain.0.clone(),
            turns: Arc::new(Semaphore::new(at_once)),
            expected: AtomicU64::new(0),
            batch_is_due: Notify::new(),
            _drain: drain,
        });
        if mode != CommitMode::Synced {
            return Ok(Self { committer, batches: None });
        }
        let (batches, requests) = mpsc::channel(LARGEST_BATCH);
        executor
            .spawn_thread("haul-commit", Box::pin(committer.clone().run_batches(requests)))
            .map_err(Error::System)?;
        Ok(Self { committer, batches: Some(batches) })
    }

    /// Notes that a transfer has begun, and will end with a request.
    pub(crate) fn expect_item(&self) {
        self.committer.expected.fetch_add(1, SeqCst);
    }

    /// Has the batch that is gathering committed now.
    pub(crate) fn hurry(&self) {
        self.committer.batch_is_due.notify_one();
    }

    /// Takes all of `requests`. It may call the sink, so it must run where blocking is allowed.
    pub(crate) async fn submit(&self, requests: &mut Vec<CommitRequest>) {
        let Some(batches) = &self.batches else { return self.committer.commit_without_sync(requests).await };
        for request in requests.drain(..) {
            let ends_item = !matches!(request, CommitRequest::Checkpoint(..));
            if batches.capacity() == 0 {
                self.hurry();
            }
            // It fails only after a panic, which has stopped the job.
            let _ = batches.send(request).await;
            if ends_item && self.committer.expected.fetch_sub(1, SeqCst) == 1 {
                self.hurry();
            }
        }
    }
}

impl Committer {
    async fn run_batches(self: Arc<Self>, mut requests: mpsc::Receiver<CommitRequest>) {
        while let Some(first) = requests.recv().await {
            if !self.mailbox.is_stopping() {
                self.executor.timeout(BATCH_TIME, self.batch_is_due.notified()).await;
            }
            let rest = std::iter::from_fn(|| requests.try_recv().ok()).take(LARGEST_BATCH);
            let batch = Vec::from_iter(std::iter::once(first).chain(rest));
            match self.mailbox.catch_panic(|| self.commit_batch(batch)) {
                Some(Ok(())) => {}
                Some(Err(error)) => self.mailbox.stop(error.into_fatal()),
                None => return,
            }
        }
    }

    fn commit_batch(&self, batch: Vec<CommitRequest>) -> Result<(), SinkError> {
        if let Err(error) = self.sink.sync_parts() {
            for request in batch {
                if let CommitRequest::File(file) = request {
                    abandon(file.part);
                }
            }
            return Err(error);
        }
        let ended = Vec::from_iter(batch.into_iter().filter_map(|request| self.handle(request)));
        self.sink.sync_names()?;
        self.report(ended);
        Ok(())
    }

    async fn commit_without_sync(self: &Arc<Self>, requests: &mut Vec<CommitRequest>) {
        let mut ended = Vec::with_capacity(requests.len());
        for request in requests.drain(..) {
            match request {
                CommitRequest::File(file) if self.is_slow(&file) => self.commit_on_pool(file).await,
                request => ended.extend(self.handle(request)),
            }
        }
        self.report(ended);
    }

    fn is_slow(&self, file: &WholeFile) -> bool {
        self.mode != CommitMode::Immediate || file.commit.size > SLOW_TO_COMMIT
    }

    /// Waits for a turn, which is how a slow sink slows the writer, and so the connections.
    async fn commit_on_pool(self: &Arc<Self>, file: Box<WholeFile>) {
        let turn = self.turns.clone().acquire_owned().await;
        let committer = self.clone();
        self.executor.spawn_blocking(Box::new(move || {
            let ended = committer.mailbox.catch_panic(|| committer.commit_file(*file));
            committer.report(Vec::from_iter(ended.flatten()));
            drop(turn);
        }));
    }

    fn report(&self, ended: Vec<EndedItem>) {
        if !ended.is_empty() {
            self.mailbox.send(ToCoordinator::Ended(ended));
        }
    }

    fn handle(&self, request: CommitRequest) -> Option<EndedItem> {
        match request {
            CommitRequest::File(file) => self.commit_file(*file),
            CommitRequest::Ended(ended) => Some(*ended),
            CommitRequest::Checkpoint(row, checkpoint) => {
                self.mailbox.send(ToCoordinator::Checkpoint(row, checkpoint));
                None
            }
        }
    }

    /// Returns `None` if the sink is at fault, which stops the job and leaves the item pending.
    fn commit_file(&self, file: WholeFile) -> Option<EndedItem> {
        let WholeFile { key, part, commit, change, memory } = file;
        if commit.file.is_withdrawn.as_ref().is_some_and(|is_withdrawn| is_withdrawn.load(SeqCst)) {
            part.discard();
            return Some(EndedItem::new(key, Outcome::Failed(cancelled())));
        }
        let outcome = match part.commit(&commit) {
            Ok(committed) => {
                let stamp = Stamp::new(commit.size, committed.modified);
                let receipt = Receipt { stamp, crc32: Some(commit.crc32), validators: Some(commit.file.validators) };
                Ok(Outcome::Saved {
                    name: commit.file.name,
                    receipt,
                    committed,
                    change,
                    processed: commit.file.processed,
                })
            }
            Err(SinkError::NameTaken) => self.keep_if_same(commit),
            Err(error) => Err(error),
        };
        let outcome = match outcome {
            Ok(outcome) => outcome,
            Err(error) => Outcome::Failed(self.mailbox.item_cause(error)?),
        };
        let holds_data = matches!(&outcome, Outcome::Saved { committed, .. } if committed.data.is_some());
        Some(EndedItem { key, outcome, memory: memory.filter(|_| holds_data) })
    }

    /// A file appeared under the name meanwhile, or could not be compared beforehand. Now its bytes can be.
    fn keep_if_same(&self, commit: Commit) -> Result<Outcome, SinkError> {
        let name = commit.file.name();
        let existing = self.sink.inspect(name, Some(commit.file.source()))?;
        if let Existing::Own(_) = existing {
            return Ok(Outcome::Kept { name: commit.file.name, existing, crc32: None, version: None });
        }
        let has_same_bytes = || {
            let found = self.sink.read(name).and_then(|file| read_checksums(file, &[], &AtomicBool::new(false)));
            found.is_ok_and(|found| found.crc32 == commit.crc32)
        };
        if existing.stamp().is_none_or(|stamp| stamp.size != commit.size) || !has_same_bytes() {
            return Err(SinkError::NameTaken);
        }
        let version = Some(commit.file.validators.0);
        Ok(Outcome::Kept { name: commit.file.name, existing, crc32: Some(commit.crc32), version })
    }
}
