//! Opens an output's records for a list, and learns what earlier runs have left in them.

use std::collections::BTreeMap;

use haul_datasets::shard::ShardId;
use haul_datasets::{
    Credentials, Error, ItemPosition, NameTable, NamingPolicy, ReplaceDone, Result, StopSignal, Store,
};
use haul_engine::internals::FailureRules;

use super::repeats::FirstRows;
use crate::options::{ChunkOptions, Layout, ListOptions};
use crate::records::{ChunkFiles, ChunkId, ChunkRecords, ReportCounts};

/// Opens an output's records if it has any, and refuses an output that holds something else.
pub(crate) fn find_records(store: &Store, list: &ListOptions, fetch: &ChunkOptions) -> Result<Option<ChunkRecords>> {
    store.check_storage_class(fetch.storage_class.as_deref())?;
    let first_shard = ShardId { number: 0, stamp: 0 }.tar_name();
    // Looked for before the records, since a run that is under way stores its records before any shard.
    let has_shards = list.layout == Layout::Shards && !fetch.overwrite && store.exists(&first_shard)?;
    match ChunkRecords::open(store)? {
        Some(records) => check_layout(records, list).map(Some),
        None if has_shards => {
            let why = format!("{store} has shards that haul has no records of; use --overwrite to replace them");
            Err(Error::Setting(why))
        }
        None => Ok(None),
    }
}

/// Like [`find_records`], but starts the records if there are none.
pub(crate) fn open_records(store: &Store, list: &ListOptions, fetch: &ChunkOptions) -> Result<ChunkRecords> {
    let mut records = match find_records(store, list, fetch)? {
        Some(records) => records,
        None => check_layout(ChunkRecords::create(store, list)?, list)?,
    };
    records.record_pictures(list.pictures)?;
    Ok(records)
}

fn check_layout(records: ChunkRecords, list: &ListOptions) -> Result<ChunkRecords> {
    let store = &records.store;
    match (records.layout, list.layout) {
        (Layout::Files, Layout::Shards) => {
            Err(Error::Setting(format!("{store} holds plain files; choose another place for shards")))
        }
        (Layout::Shards, Layout::Files) => {
            Err(Error::Setting(format!("{store} holds shards; add --shards, or choose another place")))
        }
        _ if list.uniform_extension.is_some() && list.uniform_extension != records.uniform_extension => {
            let why = format!("{store} holds shards that were packed without this --uniform-shards");
            Err(Error::Setting(format!("{why}; leave it out, or choose another place")))
        }
        _ => check_pictures(&records, list).map(|()| records),
    }
}

/// Refuses a list whose files would differ in kind from those that the output has.
fn check_pictures(records: &ChunkRecords, list: &ListOptions) -> Result<()> {
    let store = &records.store;
    let why = match (&records.pictures, &list.pictures) {
        (None, None) => return Ok(()),
        (Some(earlier), Some(now)) if now.may_follow(earlier) => return Ok(()),
        (Some(earlier), _) => format!("{store} was filled with {earlier}; give the same, or choose another place"),
        (None, Some(_)) => format!("{store} was filled without --pictures; choose another place for pictures"),
    };
    Err(Error::Setting(why))
}

/// Which items of earlier runs a row may have fetched again.
#[derive(Default)]
pub(crate) struct Retries {
    pub(crate) replace_done: ReplaceDone,
    /// Items with a failure that these accept are not retried.
    pub(crate) accepted: FailureRules,
}

/// What an output had before this run.
pub(crate) struct EarlierRuns {
    pub(crate) chunks: BTreeMap<ChunkId, ChunkFiles>,
    pub(crate) names: NameTable,
    pub(crate) first_rows: FirstRows,
    pub(crate) ended: ReportCounts,
    /// How many items have a file on record.
    pub(crate) files: u64,
}

impl EarlierRuns {
    /// Reads every one of `chunks`. It changes nothing, and blocks.
    pub(crate) fn read(
        records: &ChunkRecords,
        chunks: BTreeMap<ChunkId, ChunkFiles>,
        list: &ListOptions,
        retries: Retries,
        stop: &StopSignal,
    ) -> Result<Self> {
        let mut names = NameTable::new(NamingPolicy {
            naming: list.naming(),
            credentials: Credentials::Strip,
            retries_failed: list.retry_failed,
            // A sample cannot be taken out of its shard.
            replace_done: if list.layout == Layout::Shards { ReplaceDone::Never } else { retries.replace_done },
            keeps_every_row: records.is_picture_set(),
        });
        names.accept_failures(retries.accepted);
        let mut first_rows = FirstRows::default();
        let mut ended = ReportCounts::default();
        let mut recorded_files = 0;
        for (id, files) in chunks.iter().filter(|(id, _)| !id.is_rejected_of(&list.label)) {
            stop.check()?;
            records.sync_chunk(id)?;
            let items = records.current_items(id, files)?;
            let Some(chunk) = id.number() else {
                items.iter().try_for_each(|item| names.restore_rejected(item))?;
                continue;
            };
            if files.is_with_workers() {
                names.pin(chunk);
            }
            ended += ReportCounts::of(&items);
            for (line, item) in (0..).zip(items) {
                recorded_files += u64::from(item.has_recorded_file());
                first_rows.restore(&item).map_err(Error::temporary_file)?;
                names.restore(item, ItemPosition { chunk, line })?;
            }
        }
        Ok(Self { chunks, names, first_rows, ended, files: recorded_files })
    }
}
