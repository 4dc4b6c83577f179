//! The chunks and reports that lie beside the output. `docs/formats.md` describes them.
//!
//! A chunk's counts are in its files' names, so that a listing is enough to sum a run up. Two workers that finish one
//! chunk may leave two reports, of which every reader picks the same one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Entry, Error, Outcome, Output, Result};

const FORMAT: u64 = 1;
const MANIFEST: &str = ".haul/fleet/run.json";
const CHUNKS: &str = ".haul/fleet/chunks";
const UNFINISHED: &str = ".haul/fleet/submitting";
const ITEMS: &str = "items.jsonl";

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u64,
    #[serde(default)]
    shards: bool,
    #[serde(default)]
    stamp: u32,
}

/// What is known of everything that was submitted to one output.
#[derive(Clone)]
pub struct Records {
    pub(crate) output: Output,
    /// Whether the files are packed into shards.
    pub has_shards: bool,
    /// Tells these records from earlier ones in the same place.
    pub(crate) stamp: u32,
}

/// Counts of items.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tally {
    /// Those whose files are whole.
    pub done: u64,
    /// Those that failed.
    pub failed: u64,
    /// The size of the done ones.
    pub bytes: u64,
}

impl Tally {
    /// Counts one more.
    pub fn add(&mut self, outcome: &Outcome) {
        match outcome {
            Outcome::Done(bytes) => (self.done, self.bytes) = (self.done + 1, self.bytes + bytes),
            Outcome::Failed { .. } => self.failed += 1,
        }
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        *self =
            Self { done: self.done + other.done, failed: self.failed + other.failed, bytes: self.bytes + other.bytes };
    }
}

/// The sum of an output's records.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// The items of the finished chunks.
    pub ended: Tally,
    /// The items of the others.
    pub pending: u64,
    /// The lists whose submit has not come to its end.
    pub unread_lists: Vec<String>,
}

/// What the names of a chunk's files say.
#[derive(Default)]
pub(crate) struct Chunk {
    /// The report that counts: that of the latest round, and of those the best.
    pub(crate) report: Option<(u64, Tally)>,
    items: Option<u64>,
    /// The fingerprints of the queues that it was sent to.
    pub(crate) sent_to: Vec<String>,
    /// The repeated tries that were begun, less those that were handed back through no fault of the chunk.
    pub(crate) lost_tries: i64,
}

/// A short, fixed name for a queue or a list.
pub(crate) fn fingerprint(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..12].into()
}

/// A chunk's folder. Chunks of bad rows, which are never sent, have other names.
pub(crate) fn id_of(number: u64) -> String {
    format!("{number:09}")
}

fn report_name((round, Tally { done, failed, bytes }): (u64, Tally)) -> String {
    format!("report.{round}.{done}.{failed}.{bytes}.jsonl")
}

impl Chunk {
    fn note(&mut self, file: &str) -> Option<()> {
        match file.split('.').collect::<Vec<_>>()[..] {
            ["report", round, done, failed, bytes, "jsonl"] => {
                let tally =
                    Tally { done: done.parse().ok()?, failed: failed.parse().ok()?, bytes: bytes.parse().ok()? };
                self.report = self.report.max(Some((round.parse().ok()?, tally)));
            }
            ["sent", items, queue] => {
                self.items = items.parse().ok();
                self.sent_to.push(queue.into());
            }
            ["begun", _] => self.lost_tries += 1,
            ["returned", _] => self.lost_tries -= 1,
            _ => {}
        }
        Some(())
    }
}

impl Records {
    /// Opens an output's records, if anything has been submitted to it.
    pub fn open(output: &Output) -> Result<Option<Self>> {
        let Some(manifest) = output.read_all(MANIFEST)? else { return Ok(None) };
        match serde_json::from_slice(&manifest) {
            Ok(Manifest { format: FORMAT, shards, stamp }) => {
                Ok(Some(Self { output: output.clone(), has_shards: shards, stamp }))
            }
            Ok(_) => Err(Error::Setting(format!("the records in {output} are from a newer haul; upgrade this one"))),
            Err(_) => Err(Error::Damaged(format!("{output}/{MANIFEST} is damaged"))),
        }
    }

    pub(crate) fn create(output: &Output, shards: bool) -> Result<Self> {
        let stamp = fastrand::u32(..);
        let manifest = serde_json::to_vec(&Manifest { format: FORMAT, shards, stamp }).expect("a manifest is plain");
        output.write(MANIFEST, manifest, true)?;
        Ok(Self { output: output.clone(), has_shards: shards, stamp })
    }

