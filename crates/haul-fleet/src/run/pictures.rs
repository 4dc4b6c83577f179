//! Gets the pictures for a shard of a picture set, each URL once, and writes a sample for every row in the list's order.
//!
//! A row that repeats a URL of an earlier chunk copies the picture from that chunk's shard. If that cannot be done, it
//! fetches the picture again, so that no chunk ever fails for another's sake.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use haul_datasets::shard::{HeldPicture, PictureSink, ShardWriter};
use haul_datasets::{Error, ItemResult, Result, StoredItem};
use haul_engine::Cause;
use parking_lot::Mutex;
use tracing::debug;

use super::runner::{ChunkJob, ChunkRunner};
use crate::parallel::map_in_parallel;
use crate::records::{ChunkRecords, IndexedRow};

/// A picture is in memory while it is copied, so larger ones are copied one at a time. Chosen, not measured.
const LARGEST_COPIED_IN_PARALLEL: u64 = 4 << 20;
const MIXED_FORMATS: &str = "the pictures have several formats, so the samples have different fields; for a loader that \
                             needs the same ones, such as Hugging Face's, pack them with --image-format jpg";

/// The first row with a URL. It stands for the download that all rows with that URL share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FirstRow {
    chunk: u64,
    line: usize,
}

/// A row that is to become a sample.
struct SampleSlot {
    /// Its index among the items.
    index: usize,
    /// Its line in the chunk.
    line: usize,
    first_row: FirstRow,
}

type Download = std::result::Result<HeldPicture, Cause>;

/// The pictures of one shard, as they are gathered.
struct ShardPictures<'a> {
    runner: &'a ChunkRunner<'a>,
    /// The runner's records, whose requests end when it is stopped.
    records: ChunkRecords,
    sink: PictureSink,
    slots: Vec<SampleSlot>,
    downloads: BTreeMap<FirstRow, Download>,
    large_copy: Mutex<()>,
}

impl Drop for ShardPictures<'_> {
    fn drop(&mut self) {
        self.sink.discard();
    }
}

/// A store that is away or refuses to be read only costs a download. `None` stands for that.
fn unless_unreadable<T>(read: Result<Option<T>>) -> Result<Option<T>> {
    match read {
        Err(error) if !error.is_cancelled() => {
            debug!(%error, "cannot read a stored picture, so it is fetched again");
            Ok(None)
        }
        read => read,
    }
}

impl ChunkRunner<'_> {
    /// Gives `writer` a sample for each of the `slots` that has a picture, and each slot's item its result. A slot is an
    /// index into `items` and that item's line in the chunk.
    pub(super) async fn write_pictures(
        &self,
        writer: &mut ShardWriter,
        items: &mut [StoredItem],
        slots: &[(usize, usize)],
    ) -> Result<()> {
        let slot = |&(index, line): &(usize, usize)| {
            let first_row = match items[index].same_as {
                Some(earlier) => FirstRow { chunk: earlier.chunk.unwrap_or(self.number), line: earlier.line },
                None => FirstRow { chunk: self.number, line },
            };
            SampleSlot { index, line, first_row }
        };
        let records = self.records.through(self.records.store.with_stop(self.stop));
        let mut pictures = ShardPictures {
            runner: self,
            sink: PictureSink::new(&records.store, &self.owner(), self.memory),
            records,
            slots: slots.iter().map(slot).collect(),
            downloads: BTreeMap::new(),
            large_copy: Mutex::default(),
        };
        pictures.copy_own(items)?;
        pictures.fetch(items, |first_row| first_row.chunk == self.number).await?;
        self.listener.set_demand(0);
        pictures.copy_from_earlier_chunks().await?;
        pictures.fetch(items, |_| true).await?;
        pictures.write(writer, items)
    }
}

