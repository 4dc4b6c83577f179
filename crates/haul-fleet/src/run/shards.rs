//! Packs a chunk's files into one shard, with a report beside it.
//!
//! Of several runs that pack one chunk, the first to commit wins, and the chunk's report is made to agree with that
//! shard. Otherwise a worker that wakes past its lease could replace it with a poorer one.
//!
//! A chunk without a good row gives an empty shard, so that the numbers have no gaps. Among uniform shards it has only
//! the report, since Hugging Face's loader learns the fields from the first shard and fails if that is empty.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use haul_datasets::shard::{self, PackedShard, ShardId, ShardScan, ShardSink, ShardSlot, ShardWriter};
use haul_datasets::{Error, IfExists, ItemResult, Result, StoredItem, Written};
use haul_engine::{Cause, CauseKind, Change, SavedFile};
use tracing::debug;

use super::runner::{ChunkJob, ChunkRunner, ChunkTry};
use crate::records::{ChunkId, ChunkRecords};

/// What is under a shard's names.
enum ShardFound {
    Nothing,
    Own(ShardScan),
    /// Among uniform shards, a report with no tar beside it.
    OnlyReport(Vec<u8>),
    Foreign,
}

fn look_for_shard(records: &ChunkRecords, id: ShardId, listed: &[StoredItem], attempt: ChunkTry) -> Result<ShardFound> {
    let store = &records.store;
    // haul stores the tar before the report. So a report that is seen before a missing tar never had one from haul.
    let has_report = store.exists(&id.report_name())?;
    let Some(scan) = shard::scan(store, id, listed, &|_| None)? else {
        if has_report && records.has_uniform_shards() {
            return Ok(store.read_all(&id.report_name())?.map_or(ShardFound::Nothing, ShardFound::OnlyReport));
        }
        return Ok(if has_report { ShardFound::Foreign } else { ShardFound::Nothing });
    };
    // An empty shard does not say whose it is.
    let is_empty = !scan.is_own && scan.damage.is_none();
    let is_own = scan.is_own || (is_empty && attempt == ChunkTry::Resumed);
    Ok(if is_own { ShardFound::Own(scan) } else { ShardFound::Foreign })
}

fn shard_report(id: ShardId, items: &[StoredItem]) -> Vec<u8> {
    items.iter().enumerate().flat_map(|(line, item)| id.describe(line, item)).collect()
}

/// Stores a shard and all that tells of it. `items` are those of its chunk, with their results.
fn commit_shard(
    records: &ChunkRecords,
    id: ShardId,
    shard: PackedShard,
    items: &[StoredItem],
    if_exists: IfExists,
) -> Result<Written> {
    let written = store_tar_and_report(records, id, shard, items, if_exists)?;
    if written == Written::Stored && records.is_picture_set() {
        records.store_picture_index(id.number, items)?;
    }
    Ok(written)
}

/// Whether each of a chunk's `items` has been in an earlier chunk of a picture set, whose key it still has.
fn are_all_retried(id: ShardId, items: &[StoredItem]) -> bool {
    items.iter().enumerate().all(|(line, item)| item.key.as_ref().is_some_and(|key| *key != id.key(line)))
}

fn store_tar_and_report(
    records: &ChunkRecords,
    id: ShardId,
    shard: PackedShard,
    items: &[StoredItem],
    if_exists: IfExists,
) -> Result<Written> {
    let store = &records.store;
    let report = shard_report(id, items);
    if records.has_uniform_shards() {
        // Another run may have ended the chunk with a tar, or with a report alone.
        if if_exists == IfExists::Keep && (store.exists(&id.tar_name())? || store.exists(&id.report_name())?) {
            return Ok(Written::NameTaken);
        }
        if !shard.has_samples {
            if if_exists == IfExists::Replace {
                store.remove(&id.tar_name())?;
            } else if are_all_retried(id, items) {
                // Earlier reports have these failures, so a run that cures nothing adds no file beside the shards.
                return Ok(Written::Stored);
            }
            return store.write(&id.report_name(), report, if_exists);
        }
    }
    match shard.commit(if_exists)? {
        Written::Stored => store.write(&id.report_name(), report, IfExists::Replace),
        Written::NameTaken => Ok(Written::NameTaken),
    }
}

