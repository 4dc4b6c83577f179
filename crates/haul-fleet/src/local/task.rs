//! What a local run does with one chunk: fetch it, update it or repair it, and then store its report.

use std::sync::Arc;

use haul_datasets::{Fetcher, NameTable, Relisted, Result, StoredItem};
use haul_engine::sink::MemoryBudget;
use parking_lot::Mutex;
use tracing::debug;

use super::monitor::LocalMonitor;
use super::options::RunSettings;
use crate::options::Layout;
use crate::records::{ChunkFiles, ChunkId, ChunkRecords, ReportCounts};
use crate::run::{ChunkListener, ChunkRunner, ChunkTry};
use crate::verify::{ChunkDamage, check_chunk};

pub(super) type SharedNameTable = Arc<Mutex<NameTable>>;

pub(super) enum ChunkWork {
    /// Fetch an unfinished chunk.
    Fetch(ChunkTry),
    /// Fetch an unfinished chunk, and update any of its files that are there already.
    FetchAndUpdate,
    /// Update those items of a finished chunk that the list has.
    Update(SharedNameTable),
    Repair(ChunkDamage),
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
}

/// What a task has done to its chunk's items.
struct ChunkChanges {
    /// The lines that it has worked on.
    lines: Vec<usize>,
    needs_report: bool,
}

impl ChunkTask {
    /// Returns the counts of the items that were worked on. It blocks on the store.
    pub(super) async fn run(&self, context: &RunContext, listener: &dyn ChunkListener) -> Result<ReportCounts> {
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
        };
        let id = ChunkId::numbered(self.number);
        let files = self.records.chunk(&id)?;
        let mut items = self.records.current_items(&id, &files)?;
        let changes = match &self.work {
            ChunkWork::Fetch(_) | ChunkWork::FetchAndUpdate => self.fetch(&runner, &files, &mut items).await?,
            ChunkWork::Update(names) => update(&runner, names, &mut items).await?,
            ChunkWork::Repair(damage) => repair(&runner, damage, &files, &mut items).await?,
        };
        if changes.needs_report {
            self.records.store_report(&id, files.next_round(), &items)?;
            self.records.store.sweep(&id.owner());
        }
        let worked_on = || changes.lines.iter().map(|&line| &items[line]);
        for item in worked_on().filter(|item| item.has_failed()) {
            context.settings.observer.failed(item);
        }
        Ok(ReportCounts::of(worked_on()))
    }

    async fn fetch(
        &self,
        runner: &ChunkRunner<'_>,
        files: &ChunkFiles,
        items: &mut Vec<StoredItem>,
    ) -> Result<ChunkChanges> {
        let lines = Vec::from_iter(0..items.len());
        if files.report.is_some() {
            debug!(chunk = self.number, "another run has finished this chunk");
            return Ok(ChunkChanges { lines, needs_report: false });
        }
        match (&self.work, self.records.layout) {
            (ChunkWork::Fetch(attempt), Layout::Files) => runner.fetch_files(items, *attempt).await?,
            (ChunkWork::Fetch(attempt), Layout::Shards) => runner.pack_shard(items, *attempt).await?,
            _ => runner.update_files(items, &lines).await?,
        }
        Ok(ChunkChanges { lines, needs_report: true })
    }
}

async fn update(runner: &ChunkRunner<'_>, names: &SharedNameTable, items: &mut [StoredItem]) -> Result<ChunkChanges> {
    let mut lines = Vec::new();
    for (line, item) in items.iter_mut().enumerate() {
        if names.lock().renew(item)? != Relisted::No {
            lines.push(line);
        }
    }
    let before = items.to_vec();
    runner.update_files(items, &lines).await?;
    let needs_report = *items != before;
    debug!(chunk = runner.number, has_changed = needs_report, "updated a chunk");
    Ok(ChunkChanges { lines, needs_report })
}

async fn repair(
    runner: &ChunkRunner<'_>,
    damage: &ChunkDamage,
    files: &ChunkFiles,
    items: &mut [StoredItem],
) -> Result<ChunkChanges> {
    let records = runner.records;
    if records.layout == Layout::Files && files.report == damage.report {
        runner.refetch_files(items, &damage.lines).await?;
        return Ok(ChunkChanges { lines: damage.lines.clone(), needs_report: true });
    }
    // A shard is read again to find its whole samples, and files are if another run has changed their report.
    let check = check_chunk(records, runner.number, items)?;
    if !check.needs_repair() {
        return Ok(ChunkChanges { lines: Vec::new(), needs_report: false });
    }
    match records.layout {
        Layout::Files => runner.refetch_files(items, &check.damaged).await?,
        Layout::Shards => runner.repack_shard(items, &check.chunk_lines, check.intact, &check.damaged).await?,
    }
    Ok(ChunkChanges { lines: check.damaged, needs_report: true })
}
