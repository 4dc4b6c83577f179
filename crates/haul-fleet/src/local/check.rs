//! `haul get --check` for a bucket or shards. Rows meet the records as in a run, but their batches stay in memory.

use std::sync::Arc;

use haul_core::address::redact;
use haul_datasets::{Error, NamedRow, Result, StoredItem};
use haul_engine::internals::{Action, CheckedItems, PlannedItem};
use haul_engine::{Item, ItemId};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::listing::{Listing, TaskSender};
use super::monitor::{LocalMonitor, RunSize};
use super::options::LocalOptions;
use super::task::{CheckBatch, ChunkTask, ChunkWork, SharedNameTable};
use crate::options::Layout;
use crate::plan::{EarlierRuns, find_records};
use crate::records::ChunkRecords;
use crate::run::MOST_CHUNKS_AT_ONCE;

/// Gathers the items that servers are to be asked about.
struct Batches<'a> {
    options: &'a LocalOptions,
    records: &'a ChunkRecords,
    names: &'a SharedNameTable,
    tasks: &'a TaskSender,
    room: Arc<Semaphore>,
    sent: u64,
    items: Vec<StoredItem>,
}

impl Batches<'_> {
    async fn add(&mut self, item: StoredItem) -> Result<()> {
        // A check has no use for the other columns.
        self.items.push(StoredItem { columns: Vec::new(), ..item });
        if self.items.len() as u64 >= Layout::Files.default_chunk_size() { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> Result<()> {
        if self.items.is_empty() {
            return Ok(());
        }
        let room = self.room.clone().acquire_owned().await.map_err(|_| Error::CANCELLED)?;
        let batch = CheckBatch { items: std::mem::take(&mut self.items), update: self.options.update, _room: room };
        let task = ChunkTask {
            records: self.records.clone(),
            number: self.sent,
            work: ChunkWork::Check(batch),
            server_names: Some(self.names.clone()).filter(|_| self.options.trust_server_names),
        };
        self.sent += 1;
        self.tasks.send(Ok(task)).map_err(|_| Error::CANCELLED)
    }
}

/// What a run would do with an item for which it sends no request.
fn planned_from_record(id: ItemId, item: &StoredItem) -> PlannedItem {
    PlannedItem {
        id: Some(id),
        name: Some(item.name.clone()).filter(|name| !name.is_empty()),
        url: redact(&item.url),
        bytes: item.size(),
        action: item.cause().map_or(Action::Keep, Action::Fail),
    }
}

/// Reads the list, and sends a task for each batch of items that needs requests. It changes nothing, and blocks.
pub(super) async fn plan<E: Into<Box<dyn std::error::Error + Send + Sync>> + Send + 'static>(
    options: &LocalOptions,
    items: impl Iterator<Item = std::result::Result<Item, E>> + Send + 'static,
    monitor: &LocalMonitor,
    tasks: &TaskSender,
) -> Result<Listing> {
    let LocalOptions { store, list, run, .. } = options;
    let records = find_records(store, list, &run.fetch)?.unwrap_or_else(|| ChunkRecords::unstored(store, list));
    let earlier = EarlierRuns::read(&records, records.chunks()?, list, options.retries(), &monitor.stop)?;
    let names = Arc::new(Mutex::new(earlier.names));
    let room = Arc::new(Semaphore::new(MOST_CHUNKS_AT_ONCE as usize));
    let mut batches = Batches { options, records: &records, names: &names, tasks, room, sent: 0, items: Vec::new() };

    let mut size = RunSize::default();
    let mut list_error = None;
    let rows = CheckedItems::start(items, list.naming()).map_err(haul_engine::Error::System)?;
    for (id, row) in (0..).map(ItemId::new).zip(rows) {
        monitor.stop.check()?;
        let row = match row {
            Ok(row) => names.lock().add_checked(row)?,
            Err(error) => {
                list_error = Some(haul_engine::Error::List(error.into()).into());
                break;
            }
        };
        match row {
            NamedRow::Repeated(_) => size.repeated += 1,
            NamedRow::Known(item) if item.size().is_some() && !options.update => {
                size.kept += 1;
                size.kept_bytes += item.size().unwrap_or_default();
                run.observer.checked(planned_from_record(id, &item));
            }
            NamedRow::Known(item) | NamedRow::Rejected(item) if item.has_failed() => {
                size.rejected += 1;
                run.observer.checked(planned_from_record(id, &item));
                run.observer.failed(&item);
            }
            NamedRow::Known(item) | NamedRow::Rejected(item) | NamedRow::New(item, _) => {
                size.to_fetch += 1;
                batches.add(item).await?;
            }
        }
        monitor.set_size(size);
    }
    batches.flush().await?;
    monitor.set_size(RunSize { is_complete: list_error.is_none(), ..size });
    Ok(Listing { records, names, earlier_chunks: earlier.chunks, earlier_files: earlier.files, list_error })
}
