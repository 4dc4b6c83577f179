//! Prunes a bucket, once the lists have been read to their ends and all chunks have ended.
//!
//! A run takes a done item's word for its object. So an item is first recorded as failed, then its object is removed,
//! and only then is it forgotten. After a kill at any point, the next run fetches it if it is listed again, and else
//! prunes it.

use haul_datasets::{Error, Result, Store, StoredItem, StoredObject};
use haul_engine::internals::{COMMAND_IS_DUE, ROW_HAS_FAILED, unpruned_warning};
use haul_engine::{Cause, CauseKind, PruneLimit, PruneRefusal};
use tracing::debug;

use super::failure_watch::FailureWatch;
use super::listing::Listing;
use super::monitor::LocalMonitor;
use super::options::LocalOptions;
use crate::observer::Observer;
use crate::parallel::map_in_parallel;
use crate::records::{ChunkFiles, ChunkId, ReportCounts};

const BEING_PRUNED: &str = "a run ended while it was pruning this item";
const NOT_OWN_OBJECT: &str = "haul did not write its object, or it was replaced since";

/// What is under the name of an item that is to be forgotten.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    OwnObject,
    /// Its object is gone already.
    Gone,
    /// An object that haul did not write, or that was replaced since.
    OtherObject,
    /// It never had an object.
    NoObject,
}

impl Found {
    fn look_up(store: &Store, item: &StoredItem) -> Result<Self> {
        Ok(match StoredObject::look_up(store, item)? {
            Some(object) if object.is_unchanged_file_of(item) => Self::OwnObject,
            _ if !item.has_recorded_file() => Self::NoObject,
            Some(_) => Self::OtherObject,
            None => Self::Gone,
        })
    }

    fn counts_as_pruned(self) -> bool {
        matches!(self, Self::OwnObject | Self::Gone)
    }
}

/// A chunk's items, sorted by what becomes of them.
#[derive(Default)]
struct SortedChunk {
    files: ChunkFiles,
    staying: Vec<StoredItem>,
    leaving: Vec<StoredItem>,
    /// Why some of those that stay do so although they are not listed.
    warnings: Vec<String>,
}

/// Fails an item, so that no run counts on its object. That object is still known for haul's own.
fn as_being_pruned(mut item: StoredItem) -> StoredItem {
    if item.stored_size().is_some() {
        item.former_sources.extend(item.source_fingerprint());
        item.earlier_size = None;
        if item.result.is_some() {
            item.fail(Cause::new(CauseKind::Abandoned, BEING_PRUNED));
        }
    }
    item
}

fn refusal(refusal: PruneRefusal) -> Error {
    Error::Engine(haul_engine::Error::NotPruned(refusal))
}

struct Pruner<'a> {
    options: &'a LocalOptions,
    listing: &'a Listing,
    failures: &'a FailureWatch,
    monitor: &'a LocalMonitor,
}

/// Removes and forgets what the lists no longer name. A check only tells of it. It blocks.
pub(super) fn prune(
    options: &LocalOptions,
    listing: &Listing,
    limit: PruneLimit,
    failures: &FailureWatch,
    monitor: &LocalMonitor,
) -> Result<()> {
    failures.check_complete()?;
    if let Some(place) = listing.names.lock().shortened_url() {
        failures.rows.lock().handle_shortened_url(place);
    }
    let pruner = Pruner { options, listing, failures, monitor };
    let chunks = Vec::from_iter(listing.names.lock().chunks_with_unlisted().into_iter().map(ChunkId::numbered));
    // A worker may go on with a chunk that this run has finished, so it counts as it was before the run.
    let has_workers = listing.earlier_chunks.values().any(ChunkFiles::is_with_workers);
    if has_workers && !chunks.is_empty() {
        return Err(refusal(PruneRefusal::Queued));
    }
    let going = chunks.iter().map(|id| pruner.count_going(id)).sum::<Result<u64>>()?;
    if going > 0 {
        failures.rows.lock().check().and_then(|()| limit.check(going, listing.earlier_files)).map_err(refusal)?;
    }
    chunks.iter().try_for_each(|id| pruner.prune_chunk(id))?;
    if options.check || has_workers || pruner.has_met_other_run()? {
        return Ok(());
    }
    pruner.forget_other_lists()
}

