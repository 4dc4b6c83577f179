//! Runs the engine on a chunk's items, into a bucket or a shared folder.

use std::sync::Arc;
use std::time::SystemTime;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use haul_datasets::{
    BatchEvent, BatchJob, BucketContents, BucketSink, DueCommand, Fetcher, ItemEnd, ItemResult, NameTable, Result,
    StopSignal, StoredItem,
};
use haul_engine::internals::PlannedItem;
use haul_engine::sink::MemoryBudget;
use haul_engine::{Cause, JobBuilder, Monitor, SavedFile};
use parking_lot::Mutex;

use super::commands::{CommandEnd, Commands};
use super::demand::{Demand, DemandMeter};
use super::running_chunks::RunningChunks;
use super::server_names::ChunkNames;
use super::sinks::{RecordedBucket, UnwrittenShard};
use crate::options::{ChunkOptions, Layout};
use crate::records::{ChunkId, ChunkRecords};

/// Each running chunk has threads and files of its own. Chosen, not measured.
pub(crate) const MOST_CHUNKS_AT_ONCE: u64 = 32;

/// The share of a process's `capacity` that a chunk takes while it can keep this many `requests` busy.
pub(crate) fn weight_of(requests: u64, capacity: u64) -> u64 {
    requests.max(capacity.div_ceil(MOST_CHUNKS_AT_ONCE))
}

/// Follows the work on one chunk.
pub(crate) trait ChunkListener: Send + Sync {
    fn job_started(&self, _monitor: Monitor) {}

    /// The chunk can now keep no more than this many requests busy. The next chunk starts while its last items run.
    fn set_demand(&self, requests: u64);

    /// The chunk, which holds this many rows, only waits for hosts that have stalled.
    fn set_stalled(&self, _rows: u64) {
        self.set_demand(0);
    }

    fn warn(&self, warning: String);

    /// A warning that many chunks may have, and that a run need give only once.
    fn warn_once(&self, warning: &'static str) {
        self.warn(warning.into());
    }

    fn saved(&self, _file: &SavedFile) {}

    /// An item or its command has failed, and had not in an earlier run.
    fn failed_anew(&self, _cause: &Cause) {}

    fn checked(&self, _item: PlannedItem) {}
}

/// What a local run may do otherwise than a worker.
#[derive(Clone, Copy, Default)]
pub(crate) struct RunMode<'a> {
    /// Whether the servers are only asked, and nothing is saved.
    pub(crate) is_check: bool,
    /// Whether a finished item needs no object.
    pub(crate) archive: bool,
    pub(crate) commands: Option<&'a Commands>,
    pub(crate) running_chunks: Option<&'a RunningChunks>,
}

/// Whether an earlier try at a chunk may have left files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChunkTry {
    First,
    Resumed,
}

/// The work on one chunk. Its methods block on the store, so they need a thread of their own.
pub(crate) struct ChunkRunner<'a> {
    pub(crate) records: &'a ChunkRecords,
    pub(crate) number: u64,
    pub(crate) fetcher: &'a Fetcher,
    pub(crate) options: &'a ChunkOptions,
    pub(crate) memory: &'a MemoryBudget,
    /// The names of the whole output, if servers may name items.
    pub(crate) server_names: Option<&'a Arc<Mutex<NameTable>>>,
    /// The date of a shard's members.
    pub(crate) time: SystemTime,
    pub(crate) stop: &'a StopSignal,
    pub(crate) listener: &'a dyn ChunkListener,
    pub(crate) mode: RunMode<'a>,
}

/// A job that is yet to start, and its sink if that is a bucket.
pub(super) struct ChunkJob {
    pub(super) builder: JobBuilder,
    pub(super) bucket: Option<Arc<RecordedBucket>>,
}

fn record_end(item: &mut StoredItem, end: ItemEnd) {
    if let Some(name) = &end.name {
        item.set_final_name(name);
    }
    match end.result {
        Ok(size) => {
            // An object that went up in parts does not tell its CRC-32, so an update leaves the one in the report.
            let is_unchanged = end.is_kept && item.stored_size() == Some(size);
            if end.crc32.is_some() || !is_unchanged {
                item.crc32 = end.crc32;
            }
            item.result = Some(ItemResult::Done(size));
            item.has_failed_before = false;
            item.earlier_size = None;
            item.former_sources.clear();
        }
        Err(cause) => {
            let is_same_file = end.earlier_size.is_some() && end.earlier_size == item.stored_size();
            let crc32 = end.crc32.or(item.crc32.filter(|_| is_same_file));
            item.fail(cause);
            item.earlier_size = end.earlier_size;
            item.crc32 = crc32;
        }
    }
}