/// Gives `items` the results that a stored shard shows.
fn take_results(records: &ChunkRecords, id: ShardId, scan: &ShardScan, items: &mut [StoredItem]) -> Result<()> {
    debug!(chunk = id.number, samples = scan.samples.len(), "the chunk's shard is there already");
    for (line, item) in items.iter_mut().enumerate() {
        let Some(sample) = scan.samples.get(&line) else {
            item.fail(Cause::new(CauseKind::Abandoned, "it failed in a run that ended before it said why"));
            continue;
        };
        if let Some(name) = &sample.name {
            item.set_final_name(name);
        }
        item.result = Some(ItemResult::Done(sample.size));
        item.crc32 = Some(sample.crc32);
        item.metadata_crc32 = Some(sample.metadata_crc32);
        item.picture.clone_from(&sample.picture);
    }
    if records.is_picture_set() {
        records.store_picture_index(id.number, items)?;
    }
    records.store.write(&id.report_name(), shard_report(id, items), IfExists::Keep).map(drop)
}

/// The results of an unfinished chunk whose shard is there, as after a kill between the shard and the report.
pub(crate) fn adopt_shard(records: &ChunkRecords, number: u64) -> Result<Option<Vec<StoredItem>>> {
    let id = records.shard(number);
    let store = &records.store;
    let may_have_ended =
        store.exists(&id.tar_name())? || (records.has_uniform_shards() && store.exists(&id.report_name())?);
    if !may_have_ended {
        return Ok(None);
    }
    let mut items = records.listed_items(&ChunkId::numbered(number))?;
    match look_for_shard(records, id, &items, ChunkTry::Resumed)? {
        ShardFound::Own(scan) => {
            take_results(records, id, &scan, &mut items)?;
            Ok(Some(items))
        }
        ShardFound::OnlyReport(report) => {
            let failed = id.read_failures(&report, &items);
            // The run that wrote the report may have been killed before it could sync the name.
            store.sync_names("")?;
            Ok(failed)
        }
        ShardFound::Nothing | ShardFound::Foreign => Ok(None),
    }
}

/// Of the `results` of a shard that was not finished, only the failures hold.
fn keep_failures(items: &mut [StoredItem], results: &[StoredItem]) {
    for (item, result) in items.iter_mut().zip(results) {
        if let Some(cause) = result.cause() {
            item.fail(cause);
        }
    }
}

