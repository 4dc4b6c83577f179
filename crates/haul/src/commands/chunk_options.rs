//! Turns the flags of `get` and `submit` into the options of work in chunks.

use std::sync::Arc;

use anyhow::{Result, bail};
use haul_core::address::redact;
use haul_engine::SavedFile;
use haul_fleet::{ChunkOptions, Layout, ListOptions, LocalMonitor, Observer, RunSettings, StoredItem};

use crate::config::DownloadClient;
use crate::flags::GetFlags;
use crate::show::{FailedItem, Reporter, Watched, count};

/// Refuses the flags of `get` that need a ledger or a stream.
pub(super) fn check_flags(flags: &GetFlags) -> Result<()> {
    if flags.folder.state.is_some() {
        bail!("--state does not go with a bucket, shards or a queue");
    }
    if flags.output.as_deref() == Some("-") {
        bail!("-o - does not go with a bucket, shards or a queue");
    }
    if flags.update && flags.shards {
        bail!("--update does not go with shards, since a sample cannot be replaced; pack them again in a new place");
    }
    Ok(())
}

/// Refuses the flags that need each item to be an object which this process saves. `other` is what they have instead.
pub(super) fn check_object_flags(flags: &GetFlags, other: &str) -> Result<()> {
    let flag = if flags.arrival.exec.is_some() {
        "--exec"
    } else if flags.arrival.archive {
        "--archive"
    } else if flags.prune.limit().is_some() {
        "--prune"
    } else {
        return Ok(());
    };
    bail!("{flag} does not go with {other}")
}

/// The bucket's URL or the folder's path.
pub(super) fn destination(flags: &GetFlags) -> String {
    flags.to.clone().unwrap_or_else(|| flags.folder.path().to_string_lossy().into())
}

/// What the lists are called together.
fn label(flags: &GetFlags) -> String {
    if flags.tree.recursive {
        return crate::tree::label(flags);
    }
    // However its path is typed, a file is the same list.
    let lists = flags.lists.iter().map(|list| match list.canonicalize() {
        Ok(path) if path.is_file() => path.to_string_lossy().into(),
        _ => redact(&list.to_string_lossy()),
    });
    let label = Vec::from_iter(lists).join(", ");
    if label.is_empty() { "The command line".into() } else { label }
}

pub(super) fn list_options(flags: &GetFlags) -> Result<ListOptions> {
    let mut list = ListOptions::new(label(flags), if flags.shards { Layout::Shards } else { Layout::Files });
    list.chunk_size = flags.chunk.unwrap_or(list.chunk_size);
    list.uniform_extension.clone_from(&flags.uniform_shards);
    list.keep_paths = flags.keep_paths;
    list.pictures = flags.picture_options()?;
    Ok(list)
}

/// Says how many rows have given no sample, since they repeat an earlier row. A picture set has none.
pub(super) fn note_repeats(flags: &GetFlags, repeated: u64, reporter: &Reporter) {
    let has_pictures = matches!(flags.picture_options(), Ok(Some(_)));
    if (flags.shards || has_pictures) && repeated > 0 {
        let rows = count(repeated, "repeated row");
        let missing_flag = if has_pictures { "--shards" } else { "--pictures" };
        reporter.note(&format!("Left out {rows}; with {missing_flag}, every row is a sample."));
    }
}

fn network_options(client: &DownloadClient) -> ChunkOptions {
    let limits = &client.limits;
    let defaults = ChunkOptions::default();
    ChunkOptions {
        per_host: limits.per_host.unwrap_or(defaults.per_host),
        rate: limits.rate,
        retries: limits.retries,
        timeout: limits.timeout.map(|timeout| timeout.as_secs_f64()),
        max_time: limits.max_time.map(|max_time| max_time.as_secs_f64()),
        min_speed: limits.min_speed,
        user_agent: limits.user_agent.clone(),
        ..defaults
    }
}

pub(super) fn fetch_options(flags: &GetFlags, client: &DownloadClient) -> Result<ChunkOptions> {
    Ok(ChunkOptions {
        max_size: flags.max_size,
        overwrite: flags.overwrite,
        assume_unchanged: flags.assume_unchanged,
        allow_html: flags.allow_html,
        no_server_digest: flags.no_server_digest,
        no_sync: flags.no_sync,
        storage_class: flags.storage_class.clone(),
        pictures: flags.picture_options()?,
        ..network_options(client)
    })
}

/// The settings of a run on this machine that shows its warnings and failures on `reporter`.
pub(super) fn run_settings(client: &DownloadClient, reporter: &Arc<Reporter>) -> RunSettings {
    let defaults = RunSettings::default();
    RunSettings {
        fetch: network_options(client),
        capacity: client.limits.jobs.map_or(defaults.capacity, u64::from),
        authorize: client.clone().into_fetcher().authorize,
        observer: reporter.clone(),
        ..defaults
    }
}

impl Observer for Reporter {
    fn warn(&self, warning: String) {
        Reporter::warn(self, &warning);
    }

    fn failed(&self, item: &StoredItem) {
        if let Some(failure) = FailedItem::of_stored(item) {
            self.fail(failure);
        }
    }

    fn saved(&self, file: &SavedFile) {
        Reporter::saved(self, file);
    }

    fn pruned(&self, item: &StoredItem) {
        Reporter::pruned(self, &item.name);
    }
}

impl Watched for LocalMonitor {
    fn progress(&self) -> haul_engine::Progress {
        LocalMonitor::progress(self)
    }

    fn cancel(&self) {
        LocalMonitor::cancel(self);
    }
}
