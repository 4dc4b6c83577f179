//! Reads the files or shards of finished chunks again, and compares them with their reports.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use haul_core::checksum::Checksum;
use haul_core::text::grouped;
use haul_datasets::shard::{self, ShardSample};
use haul_datasets::{Error, Result, Store, StoredItem};
use haul_engine::internals::{compare, read_checksums};

use crate::observer::Observer;
use crate::options::Layout;
use crate::parallel::map_in_parallel;
use crate::records::{ChunkFiles, ChunkId, ChunkRecords, ReportName};

/// What [`verify`] has found out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// A done item's file is as it was stored.
    Whole {
        /// Its size.
        size: u64,
        /// Whether its length is all that could be compared.
        is_length_only: bool,
    },
    /// A done item's file is damaged or missing.
    Damaged {
        /// Its name.
        name: String,
        /// The size that it should have.
        size: u64,
        /// What is wrong, unless a [`Finding::DamagedShard`] has said that.
        why: Option<String>,
    },
    /// A shard or its report is missing, or is not laid out as it was written.
    DamagedShard {
        /// The name of its file.
        name: String,
        /// What is wrong.
        why: String,
    },
}

/// A chunk that needs a [repair](crate::repair).
#[derive(Clone, Debug)]
pub struct ChunkDamage {
    pub(crate) number: u64,
    pub(crate) report: Option<ReportName>,
    /// The lines of the damaged items in that report.
    pub(crate) lines: Vec<usize>,
}

/// What is wrong with one chunk.
#[derive(Default)]
pub(crate) struct ChunkCheck {
    findings: Vec<Finding>,
    /// The lines of the damaged items in its report.
    pub(crate) damaged: Vec<usize>,
    /// For a shard: the line in the chunk of each line of the report.
    pub(crate) chunk_lines: Vec<usize>,
    /// For a shard: where its whole samples are.
    pub(crate) intact: Vec<Range<u64>>,
}

impl ChunkCheck {
    pub(crate) fn needs_repair(&self) -> bool {
        self.findings.iter().any(|finding| !matches!(finding, Finding::Whole { .. }))
    }

    fn add_whole(&mut self, item: &StoredItem) {
        let is_length_only = item.crc32.is_none() && item.checksum.is_none();
        self.findings.push(Finding::Whole { size: item.stored_size().unwrap_or_default(), is_length_only });
    }

    fn add_damaged(&mut self, line: usize, item: &StoredItem, why: Option<String>) {
        self.findings.push(Finding::Damaged {
            name: item.name.clone(),
            size: item.stored_size().unwrap_or_default(),
            why,
        });
        self.damaged.push(line);
    }

    fn add_damaged_shard(&mut self, name: String, why: &str) {
        self.findings.push(Finding::DamagedShard { name, why: why.into() });
    }
}

/// Checks every item's file by its size, its CRC-32 and its list's checksum, as far as those are known. This blocks.
pub fn verify(
    records: &ChunkRecords,
    observer: Arc<dyn Observer>,
    mut found: impl FnMut(Finding),
) -> Result<Vec<ChunkDamage>> {
    let store = records.store.with_warnings(Arc::new(move |warning| observer.warn(warning)));
    let records = &records.through(store);
    let mut damage = Vec::new();
    for (id, files) in records.chunks()? {
        let Some(number) = id.number().filter(|_| has_files(&files)) else { continue };
        let check = check_chunk(records, number, &records.current_items(&id, &files)?)?;
        if check.needs_repair() {
            damage.push(ChunkDamage { number, report: files.report, lines: check.damaged });
        }
        check.findings.into_iter().for_each(&mut found);
    }
    Ok(damage)
}

fn has_files(files: &ChunkFiles) -> bool {
    files.report.is_some_and(|report| report.counts.done > 0) || files.failed_updates() > 0
}

/// Checks the `items` of a chunk's report.
pub(crate) fn check_chunk(records: &ChunkRecords, number: u64, items: &[StoredItem]) -> Result<ChunkCheck> {
    let without_checksums;
    // A list's checksum is that of a picture as it came, so only the CRC-32 speaks for what was saved.
    let items = if records.pictures.is_some() {
        without_checksums = Vec::from_iter(items.iter().map(|item| StoredItem { checksum: None, ..item.clone() }));
        &without_checksums
    } else {
        items
    };
    match records.layout {
        Layout::Files => check_files(&records.store, items),
        Layout::Shards => check_shard(records, number, items),
    }
}

fn listed_checksum(item: &StoredItem) -> Option<Checksum> {
    item.checksum.as_deref()?.parse().ok()
}

fn size_damage(item: &StoredItem, size: u64) -> Option<String> {
    let expected = item.stored_size().filter(|&expected| expected != size)?;
    Some(format!("the file has {} bytes, and should have {}", grouped(size), grouped(expected)))
}

