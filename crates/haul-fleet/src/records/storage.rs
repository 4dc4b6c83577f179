//! Reads and writes an output's records.

use std::collections::BTreeMap;

use haul_datasets::shard::ShardId;
use haul_datasets::{Error, FileLock, IfExists, PictureOptions, Result, Store, StoredItem, Written};
use serde::{Deserialize, Serialize};

use super::file_names::{
    ArrivalMark, CHUNKS, ChunkFiles, ChunkId, HEARTBEAT, NO_QUEUE, ReportCounts, ReportName, Tally, fingerprint,
};
use crate::options::{Layout, ListOptions};

const FORMAT: u64 = 1;
/// Only an output with uniform shards has this format, so that a haul which cannot pack those leaves it alone.
const UNIFORM_FORMAT: u64 = 2;
/// Only an output that was run with `--exec` or `--archive` has this format. An older haul would drop the commands that
/// are due, and would take archived objects for damage.
const ARRIVALS_FORMAT: u64 = 3;
/// Only an output of pictures has this format. An older haul would add files to it as they came.
const PICTURES_FORMAT: u64 = 4;
const LAST_RUN: &str = ".haul/fleet/last-run";
const MANIFEST: &str = ".haul/fleet/run.json";
const LOCK: &str = ".haul/fleet/lock";
const UNREAD_LISTS: &str = ".haul/fleet/submitting";
const ITEMS: &str = "items.jsonl";

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u64,
    #[serde(default)]
    shards: bool,
    #[serde(default)]
    stamp: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uniform_extension: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pictures: Option<PictureOptions>,
}

/// The sign of life of a worker that has outlasted its lease on a chunk.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    /// Differs each time.
    pub(crate) beat: u32,
    /// The next one comes within this many seconds.
    pub(crate) seconds: u64,
}

/// The sum of an output's records.
#[derive(Clone, Debug, Default)]
pub struct RecordsStatus {
    /// The items of the finished chunks.
    pub ended: ReportCounts,
    /// Those of their failed items that still have an earlier file.
    pub failed_updates: u64,
    /// Those of their done items whose command has failed.
    pub failed_commands: u64,
    /// Their files for which a command has yet to succeed.
    pub commands_due: u64,
    /// Their items whose files may have been taken away.
    pub archived: u64,
    /// The items of the others.
    pub pending: u64,
    /// The lists that have not been read to their end.
    pub unread_lists: Vec<String>,
}

/// Which items to list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    /// Every item.
    All,
    /// Those that failed.
    Failed,
    /// Those whose files the last run saved.
    Changed,
}

/// What is known of everything that was listed for one output. Every call blocks.
#[derive(Clone)]
pub struct ChunkRecords {
    pub(crate) store: Store,
    /// What the output holds.
    pub layout: Layout,
    /// Tells these records from earlier ones in the same place.
    pub(crate) stamp: u32,
    /// See [`ListOptions::uniform_extension`].
    pub(crate) uniform_extension: Option<String>,
    /// See [`ListOptions::pictures`].
    pub pictures: Option<PictureOptions>,
    format: u64,
    /// The run that the files which are saved now belong to.
    pub(crate) run: Option<u32>,
}

impl ChunkRecords {
    fn of_manifest(store: &Store, manifest: Manifest) -> Self {
        let Manifest { format, shards, stamp, uniform_extension, pictures } = manifest;
        let layout = if shards { Layout::Shards } else { Layout::Files };
        Self { store: store.clone(), layout, stamp, uniform_extension, pictures, format, run: None }
    }

    /// The same records, reached through another handle of their store.
    pub(crate) fn through(&self, store: Store) -> Self {
        Self { store, ..self.clone() }
    }

    fn store_manifest(&self, if_exists: IfExists) -> Result<Written> {
        let manifest = Manifest {
            format: self.format,
            shards: self.layout == Layout::Shards,
            stamp: self.stamp,
            uniform_extension: self.uniform_extension.clone(),
            pictures: self.pictures,
        };
        self.store.write(MANIFEST, serde_json::to_vec(&manifest).expect("a manifest is plain"), if_exists)
    }

