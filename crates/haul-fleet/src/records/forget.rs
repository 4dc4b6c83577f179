//! `haul forget` for an output whose records are chunks.

use std::collections::BTreeSet;

use haul_core::name::SafeName;
use haul_core::text::excerpt;
use haul_datasets::{Error, Result, StoredItem};
use haul_engine::{Forget, Forgotten};

use super::storage::ChunkRecords;
use crate::options::Layout;
use crate::parallel::map_in_parallel;

/// A name as the records have it.
fn recorded_name(name: &str) -> String {
    SafeName::from_list(name).map_or_else(|_| name.into(), |safe| safe.as_str().into())
}

/// Drops records, and leaves their files. This blocks.
pub fn forget(records: &ChunkRecords, selection: &Forget) -> Result<Forgotten> {
    let store = &records.store;
    let is_failed_only = matches!(selection, Forget::Failed);
    if records.layout == Layout::Shards && !is_failed_only {
        return Err(Error::Setting("in shards only --failed can be forgotten, since a sample stays in its tar".into()));
    }
    let Some(_lock) = ChunkRecords::try_lock(store)? else {
        return Err(Error::Setting(format!("another run is writing to {store}; run this one after it")));
    };
    let names = if let Forget::Names(names) = selection { names.as_slice() } else { &[] };
    let wanted = BTreeSet::from_iter(names.iter().map(|name| recorded_name(name)));
    let is_missing =
        |item: &StoredItem| Ok(item.result.is_some() && item.has_recorded_file() && !store.exists(&item.name)?);

    let mut unknown = wanted.clone();
    let mut forgotten = Forgotten::default();
    for (id, mut files) in records.chunks()? {
        if is_failed_only && !files.has_failures() {
            continue;
        }
        let items = records.current_items(&id, &files)?;
        let are_selected = match selection {
            Forget::Failed => items.iter().map(|item| item.has_failed() || item.command_failure().is_some()).collect(),
            Forget::Missing => map_in_parallel(&items, is_missing)?,
            _ => items.iter().map(|item| wanted.contains(&item.name)).collect(),
        };
        let mut kept = Vec::new();
        let count_before = items.len();
        for (item, is_selected) in items.into_iter().zip(are_selected) {
            if !is_selected {
                kept.push(item);
            } else if files.is_with_workers() {
                let name = excerpt(&item.name);
                return Err(Error::Setting(format!("{name} is on a queue; forget it when the workers are through")));
            } else {
                unknown.remove(&item.name);
            }
        }
        if kept.len() < count_before {
            forgotten.items += (count_before - kept.len()) as u64;
            records.store_items(&id, &mut files, &kept)?;
        }
    }
    forgotten.unknown = Vec::from_iter(unknown);
    Ok(forgotten)
}
