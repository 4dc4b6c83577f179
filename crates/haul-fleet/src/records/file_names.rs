//! What the names of a chunk's files say.
//!
//! A chunk's counts are in its files' names, so that a listing is enough to sum a run up. Two workers that finish one
//! chunk may leave two reports, of which every reader picks the same one.

use std::collections::BTreeMap;
use std::fmt;

use haul_datasets::{ItemResult, StoredItem};

pub(super) const CHUNKS: &str = ".haul/fleet/chunks";
pub(super) const HEARTBEAT: &str = "heartbeat";
/// Stands where a submitted chunk has the fingerprint of its queue.
pub(crate) const NO_QUEUE: &str = "local";
/// File names hold fingerprints of this many hex digits, so the number is part of the format.
const FINGERPRINT_DIGITS: usize = 12;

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

/// A kind of item that a report's name does not count. An empty file beside the report does, if there are any.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tally {
    FailedUpdates,
    CommandsDue,
    FailedCommands,
    Archived,
}

impl Tally {
    pub(super) const ALL: [Self; 4] = [Self::FailedUpdates, Self::CommandsDue, Self::FailedCommands, Self::Archived];

    pub(super) fn file_name(self) -> &'static str {
        match self {
            Self::FailedUpdates => "earlier",
            Self::CommandsDue => "due",
            Self::FailedCommands => "failed-commands",
            Self::Archived => "archived",
        }
    }

    pub(super) fn includes(self, item: &StoredItem) -> bool {
        match self {
            Self::FailedUpdates => item.earlier_size.is_some(),
            Self::CommandsDue => item.command.is_some(),
            Self::FailedCommands => item.command_failure().is_some(),
            Self::Archived => item.is_archived,
        }
    }
}

/// Says that a run with a command is saving a chunk's objects, which the chunk's records may not know of yet.
#[derive(Clone)]
pub(crate) struct ArrivalMark {
    pub(crate) run: u32,
    pub(crate) command_key: String,
}

impl fmt::Display for ArrivalMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "arriving.{}.{}", self.run, self.command_key)
    }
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
pub(crate) struct ChunkId(pub(super) String);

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

    pub(super) fn folder(&self) -> String {
        format!("{CHUNKS}/{}", self.0)
    }

    pub(super) fn file(&self, name: impl fmt::Display) -> String {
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
    pub(super) item_count: Option<u64>,
    /// By round. A tally is stored before its report, so a crash can leave one whose round has no report.
    tallies: BTreeMap<(u64, Tally), u64>,
    pub(crate) arrival_marks: Vec<ArrivalMark>,
    /// The fingerprints of the queues that it was sent to.
    pub(crate) sent_to: Vec<String>,
    /// The repeated tries that were begun, less those that were handed back through no fault of the chunk.
    pub(crate) lost_tries: i64,
    pub(crate) has_heartbeat: bool,
}

impl ChunkFiles {
    /// Names that are not understood are ignored.
    pub(super) fn add(&mut self, file: &str) {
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
            ["arriving", run, key] => {
                self.arrival_marks.extend(run.parse().map(|run| ArrivalMark { run, command_key: key.into() }));
            }
            [name, round, count] => {
                let tally = Tally::ALL.into_iter().find(|tally| tally.file_name() == name);
                if let (Some(tally), Ok(round), Ok(count)) = (tally, round.parse(), count.parse()) {
                    let highest = self.tallies.entry((round, tally)).or_insert(count);
                    *highest = count.max(*highest);
                }
            }
            ["begun", _] => self.lost_tries += 1,
            ["returned", _] => self.lost_tries -= 1,
            [HEARTBEAT] => self.has_heartbeat = true,
            _ => {}
        }
    }

    /// How many failed items of its report still have an earlier file.
    pub(crate) fn failed_updates(&self) -> u64 {
        self.count(Tally::FailedUpdates).min(self.report.map_or(0, |report| report.counts.failed))
    }

    pub(super) fn failed_commands(&self) -> u64 {
        self.count(Tally::FailedCommands).min(self.report.map_or(0, |report| report.counts.done))
    }

    /// How many such items its report has. If several workers have tried the chunk, it may have fewer.
    pub(crate) fn count(&self, tally: Tally) -> u64 {
        self.report.and_then(|report| self.tallies.get(&(report.round, tally))).copied().unwrap_or(0)
    }

    /// Whether an item of its report, or an item's command, has failed.
    pub(crate) fn has_failures(&self) -> bool {
        self.report.is_some_and(|report| report.counts.failed > 0) || self.failed_commands() > 0
    }

    /// Whether it is unfinished and was sent to a queue, so that a worker may be at it.
    pub(crate) fn is_with_workers(&self) -> bool {
        self.report.is_none() && self.sent_to.iter().any(|queue| queue != NO_QUEUE)
    }

    /// The round of a report that is to take the place of the present one. No tally that a crash has left is of it.
    pub(crate) fn next_round(&self) -> u64 {
        let reported = self.report.map(|report| report.round);
        let tallied = self.tallies.keys().next_back().map(|&(round, _)| round);
        reported.max(tallied).map_or(0, |round| round + 1)
    }
}