    /// Opens an output's records, if it has any.
    pub fn open(store: &Store) -> Result<Option<Self>> {
        let Some(manifest) = store.read_all(MANIFEST)? else { return Ok(None) };
        match serde_json::from_slice(&manifest) {
            Ok(manifest @ Manifest { format: FORMAT..=PICTURES_FORMAT, .. }) => {
                Ok(Some(Self::of_manifest(store, manifest)))
            }
            Ok(_) => Err(Error::Setting(format!("the records in {store} are from a newer haul; upgrade this one"))),
            Err(_) => Err(Error::Damaged(format!("{store}/{MANIFEST} is damaged"))),
        }
    }

    /// Whether the output holds shards of pictures, in which every row is a sample.
    pub fn is_picture_set(&self) -> bool {
        self.layout == Layout::Shards && self.pictures.is_some()
    }

    /// Whether every sample has the same fields, and no shard is empty.
    pub(crate) fn has_uniform_shards(&self) -> bool {
        self.uniform_extension.is_some() || self.is_picture_set()
    }

    /// The records that an output would start with. Nothing is stored.
    pub(crate) fn unstored(store: &Store, list: &ListOptions) -> Self {
        let format = match (list.pictures, &list.uniform_extension) {
            (Some(_), _) => PICTURES_FORMAT,
            (None, Some(_)) => UNIFORM_FORMAT,
            (None, None) => FORMAT,
        };
        let manifest = Manifest {
            format,
            shards: list.layout == Layout::Shards,
            stamp: fastrand::u32(..),
            uniform_extension: list.uniform_extension.clone(),
            pictures: list.pictures,
        };
        Self::of_manifest(store, manifest)
    }

    /// Starts an output's records. If another run has just done so, these are its records.
    pub(crate) fn create(store: &Store, list: &ListOptions) -> Result<Self> {
        let records = Self::unstored(store, list);
        match records.store_manifest(IfExists::Keep)? {
            Written::Stored => Ok(records),
            Written::NameTaken => {
                Self::open(store)?.ok_or_else(|| Error::Damaged(format!("{store}/{MANIFEST} cannot be read")))
            }
        }
    }

    /// Raises the format to one in which items may wait for a command, or be archived.
    pub(crate) fn raise_format_for_arrivals(&mut self) -> Result<()> {
        if self.format < ARRIVALS_FORMAT {
            self.format = ARRIVALS_FORMAT;
            self.store_manifest(IfExists::Replace)?;
        }
        Ok(())
    }

    /// Notes the options of a run whose filters let more pictures through than the earlier ones did.
    pub(crate) fn record_pictures(&mut self, pictures: Option<PictureOptions>) -> Result<()> {
        if self.pictures != pictures {
            self.pictures = pictures;
            self.store_manifest(IfExists::Replace)?;
        }
        Ok(())
    }

    /// Makes the caller the output's last run.
    pub(crate) fn begin_run(&mut self) -> Result<()> {
        let run = fastrand::u32(..);
        self.run = Some(run);
        self.store.write(LAST_RUN, run.to_string().into(), IfExists::Replace).map(drop)
    }

    /// The `get` or `submit` that began last. Records of the first release name none.
    pub(crate) fn last_run(&self) -> Result<Option<u32>> {
        Ok(self.store.read_all(LAST_RUN)?.and_then(|text| serde_json::from_slice(&text).ok()))
    }

    /// Takes the lock that lets one run at a time add chunks to a folder, unless another has it.
    pub(crate) fn try_lock(store: &Store) -> Result<Option<FileLock>> {
        store.try_lock(LOCK)
    }

    pub(crate) fn shard(&self, number: u64) -> ShardId {
        ShardId { number, stamp: self.stamp }
    }

    pub(crate) fn chunks(&self) -> Result<BTreeMap<ChunkId, ChunkFiles>> {
        let mut chunks = BTreeMap::<ChunkId, ChunkFiles>::new();
        self.store.list(CHUNKS, &mut |name| {
            if let Some((id, file)) = name.split_once('/') {
                chunks.entry(ChunkId(id.into())).or_default().add(file);
            }
        })?;
        Ok(chunks)
    }

