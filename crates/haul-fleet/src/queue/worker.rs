//! `haul worker`: takes chunks from a queue, fetches them, and stores their reports.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use haul_datasets::{Error, Fetcher, Result, StopSignal, Store, StoredItem, memory_budget};
use haul_engine::sink::MemoryBudget;
use haul_engine::{Cause, CauseKind};
use haul_queue::{Consumer, Disposition, Lease};
use parking_lot::Mutex;
use tracing::debug;

use super::message::{ChunkMessage, queue_error};
use super::overtime::{wait_for_earlier_worker, with_heartbeat};
use crate::observer::Observer;
use crate::options::{ChunkOptions, Layout};
use crate::records::{ChunkFiles, ChunkId, ChunkRecords};
use crate::run::{ChunkListener, ChunkRunner, ChunkTry, MOST_CHUNKS_AT_ONCE, RunMode, weight_of};

/// A chunk whose workers have died or failed on it this often is taken to be the cause. Chosen, not measured.
const MOST_TRIES: u64 = 10;
/// How long a chunk stays off the queue after its store has failed. Chosen, not measured.
const RETRY_AFTER_OUTAGE: Duration = Duration::from_secs(5);
/// The wait between tries to reach a store that is away. Chosen, not measured.
const RECONNECT_INTERVAL: Duration = Duration::from_secs(1);
/// Bounds the report for a message that claims more items than `--chunk` allows.
const MOST_ITEMS: u64 = 1 << 20;

/// Makes a fetcher that keeps to a chunk's options.
type FetcherFactory = Box<dyn Fn(&ChunkOptions) -> Result<Fetcher> + Send + Sync>;

/// A member of the fleet.
pub struct Worker {
    make_fetcher: FetcherFactory,
    observer: Arc<dyn Observer>,
    memory: MemoryBudget,
    /// Chunks with the same options share a fetcher, and so what it has learned about their hosts.
    fetchers: Mutex<Vec<(ChunkOptions, Fetcher)>>,
    /// A folder is opened anew for each chunk, since it may have been deleted and made again.
    buckets: Mutex<HashMap<String, Store>>,
    /// The folders that have been asked whether they can sync.
    checked_folders: Mutex<HashSet<String>>,
    /// What has stopped the worker.
    fault: Mutex<Option<Error>>,
}

/// A chunk that this worker has the lease of.
struct DeliveredChunk<'a> {
    worker: &'a Worker,
    message: &'a ChunkMessage,
    records: &'a ChunkRecords,
    id: ChunkId,
    lease: &'a Lease,
    capacity: u64,
}

impl Worker {
    /// A worker that gets its fetchers from `make_fetcher`.
    pub fn new(
        make_fetcher: impl Fn(&ChunkOptions) -> Result<Fetcher> + Send + Sync + 'static,
        observer: Arc<dyn Observer>,
    ) -> Self {
        Self {
            make_fetcher: Box::new(make_fetcher),
            observer,
            memory: memory_budget(),
            fetchers: Mutex::default(),
            buckets: Mutex::default(),
            checked_folders: Mutex::default(),
            fault: Mutex::default(),
        }
    }

    /// Works until `consumer` ends. A fault of this machine or its settings hands all chunks back and is an error.
    pub fn run(self, consumer: &Consumer) -> Result<()> {
        let worker = Arc::new(self);
        let this = worker.clone();
        let stop = consumer.stop.clone();
        let capacity = consumer.capacity;
        let ran = consumer.run(move |lease| match this.handle_message(lease, capacity) {
            Ok(()) => Disposition::Done,
            // Without the lease, any error may be the doing of the chunk's new holder.
            Err(error) if error.is_cancelled() || !lease.is_held() => Disposition::RETRY_NOW,
            Err(Error::Service(why)) => {
                this.observer.warn(format!("{why}; the chunk goes back on the queue"));
                Disposition::RetryAfter(RETRY_AFTER_OUTAGE)
            }
            Err(fault) => {
                this.fault.lock().get_or_insert(fault);
                stop.set();
                Disposition::RETRY_NOW
            }
        });
        ran.map_err(queue_error)?;
        worker.fault.lock().take().map_or(Ok(()), Err)
    }

