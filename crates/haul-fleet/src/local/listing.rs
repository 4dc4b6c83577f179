//! Turns the list of a local run into tasks: one for each chunk that has work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use haul_core::address::Address;
use haul_datasets::{Error, Result};
use haul_engine::Item;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::monitor::{LocalMonitor, RunSize};
use super::options::LocalOptions;
use super::task::{ChunkTask, ChunkWork, Revisit, SharedNameTable};
use crate::observer::PlanSummary;
use crate::options::Layout;
use crate::plan::{ChunkSender, EarlierRuns, PlannedChunk, Planner, open_records};
use crate::records::{ChunkFiles, ChunkId, ChunkRecords, NO_QUEUE, Tally};
use crate::run::{ChunkTry, adopt_shard, recover_arrivals};

/// A task is some dozens of bytes, since its items stay in the store. So the list may run ahead as far as it can, and
/// the run's size is known early.
pub(super) type TaskSender = mpsc::UnboundedSender<Result<ChunkTask>>;

/// What reading a list has left for the end of the run.
pub(super) struct Listing {
    pub(super) records: ChunkRecords,
    pub(super) names: SharedNameTable,
    /// The chunks as they were before the run.
    pub(super) earlier_chunks: BTreeMap<ChunkId, ChunkFiles>,
    /// How many files were on record then.
    pub(super) earlier_files: u64,
    /// The error at which the list broke, if it did.
    pub(super) list_error: Option<Error>,
}

/// Plans the list, and sends the tasks. It blocks.
pub(super) fn plan<E: Into<Box<dyn std::error::Error + Send + Sync>> + Send + 'static>(
    options: &LocalOptions,
    items: impl Iterator<Item = std::result::Result<Item, E>> + Send + 'static,
    monitor: &LocalMonitor,
    tasks: &TaskSender,
) -> Result<Listing> {
    let mut records = open_records(&options.store, &options.list, &options.run.fetch)?;
    records.store.sweep_writes();
    if options.run.hook.is_some() || options.run.archive {
        records.raise_format_for_arrivals()?;
    }
    records.begin_run()?;
    let mut chunks = records.chunks()?;
    recover_arrivals(&records, &mut chunks)?;
    if records.layout == Layout::Shards {
        report_stored_shards(&records, &mut chunks)?;
        // A crash can come between a chunk's report and its sweep, or undo the sweep.
        for (id, _) in chunks.iter().filter(|(_, files)| files.report.is_some()) {
            records.store.sweep(&id.owner());
        }
    }
    let earlier = EarlierRuns::read(&records, chunks.clone(), &options.list, options.retries(), &monitor.stop)?;
    let earlier_files = earlier.files;
    let planner = Planner::new(&records, earlier, &options.list, &*options.run.observer, &monitor.stop);
    let mut sender = LocalSender { options, records: &records, monitor, tasks, held: Vec::new() };
    let plan = planner.run(items, &mut sender)?;
    monitor.set_size(RunSize { is_complete: plan.list_error.is_none(), ..run_size(options, &plan.summary) });

    let mut to_revisit = BTreeSet::new();
    if options.update || options.run.archive {
        to_revisit.extend(plan.finished_chunks);
    }
    if options.run.hook.is_some() {
        to_revisit.extend(chunks_with_due_commands(&chunks, plan.names.relisted_chunks()));
    }
    let names = Arc::new(Mutex::new(plan.names));
    sender.held.sort_by_key(|task| task.number);
    for task in sender.held {
        let _ = tasks.send(Ok(ChunkTask { server_names: Some(names.clone()), ..task }));
    }
    let revisit = Revisit { names: names.clone(), lists: Arc::new(plan.lists), update: options.update };
    for number in to_revisit {
        let work = ChunkWork::Revisit(revisit.clone());
        let _ = tasks.send(Ok(ChunkTask { records: records.clone(), number, work, server_names: None }));
    }
    Ok(Listing { records, names, earlier_chunks: chunks, earlier_files, list_error: plan.list_error })
}

/// The chunks in which commands may be due, and that the run does not fetch.
fn chunks_with_due_commands(chunks: &BTreeMap<ChunkId, ChunkFiles>, relisted: &BTreeSet<u64>) -> Vec<u64> {
    let may_have_some = |number: &u64, files: &ChunkFiles| match files.report {
        Some(_) => files.count(Tally::CommandsDue) > 0,
        None => !relisted.contains(number) && !files.is_with_workers(),
    };
    chunks.iter().filter_map(|(id, files)| id.number().filter(|number| may_have_some(number, files))).collect()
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
    let mut run_size =
        RunSize { rejected: summary.rejected + summary.accepted, repeated: summary.repeated, ..RunSize::default() };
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