    pub(crate) fn chunk(&self, id: &ChunkId) -> Result<ChunkFiles> {
        let mut files = ChunkFiles::default();
        self.store.list(&id.folder(), &mut |file| files.add(file))?;
        Ok(files)
    }

    /// Makes sure that what another run has stored for a chunk survives a power cut.
    pub(crate) fn sync_chunk(&self, id: &ChunkId) -> Result<()> {
        self.store.sync_names(&id.folder())
    }

    fn read_lines(&self, name: &str) -> Result<Vec<StoredItem>> {
        let lines = self.store.read_all(name)?.ok_or_else(|| Error::Damaged(format!("{name} is missing")))?;
        StoredItem::parse_lines(&lines, name)
    }

    /// A chunk's items as they were listed. Unlike a report's, their lines never move.
    pub(crate) fn listed_items(&self, id: &ChunkId) -> Result<Vec<StoredItem>> {
        let mut items = self.read_lines(&id.file(ITEMS))?;
        // A row is stored before its chunk has a number, so only one that is retried has brought a key.
        if let Some(number) = id.number().filter(|_| self.is_picture_set()) {
            for (line, item) in items.iter_mut().enumerate() {
                item.key.get_or_insert_with(|| self.shard(number).key(line));
            }
        }
        Ok(items)
    }

    /// A chunk's items, with their results if it has a report.
    pub(crate) fn current_items(&self, id: &ChunkId, files: &ChunkFiles) -> Result<Vec<StoredItem>> {
        match files.report {
            Some(report) if report.counts == ReportCounts::default() => Ok(Vec::new()),
            Some(report) => self.read_lines(&id.file(report)),
            None => self.listed_items(id),
        }
    }

    /// Stores a new chunk. If another run has taken its number for other items, this run knows too little to go on.
    pub(crate) fn store_new_chunk(&self, id: &ChunkId, lines: &[u8]) -> Result<()> {
        let name = id.file(ITEMS);
        let written = self.store.write(&name, lines.into(), IfExists::Keep)?;
        if written == Written::NameTaken && self.store.read_all(&name)?.as_deref() != Some(lines) {
            return Err(Error::Setting(format!("another run is writing to {}; run this one after it", self.store)));
        }
        Ok(())
    }

    pub(crate) fn replace_items(&self, id: &ChunkId, items: &[StoredItem]) -> Result<()> {
        self.store.write(&id.file(ITEMS), StoredItem::to_lines(items), IfExists::Replace).map(drop)
    }

    /// Stores a chunk's changed items in place of its [current](Self::current_items) ones, and brings `files` up to date.
    ///
    /// A chunk that has lost all its items keeps an empty report. So its number is never given out again, and neither a
    /// late message nor a late worker's report brings its items back.
    pub(crate) fn store_items(&self, id: &ChunkId, files: &mut ChunkFiles, items: &[StoredItem]) -> Result<()> {
        if files.report.is_some() || items.is_empty() {
            self.store_report(id, files.next_round(), items)?;
        } else {
            if let Some(count) = files.item_count.filter(|&count| count != items.len() as u64) {
                self.store.remove(&id.file(format_args!("sent.{count}.{NO_QUEUE}")))?;
            }
            self.replace_items(id, items)?;
        }
        *files = self.chunk(id)?;
        Ok(())
    }

    pub(crate) fn store_arrival_mark(&self, id: &ChunkId, mark: &ArrivalMark) -> Result<()> {
        self.store.write(&id.file(mark), Vec::new(), IfExists::Replace).map(drop)
    }

    /// When a mark was stored, by the store's clock.
    pub(crate) fn arrival_mark_time(&self, id: &ChunkId, mark: &ArrivalMark) -> Result<Option<i64>> {
        Ok(self.store.read(&id.file(mark))?.map(|file| file.modified))
    }

    pub(crate) fn remove_arrival_mark(&self, id: &ChunkId, mark: &ArrivalMark) -> Result<()> {
        self.store.remove(&id.file(mark))
    }

    /// Notes that a repeated try has begun. It counts against the chunk until it is returned.
    pub(crate) fn mark_try_begun(&self, id: &ChunkId, try_id: u32) -> Result<()> {
        self.store.write_hint(&id.file(format_args!("begun.{try_id}")))
    }

