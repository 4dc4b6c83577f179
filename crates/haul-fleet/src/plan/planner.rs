//! Decides which chunks a list needs: new ones for its new rows, and the unfinished ones that hold its other rows.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use haul_core::address::Address;
use haul_core::item::is_piped_list;
use haul_core::naming::usable_sources;
use haul_core::text::count;
use haul_datasets::{Error, NameTable, NamedRow, Relisted, Result, StopSignal, StoredItem};
use haul_engine::Item;
use haul_engine::internals::{CheckedItem, CheckedItems};
use tracing::debug;

use super::earlier::EarlierRuns;
use super::repeats::FirstRows;
use super::spool::{Spool, SpooledChunk};
use crate::observer::{Observer, PlanSummary};
use crate::options::{Layout, ListOptions};
use crate::records::{ChunkFiles, ChunkId, ChunkRecords, ReportCounts};

/// Rejected rows are stored in reports of this many, as large as a shard's.
const REJECTED_PER_CHUNK: usize = 10_000;
const CREDENTIALS_NOT_STORED: &str = "the list has logins or headers, which are not stored; give them with --netrc or a \
                                      settings file where the files are fetched";

/// A chunk that is to be fetched.
pub(crate) struct PlannedChunk {
    pub(crate) number: u64,
    pub(crate) group: u64,
    pub(crate) items: u64,
    /// Its items, which the sender must store. `None` for an earlier run's chunk.
    pub(crate) new_lines: Option<Vec<u8>>,
    /// Whether an earlier try may have left its files or its shard.
    pub(crate) is_resumed: bool,
    /// The fingerprints of the queues that it has been sent to before.
    pub(crate) sent_to: Vec<String>,
}

/// Takes chunks to where they are fetched.
pub(crate) trait ChunkSender {
    /// The group of an item. A chunk holds items of one group.
    fn group_of(&self, address: &Address, name: &str) -> u64;

    /// Whether an earlier run's unfinished chunk will be fetched without being sent again.
    fn is_queued(&self, files: &ChunkFiles) -> bool;

    /// Stores a chunk if it is new, and sends it. Both may wait until the [flush](Self::flush).
    fn send(&mut self, chunk: PlannedChunk, so_far: &PlanSummary) -> Result<()>;

    /// Stores and sends what is waiting.
    fn flush(&mut self) -> Result<()>;
}

/// What planning a list has left.
pub(crate) struct Plan {
    pub(crate) summary: PlanSummary,
    pub(crate) names: NameTable,
    /// What the lists that had rows are called.
    pub(crate) lists: BTreeSet<Arc<str>>,
    /// The chunks that were finished before, and hold items of this list.
    pub(crate) finished_chunks: Vec<u64>,
    /// Why the list could not be read to its end. The rows before that point have been planned.
    pub(crate) list_error: Option<Error>,
}

fn row_hash(row: &StoredItem) -> blake3::Hash {
    blake3::hash(&StoredItem::to_lines(std::slice::from_ref(row)))
}

/// What spreads a host's items over several groups. The rows of a picture set that share a URL must stay in one.
fn spread_by(item: &StoredItem) -> &str {
    if item.row_id.is_some() { &item.url } else { &item.name }
}

