//! Runs chunks as they come, as many at once as it takes to keep the downloader busy.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use haul_datasets::{Error, Fetcher, FileLock, Result, Store, memory_budget};
use haul_engine::internals::PlannedItem;
use haul_engine::{Cause, Downloader, Monitor, SavedFile};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};

use super::monitor::LocalMonitor;
use super::options::RunSettings;
use super::task::{ChunkTask, RunContext};
use crate::records::ChunkRecords;
use crate::run::{ChunkListener, Commands, RunningChunks, weight_of};

/// How often a lock that another process holds is tried. Chosen, not measured.
const LOCK_RETRY: Duration = Duration::from_millis(200);
/// Chunks that only wait for dead hosts cost threads, and memory for their rows. Chosen, not measured.
const MOST_STALLED_CHUNKS: u64 = 128;
const MOST_STALLED_ROWS: u64 = 160_000;

/// The share of the capacity that each running chunk takes.
#[derive(Default)]
struct ChunkWeights {
    by_chunk: Mutex<BTreeMap<u64, u64>>,
    changed: Notify,
}

struct TaskListener {
    context: Arc<RunContext>,
    weights: Arc<ChunkWeights>,
    number: u64,
    /// A chunk whose servers may name items runs alone, so that a name goes to the earliest row that wants it.
    runs_alone: bool,
}

impl TaskListener {
    fn set_weight(&self, weight: u64) {
        if !self.runs_alone {
            self.weights.by_chunk.lock().insert(self.number, weight);
            self.weights.changed.notify_one();
        }
    }
}

impl ChunkListener for TaskListener {
    fn job_started(&self, monitor: Monitor) {
        self.context.monitor.job_started(self.number, monitor);
    }

    fn set_demand(&self, requests: u64) {
        self.set_weight(weight_of(requests, self.context.settings.capacity));
    }

    fn set_stalled(&self, rows: u64) {
        let capacity = self.context.settings.capacity;
        let for_rows = (capacity * rows).div_ceil(MOST_STALLED_ROWS);
        self.set_weight(for_rows.max(capacity.div_ceil(MOST_STALLED_CHUNKS)));
    }

    fn warn(&self, warning: String) {
        self.context.settings.observer.warn(warning);
    }

    fn warn_once(&self, warning: &'static str) {
        let is_new = self.context.given_warnings.lock().insert(warning);
        if is_new {
            self.warn(warning.into());
        }
    }

    fn saved(&self, file: &SavedFile) {
        self.context.settings.observer.saved(file);
    }

    fn failed_anew(&self, cause: &Cause) {
        if let Err(error) = self.context.settings.failure_rules.count(cause) {
            self.context.too_many_failures.lock().get_or_insert(error);
            self.context.monitor.stop.stop();
        }
    }

    fn checked(&self, item: PlannedItem) {
        self.context.settings.observer.checked(item);
    }
}

/// The scheduler of one local run.
#[derive(Clone)]
pub(super) struct ChunkScheduler {
    context: Arc<RunContext>,
    weights: Arc<ChunkWeights>,
}

impl ChunkScheduler {
    pub(super) fn new(downloader: &Downloader, settings: RunSettings, monitor: &LocalMonitor) -> Self {
        let fetcher = Fetcher { downloader: downloader.clone(), authorize: settings.authorize.clone() };
        let commands =
            settings.hook.clone().map(|hook| Commands::new(hook, downloader.executor().clone(), &monitor.stop));
        let context = RunContext {
            fetcher,
            settings,
            memory: memory_budget(),
            monitor: monitor.clone(),
            commands,
            running_chunks: RunningChunks::default(),
            given_warnings: Mutex::default(),
            too_many_failures: Mutex::default(),
        };
        Self { context: Arc::new(context), weights: Arc::default() }
    }

    /// `store`, with its warnings told to the observer and its requests ended by a cancel.
    pub(super) fn watch_store(&self, store: &Store) -> Store {
        let observer = self.context.settings.observer.clone();
        store.with_warnings(Arc::new(move |warning| observer.warn(warning))).with_stop(&self.context.monitor.stop)
    }

    /// Starts work that may block, on a thread of its own. It goes on if the returned future is dropped.
    pub(super) fn spawn<T: Send + 'static, W: Future<Output = Result<T>> + Send + 'static>(
        &self,
        name: &'static str,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W> {
        let (sender, result) = oneshot::channel();
        let task = Box::pin(async move { _ = sender.send(work.await) });
        let spawned = self.context.fetcher.downloader.executor().spawn_thread(name, task);
        async move {
            spawned.map_err(haul_engine::Error::System)?;
            result.await.unwrap_or_else(|_| Err(Error::Local(format!("the thread {name} has panicked"))))
        }
    }

    /// Waits until no other run is at work in the store.
    pub(super) async fn lock(&self, store: &Store) -> Result<FileLock> {
        let executor = self.context.fetcher.downloader.executor();
        let stop = &self.context.monitor.stop;
        let mut has_warned = false;
        loop {
            let locked = store.clone();
            if let Some(lock) = self.spawn("haul-lock", async move { ChunkRecords::try_lock(&locked) }).await? {
                return Ok(lock);
            }
            if !has_warned {
                has_warned = true;
                self.context
                    .settings
                    .observer
                    .warn(format!("another run is writing to {store}; waiting for it to end"));
            }
            executor.timeout(LOCK_RETRY, stop.stopped()).await;
            stop.check()?;
        }
    }

    fn has_room(&self) -> bool {
        self.weights.by_chunk.lock().values().sum::<u64>() < self.context.settings.capacity.max(1)
    }

    fn start(&self, task: ChunkTask) -> impl Future<Output = (u64, Result<()>)> + use<> {
        let number = task.number;
        // Until a chunk has been read, it takes all the room.
        self.weights.by_chunk.lock().insert(number, self.context.settings.capacity.max(1));
        let listener = TaskListener {
            context: self.context.clone(),
            weights: self.weights.clone(),
            number,
            runs_alone: task.server_names.is_some(),
        };
        let ended = self.spawn("haul-chunk", async move {
            let mut counts = None;
            let result = task.run(&listener.context, &listener, &mut counts).await;
            listener.context.monitor.chunk_ended(number, counts);
            result
        });
        async move { (number, ended.await) }
    }

    /// Runs the `tasks` until their senders are gone. The first error stops the run, and is returned once the chunks
    /// that were running have ended.
    pub(super) async fn run(&self, mut tasks: mpsc::UnboundedReceiver<Result<ChunkTask>>) -> Result<()> {
        let stop = &self.context.monitor.stop;
        let mut running = FuturesUnordered::new();
        let mut has_more = true;
        let mut error = None;
        while has_more || !running.is_empty() {
            let step = tokio::select! {
                biased;
                () = stop.stopped(), if has_more => Err(Error::CANCELLED),
                Some((number, ended)) = running.next() => {
                    self.weights.by_chunk.lock().remove(&number);
                    ended
                }
                task = tasks.recv(), if has_more && self.has_room() => match task {
                    Some(task) => task.map(|task| running.push(self.start(task))),
                    None => {
                        has_more = false;
                        Ok(())
                    }
                },
                () = self.weights.changed.notified() => Ok(()),
            };
            if let Err(new) = step {
                error.get_or_insert(new);
                has_more = false;
                stop.stop();
            }
        }
        let too_many_failures = self.context.too_many_failures.lock().take().map(Error::Engine);
        match error {
            Some(error) if !error.is_cancelled() => Err(error),
            cancelled => too_many_failures.or(cancelled).map_or(Ok(()), Err),
        }
    }
}