    pub(crate) fn chunks(&self) -> Result<BTreeMap<String, Chunk>> {
        let mut chunks = BTreeMap::<String, Chunk>::new();
        self.output.list(CHUNKS, &mut |name| {
            name.split_once('/').and_then(|(id, file)| chunks.entry(id.into()).or_default().note(file));
        })?;
        Ok(chunks)
    }

    pub(crate) fn chunk(&self, id: &str) -> Result<Chunk> {
        let mut chunk = Chunk::default();
        self.output.list(&format!("{CHUNKS}/{id}"), &mut |file| _ = chunk.note(file))?;
        Ok(chunk)
    }

    /// A chunk's entries, with their outcomes if it has a report.
    pub(crate) fn entries(&self, id: &str, chunk: &Chunk) -> Result<Vec<Entry>> {
        let name = format!("{CHUNKS}/{id}/{}", chunk.report.map_or(ITEMS.into(), report_name));
        let lines = self.output.read_all(&name)?.ok_or_else(|| Error::Damaged(format!("{name} is missing")))?;
        Entry::parse_lines(&lines, &name)
    }

    /// Returns false if the chunk's number has been taken, unless it `replaces` that chunk.
    pub(crate) fn store_items(&self, id: &str, lines: Vec<u8>, replaces: bool) -> Result<bool> {
        self.output.write(&format!("{CHUNKS}/{id}/{ITEMS}"), lines, replaces)
    }

    /// Notes that a try has been `begun` or `returned`.
    pub(crate) fn store_try(&self, id: &str, step: &str, attempt: u32) -> Result<()> {
        self.output.write(&format!("{CHUNKS}/{id}/{step}.{attempt}"), Vec::new(), true).map(drop)
    }

    pub(crate) fn store_sent(&self, id: &str, items: u64, queue: &str) -> Result<()> {
        self.output.write(&format!("{CHUNKS}/{id}/sent.{items}.{queue}"), Vec::new(), true).map(drop)
    }

    /// A report of a later `round` takes the place of those before it.
    pub(crate) fn store_report(&self, id: &str, round: u64, entries: &[Entry]) -> Result<Tally> {
        let mut tally = Tally::default();
        entries.iter().flat_map(|entry| &entry.outcome).for_each(|outcome| tally.add(outcome));
        self.output.write(&format!("{CHUNKS}/{id}/{}", report_name((round, tally))), Entry::lines(entries), true)?;
        Ok(tally)
    }

    pub(crate) fn remove_chunk(&self, id: &str) -> Result<()> {
        self.output.remove_all(&format!("{CHUNKS}/{id}"))
    }

    pub(crate) fn set_submitting(&self, list: &str, is_submitting: bool) -> Result<()> {
        let name = format!("{UNFINISHED}/{}", fingerprint(list));
        if is_submitting { self.output.write(&name, list.into(), true).map(drop) } else { self.output.remove(&name) }
    }

    /// Counts the items.
    pub fn status(&self) -> Result<Status> {
        let (mut status, mut marks) = (Status::default(), Vec::new());
        self.output.list(UNFINISHED, &mut |name| marks.push(format!("{UNFINISHED}/{name}")))?;
        for mark in marks {
            status.unread_lists.extend(self.output.read_all(&mark)?.map(|list| String::from_utf8_lossy(&list).into()));
        }
        for (id, chunk) in self.chunks()? {
            match (chunk.report, chunk.items) {
                (Some((_, tally)), _) => status.ended += tally,
                (None, Some(items)) => status.pending += items,
                (None, None) => status.pending += self.entries(&id, &chunk)?.len() as u64,
            }
        }
        Ok(status)
    }

    /// All items, or those that failed, chunk by chunk.
    pub fn all(&self, only_failed: bool) -> Result<impl Iterator<Item = Result<Entry>>> {
        let is_wanted = move |chunk: &Chunk| !only_failed || chunk.report.is_some_and(|(_, tally)| tally.failed > 0);
        let chunks = self.chunks()?.into_iter().filter(move |(_, chunk)| is_wanted(chunk));
        Ok(chunks.flat_map(move |(id, chunk)| match self.entries(&id, &chunk) {
            Ok(entries) => entries.into_iter().filter(|entry| !only_failed || entry.has_failed()).map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }
}