/// Plans one list. Every call blocks.
pub(crate) struct Planner<'a> {
    records: &'a ChunkRecords,
    list: &'a ListOptions,
    observer: &'a dyn Observer,
    stop: &'a StopSignal,
    /// What was there before this run.
    earlier_chunks: BTreeMap<ChunkId, ChunkFiles>,
    names: NameTable,
    first_rows: FirstRows,
    lists: BTreeSet<Arc<str>>,
    next_number: u64,
    /// The rejected rows that have not been stored yet, and the index of their report.
    rejected: Vec<StoredItem>,
    rejected_index: u64,
    /// If earlier reports under the list's label may be another list's: the hashes of the rows that this one had rejected.
    rejected_hashes: Option<HashSet<blake3::Hash>>,
    summary: PlanSummary,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(
        records: &'a ChunkRecords,
        earlier: EarlierRuns,
        list: &'a ListOptions,
        observer: &'a dyn Observer,
        stop: &'a StopSignal,
    ) -> Self {
        // Lists from a pipe share a label, so each adds its reports to those before it.
        let earlier_indexes = earlier.chunks.keys().filter_map(|id| id.rejected_index(&list.label));
        let last_kept_index = earlier_indexes.max().filter(|_| is_piped_list(&list.label));
        Self {
            records,
            list,
            observer,
            stop,
            next_number: earlier.chunks.keys().filter_map(ChunkId::number).max().map_or(0, |last| last + 1),
            earlier_chunks: earlier.chunks,
            names: earlier.names,
            first_rows: earlier.first_rows,
            lists: BTreeSet::new(),
            rejected: Vec::new(),
            rejected_index: last_kept_index.map_or(0, |last| last + 1),
            rejected_hashes: last_kept_index.map(|_| HashSet::new()),
            summary: PlanSummary { earlier: earlier.ended, ..PlanSummary::default() },
        }
    }

    /// Reads the list, and gives `sender` what the output does not have yet.
    pub(crate) fn run<E: Into<Box<dyn std::error::Error + Send + Sync>> + Send + 'static>(
        mut self,
        items: impl Iterator<Item = std::result::Result<Item, E>> + Send + 'static,
        sender: &mut dyn ChunkSender,
    ) -> Result<Plan> {
        self.records.mark_list_unread(&self.list.label)?;
        let mut spool = Spool::new(self.list.chunk_size);
        let mut list_error = None;
        for item in CheckedItems::start(items, self.names.naming()).map_err(haul_engine::Error::System)? {
            self.stop.check()?;
            match item {
                Ok(item) => self.add_row(item, &mut spool, sender)?,
                Err(error) => {
                    list_error = Some(haul_engine::Error::List(error.into()).into());
                    break;
                }
            }
        }
        self.stop.check()?;
        while let Some(chunk) = spool.take_remaining().map_err(Error::temporary_file)? {
            self.send_new(chunk, sender)?;
        }
        sender.flush()?;
        self.store_rejected()?;
        if self.names.changed_rows() > 0 {
            let rows = count(self.names.changed_rows(), "row");
            self.observer.warn(format!(
                "the set has {rows} of this list already, with the same URL and caption but other columns; \
                 those samples stay as they are"
            ));
        }
        // Only now that the new chunks are stored, so that a crash can leave an item twice but never lose it.
        self.remove_superseded()?;
        let finished_chunks = self.resume_relisted(sender)?;
        sender.flush()?;
        if list_error.is_none() {
            self.remove_stale_rejected()?;
            self.records.mark_list_read(&self.list.label)?;
        }
        Ok(Plan { summary: self.summary, names: self.names, lists: self.lists, finished_chunks, list_error })
    }

    fn add_row(&mut self, item: CheckedItem, spool: &mut Spool, sender: &mut dyn ChunkSender) -> Result<()> {
        if let Some(place) = item.item.place.as_ref().filter(|place| !self.lists.contains(&place.list)) {
            self.lists.insert(place.list.clone());
        }
        let had_stripped = self.names.has_stripped();
        let row = self.names.add_checked(item)?;
        if self.names.has_stripped() && !had_stripped {
            self.observer.warn(CREDENTIALS_NOT_STORED.into());
        }
        match row {
            NamedRow::New(mut item, address) => {
                let group = sender.group_of(&address, spread_by(&item));
                if self.records.is_picture_set() {
                    item.same_as = self.first_rows.add(group, &item).map_err(Error::temporary_file)?;
                }
                if let Some(chunk) = spool.add(group, &item).map_err(Error::temporary_file)? {
                    self.send_new(chunk, sender)?;
                }
            }
            NamedRow::Repeated(_) => self.summary.repeated += 1,
            NamedRow::Known(item) => {
                self.summary.known += 1;
                if self.names.has_accepted_failure(&item) {
                    self.summary.accepted += 1;
                    self.observer.failed(&item);
                }
            }
            NamedRow::Rejected(item) => {
                self.summary.rejected += 1;
                self.observer.failed(&item);
                if let Some(hashes) = &mut self.rejected_hashes {
                    hashes.insert(row_hash(&item));
                }
                self.rejected.push(item);
                if self.rejected.len() == REJECTED_PER_CHUNK {
                    self.store_rejected()?;
                }
            }
        }
        Ok(())
    }

    fn send_new(&mut self, chunk: SpooledChunk, sender: &mut dyn ChunkSender) -> Result<()> {
        let SpooledChunk { group, items, lines } = chunk;
        let number = self.next_number;
        self.next_number += 1;
        self.first_rows.end_chunk(group, number);
        self.summary.new_items += items;
        self.summary.chunks += 1;
        debug!(chunk = number, items, "cut a new chunk");
        // An item that replaces an earlier one may find that one's file. A new shard never finds another.
        let is_resumed = self.list.layout == Layout::Files && self.names.has_replaced();
        let chunk = PlannedChunk { number, group, items, new_lines: Some(lines), is_resumed, sent_to: Vec::new() };
        sender.send(chunk, &self.summary)
    }

    /// Goes through the earlier chunks that hold rows of this list. The unfinished ones get the list's present URLs,
    /// and are sent unless they are on the queue. Returns the finished ones.
    fn resume_relisted(&mut self, sender: &mut dyn ChunkSender) -> Result<Vec<u64>> {
        let mut finished = Vec::new();
        for &number in self.names.relisted_chunks() {
            self.stop.check()?;
            let id = ChunkId::numbered(number);
            let files = &self.earlier_chunks[&id];
            if files.report.is_some() {
                finished.push(number);
                continue;
            }
            let mut items = self.records.listed_items(&id)?;
            let mut has_new_urls = false;
            for item in &mut items {
                has_new_urls |= self.names.renew(item)? == Relisted::WithNewUrls;
            }
            if has_new_urls {
                debug!(chunk = number, "giving an unfinished chunk the list's new URLs");
                self.records.replace_items(&id, &items)?;
            }
            let Some(first) = items.first().filter(|_| !sender.is_queued(files)) else { continue };
            debug!(chunk = number, "resuming an unfinished chunk");
            let sources = usable_sources(&first.url, &first.mirrors);
            let chunk = PlannedChunk {
                number,
                group: sources.map_or(0, |sources| sender.group_of(&sources[0], spread_by(first))),
                items: items.len() as u64,
                new_lines: None,
                is_resumed: true,
                sent_to: files.sent_to.clone(),
            };
            self.summary.resumed_items += chunk.items;
            self.summary.chunks += 1;
            sender.send(chunk, &self.summary)?;
        }
        Ok(finished)
    }

    fn store_rejected(&mut self) -> Result<()> {
        if self.rejected.is_empty() {
            return Ok(());
        }
        let id = ChunkId::rejected(&self.list.label, self.rejected_index);
        self.rejected_index += 1;
        let round = self.earlier_chunks.remove(&id).map_or(0, |files| files.next_round());
        self.records.store_report(&id, round, &std::mem::take(&mut self.rejected)).map(drop)
    }

    /// Removes the reports of this list's rejected rows that this run has not written anew.
    fn remove_stale_rejected(&self) -> Result<()> {
        // A list that has an earlier run's item is a later state of the same list, and not just a namesake.
        let is_known = self.summary.known > 0 || self.names.has_replaced();
        for (id, files) in self.earlier_chunks.iter().filter(|(id, _)| id.is_rejected_of(&self.list.label)) {
            match &self.rejected_hashes {
                Some(hashes) if !is_known => self.remove_rejected_again(id, files, hashes)?,
                _ => self.records.remove_chunk(id)?,
            }
        }
        Ok(())
    }

    /// Takes the rows that this run has rejected too out of an earlier report, so that each is counted once.
    fn remove_rejected_again(&self, id: &ChunkId, files: &ChunkFiles, hashes: &HashSet<blake3::Hash>) -> Result<()> {
        let mut rows = self.records.current_items(id, files)?;
        let count_before = rows.len();
        rows.retain(|row| !hashes.contains(&row_hash(row)));
        if rows.is_empty() {
            self.records.remove_chunk(id)?;
        } else if rows.len() < count_before {
            self.records.store_report(id, files.next_round(), &rows)?;
        }
        Ok(())
    }

    /// Takes the items that are in later chunks now out of their old ones, so that each is counted once.
    fn remove_superseded(&mut self) -> Result<()> {
        for (id, files) in &mut self.earlier_chunks {
            // A shard's keys are its chunk's lines, and a worker's message counts them.
            let may_lose_lines =
                files.report.is_some() || (self.list.layout == Layout::Files && !files.is_with_workers());
            let Some(number) = id.number().filter(|_| may_lose_lines) else { continue };
            let lines = self.names.superseded_lines(number);
            if lines.is_empty() {
                continue;
            }
            self.stop.check()?;
            debug!(chunk = number, items = lines.len(), "taking retried items out of their old report");
            let mut kept = Vec::new();
            for (line, item) in (0..).zip(self.records.current_items(id, files)?) {
                if lines.binary_search(&line).is_ok() {
                    self.summary.earlier -= ReportCounts::of([&item]);
                } else {
                    kept.push(item);
                }
            }
            self.records.store_items(id, files, &kept)?;
        }
        Ok(())
    }
}