impl Pruner<'_> {
    fn has_met_other_run(&self) -> Result<bool> {
        let records = &self.listing.records;
        Ok(records.last_run()? != records.run)
    }

    /// Why an unlisted item must stay with its object, if it must.
    fn why_postponed(&self, item: &StoredItem) -> Result<Option<String>> {
        let is_spared = self.failures.rows.lock().spares(&item.name, &item.url).map_err(Error::temporary_file)?;
        // A run that was killed may have saved a pending item.
        let may_have_object = item.has_recorded_file() || item.result.is_none();
        Ok(if !may_have_object {
            None
        } else if item.command.is_some() {
            Some(COMMAND_IS_DUE.into())
        } else if is_spared {
            Some(ROW_HAS_FAILED.into())
        } else if let Some(guard) = &self.options.prune_guard {
            guard.reason_to_keep(&item.name).map_err(Error::temporary_file)?
        } else {
            None
        })
    }

    fn sort_chunk(&self, id: &ChunkId) -> Result<SortedChunk> {
        self.monitor.stop.check()?;
        let records = &self.listing.records;
        let mut chunk = SortedChunk { files: records.chunk(id)?, ..SortedChunk::default() };
        for item in records.current_items(id, &chunk.files)? {
            if self.listing.names.lock().is_listed(&item.name)? {
                chunk.staying.push(item);
            } else if let Some(why) = self.why_postponed(&item)? {
                chunk.warnings.push(unpruned_warning(&item.name, &why));
                chunk.staying.push(item);
            } else {
                chunk.leaving.push(item);
            }
        }
        Ok(chunk)
    }

    fn count_going(&self, id: &ChunkId) -> Result<u64> {
        let store = &self.listing.records.store;
        let found = map_in_parallel(&self.sort_chunk(id)?.leaving, |item| Found::look_up(store, item))?;
        Ok(found.into_iter().filter(|found| found.counts_as_pruned()).count() as u64)
    }

    fn prune_chunk(&self, id: &ChunkId) -> Result<()> {
        let records = &self.listing.records;
        let SortedChunk { mut files, staying, leaving, warnings } = self.sort_chunk(id)?;
        warnings.into_iter().for_each(|warning| self.failures.warn(warning));
        if leaving.is_empty() {
            return Ok(());
        }
        if self.options.check {
            return map_in_parallel(&leaving, |item| self.prune_object(item)).map(drop);
        }
        if self.has_met_other_run()? {
            return Err(refusal(PruneRefusal::OtherRun));
        }
        if leaving.iter().any(|item| item.stored_size().is_some()) {
            let items = Vec::from_iter(staying.iter().cloned().chain(leaving.iter().cloned().map(as_being_pruned)));
            records.store_items(id, &mut files, &items)?;
        }
        map_in_parallel(&leaving, |item| self.prune_object(item))?;
        records.store_items(id, &mut files, &staying)?;
        let was_finished = self.listing.earlier_chunks.get(id).is_some_and(|files| files.report.is_some());
        if was_finished && !self.options.update {
            self.monitor.remove_kept(ReportCounts::of(&leaving));
        }
        Ok(())
    }

    /// Removes an item's object if that is haul's own. It is looked at anew, just before.
    fn prune_object(&self, item: &StoredItem) -> Result<()> {
        let store = &self.listing.records.store;
        let found = Found::look_up(store, item)?;
        if found == Found::OwnObject && !self.options.check {
            store.remove(&item.name)?;
        }
        if found.counts_as_pruned() {
            debug!(name = item.name, "pruned");
            self.monitor.count_pruned();
            self.failures.pruned(item);
        } else if found == Found::OtherObject {
            self.failures.warn(unpruned_warning(&item.name, NOT_OWN_OBJECT));
        }
        Ok(())
    }

    /// Forgets what other lists have left beside their items: their bad rows, and that they were not read to the end.
    fn forget_other_lists(&self) -> Result<()> {
        let records = &self.listing.records;
        for (id, mut files) in records.chunks()?.into_iter().filter(|(id, _)| id.number().is_none()) {
            let mut rows = records.current_items(&id, &files)?;
            let count_before = rows.len();
            rows.retain(|row| self.failures.rows.lock().has_url(&row.url).unwrap_or(true));
            if rows.is_empty() {
                records.remove_chunk(&id)?;
            } else if rows.len() < count_before {
                records.store_items(&id, &mut files, &rows)?;
            }
        }
        records.mark_all_lists_read()
    }
}
