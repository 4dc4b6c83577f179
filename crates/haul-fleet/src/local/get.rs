//! `haul get` to a bucket or into shards. One thread plans the list, and each chunk starts as soon as it is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use haul_core::address::Address;
use haul_datasets::{Error, ReplaceDone, Result};
use haul_engine::{Downloader, Item, Progress};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::monitor::{LocalMonitor, RunSize};
use super::options::LocalOptions;
use super::scheduler::ChunkScheduler;
use super::task::{ChunkTask, ChunkWork};
use crate::observer::PlanSummary;
use crate::options::Layout;
use crate::plan::{ChunkSender, PlannedChunk, Planner, open_records};
use crate::records::{ChunkFiles, ChunkId, ChunkRecords};
use crate::run::{ChunkTry, adopt_shard};

/// Stands where a submitted chunk has the fingerprint of its queue.
const NO_QUEUE: &str = "local";

/// A task is some dozens of bytes, since its items stay in the store. So the list may run ahead as far as it can, and
/// the run's size is known early.
type TaskSender = mpsc::UnboundedSender<Result<ChunkTask>>;

/// Fetches what the output does not have yet. A list that breaks is worked on up to the break, and is then an error.
/// Items that fail are no error: they are counted in the result.
///
/// The future never blocks. To end it early, [cancel](LocalMonitor::cancel) it and wait for it.
pub async fn run_local<E: Into<Box<dyn std::error::Error + Send + Sync>> + Send + 'static>(
    downloader: &Downloader,
    mut options: LocalOptions,
    items: impl Iterator<Item = std::result::Result<Item, E>> + Send + 'static,
    monitor: &LocalMonitor,
) -> Result<Progress> {
    if options.update && options.list.layout == Layout::Shards {
        return Err(Error::Setting("--update does not go with shards, since a sample cannot be replaced".into()));
    }
    let scheduler = ChunkScheduler::new(downloader, options.run.clone(), monitor);
    options.store = scheduler.watch_store(&options.store);
    let _lock = scheduler.lock(&options.store).await?;

    let (sender, tasks) = mpsc::unbounded_channel();
    let list_monitor = monitor.clone();
    let listing = scheduler.spawn("haul-list", async move {
        match plan(&options, items, &list_monitor, &sender) {
            Ok(list_error) => list_error.map_or(Ok(()), Err),
            // The scheduler stops the chunks, and returns this error.
            Err(error) => sender.send(Err(error)).map_err(|_| Error::CANCELLED),
        }
    });
    // After an error the listing is not waited for, since it may be reading a pipe that never ends.
    scheduler.run(tasks).await?;
    listing.await?;
    Ok(monitor.progress())
}

/// Sends a task for each chunk that has work. Returns the error at which the list broke, if it did.
fn plan<E: Into<Box<dyn std::error::Error + Send + Sync>> + Send + 'static>(
    options: &LocalOptions,
    items: impl Iterator<Item = std::result::Result<Item, E>> + Send + 'static,
    monitor: &LocalMonitor,
    tasks: &TaskSender,
) -> Result<Option<Error>> {
    let records = open_records(&options.store, &options.list, &options.run.fetch)?;
    records.store.sweep_writes();
    let mut chunks = records.chunks()?;
    if records.layout == Layout::Shards {
        report_stored_shards(&records, &mut chunks)?;
        // A crash can come between a chunk's report and its sweep, or undo the sweep.
        for (id, _) in chunks.iter().filter(|(_, files)| files.report.is_some()) {
            records.store.sweep(&id.owner());
        }
    }
    let may_replace = options.update || options.run.fetch.overwrite;
    let replace_done = if may_replace { ReplaceDone::Allowed } else { ReplaceDone::Never };
    let planner = Planner::new(&records, chunks, &options.list, replace_done, &*options.run.observer, &monitor.stop)?;
    let mut sender = LocalSender { options, records: &records, monitor, tasks, held: Vec::new() };
    let plan = planner.run(items, &mut sender)?;
    monitor.set_size(RunSize { is_complete: plan.list_error.is_none(), ..run_size(options, &plan.summary) });

    let names = Arc::new(Mutex::new(plan.names));
    sender.held.sort_by_key(|task| task.number);
    for task in sender.held {
        let _ = tasks.send(Ok(ChunkTask { server_names: Some(names.clone()), ..task }));
    }
    if options.update {
        for number in plan.finished_chunks {
            let work = ChunkWork::Update(names.clone());
            let _ = tasks.send(Ok(ChunkTask { records: records.clone(), number, work, server_names: None }));
        }
    }
    Ok(plan.list_error)
}

/// Finishes the chunks whose run died between the shard and the report. Their failed rows are then retried at once.
fn report_stored_shards(records: &ChunkRecords, chunks: &mut BTreeMap<ChunkId, ChunkFiles>) -> Result<()> {
    for (id, files) in chunks.iter_mut().filter(|(_, files)| files.report.is_none()) {
        let Some(number) = id.number() else { continue };
        if let Some(items) = adopt_shard(records, number)? {
            files.report = Some(records.store_report(id, 0, &items)?);
        }
    }
    Ok(())
}

fn run_size(options: &LocalOptions, summary: &PlanSummary) -> RunSize {
    let mut run_size = RunSize { rejected: summary.rejected, repeated: summary.repeated, ..RunSize::default() };
    if options.update {
        run_size.to_fetch = summary.new_items + summary.known;
    } else {
        run_size.to_fetch = summary.items();
        run_size.kept = summary.earlier.done;
        run_size.kept_bytes = summary.earlier.bytes;
    }
    run_size
}

struct LocalSender<'a> {
    options: &'a LocalOptions,
    records: &'a ChunkRecords,
    monitor: &'a LocalMonitor,
    tasks: &'a TaskSender,
    /// If servers may name items, chunks wait for the end of the list, so that none takes a name that a later row gives.
    held: Vec<ChunkTask>,
}

impl ChunkSender for LocalSender<'_> {
    fn group_of(&self, _address: &Address, _name: &str) -> u64 {
        0
    }

    fn is_queued(&self, _files: &ChunkFiles) -> bool {
        false
    }

    fn send(&mut self, chunk: PlannedChunk, so_far: &PlanSummary) -> Result<()> {
        if let Some(lines) = &chunk.new_lines {
            let id = ChunkId::numbered(chunk.number);
            self.records.store_new_chunk(&id, lines)?;
            self.records.mark_sent(&id, chunk.items, NO_QUEUE)?;
        }
        self.monitor.set_size(run_size(self.options, so_far));
        let work = if self.options.update {
            ChunkWork::FetchAndUpdate
        } else if chunk.is_resumed {
            ChunkWork::Fetch(ChunkTry::Resumed)
        } else {
            ChunkWork::Fetch(ChunkTry::First)
        };
        let task = ChunkTask { records: self.records.clone(), number: chunk.number, work, server_names: None };
        if self.options.trust_server_names {
            self.held.push(task);
            return Ok(());
        }
        self.tasks.send(Ok(task)).map_err(|_| Error::CANCELLED)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
