//! `haul submit`: stores a list's chunks beside the output, and sends a message for each.

use std::sync::Arc;
use std::thread::{Scope, ScopedJoinHandle};
use std::time::SystemTime;

use haul_core::address::Address;
use haul_datasets::{Error, ReplaceDone, Result, StopSignal, Store};
use haul_engine::Item;
use haul_engine::internals::FailureRules;
use haul_queue::{Message, Queue};

use super::message::{ChunkMessage, queue_error};
use crate::observer::{Observer, PlanSummary};
use crate::options::{ChunkOptions, ListOptions};
use crate::plan::{ChunkSender, EarlierRuns, PlannedChunk, Planner, Retries, open_records};
use crate::records::{ChunkFiles, ChunkId, ChunkRecords, fingerprint, fingerprint_number};

/// As many chunks as one request to SQS takes are stored side by side.
const BATCH_CHUNKS: usize = 10;
/// A batch of large chunks goes early, to bound the memory. Chosen, not measured.
const BATCH_BYTES: usize = 32 << 20;

/// What to submit, and where to.
pub struct Submission<'a> {
    /// Where the files and records go.
    pub store: &'a Store,
    /// Where the messages go.
    pub queue: &'a dyn Queue,
    /// How the list becomes chunks.
    pub list: ListOptions,
    /// How many groups the hosts are hashed into.
    pub groups: u64,
    /// How many groups each host is spread over. They share its limits.
    pub host_workers: u32,
    /// How the items are to be fetched, with the limits on a host for the whole fleet.
    pub fetch: ChunkOptions,
    /// Items whose failures these accept are not sent again.
    pub accepted: FailureRules,
    /// Is told of bad rows and of progress.
    pub observer: Arc<dyn Observer>,
}

impl Submission<'_> {
    /// Sends what the output does not have yet. A list that breaks is submitted up to the break, and is then an error.
    /// This blocks.
    pub fn run<E: Into<Box<dyn std::error::Error + Send + Sync>> + Send + 'static>(
        &self,
        items: impl Iterator<Item = std::result::Result<Item, E>> + Send + 'static,
    ) -> Result<PlanSummary> {
        let observer = self.observer.clone();
        let store = self.store.with_warnings(Arc::new(move |warning| observer.warn(warning)));
        let Some(_lock) = ChunkRecords::try_lock(&store)? else {
            return Err(Error::Setting(format!("another run is writing to {store}; run this one after it")));
        };
        let mut records = open_records(&store, &self.list, &self.fetch)?;
        records.begin_run()?;
        let chunks = records.chunks()?;
        let publisher =
            Publisher { submission: self, records: &records, queue_fingerprint: fingerprint(self.queue.address()) };
        let was_queue_empty = !chunks.is_empty() && self.queue.is_empty().map_err(queue_error)?;
        let replace_done = if self.fetch.overwrite { ReplaceDone::Allowed } else { ReplaceDone::Never };
        // A submit can be killed at any point, so nothing stops it in an orderly way.
        let never_stopped = StopSignal::default();
        let retries = Retries { replace_done, accepted: self.accepted.clone() };
        let earlier = EarlierRuns::read(&records, chunks, &self.list, retries, &never_stopped)?;
        let planner = Planner::new(&records, earlier, &self.list, &*self.observer, &never_stopped);
        let plan = std::thread::scope(|scope| {
            let mut sender =
                QueueSender { publisher: &publisher, scope, was_queue_empty, batch: Vec::new(), publishing: None };
            planner.run(items, &mut sender)
        })?;
        plan.list_error.map_or(Ok(plan.summary), Err)
    }
}

/// Gathers chunks into batches. One batch is published while the next is being planned.
struct QueueSender<'scope, 'env> {
    publisher: &'env Publisher<'env>,
    scope: &'scope Scope<'scope, 'env>,
    /// If so, an unfinished chunk's message has expired or been purged.
    was_queue_empty: bool,
    batch: Vec<PlannedChunk>,
    publishing: Option<ScopedJoinHandle<'scope, Result<()>>>,
}