    /// Opens an output, and waits for a store that is away.
    fn store(&self, to: &str, lease: &Lease) -> Result<Store> {
        if let Some(bucket) = self.buckets.lock().get(to) {
            return Ok(bucket.clone());
        }
        let mut was_away = false;
        let store = loop {
            match Store::connect(to) {
                Err(Error::Service(why)) if lease.is_held() => {
                    if !was_away {
                        self.observer.warn(format!("{why}; trying again until it is back"));
                    }
                    was_away = true;
                    lease.sleep(RECONNECT_INTERVAL);
                }
                result => break result?,
            }
        };
        if was_away {
            self.observer.warn(format!("{store} is back"));
        }
        if store.as_bucket().is_none() {
            let is_new = self.checked_folders.lock().insert(to.into());
            if is_new && let Some(warning) = store.sync_warning() {
                self.observer.warn(warning);
            }
            return Ok(store);
        }
        let observer = self.observer.clone();
        let store = store.with_warnings(Arc::new(move |warning| observer.warn(warning)));
        Ok(self.buckets.lock().entry(to.into()).or_insert(store).clone())
    }

    /// The records that a message belongs to, or `None` if it is to be dropped.
    fn records(&self, message: &ChunkMessage, lease: &Lease) -> Result<Option<ChunkRecords>> {
        let to = &message.to;
        let why = match ChunkRecords::open(&self.store(to, lease)?)? {
            Some(records) if records.stamp == message.stamp => return Ok(Some(records)),
            Some(_) => format!("{to} has been started anew"),
            // Otherwise the messages of an output that was deleted would stop every worker for ever.
            None if lease.delivery.count > MOST_TRIES => format!("{to} is gone"),
            None => {
                let advice = "every worker must see it at that path. If it was deleted, purge the queue";
                return Err(Error::Setting(format!("nothing has been submitted to {to}; {advice}")));
            }
        };
        self.observer.warn(format!("{why}; its old chunk {} was taken off the queue", message.chunk));
        Ok(None)
    }

    fn fetcher(&self, options: &ChunkOptions) -> Result<Fetcher> {
        let find = |fetchers: &[(ChunkOptions, Fetcher)]| {
            fetchers.iter().find(|(known, _)| known == options).map(|(_, fetcher)| fetcher.clone())
        };
        if let Some(fetcher) = find(&self.fetchers.lock()) {
            return Ok(fetcher);
        }
        let new = (self.make_fetcher)(options)?;
        let mut fetchers = self.fetchers.lock();
        // Another chunk may have made one meanwhile, and a host's limit holds only within one.
        if let Some(fetcher) = find(&fetchers) {
            return Ok(fetcher);
        }
        if fetchers.len() as u64 > MOST_CHUNKS_AT_ONCE {
            fetchers.remove(0);
        }
        fetchers.push((options.clone(), new.clone()));
        Ok(new)
    }

    fn handle_message(&self, lease: &Lease, capacity: u64) -> Result<()> {
        let Some(message) = ChunkMessage::parse(&lease.delivery.body)? else {
            self.observer.warn("a message that is not haul's was taken off the queue".into());
            return Ok(());
        };
        let Some(mut records) = self.records(&message, lease)? else { return Ok(()) };
        records.run = message.run;
        let id = ChunkId::numbered(message.chunk);
        DeliveredChunk { worker: self, message: &message, records: &records, id, lease, capacity }.finish()
    }
}

impl ChunkListener for DeliveredChunk<'_> {
    fn set_demand(&self, requests: u64) {
        self.lease.set_weight(weight_of(requests, self.capacity));
    }

    fn warn(&self, warning: String) {
        self.worker.observer.warn(warning);
    }
}