fn content_damage(item: &StoredItem, crc32: u32, checksum: Option<&Checksum>) -> Option<String> {
    if let (Some(found), Some(expected)) = (checksum, listed_checksum(item))
        && let Err(cause) = compare(found, &expected, "the list")
    {
        return Some(cause.to_string());
    }
    if item.crc32.is_some_and(|expected| expected != crc32) {
        return Some("the file's bytes have changed since it was fetched".into());
    }
    None
}

fn file_damage(store: &Store, item: &StoredItem) -> Result<Option<String>> {
    let read = || {
        let Some(file) = store.read(&item.name)? else { return Ok(Some("the file is missing".into())) };
        let size_damage = size_damage(item, file.size);
        let algorithms = Vec::from_iter(listed_checksum(item).map(|checksum| checksum.algorithm()));
        if size_damage.is_some() || (item.crc32.is_none() && algorithms.is_empty()) {
            return Ok(size_damage);
        }
        let found = read_checksums(file.reader, &algorithms, &AtomicBool::new(false)).map_err(Error::from_io)?;
        Ok(content_damage(item, found.crc32, found.checksums.first()))
    };
    match read() {
        // A disk's error is damage to this file. A bucket's says nothing about the object.
        Err(Error::Local(why)) => Ok(Some(why)),
        result => result,
    }
}

/// Whether an item should have a file. That of an archived one may be gone, once it has had its command.
fn needs_file(store: &Store, item: &StoredItem) -> Result<bool> {
    let may_be_taken_away = item.is_archived && item.command.is_none();
    Ok(item.stored_size().is_some() && (!may_be_taken_away || store.exists(&item.name)?))
}

fn check_files(store: &Store, items: &[StoredItem]) -> Result<ChunkCheck> {
    let verdict =
        |item: &StoredItem| if needs_file(store, item)? { file_damage(store, item).map(Some) } else { Ok(None) };
    let mut check = ChunkCheck::default();
    for (line, verdict) in map_in_parallel(items, verdict)?.into_iter().enumerate() {
        match verdict {
            None => {}
            Some(None) => check.add_whole(&items[line]),
            Some(why) => check.add_damaged(line, &items[line], why),
        }
    }
    Ok(check)
}

fn sample_damage(item: &StoredItem, sample: &ShardSample) -> Option<String> {
    let file_damage =
        size_damage(item, sample.size).or_else(|| content_damage(item, sample.crc32, sample.checksum.as_ref()));
    let has_same_metadata = sample.name.as_ref() == Some(&item.name)
        && item.metadata_crc32.is_none_or(|expected| expected == sample.metadata_crc32);
    if file_damage.is_none() && !(has_same_metadata && sample.has_clean_padding) {
        return Some("the sample has changed since it was packed".into());
    }
    file_damage
}

fn check_shard(records: &ChunkRecords, number: u64, items: &[StoredItem]) -> Result<ChunkCheck> {
    let id = records.shard(number);
    let listed = records.listed_items(&ChunkId::numbered(number))?;
    let lines_by_name = BTreeMap::from_iter(listed.iter().enumerate().map(|(line, item)| (item.name_in_chunk(), line)));
    let mut check = ChunkCheck::default();
    for item in items {
        let unlisted = || Error::Damaged(format!("the report of chunk {number} has an item that the chunk has not"));
        check.chunk_lines.push(*lines_by_name.get(item.name_in_chunk()).ok_or_else(unlisted)?);
    }

    let with_checksums = if records.is_picture_set() { &[] } else { &listed[..] };
    let algorithm_of = |line: usize| Some(listed_checksum(with_checksums.get(line)?)?.algorithm());
    let scan = shard::scan(&records.store, id, &listed, &algorithm_of)?;
    let shard_damage = scan.as_ref().map_or(Some("the shard is missing"), |scan| scan.damage);
    if let Some(why) = shard_damage {
        check.add_damaged_shard(id.tar_name(), why);
    }
    let mut samples = scan.unwrap_or_default().samples;
    for (line, item) in items.iter().enumerate().filter(|(_, item)| item.size().is_some()) {
        let damage = match samples.remove(&check.chunk_lines[line]) {
            Some(sample) => match sample_damage(item, &sample) {
                None => {
                    check.intact.push(sample.span);
                    check.add_whole(item);
                    continue;
                }
                why => why,
            },
            None if shard_damage.is_some() => None,
            None => Some("the sample is missing or cannot be read".into()),
        };
        check.add_damaged(line, item, damage.map(|why| format!("in {}, {why}", id.tar_name())));
    }
    if !samples.is_empty() {
        check.add_damaged_shard(id.tar_name(), "the shard has samples that its records do not");
    }
    match records.store.read_all(&id.report_name())? {
        None => check.add_damaged_shard(id.report_name(), "the shard's report is missing"),
        Some(report) if json_lines(&report) != Some(listed.len()) => {
            check.add_damaged_shard(id.report_name(), "the shard's report does not have a line of JSON for each row");
        }
        Some(_) => {}
    }
    Ok(check)
}

/// The number of JSON values in `text`, if it holds nothing else.
fn json_lines(text: &[u8]) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<serde::de::IgnoredAny>();
    values.try_fold(0, |count, value| value.ok().map(|_| count + 1))
}
