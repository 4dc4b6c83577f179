//! The chunks and reports that lie beside the output. `docs/formats.md` describes them.
//!
//! A chunk's counts are in its files' names, so that a listing is enough to sum a run up. Two workers that finish one
//! chunk may leave two reports, of which every reader picks the same one.

use std::collections::BTreeMap;
use std::fmt;

use haul_datasets::shard::ShardId;
use haul_datasets::{Error, FileLock, IfExists, ItemResult, Result, Store, StoredItem, Written};
use serde::{Deserialize, Serialize};

use crate::options::{Layout, ListOptions};

const FORMAT: u64 = 1;
/// Only an output with uniform shards has this format, so that a haul which cannot pack those leaves it alone.
const UNIFORM_FORMAT: u64 = 2;
const MANIFEST: &str = ".haul/fleet/run.json";
const LOCK: &str = ".haul/fleet/lock";
const CHUNKS: &str = ".haul/fleet/chunks";
const UNREAD_LISTS: &str = ".haul/fleet/submitting";
const ITEMS: &str = "items.jsonl";
const HEARTBEAT: &str = "heartbeat";
/// File names hold fingerprints of this many hex digits, so the number is part of the format.
const FINGERPRINT_DIGITS: usize = 12;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u64,
    #[serde(default)]
    shards: bool,
    #[serde(default)]
    stamp: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uniform_extension: Option<String>,
}

/// The sign of life of a worker that has outlasted its lease on a chunk.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    /// Differs each time.
    pub(crate) beat: u32,
    /// The next one comes within this many seconds.
    pub(crate) seconds: u64,
}

/// Counts of items that have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReportCounts {
    /// Those whose files are whole.
    pub done: u64,
    /// Those that failed.
    pub failed: u64,
    /// The size of the done ones.
    pub bytes: u64,
}

impl ReportCounts {
    pub(crate) fn of<'a>(items: impl IntoIterator<Item = &'a StoredItem>) -> Self {
        let mut counts = Self::default();
        for item in items {
            match item.result {
                Some(ItemResult::Done(bytes)) => {
                    counts.done += 1;
                    counts.bytes += bytes;
                }
                Some(ItemResult::Failed { .. }) => counts.failed += 1,
                None => {}
            }
        }
        counts
    }
}

impl std::ops::AddAssign for ReportCounts {
    fn add_assign(&mut self, other: Self) {
        self.done += other.done;
        self.failed += other.failed;
        self.bytes += other.bytes;
    }
}

impl std::ops::SubAssign for ReportCounts {
    fn sub_assign(&mut self, other: Self) {
        self.done -= other.done;
        self.failed -= other.failed;
        self.bytes -= other.bytes;
    }
}

/// The sum of an output's records.
#[derive(Clone, Debug, Default)]
pub struct RecordsStatus {
    /// The items of the finished chunks.
    pub ended: ReportCounts,
    /// Those of their failed items that still have an earlier file.
    pub failed_updates: u64,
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
}

/// A short, fixed name for a queue or a list.
pub(crate) fn fingerprint(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..FINGERPRINT_DIGITS].into()
}

/// The number that a text's [`fingerprint`] spells.
pub(crate) fn fingerprint_number(text: &str) -> u64 {
    let hash = blake3::hash(text.as_bytes());
    hash.as_bytes()[..FINGERPRINT_DIGITS / 2].iter().fold(0, |number, &byte| (number << u8::BITS) | u64::from(byte))
}

/// The name of a chunk's folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ChunkId(String);

impl ChunkId {
    pub(crate) fn numbered(number: u64) -> Self {
        Self(format!("{number:09}"))
    }

    /// The `index`th chunk of the rows of a list that cannot be fetched. Such a chunk has only a report.
    pub(crate) fn rejected(list: &str, index: u64) -> Self {
        Self(format!("bad-{}-{index:06}", fingerprint(list)))
    }

    pub(crate) fn number(&self) -> Option<u64> {
        self.0.parse().ok().filter(|&number| Self::numbered(number) == *self)
    }

    pub(crate) fn is_rejected_of(&self, list: &str) -> bool {
        self.0.starts_with(&format!("bad-{}-", fingerprint(list)))
    }

    /// The index of a chunk of `list`'s rejected rows.
    pub(crate) fn rejected_index(&self, list: &str) -> Option<u64> {
        self.0.strip_prefix(&format!("bad-{}-", fingerprint(list)))?.parse().ok()
    }

    /// Who owns the chunk's unfinished files.
    pub(crate) fn owner(&self) -> String {
        format!("chunk-{}", self.0)
    }

    fn folder(&self) -> String {
        format!("{CHUNKS}/{}", self.0)
    }

    fn file(&self, name: impl fmt::Display) -> String {
        format!("{}/{name}", self.folder())
    }
}

/// The name of a report. Of a chunk's reports the greatest counts: that of the latest round, and of those the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ReportName {
    pub(crate) round: u64,
    pub(crate) counts: ReportCounts,
}

impl fmt::Display for ReportName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ReportCounts { done, failed, bytes } = self.counts;
        write!(f, "report.{}.{done}.{failed}.{bytes}.jsonl", self.round)
    }
}