fn abandon(mut items: Vec<StoredItem>, why: &str) -> Vec<StoredItem> {
    debug!(why, "giving a chunk up");
    for item in &mut items {
        item.fail(Cause::new(CauseKind::Abandoned, why));
    }
    items
}

impl DeliveredChunk<'_> {
    /// Sees to it that the chunk has a report.
    fn finish(&self) -> Result<()> {
        let mut files = self.records.chunk(&self.id)?;
        if files.report.is_none() && files.has_heartbeat {
            debug!(chunk = self.message.chunk, "waiting for a worker that has outlasted its lease on the chunk");
            self.set_demand(0);
            wait_for_earlier_worker(self.records, &self.id, self.lease)?;
            files = self.records.chunk(&self.id)?;
        }
        if files.report.is_some() {
            debug!(chunk = self.message.chunk, "the chunk has a report already");
            self.records.sync_chunk(&self.id)?;
        } else {
            let work = || self.records.store_report(&self.id, 0, &self.results(&files)?);
            let report = with_heartbeat(self.records, &self.id, self.lease, work);
            let counts = report.as_ref().ok().map(|report| report.counts);
            self.worker.observer.chunk_ended(&self.message.to, self.message.chunk, counts);
            match report {
                // Whoever finished the chunk first has swept this worker's unfinished files away.
                Err(Error::Engine(haul_engine::Error::Disk { .. })) if self.has_report() => {}
                report => _ = report?,
            }
        }
        self.records.store.sweep(&self.id.owner());
        Ok(())
    }

    fn has_report(&self) -> bool {
        self.records.chunk(&self.id).is_ok_and(|files| files.report.is_some())
    }

    /// The chunk's items, each with its result.
    fn results(&self, files: &ChunkFiles) -> Result<Vec<StoredItem>> {
        let unknown_items = || vec![StoredItem::default(); self.message.items.min(MOST_ITEMS) as usize];
        let items = match self.records.listed_items(&self.id) {
            Err(Error::Damaged(why)) => return Ok(abandon(unknown_items(), &why)),
            items => items?,
        };
        if items.len() as u64 != self.message.items {
            return Ok(abandon(unknown_items(), &format!("chunk {} has lost rows", self.message.chunk)));
        }
        // The first try leaves no mark, so that a chunk that goes well costs no more requests.
        if files.lost_tries + 1 >= MOST_TRIES as i64 {
            return Ok(abandon(items, &format!("no worker finished its chunk in {MOST_TRIES} tries")));
        }
        if self.lease.delivery.count <= 1 {
            return self.fetch(items, if self.message.is_resumed { ChunkTry::Resumed } else { ChunkTry::First });
        }
        let try_id = fastrand::u32(..);
        self.records.mark_try_begun(&self.id, try_id)?;
        let fetched = self.fetch(items, ChunkTry::Resumed);
        // A try that was cancelled, or for which this machine is at fault, does not count against the chunk.
        if fetched.as_ref().is_err_and(|error| !matches!(error, Error::Service(_))) {
            let _ = self.records.mark_try_returned(&self.id, try_id);
        }
        fetched
    }

    fn fetch(&self, mut items: Vec<StoredItem>, attempt: ChunkTry) -> Result<Vec<StoredItem>> {
        let stop = StopSignal::default();
        let on_lost = stop.clone();
        let _subscription = self.lease.on_lost(move || on_lost.stop());
        let runner = ChunkRunner {
            records: self.records,
            number: self.message.chunk,
            fetcher: &self.worker.fetcher(&self.message.options)?,
            options: &self.message.options,
            memory: &self.worker.memory,
            server_names: None,
            time: SystemTime::now(),
            stop: &stop,
            listener: self,
            mode: RunMode::default(),
        };
        match self.records.layout {
            Layout::Files => pollster::block_on(runner.fetch_files(&mut items, attempt))?,
            Layout::Shards => pollster::block_on(runner.pack_shard(&mut items, attempt))?,
        }
        Ok(items)
    }
}
