//! `haul get` to a bucket or into shards. One thread plans the list, and each chunk starts as soon as it is stored.

use std::sync::Arc;

use haul_datasets::{Error, Result};
use haul_engine::{Downloader, Item, Progress};
use tokio::sync::mpsc;

use super::failure_watch::FailureWatch;
use super::monitor::LocalMonitor;
use super::options::LocalOptions;
use super::prune::prune;
use super::scheduler::ChunkScheduler;
use super::{check, listing};
use crate::options::Layout;

fn refuse_unsupported(options: &LocalOptions) -> Result<()> {
    let has_shards = options.list.layout == Layout::Shards;
    if options.update && has_shards {
        return Err(Error::Setting("--update does not go with shards, since a sample cannot be replaced".into()));
    }
    let needs_objects = options.prune.is_some() || options.run.hook.is_some() || options.run.archive;
    if needs_objects && (has_shards || options.store.as_bucket().is_none()) {
        return Err(Error::Setting("pruning, commands and archiving need a bucket without shards".into()));
    }
    Ok(())
}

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
    refuse_unsupported(&options)?;
    let failures = options.prune.map(|_| Arc::new(FailureWatch::new(&options)));
    if let Some(failures) = &failures {
        options.run.observer = failures.clone();
    }
    let row_watch = failures.clone();
    let items = items.inspect(move |item| {
        if let (Some(watch), Ok(item)) = (&row_watch, item) {
            watch.handle_row(item);
        }
    });
    let scheduler = ChunkScheduler::new(downloader, options.run.clone(), monitor);
    options.store = scheduler.watch_store(&options.store);
    let _lock = if options.check { None } else { Some(scheduler.lock(&options.store).await?) };

    let (sender, tasks) = mpsc::unbounded_channel();
    let list_options = options.clone();
    let list_monitor = monitor.clone();
    let listing = scheduler.spawn("haul-list", async move {
        let listing = if list_options.check {
            check::plan(&list_options, items, &list_monitor, &sender).await
        } else {
            listing::plan(&list_options, items, &list_monitor, &sender)
        };
        // The scheduler stops the chunks, and returns this error.
        listing.map_err(|error| {
            let _ = sender.send(Err(error));
            Error::CANCELLED
        })
    });
    // After an error the listing is not waited for, since it may be reading a pipe that never ends.
    scheduler.run(tasks).await?;
    let mut listing = listing.await?;
    if let Some(error) = listing.list_error.take() {
        return Err(error);
    }
    if let (Some(limit), Some(failures)) = (options.prune, failures) {
        let monitor = monitor.clone();
        scheduler.spawn("haul-prune", async move { prune(&options, &listing, limit, &failures, &monitor) }).await?;
    }
    Ok(monitor.progress())
}