/// What the names of a chunk's files say.
#[derive(Clone, Default)]
pub(crate) struct ChunkFiles {
    pub(crate) report: Option<ReportName>,
    item_count: Option<u64>,
    /// The latest round in which failed items had an earlier file, and how many did.
    earlier_files: Option<(u64, u64)>,
    /// The fingerprints of the queues that it was sent to.
    pub(crate) sent_to: Vec<String>,
    /// The repeated tries that were begun, less those that were handed back through no fault of the chunk.
    pub(crate) lost_tries: i64,
    pub(crate) has_heartbeat: bool,
}

impl ChunkFiles {
    /// Names that are not understood are ignored.
    fn add(&mut self, file: &str) {
        match file.split('.').collect::<Vec<_>>()[..] {
            ["report", round, done, failed, bytes, "jsonl"] => {
                if let [Ok(round), Ok(done), Ok(failed), Ok(bytes)] = [round, done, failed, bytes].map(str::parse) {
                    let report = ReportName { round, counts: ReportCounts { done, failed, bytes } };
                    self.report = self.report.max(Some(report));
                }
            }
            ["sent", items, queue] => {
                self.item_count = items.parse().ok();
                self.sent_to.push(queue.into());
            }
            ["earlier", round, count] => {
                self.earlier_files = self.earlier_files.max(round.parse().ok().zip(count.parse().ok()));
            }
            ["begun", _] => self.lost_tries += 1,
            ["returned", _] => self.lost_tries -= 1,
            [HEARTBEAT] => self.has_heartbeat = true,
            _ => {}
        }
    }

    /// How many failed items of its report still have an earlier file.
    pub(crate) fn failed_updates(&self) -> u64 {
        match (self.earlier_files, self.report) {
            (Some((round, count)), Some(report)) if round == report.round => count.min(report.counts.failed),
            _ => 0,
        }
    }

    /// The round of a report that is to take the place of the present one.
    pub(crate) fn next_round(&self) -> u64 {
        self.report.map_or(0, |report| report.round + 1)
    }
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
}

impl ChunkRecords {
    /// Opens an output's records, if it has any.
    pub fn open(store: &Store) -> Result<Option<Self>> {
        let Some(manifest) = store.read_all(MANIFEST)? else { return Ok(None) };
        match serde_json::from_slice(&manifest) {
            Ok(Manifest { format: FORMAT | UNIFORM_FORMAT, shards, stamp, uniform_extension }) => {
                let layout = if shards { Layout::Shards } else { Layout::Files };
                Ok(Some(Self { store: store.clone(), layout, stamp, uniform_extension }))
            }
            Ok(_) => Err(Error::Setting(format!("the records in {store} are from a newer haul; upgrade this one"))),
            Err(_) => Err(Error::Damaged(format!("{store}/{MANIFEST} is damaged"))),
        }
    }

    pub(crate) fn has_uniform_shards(&self) -> bool {
        self.uniform_extension.is_some()
    }

    /// Starts an output's records. If another run has just done so, these are its records.
    pub(crate) fn create(store: &Store, list: &ListOptions) -> Result<Self> {
        let layout = list.layout;
        let stamp = fastrand::u32(..);
        let uniform_extension = list.uniform_extension.clone();
        let format = if uniform_extension.is_some() { UNIFORM_FORMAT } else { FORMAT };
        let manifest = Manifest { format, shards: layout == Layout::Shards, stamp, uniform_extension };
        match store.write(MANIFEST, serde_json::to_vec(&manifest).expect("a manifest is plain"), IfExists::Keep)? {
            Written::Stored => {
                Ok(Self { store: store.clone(), layout, stamp, uniform_extension: manifest.uniform_extension })
            }
            Written::NameTaken => {
                Self::open(store)?.ok_or_else(|| Error::Damaged(format!("{store}/{MANIFEST} cannot be read")))
            }
        }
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
        self.read_lines(&id.file(ITEMS))
    }

    /// A chunk's items, with their results if it has a report.
    pub(crate) fn current_items(&self, id: &ChunkId, files: &ChunkFiles) -> Result<Vec<StoredItem>> {
        match files.report {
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
        let earlier_files = items.iter().filter(|item| item.earlier_size.is_some()).count();
        if earlier_files > 0 {
            self.store.write_hint(&id.file(format_args!("earlier.{round}.{earlier_files}")))?;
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
            match (files.report, files.item_count) {
                (Some(report), _) => status.ended += report.counts,
                (None, Some(count)) => status.pending += count,
                (None, None) => status.pending += self.listed_items(&id)?.len() as u64,
            }
        }
        Ok(status)
    }

    /// The items, chunk by chunk.
    pub fn items(&self, selection: Selection) -> Result<impl Iterator<Item = Result<StoredItem>>> {
        let mut chunks = self.chunks()?;
        if selection == Selection::Failed {
            chunks.retain(|_, files| files.report.is_some_and(|report| report.counts.failed > 0));
        }
        let is_selected = move |item: &StoredItem| selection == Selection::All || item.has_failed();
        Ok(chunks.into_iter().flat_map(move |(id, files)| match self.current_items(&id, &files) {
            Ok(items) => items.into_iter().filter(is_selected).map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }
}