/// Stores chunks and sends their messages.
struct Publisher<'a> {
    submission: &'a Submission<'a>,
    records: &'a ChunkRecords,
    queue_fingerprint: String,
}

impl Publisher<'_> {
    /// A chunk is stored before it is sent, and marked after, so a crash between the steps loses nothing.
    fn publish(&self, batch: &[PlannedChunk]) -> Result<()> {
        let records = self.records;
        in_parallel(batch, |chunk| match &chunk.new_lines {
            Some(lines) => records.store_new_chunk(&ChunkId::numbered(chunk.number), lines),
            None => Ok(()),
        })?;
        let messages = Vec::from_iter(batch.iter().map(|chunk| self.message(chunk)));
        self.submission.queue.send(&messages).map_err(queue_error)?;
        let queue = &self.queue_fingerprint;
        in_parallel(batch, |chunk| records.mark_sent(&ChunkId::numbered(chunk.number), chunk.items, queue))
    }

    fn message(&self, chunk: &PlannedChunk) -> Message {
        let Submission { fetch, host_workers, .. } = self.submission;
        let options = ChunkOptions {
            per_host: (fetch.per_host / host_workers).max(1),
            rate: fetch.rate.map(|rate| rate / f64::from(*host_workers)),
            ..fetch.clone()
        };
        let message = ChunkMessage {
            format: ChunkMessage::format_for(&options),
            to: self.records.store.to_string(),
            stamp: self.records.stamp,
            chunk: chunk.number,
            items: chunk.items,
            is_resumed: chunk.is_resumed,
            run: self.records.run,
            options,
        };
        // SQS drops a message whose ID it has seen in the last five minutes, even if that one is gone.
        let was_sent = chunk.sent_to.contains(&self.queue_fingerprint);
        let nonce = if was_sent { SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() } else { 0 };
        Message {
            id: format!("{}-{}-{}-{nonce}", fingerprint(&message.to), message.stamp, chunk.number),
            group: chunk.group.to_string(),
            body: message.body(),
        }
    }
}

impl QueueSender<'_, '_> {
    fn wait_for_publishing(&mut self) -> Result<()> {
        self.publishing.take().map_or(Ok(()), join)
    }
}

impl ChunkSender for QueueSender<'_, '_> {
    /// The scheme does not count, since the same machine is behind `http` and `https`.
    fn group_of(&self, address: &Address, name: &str) -> u64 {
        let Submission { groups, host_workers, .. } = *self.publisher.submission;
        let share = if host_workers > 1 { fingerprint_number(name) % u64::from(host_workers) } else { 0 };
        fingerprint_number(address.host().authority()) % groups + share * groups
    }

    fn is_queued(&self, files: &ChunkFiles) -> bool {
        files.sent_to.contains(&self.publisher.queue_fingerprint) && !self.was_queue_empty
    }

    fn send(&mut self, chunk: PlannedChunk, so_far: &PlanSummary) -> Result<()> {
        // An error shows with the next chunk, and does not wait for a full batch.
        self.publishing.take_if(|thread| thread.is_finished()).map_or(Ok(()), join)?;
        self.batch.push(chunk);
        let bytes: usize = self.batch.iter().flat_map(|chunk| &chunk.new_lines).map(Vec::len).sum();
        if self.batch.len() == BATCH_CHUNKS || bytes >= BATCH_BYTES {
            self.wait_for_publishing()?;
            let batch = std::mem::take(&mut self.batch);
            let publisher = self.publisher;
            let so_far = *so_far;
            self.publishing = Some(self.scope.spawn(move || {
                publisher.publish(&batch)?;
                publisher.submission.observer.planned(&so_far);
                Ok(())
            }));
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.wait_for_publishing()?;
        self.publisher.publish(&std::mem::take(&mut self.batch))
    }
}

fn join(thread: ScopedJoinHandle<'_, Result<()>>) -> Result<()> {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn in_parallel(chunks: &[PlannedChunk], work: impl Fn(&PlannedChunk) -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(chunks.iter().map(|chunk| scope.spawn(|| work(chunk))));
        threads.into_iter().try_for_each(join)
    })
}
