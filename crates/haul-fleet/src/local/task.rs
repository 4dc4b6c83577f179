//! What a local run does with one chunk: fetch it, update it or repair it, and then store its report.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use haul_datasets::{Error, Fetcher, NameTable, Relisted, Result, StopSignal, StoredItem};
use haul_engine::sink::MemoryBudget;
use haul_engine::{Cause, CauseKind};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tracing::debug;

use super::monitor::LocalMonitor;
use super::options::RunSettings;
use crate::options::Layout;
use crate::parallel::map_in_parallel;
use crate::records::{ArrivalMark, ChunkFiles, ChunkId, ChunkRecords, ReportCounts};
use crate::run::{ChunkListener, ChunkRunner, ChunkTry, Commands, RunMode, RunningChunks};
use crate::verify::{ChunkDamage, check_chunk};

/// How long a run that has been stopped tries to record how far a chunk has come. Chosen, not measured.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
const GONE_BEFORE_COMMAND: &str = "its object was taken away before its command had succeeded";

pub(super) type SharedNameTable = Arc<Mutex<NameTable>>;

pub(super) enum ChunkWork {
    /// Fetch an unfinished chunk.
    Fetch(ChunkTry),
    /// Fetch an unfinished chunk, and update any of its files that are there already.
    FetchAndUpdate,
    /// Do what there is to do in a chunk that needs no fetching.
    Revisit(Revisit),
    Repair(ChunkDamage),
    /// Ask the servers about items that are in no stored chunk.
    Check(CheckBatch),
}

/// What the lists, read to their end, mean for the chunks of earlier runs.
#[derive(Clone)]
pub(super) struct Revisit {
    pub(super) names: SharedNameTable,
    /// What the lists are called.
    pub(super) lists: Arc<BTreeSet<Arc<str>>>,
    /// Whether the items that the lists have are updated.
    pub(super) update: bool,
}

pub(super) struct CheckBatch {
    pub(super) items: Vec<StoredItem>,
    pub(super) update: bool,
    /// Keeps the list from running far ahead of the requests.
    pub(super) _room: OwnedSemaphorePermit,
}

pub(super) struct ChunkTask {
    pub(super) records: ChunkRecords,
    pub(super) number: u64,
    pub(super) work: ChunkWork,
    /// The names of the whole output, if servers may name items.
    pub(super) server_names: Option<SharedNameTable>,
}

/// What the tasks of one run share.
pub(super) struct RunContext {
    pub(super) fetcher: Fetcher,
    pub(super) settings: RunSettings,
    pub(super) memory: MemoryBudget,
    pub(super) monitor: LocalMonitor,
    pub(super) commands: Option<Commands>,
    pub(super) running_chunks: RunningChunks,
    pub(super) given_warnings: Mutex<BTreeSet<&'static str>>,
    /// Set when the failures have reached their limit, and have stopped the run.
    pub(super) too_many_failures: Mutex<Option<haul_engine::Error>>,
}

/// A chunk that is being worked on.
struct OpenChunk<'a> {
    context: &'a RunContext,
    runner: ChunkRunner<'a>,
    id: ChunkId,
    files: ChunkFiles,
    items: Vec<StoredItem>,
    /// The lines of the items that count for this run.
    worked_on: Vec<usize>,
    /// The mark that has been stored for the run's command.
    mark: Option<ArrivalMark>,
}

impl ChunkTask {
    /// Sets `counts` to those of the items that were worked on, if the records keep them. It blocks on the store.
    pub(super) async fn run(
        self,
        context: &RunContext,
        listener: &dyn ChunkListener,
        counts: &mut Option<ReportCounts>,
    ) -> Result<()> {
        let is_check = matches!(self.work, ChunkWork::Check(_));
        let _running = context.running_chunks.enter(self.number);
        let runner = ChunkRunner {
            records: &self.records,
            number: self.number,
            fetcher: &context.fetcher,
            options: &context.settings.fetch,
            memory: &context.memory,
            server_names: self.server_names.as_ref(),
            time: context.settings.started_at,
            stop: &context.monitor.stop,
            listener,
            mode: RunMode {
                is_check,
                archive: context.settings.archive,
                commands: context.commands.as_ref().filter(|_| !is_check),
                running_chunks: Some(&context.running_chunks),
            },
        };
        let id = ChunkId::numbered(self.number);
        let files = if is_check { ChunkFiles::default() } else { self.records.chunk(&id)? };
        let items = if is_check { Vec::new() } else { self.records.current_items(&id, &files)? };
        let mut chunk = OpenChunk { context, runner, id, files, items, worked_on: Vec::new(), mark: None };
        let may_save_place = !is_check && !matches!(self.work, ChunkWork::Repair(_));
        let result = match self.work {
            ChunkWork::Fetch(attempt) => chunk.fetch(Some(attempt)).await,
            ChunkWork::FetchAndUpdate => chunk.fetch(None).await,
            ChunkWork::Revisit(revisit) => chunk.revisit(&revisit).await,
            ChunkWork::Repair(damage) => chunk.repair(&damage).await,
            ChunkWork::Check(batch) => chunk.check(batch).await,
        };
        let has_hit_limit = context.too_many_failures.lock().is_some();
        let is_stopped = result.as_ref().is_err_and(Error::is_cancelled);
        if result.is_ok() || (is_stopped && has_hit_limit) {
            *counts = Some(chunk.tell_results());
        }
        // Of an unfinished shard only the failures are worth keeping, so that the next run gets past them.
        if is_stopped
            && may_save_place
            && (self.records.layout == Layout::Files || has_hit_limit)
            && let Err(error) = chunk.save_place()
        {
            debug!(chunk = self.number, %error, "cannot record how far the chunk has come");
        }
        result
    }
}