    pub(crate) fn mark_try_returned(&self, id: &ChunkId, try_id: u32) -> Result<()> {
        self.store.write_hint(&id.file(format_args!("returned.{try_id}")))
    }

    pub(crate) fn store_heartbeat(&self, id: &ChunkId, heartbeat: Heartbeat) -> Result<()> {
        let json = serde_json::to_vec(&heartbeat).expect("a heartbeat is numbers");
        self.store.write(&id.file(HEARTBEAT), json, IfExists::Replace).map(drop)
    }

    /// A chunk's latest heartbeat. One that cannot be read counts as none.
    pub(crate) fn heartbeat(&self, id: &ChunkId) -> Result<Option<Heartbeat>> {
        Ok(self.store.read_all(&id.file(HEARTBEAT))?.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// Notes how many items a chunk has, and the fingerprint of the queue that has it.
    pub(crate) fn mark_sent(&self, id: &ChunkId, items: u64, queue: &str) -> Result<()> {
        self.store.write_hint(&id.file(format_args!("sent.{items}.{queue}")))
    }

    /// A report of a later `round` takes the place of those before it.
    pub(crate) fn store_report(&self, id: &ChunkId, round: u64, items: &[StoredItem]) -> Result<ReportName> {
        let report = ReportName { round, counts: ReportCounts::of(items) };
        for tally in Tally::ALL {
            let count = items.iter().filter(|item| tally.includes(item)).count();
            if count > 0 {
                self.store.write_hint(&id.file(format_args!("{}.{round}.{count}", tally.file_name())))?;
            }
        }
        self.store.write(&id.file(report), StoredItem::to_lines(items), IfExists::Replace)?;
        Ok(report)
    }

    pub(crate) fn remove_chunk(&self, id: &ChunkId) -> Result<()> {
        self.store.remove_all(&id.folder())
    }

    pub(crate) fn mark_list_unread(&self, list: &str) -> Result<()> {
        self.store.write(&format!("{UNREAD_LISTS}/{}", fingerprint(list)), list.into(), IfExists::Replace).map(drop)
    }

    pub(crate) fn mark_list_read(&self, list: &str) -> Result<()> {
        self.store.remove(&format!("{UNREAD_LISTS}/{}", fingerprint(list)))
    }

    pub(crate) fn mark_all_lists_read(&self) -> Result<()> {
        self.store.remove_all(UNREAD_LISTS)
    }

    /// Counts the items.
    pub fn status(&self) -> Result<RecordsStatus> {
        let mut status = RecordsStatus::default();
        let mut marks = Vec::new();
        self.store.list(UNREAD_LISTS, &mut |name| marks.push(format!("{UNREAD_LISTS}/{name}")))?;
        for mark in marks {
            if let Some(list) = self.store.read_all(&mark)? {
                status.unread_lists.push(String::from_utf8_lossy(&list).into());
            }
        }
        for (id, files) in self.chunks()? {
            status.failed_updates += files.failed_updates();
            status.failed_commands += files.failed_commands();
            status.commands_due += files.count(Tally::CommandsDue);
            status.archived += files.count(Tally::Archived);
            match (files.report, files.item_count) {
                (Some(report), _) => status.ended += report.counts,
                (None, Some(count)) => status.pending += count,
                (None, None) => status.pending += self.listed_items(&id)?.len() as u64,
            }
        }
        Ok(status)
    }

    /// The items, chunk by chunk. One whose command has failed is a failed item here.
    pub fn items(&self, selection: Selection) -> Result<impl Iterator<Item = Result<StoredItem>>> {
        let mut chunks = self.chunks()?;
        if selection == Selection::Failed {
            chunks.retain(|_, files| files.has_failures());
        }
        let last_run = if selection == Selection::Changed { self.last_run()? } else { None };
        let is_selected = move |item: &StoredItem| match selection {
            Selection::All => true,
            Selection::Failed => item.has_failed(),
            Selection::Changed => last_run.is_some() && item.saved_in == last_run,
        };
        Ok(chunks.into_iter().flat_map(move |(id, files)| match self.current_items(&id, &files) {
            Ok(items) => items.into_iter().map(StoredItem::with_command_failure).filter(is_selected).map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }
}