impl ChunkRunner<'_> {
    pub(super) fn owner(&self) -> String {
        ChunkId::numbered(self.number).owner()
    }

    fn files_job(&self, contents: BucketContents, items: &[StoredItem]) -> ChunkJob {
        let downloader = &self.fetcher.downloader;
        let store = self.records.store.with_stop(self.stop).with_storage_class(self.options.storage_class.as_deref());
        let bucket = store.as_bucket().map(|bucket| {
            let archived = items.iter().filter(|_| self.mode.archive);
            Arc::new(RecordedBucket::new(BucketSink::new(bucket, contents, self.memory), archived))
        });
        let builder = match &bucket {
            Some(bucket) => downloader.job_into(bucket.clone()),
            None => {
                let folder = store.as_folder().expect("a store is a bucket or a folder");
                downloader.shared_job(folder, &self.owner()).sync(!self.options.no_sync)
            }
        };
        let builder = builder.overwrite(self.options.overwrite).update(contents == BucketContents::ObjectsToUpdate);
        ChunkJob { builder, bucket }
    }

    /// Fetches every item as a file of its own, and gives it its result.
    pub(crate) async fn fetch_files(&self, items: &mut [StoredItem], attempt: ChunkTry) -> Result<()> {
        let contents = match attempt {
            ChunkTry::First => BucketContents::Nothing,
            ChunkTry::Resumed => BucketContents::SomeObjects,
        };
        let lines = Vec::from_iter(0..items.len());
        self.run_job(self.files_job(contents, items), items, &lines).await
    }

    /// Fetches those of the items on `lines` whose files are missing.
    pub(crate) async fn restore_files(&self, items: &mut [StoredItem], lines: &[usize]) -> Result<()> {
        self.run_job(self.files_job(BucketContents::SomeObjects, items), items, lines).await
    }

    /// Asks the servers about the items on `lines`, and replaces the files that have changed or are missing.
    pub(crate) async fn update_files(&self, items: &mut [StoredItem], lines: &[usize]) -> Result<()> {
        self.run_job(self.files_job(BucketContents::ObjectsToUpdate, items), items, lines).await
    }

    /// Fetches the items on `lines` again, and replaces whatever has their names.
    pub(crate) async fn refetch_files(&self, items: &mut [StoredItem], lines: &[usize]) -> Result<()> {
        let job = self.files_job(BucketContents::SomeObjects, items);
        self.run_job(ChunkJob { builder: job.builder.refetch(), ..job }, items, lines).await
    }

    /// Asks the servers about items that would go into a shard.
    pub(crate) async fn check_samples(&self, items: &mut [StoredItem]) -> Result<()> {
        let sink = UnwrittenShard { has_names: !self.records.is_picture_set() };
        let job = ChunkJob { builder: self.fetcher.downloader.job_into(Arc::new(sink)), bucket: None };
        let lines = Vec::from_iter(0..items.len());
        self.run_job(job, items, &lines).await
    }

    fn start_job(&self, job: JobBuilder, items: &[StoredItem], lines: &[usize]) -> Result<BatchJob> {
        let chosen = || lines.iter().map(|&line| &items[line]);
        let mut job = (self.fetcher.authorize)(job).assume_unchanged(self.options.assume_unchanged);
        job = job.allow_html(self.options.allow_html).server_digests(!self.options.no_server_digest);
        if let Some(max_size) = self.options.max_size {
            job = job.max_size(max_size);
        }
        if let Some(pictures) = self.options.pictures {
            job = job.step(pictures.step(self.records.layout.picture_names())?);
        }
        if let Some(table) = self.server_names {
            job = job.shared_names(Arc::new(ChunkNames::new(table, chosen()))).names_from_redirects(true);
        }
        if self.mode.is_check {
            job = job.check();
        }
        BatchJob::start(job, chosen(), self.stop)
    }

    /// Runs `job` on the items on `lines`, and gives each its result. An object that is saved gets its command.
    pub(super) async fn run_job(&self, job: ChunkJob, items: &mut [StoredItem], lines: &[usize]) -> Result<()> {
        let chosen = lines.iter().map(|&line| &items[line]);
        let mut meter = DemandMeter::new(&self.fetcher.downloader, self.options.per_host, chosen);
        let mut batch = self.start_job(job.builder, items, lines)?;
        self.listener.job_started(batch.monitor());
        let mut told_demand = None;
        let mut next_look = meter.next_look();
        let mut commands = FuturesUnordered::new();
        loop {
            if told_demand.replace(meter.demand()) != Some(meter.demand()) {
                match meter.demand() {
                    Demand::Requests(requests) => self.listener.set_demand(requests),
                    Demand::Stalled => self.listener.set_stalled(lines.len() as u64),
                }
            }
            let event = tokio::select! {
                biased;
                () = &mut next_look => {
                    meter.look_at_hosts();
                    next_look = meter.next_look();
                    continue;
                }
                Some((line, end)) = commands.next() => {
                    let line: usize = line;
                    self.record_command(&mut items[line], end)?;
                    continue;
                }
                event = batch.next_event() => event,
            };
            match event {
                None => break,
                Some(BatchEvent::Warning(warning)) => self.listener.warn(warning),
                Some(BatchEvent::Planned(item)) => self.listener.checked(*item),
                Some(BatchEvent::Ended(end)) => {
                    meter.handle_ended(end.index);
                    let line = lines[end.index];
                    if self.handle_end(&mut items[line], end, job.bucket.as_deref()) {
                        commands.push(self.run_command(line, items[line].name.clone()));
                    }
                }
            }
        }
        while let Some((line, end)) = commands.next().await {
            self.record_command(&mut items[line], end)?;
        }
        batch.finish().await
    }

    /// Gives an item its result, and returns whether its command is to run now.
    fn handle_end(&self, item: &mut StoredItem, end: ItemEnd, bucket: Option<&RecordedBucket>) -> bool {
        if let Err(cause) = &end.result
            && !(item.has_failed() || item.has_failed_before)
        {
            self.listener.failed_anew(cause);
        }
        let name = end.name.clone().unwrap_or_else(|| item.name.clone());
        // Only its server could lead to an object that a killed run has saved under another name.
        let is_recovered = end.is_kept && name != item.name;
        let change = end.change.filter(|_| !self.mode.is_check);
        let version = bucket.and_then(|bucket| bucket.take_version(&end, &name));
        record_end(item, end);
        item.version = version.or(item.version.take());
        let Some(bytes) = item.size() else { return false };
        item.is_archived = self.mode.archive;
        if let Some(change) = change {
            item.saved_in = self.records.run;
            // A sample is saved only with its shard.
            if self.records.layout == Layout::Files {
                let change = bucket.map_or(change, |bucket| bucket.true_change(&name, change));
                self.listener.saved(&SavedFile::new(name, &item.url, bytes, change));
            }
        }
        let Some(commands) = self.mode.commands.filter(|_| change.is_some() || is_recovered) else { return false };
        item.command = Some(DueCommand { key: commands.key.clone(), failure: None });
        true
    }

    async fn run_command(&self, line: usize, name: String) -> (usize, Result<CommandEnd>) {
        match self.mode.commands {
            Some(commands) => (line, commands.run(name).await),
            None => (line, Ok(CommandEnd::Stopped)),
        }
    }

    fn record_command(&self, item: &mut StoredItem, end: Result<CommandEnd>) -> Result<()> {
        match (end?, &mut item.command) {
            (CommandEnd::Succeeded, due) => *due = None,
            (CommandEnd::Failed(cause), Some(due)) => {
                if due.failure.is_none() {
                    self.listener.failed_anew(&cause);
                }
                due.failure = Some(cause.to_string());
            }
            _ => {}
        }
        Ok(())
    }

    /// Runs the commands that the items on `lines` have been waiting for since an earlier run.
    pub(crate) async fn run_due_commands(&self, items: &mut [StoredItem], lines: &[usize]) -> Result<()> {
        let mut commands =
            FuturesUnordered::from_iter(lines.iter().map(|&line| self.run_command(line, items[line].name.clone())));
        while let Some((line, end)) = commands.next().await {
            self.record_command(&mut items[line], end)?;
        }
        self.stop.check()
    }
}