impl ShardPictures<'_> {
    /// For each download that is still needed, the index of the first item that needs it.
    fn missing(&self) -> BTreeMap<FirstRow, usize> {
        let mut missing = BTreeMap::new();
        for slot in self.slots.iter().filter(|slot| !self.downloads.contains_key(&slot.first_row)) {
            missing.entry(slot.first_row).or_insert(slot.index);
        }
        missing
    }

    /// Copies the picture of `row` from its shard, if it is still whole there.
    fn copy(&self, row: &IndexedRow) -> Result<Option<HeldPicture>> {
        self.runner.stop.check()?;
        let (&ItemResult::Done(size), Some(picture), Some(crc32)) = (&row.outcome, &row.picture, row.crc32) else {
            return Ok(None);
        };
        let _alone = if size > LARGEST_COPIED_IN_PARALLEL { Some(self.large_copy.lock()) } else { None };
        let tar = self.records.shard(picture.chunk).tar_name();
        match unless_unreadable(self.records.store.read_range(&tar, picture.offset..picture.offset + size))? {
            Some(bytes) => self.sink.add_copy(picture, &bytes, crc32),
            None => Ok(None),
        }
    }

    /// Takes the whole pictures out of a shard that is being repaired.
    fn copy_own(&mut self, items: &[StoredItem]) -> Result<()> {
        let stored = Vec::from_iter(
            self.slots.iter().filter_map(|slot| Some((slot.first_row, IndexedRow::of(&items[slot.index], None)?))),
        );
        let copies = map_in_parallel(&stored, |(_, row)| self.copy(row))?;
        for ((first_row, _), copy) in stored.into_iter().zip(copies) {
            self.downloads.extend(copy.map(|picture| (first_row, Ok(picture))));
        }
        Ok(())
    }

    /// What has come of a download in an earlier chunk, if that is known and still holds.
    fn earlier_download(&self, first_row: FirstRow) -> Result<Option<Download>> {
        let Some(row) = unless_unreadable(self.records.indexed_row(first_row.chunk, first_row.line))? else {
            return Ok(None);
        };
        match row.outcome.cause() {
            // A URL that failed in an earlier run gets another try.
            Some(cause) => Ok(Some(Err(cause)).filter(|_| row.run == self.records.run)),
            None => Ok(self.copy(&row)?.map(Ok)),
        }
    }

    async fn copy_from_earlier_chunks(&mut self) -> Result<()> {
        // A chunk waits only for lower numbers, so no two wait for each other.
        let first_rows = Vec::from_iter(self.missing().into_keys().filter(|row| row.chunk < self.runner.number));
        // A worker has nothing to wait for: the rows of a URL are in one group, whose chunks run one after another.
        if let Some(running) = self.runner.mode.running_chunks {
            let chunks = BTreeSet::from_iter(first_rows.iter().map(|row| row.chunk));
            running.wait_for(&chunks).await;
        }
        self.runner.stop.check()?;
        let downloads = map_in_parallel(&first_rows, |&first_row| self.earlier_download(first_row))?;
        for (first_row, download) in first_rows.into_iter().zip(downloads) {
            self.downloads.extend(download.map(|download| (first_row, download)));
        }
        Ok(())
    }

    /// Runs a job for those of the missing downloads that are `wanted`.
    async fn fetch(&mut self, items: &mut [StoredItem], wanted: impl Fn(&FirstRow) -> bool) -> Result<()> {
        let (first_rows, indexes): (Vec<_>, Vec<_>) = self.missing().into_iter().filter(|(row, _)| wanted(row)).unzip();
        if indexes.is_empty() {
            return Ok(());
        }
        let builder = self.runner.fetcher.downloader.job_into(Arc::new(self.sink.clone()));
        self.runner.run_job(ChunkJob { builder, bucket: None }, items, &indexes).await?;
        let mut fetched = self.sink.take_fetched()?;
        for (position, (first_row, index)) in first_rows.into_iter().zip(indexes).enumerate() {
            let download = items[index].cause().map(Err).or_else(|| fetched.remove(&position).map(Ok));
            self.downloads.extend(download.map(|download| (first_row, download)));
        }
        Ok(())
    }

    fn write(&self, writer: &mut ShardWriter, items: &mut [StoredItem]) -> Result<()> {
        for slot in &self.slots {
            self.runner.stop.check()?;
            let item = &mut items[slot.index];
            match self.downloads.get(&slot.first_row) {
                Some(Ok(picture)) => {
                    if item.size().is_none() {
                        item.saved_in = self.records.run;
                    }
                    self.sink.write_sample(writer, slot.line, item, picture)?;
                }
                Some(Err(cause)) => item.fail(cause.clone()),
                None => return Err(Error::Local("a row has ended with neither a picture nor a cause".into())),
            }
        }
        let pictures = items.iter().filter_map(|item| item.picture.as_ref());
        let extensions = BTreeSet::from_iter(pictures.map(|picture| &picture.extension));
        if extensions.len() > 1 {
            self.runner.listener.warn_once(MIXED_FORMATS);
        }
        Ok(())
    }
}