impl OpenChunk<'_> {
    fn records(&self) -> &ChunkRecords {
        self.runner.records
    }

    /// Tells the observer of the failures among the items that were worked on, and counts those items.
    fn tell_results(&self) -> ReportCounts {
        let mut counts = ReportCounts::default();
        for item in self.worked_on.iter().map(|&line| &self.items[line]) {
            let with_command_failure;
            let item = if self.has_failed_command(item) {
                with_command_failure = item.clone().with_command_failure();
                &with_command_failure
            } else {
                item
            };
            if item.has_failed() {
                self.context.settings.observer.failed(item);
            }
            counts += ReportCounts::of([item]);
        }
        counts
    }

    /// A run without a command counts such an item as done.
    fn has_failed_command(&self, item: &StoredItem) -> bool {
        self.runner.mode.commands.is_some() && item.command_failure().is_some()
    }

    fn store_report(&self) -> Result<()> {
        self.records().store_report(&self.id, self.files.next_round(), &self.items)?;
        self.records().store.sweep(&self.id.owner());
        Ok(())
    }

    /// Records what has become of the items of a chunk that was stopped. An unfinished one stays so, and any mark stays,
    /// since an object that was on its way may still arrive.
    fn save_place(&mut self) -> Result<()> {
        if self.files.report.is_none() {
            if self.items.iter().all(|item| item.result.is_none() && item.earlier_size.is_none()) {
                return Ok(());
            }
            self.items.iter_mut().for_each(StoredItem::reopen);
        }
        // The run's own signal has ended all requests to the store.
        let out_of_patience = StopSignal::default();
        let records = self.records().through(self.records().store.with_stop(&out_of_patience));
        let executor = self.context.fetcher.downloader.executor();
        let deadline = executor.sleep_until(executor.now() + STOP_PATIENCE);
        executor.spawn(Box::pin(async move {
            deadline.await;
            out_of_patience.stop();
        }));
        records.store_items(&self.id, &mut self.files, &self.items)
    }

    /// Must come before any object is saved, so that none can miss its command.
    fn mark_arrivals(&mut self) -> Result<()> {
        let (Some(commands), Some(run)) = (self.runner.mode.commands, self.records().run) else { return Ok(()) };
        let mark = ArrivalMark { run, command_key: commands.key.clone() };
        self.records().store_arrival_mark(&self.id, &mark)?;
        self.mark = Some(mark);
        Ok(())
    }

    /// Must come after the records have the objects.
    fn unmark_arrivals(&self) -> Result<()> {
        self.mark.as_ref().map_or(Ok(()), |mark| self.records().remove_arrival_mark(&self.id, mark))
    }

    /// Runs the commands that are due on `lines`, before a fetch can replace their objects. Returns the lines whose
    /// objects are gone, and so wait for nothing any more.
    async fn run_due_commands(&mut self, lines: &[usize]) -> Result<Vec<usize>> {
        let due = Vec::from_iter(lines.iter().copied().filter(|&line| self.items[line].command.is_some()));
        if self.runner.mode.commands.is_none() || due.is_empty() {
            return Ok(Vec::new());
        }
        self.runner.listener.set_demand(0);
        let store = &self.records().store;
        let items = &self.items;
        let are_there = map_in_parallel(&due, |&line| store.exists(&items[line].name))?;
        let mut present = Vec::new();
        let mut gone = Vec::new();
        for (line, is_there) in due.into_iter().zip(are_there) {
            if is_there {
                present.push(line);
                continue;
            }
            let item = &mut self.items[line];
            item.command = None;
            item.earlier_size = None;
            if item.size().is_some() {
                item.fail(Cause::new(CauseKind::Abandoned, GONE_BEFORE_COMMAND));
            }
            gone.push(line);
        }
        self.runner.run_due_commands(&mut self.items, &present).await?;
        Ok(gone)
    }

    /// Without an `attempt`, the files that are there already are updated.
    async fn fetch(&mut self, attempt: Option<ChunkTry>) -> Result<()> {
        let lines = Vec::from_iter(0..self.items.len());
        self.worked_on.clone_from(&lines);
        if self.files.report.is_some() {
            debug!(chunk = self.runner.number, "another run has finished this chunk");
            return Ok(());
        }
        self.run_due_commands(&lines).await?;
        self.mark_arrivals()?;
        match (attempt, self.records().layout) {
            (Some(attempt), Layout::Files) => self.runner.fetch_files(&mut self.items, attempt).await?,
            (Some(attempt), Layout::Shards) => self.runner.pack_shard(&mut self.items, attempt).await?,
            (None, _) => self.runner.update_files(&mut self.items, &lines).await?,
        }
        self.store_report()?;
        self.unmark_arrivals()
    }

    /// Whether the run's command is the one that an item waits for, although no list names the item. Another list may
    /// go to this output with a command of its own, which this one cannot stand in for.
    fn has_command_of(&self, item: &StoredItem, revisit: &Revisit) -> bool {
        let (Some(due), Some(commands)) = (&item.command, self.runner.mode.commands) else { return false };
        due.key == commands.key || item.row.as_ref().is_some_and(|(list, _)| revisit.lists.contains(list.as_str()))
    }

    /// Runs the commands that are due, and updates or archives the items that the lists have.
    async fn revisit(&mut self, revisit: &Revisit) -> Result<()> {
        let mut listed = Vec::new();
        let mut with_command = Vec::new();
        for line in 0..self.items.len() {
            let is_listed = revisit.names.lock().renew(&mut self.items[line])? != Relisted::No;
            if is_listed {
                listed.push(line);
            }
            let item = &self.items[line];
            if item.command.is_some() && (is_listed || self.has_command_of(item, revisit)) {
                with_command.push(line);
            }
        }
        let before = self.items.clone();
        let rules = &self.context.settings.failure_rules;
        let is_accepted = |line: usize| before[line].command_failure().is_some_and(|cause| rules.accepts(&cause));
        let to_run = Vec::from_iter(with_command.iter().copied().filter(|&line| revisit.update || !is_accepted(line)));
        let mut gone = self.run_due_commands(&to_run).await?;
        gone.retain(|line| listed.binary_search(line).is_ok());

        let to_fetch = if revisit.update { &listed } else { &gone };
        let mut fetched = Ok(());
        if !to_fetch.is_empty() {
            self.mark_arrivals()?;
            fetched = if revisit.update {
                self.runner.update_files(&mut self.items, to_fetch).await
            } else {
                self.runner.restore_files(&mut self.items, to_fetch).await
            };
        }
        let failed_commands = with_command.into_iter().filter(|&line| self.has_failed_command(&self.items[line]));
        self.worked_on = Vec::from_iter(BTreeSet::from_iter(to_fetch.iter().copied().chain(failed_commands)));
        if !revisit.update {
            self.context.monitor.remove_kept(ReportCounts::of(self.worked_on.iter().map(|&line| &before[line])));
        }
        fetched?;

        if self.runner.mode.archive {
            for &line in &listed {
                let item = &mut self.items[line];
                item.is_archived |= item.size().is_some();
            }
        }
        let has_changed = self.items != before;
        debug!(chunk = self.runner.number, has_changed, "revisited a chunk");
        if has_changed {
            self.runner.records.store_items(&self.id, &mut self.files, &self.items)?;
            self.records().store.sweep(&self.id.owner());
        }
        self.unmark_arrivals()
    }

    async fn repair(&mut self, damage: &ChunkDamage) -> Result<()> {
        let records = self.runner.records;
        let items = &mut self.items;
        if records.layout == Layout::Files && self.files.report == damage.report {
            self.runner.refetch_files(items, &damage.lines).await?;
            self.worked_on.clone_from(&damage.lines);
            return self.store_report();
        }
        // A shard is read again to find its whole samples, and files are if another run has changed their report.
        let check = check_chunk(records, self.runner.number, items)?;
        if !check.needs_repair() {
            return Ok(());
        }
        match records.layout {
            Layout::Files => self.runner.refetch_files(items, &check.damaged).await?,
            Layout::Shards => self.runner.repack_shard(items, &check.chunk_lines, check.intact, &check.damaged).await?,
        }
        self.worked_on = check.damaged;
        self.store_report()
    }

    async fn check(&mut self, batch: CheckBatch) -> Result<()> {
        self.items = batch.items;
        self.worked_on = Vec::from_iter(0..self.items.len());
        match self.records().layout {
            Layout::Shards => self.runner.check_samples(&mut self.items).await,
            Layout::Files if batch.update => self.runner.update_files(&mut self.items, &self.worked_on).await,
            Layout::Files => self.runner.fetch_files(&mut self.items, ChunkTry::Resumed).await,
        }
    }
}
