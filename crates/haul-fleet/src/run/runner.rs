//! Runs the engine on a chunk's items, into a bucket or a shared folder.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use haul_core::naming::usable_sources;
use haul_datasets::{
    BatchEvent, BatchJob, BucketContents, BucketSink, Fetcher, ItemEnd, ItemResult, NameTable, Result, StopSignal,
    StoredItem,
};
use haul_engine::sink::MemoryBudget;
use haul_engine::{JobBuilder, Monitor};
use parking_lot::Mutex;

use super::server_names::ChunkNames;
use crate::options::ChunkOptions;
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

    fn warn(&self, warning: String);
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
}

/// How many requests `items` can have running at once.
fn most_requests<'a>(items: impl Iterator<Item = &'a StoredItem>, per_host: u32) -> u64 {
    let mut hosts = BTreeMap::<String, u64>::new();
    for sources in items.filter_map(|item| usable_sources(&item.url, &item.mirrors).ok()) {
        *hosts.entry(sources[0].host().as_str().into()).or_default() += 1;
    }
    hosts.values().map(|&items| items.min(per_host.into())).sum()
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
            item.earlier_size = None;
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

    fn files_job(&self, contents: BucketContents) -> JobBuilder {
        let downloader = &self.fetcher.downloader;
        let store = self.records.store.with_stop(self.stop).with_storage_class(self.options.storage_class.as_deref());
        let job = match store.as_bucket() {
            Some(bucket) => downloader.job_into(Arc::new(BucketSink::new(bucket, contents, self.memory))),
            None => {
                let folder = store.as_folder().expect("a store is a bucket or a folder");
                downloader.shared_job(folder, &self.owner()).sync(!self.options.no_sync)
            }
        };
        job.overwrite(self.options.overwrite)
    }

    /// Fetches every item as a file of its own, and gives it its result.
    pub(crate) async fn fetch_files(&self, items: &mut [StoredItem], attempt: ChunkTry) -> Result<()> {
        let contents = match attempt {
            ChunkTry::First => BucketContents::Nothing,
            ChunkTry::Resumed => BucketContents::SomeObjects,
        };
        let lines = Vec::from_iter(0..items.len());
        self.run_job(self.files_job(contents), items, &lines).await
    }

    /// Asks the servers about the items on `lines`, and replaces the files that have changed or are missing.
    pub(crate) async fn update_files(&self, items: &mut [StoredItem], lines: &[usize]) -> Result<()> {
        self.run_job(self.files_job(BucketContents::ObjectsToUpdate).update(true), items, lines).await
    }

    /// Fetches the items on `lines` again, and replaces whatever has their names.
    pub(crate) async fn refetch_files(&self, items: &mut [StoredItem], lines: &[usize]) -> Result<()> {
        self.run_job(self.files_job(BucketContents::SomeObjects).overwrite(true).refetch(), items, lines).await
    }

    /// Runs `job` on the items on `lines`, and gives each its result. The results hold only if this succeeds.
    pub(super) async fn run_job(&self, job: JobBuilder, items: &mut [StoredItem], lines: &[usize]) -> Result<()> {
        let chosen = || lines.iter().map(|&line| &items[line]);
        let mut job = (self.fetcher.authorize)(job).assume_unchanged(self.options.assume_unchanged);
        job = job.allow_html(self.options.allow_html).server_digests(!self.options.no_server_digest);
        if let Some(max_size) = self.options.max_size {
            job = job.max_size(max_size);
        }
        let mut demand = most_requests(chosen(), self.options.per_host);
        if let Some(table) = self.server_names {
            job = job.shared_names(Arc::new(ChunkNames::new(table, chosen()))).names_from_redirects(true);
        }
        let mut batch = BatchJob::start(job, chosen(), self.stop)?;
        self.listener.job_started(batch.monitor());
        self.listener.set_demand(demand);
        let mut left = lines.len() as u64;
        while let Some(event) = batch.next_event().await {
            match event {
                BatchEvent::Warning(warning) => self.listener.warn(warning),
                BatchEvent::Ended(end) => {
                    record_end(&mut items[lines[end.index]], end);
                    left -= 1;
                }
            }
            if left < demand {
                demand = left;
                self.listener.set_demand(demand);
            }
        }
        batch.finish().await
    }
}