impl ChunkRunner<'_> {
    /// Gives each item its result by the chunk's shard, which is packed unless it is there.
    pub(crate) async fn pack_shard(&self, items: &mut Vec<StoredItem>, mut attempt: ChunkTry) -> Result<()> {
        let store = &self.records.store;
        let id = self.records.shard(self.number);
        let slots = Vec::from_iter((0..items.len()).map(|line| (line, line)));
        // The second turn learns whose shard took the name during the first.
        for _ in 0..2 {
            let found = look_for_shard(self.records, id, items, attempt)?;
            if attempt == ChunkTry::Resumed
                && let ShardFound::OnlyReport(report) = &found
                && let Some(failed) = id.read_failures(report, items)
            {
                *items = failed;
                return store.sync_names("");
            }
            let if_exists = match found {
                ShardFound::Own(scan) => return take_results(self.records, id, &scan, items),
                ShardFound::Nothing => IfExists::Keep,
                ShardFound::Foreign | ShardFound::OnlyReport(_) if self.options.overwrite => IfExists::Replace,
                ShardFound::Foreign | ShardFound::OnlyReport(_) => {
                    let names = id.tar_name().replace("tar", "*");
                    let why = format!("haul did not write the {names} that is there; a retry takes a new name");
                    items.iter_mut().for_each(|item| item.fail(Cause::new(CauseKind::Exists, why.as_str())));
                    return Ok(());
                }
            };
            let mut results = items.clone();
            let packed = self.write_shard(&mut results, &slots, Vec::new()).await;
            let packed = packed.inspect_err(|_| keep_failures(items, &results))?;
            if commit_shard(self.records, id, packed, &results, if_exists)? == Written::Stored {
                *items = results;
                for item in items.iter() {
                    if let Some(bytes) = item.size() {
                        self.listener.saved(&SavedFile::new(item.name.clone(), &item.url, bytes, Change::New));
                    }
                }
                return Ok(());
            }
            debug!(chunk = self.number, "another writer has taken the shard's name");
            attempt = ChunkTry::Resumed;
        }
        Err(Error::Service(format!("{store}/{} keeps changing", id.tar_name())))
    }

    /// Replaces a damaged shard by one with its `intact` samples, and with the items on the `damaged` lines of its
    /// report fetched again. `chunk_lines` gives each line of the report its line in the chunk.
    pub(crate) async fn repack_shard(
        &self,
        items: &mut [StoredItem],
        chunk_lines: &[usize],
        intact: Vec<Range<u64>>,
        damaged: &[usize],
    ) -> Result<()> {
        let id = self.records.shard(self.number);
        debug!(chunk = self.number, intact = intact.len(), damaged = damaged.len(), "repacking a shard");
        let slot = |line: usize| (line, chunk_lines[line]);
        let packed = if self.records.is_picture_set() {
            // Every sample is written anew to keep the order. A picture that is whole is copied, and not fetched.
            let slots = Vec::from_iter((0..items.len()).filter(|&line| items[line].size().is_some()).map(slot));
            self.write_shard(items, &slots, Vec::new()).await?
        } else {
            self.write_shard(items, &Vec::from_iter(damaged.iter().copied().map(slot)), intact).await?
        };

        // The shard's report has a line for every listed row, also for one that has since gone to a later shard.
        let mut listed = self.records.listed_items(&ChunkId::numbered(self.number))?;
        let current = BTreeMap::from_iter(chunk_lines.iter().zip(&*items));
        for (line, item) in listed.iter_mut().enumerate() {
            match current.get(&line) {
                Some(&current) => item.clone_from(current),
                None => item.fail(Cause::new(CauseKind::Abandoned, "it failed here, and was retried in a later shard")),
            }
        }
        commit_shard(self.records, id, packed, &listed, IfExists::Replace).map(drop)
    }

    /// Writes a shard. Each slot is an index into `items` and that item's line in the chunk.
    async fn write_shard(
        &self,
        items: &mut [StoredItem],
        slots: &[(usize, usize)],
        old_samples: Vec<Range<u64>>,
    ) -> Result<PackedShard> {
        let store = self.records.store.with_stop(self.stop).with_storage_class(self.options.storage_class.as_deref());
        // A shard that a dead run left unfinished would take up room beside this one.
        store.sweep(&self.owner());
        let mut writer = ShardWriter::create(&store, self.records.shard(self.number), &self.owner(), self.time)?;
        if let Some(extension) = &self.records.uniform_extension {
            writer.make_uniform(extension);
        }
        writer.copy_samples(old_samples)?;
        let packed = if self.records.is_picture_set() {
            self.write_pictures(&mut writer, items, slots).await?;
            writer.finish()?
        } else {
            self.write_files(writer, items, slots).await?
        };
        for &(index, line) in slots {
            items[index].metadata_crc32 = packed.metadata_crc32s.get(&line).copied();
        }
        Ok(packed)
    }

    /// Adds each file to the shard as it arrives.
    async fn write_files(
        &self,
        writer: ShardWriter,
        items: &mut [StoredItem],
        slots: &[(usize, usize)],
    ) -> Result<PackedShard> {
        let sink_slots = slots.iter().map(|&(index, line)| ShardSlot { line, item: items[index].clone() });
        let sink = Arc::new(ShardSink::new(writer, sink_slots.collect(), self.memory));
        let indexes = Vec::from_iter(slots.iter().map(|&(index, _)| index));
        let job = ChunkJob { builder: self.fetcher.downloader.job_into(sink.clone()), bucket: None };
        if let Err(error) = self.run_job(job, items, &indexes).await {
            sink.discard();
            return Err(error);
        }
        sink.finish()
    }
}
