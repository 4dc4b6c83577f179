//! `haul verify --repair` for an output whose records are chunks.

use haul_datasets::Result;
use haul_engine::{Downloader, Progress};
use tokio::sync::mpsc;

use super::monitor::{LocalMonitor, RunSize};
use super::options::RunSettings;
use super::scheduler::ChunkScheduler;
use super::task::{ChunkTask, ChunkWork};
use crate::records::ChunkRecords;
use crate::verify::ChunkDamage;

/// Fetches the items that [`verify`](crate::verify) found damaged again. A damaged shard is replaced by one that has its
/// whole samples and the new ones. An item that cannot be fetched is recorded as failed, for the next run to retry.
pub async fn repair(
    downloader: &Downloader,
    records: &ChunkRecords,
    damage: Vec<ChunkDamage>,
    mut settings: RunSettings,
    monitor: &LocalMonitor,
) -> Result<Progress> {
    records.store.check_storage_class(settings.fetch.storage_class.as_deref())?;
    settings.fetch.pictures = records.pictures;
    let scheduler = ChunkScheduler::new(downloader, settings, monitor);
    let mut records = records.through(scheduler.watch_store(&records.store));
    let to_fetch = damage.iter().map(|chunk| chunk.lines.len() as u64).sum();
    monitor.set_size(RunSize { to_fetch, is_complete: true, ..RunSize::default() });
    let _lock = scheduler.lock(&records.store).await?;

    // What a repair saves adds to what the last run brought.
    let read = records.clone();
    records.run = scheduler.spawn("haul-records", async move { read.last_run() }).await?;

    let (sender, tasks) = mpsc::unbounded_channel();
    for chunk in damage {
        let number = chunk.number;
        let task = ChunkTask { records: records.clone(), number, work: ChunkWork::Repair(chunk), server_names: None };
        let _ = sender.send(Ok(task));
    }
    drop(sender);
    scheduler.run(tasks).await?;
    Ok(monitor.progress())
}
