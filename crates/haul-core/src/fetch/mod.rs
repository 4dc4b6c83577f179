//! One item's way from its first request to its last byte.
//!
//! A [`Fetch`] asks for turns with tickets. Each ticket that the scheduler grants becomes a lane: one request, whose
//! head, body and end are handed back in. Small and big files take the same way; a small one needs one lane.

mod ending;
mod reply;
mod source;
#[cfg(test)]
mod tests;
mod tickets;
mod watch;

use std::ops::Range;
use std::time::{Duration, Instant};

pub use ending::Feedback;
pub use reply::Verdict;
use source::Source;
pub use tickets::{Request, Ticket};

use crate::address::Address;
use crate::cause::{Cause, CauseKind};
use crate::checksum::Checksum;
use crate::ranges::{LaneId, RangePlan, Take, UNKNOWN_LENGTH};
use crate::retry::Failure;
use crate::split::Split;
use crate::version::Version;

/// What the user has set for an item.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// Retries after a passing failure, counted since the last progress.
    pub retries: u32,
    /// How long a server may be silent.
    pub timeout: Duration,
    /// The most connections for one file.
    pub most_lanes: u32,
    /// Whether the length alone shows that two replies hold the same file.
    pub assume_unchanged: bool,
    /// Whether a checksum will prove the result.
    pub has_checksum: bool,
    /// Whether bytes leave in order as they come, and so can never be taken back.
    pub in_order: bool,
    /// The largest file allowed.
    pub max_size: Option<u64>,
}

/// How a fetch ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every byte has been received.
    Complete,
    /// The file that is already there stays.
    Kept,
    /// The item has failed.
    Failed(Cause),
}

/// Bytes that an earlier run left.
#[derive(Clone, Debug)]
pub struct Resumed {
    /// The version that they belong to. It must have a length.
    pub version: Version,
    /// The source that gave them, if it is still among the item's.
    pub source: Option<usize>,
    /// The digest that the server offered.
    pub offered: Option<Checksum>,
    /// Sorted and disjoint.
    pub done: Vec<Range<u64>>,
}

/// The version of the file that is being received.
#[derive(Debug)]
pub struct Content {
    /// What the first reply said of it.
    pub version: Version,
    /// The source of that reply.
    pub source: Option<usize>,
    /// The digest that the server offered.
    pub offered: Option<Checksum>,
    plan: RangePlan,
    split: Split,
    /// Whether parts were joined on anything less than one source's strong validator within this run.
    is_doubtful: bool,
}

impl Content {
    /// Bytes received so far.
    pub fn received(&self) -> u64 {
        self.plan.received()
    }
}

#[derive(Debug)]
struct Lane {
    id: LaneId,
    source: usize,
    /// The source's route at the time of the request.
    route: u32,
    /// The first byte asked for.
    from: u64,
    sent: Instant,
    heard: Instant,
    is_reading: bool,
    is_held: bool,
    /// Set when its end is decided here, and not by its connection.
    ending: Option<Ending>,
}

#[derive(Debug)]
enum Ending {
    /// It is no longer needed, which is nobody's fault.
    Dropped,
    /// The server answered with something other than the file, such as a redirect.
    Answered,
    /// It redirected to its own host, which says nothing of whether that host can serve.
    PassedOn,
    Failed(Failure),
}

/// The state of one item's download.
#[derive(Debug)]
pub struct Fetch {
    rules: Rules,
    sources: Vec<Source>,
    lanes: Vec<Lane>,
    serial: u32,
    content: Option<Box<Content>>,
    /// The version of bytes that were thrown away, whose length still holds for its ETag.
    last_version: Option<Box<Version>>,
    /// The version on disk, which need not be fetched again.
    have: Option<Box<Version>>,
    /// The most bytes ever held at once. Only passing it counts as progress, since a restart loses bytes.
    best: u64,
    changes: u32,
    /// After a wrong checksum: one source at a time, joined only under its own validator.
    is_strict: bool,
    /// Whether the ticket that keeps the fetch alive is in a queue.
    is_queued: bool,
    was_held: bool,
    forbidden_for_load: bool,
    aborts: Vec<LaneId>,
    outcome: Option<Outcome>,
}

impl Fetch {
    /// A fetch of one file from `sources`, of which there must be one at least, best first.
    pub fn new(rules: Rules, sources: impl IntoIterator<Item = Address>) -> Self {
        Self {
            rules,
            sources: sources.into_iter().map(Source::new).collect(),
            lanes: Vec::new(),
            serial: 0,
            content: None,
            last_version: None,
            have: None,
            best: 0,
            changes: 0,
            is_strict: false,
            is_queued: false,
            was_held: false,
            forbidden_for_load: false,
            aborts: Vec::new(),
            outcome: None,
        }
    }

    /// Asks for the file only if it is no longer `version`.
    pub fn unless_still(&mut self, version: Version) {
        self.have = Some(Box::new(version));
    }

    /// Goes on from bytes that an earlier run left.
    pub fn resume(&mut self, now: Instant, resumed: Resumed) {
        self.begin(now, resumed.version, resumed.source, resumed.offered, &resumed.done);
        self.best = self.received();
        if let Some(content) = &mut self.content {
            content.is_doubtful = true;
            self.outcome = (content.plan.left() == 0).then_some(Outcome::Complete);
        }
    }

    fn begin(
        &mut self,
        now: Instant,
        version: Version,
        source: Option<usize>,
        offered: Option<Checksum>,
        done: &[Range<u64>],
    ) {
        self.last_version = None;
        let plan = RangePlan::new(version.length.unwrap_or(UNKNOWN_LENGTH), done);
        let split = Split::new(now, plan.received(), self.rules.most_lanes);
        self.content = Some(Box::new(Content { version, source, offered, plan, split, is_doubtful: false }));
    }

    /// The version that is being received, once a reply has shown it.
    pub fn content(&self) -> Option<&Content> {
        self.content.as_deref()
    }

    /// The URLs of the sources, as they were listed.
    pub fn sources(&self) -> impl Iterator<Item = &Address> {
        self.sources.iter().map(|source| &source.listed)
    }

    fn received(&self) -> u64 {
        self.content().map_or(0, Content::received)
    }

    /// Whether the same length is enough to join two replies.
    fn trusts_length(&self) -> bool {
        !self.is_strict && (self.is_hashed() || self.rules.assume_unchanged)
    }

    /// Whether a checksum, the list's or the server's, will prove the file.
    fn is_hashed(&self) -> bool {
        self.rules.has_checksum || self.content().is_some_and(|content| content.offered.is_some())
    }

    /// Whether the bytes received so far could be joined with those of another reply.
    pub fn can_join(&self) -> bool {
        self.content().is_some_and(|content| {
            let is_provable = content.version.is_provable() && self.changes < reply::CHANGES_BEFORE_ONE_STREAM;
            content.version.length.is_some() && (is_provable || self.trusts_length())
        })
    }

    /// Says what to do with the next `count` bytes of a lane's reply.
    pub fn handle_data(&mut self, now: Instant, id: LaneId, count: usize) -> Take {
        let lane = self.lanes.iter_mut().find(|lane| lane.id == id && lane.ending.is_none());
        let (Some(lane), Some(content)) = (lane, &mut self.content) else { return Take::default() };
        lane.heard = now;
        if content.plan.would_overrun(id, count) {
            self.handle_overrun(id);
            return Take::default();
        }
        let take = content.plan.handle_bytes(id, count);
        match self.rules.max_size {
            Some(most) if content.plan.received() > most => {
                self.finish(Outcome::Failed(too_large(most)));
                Take::default()
            }
            _ => take,
        }
    }

    /// Notes that a lane waits, or has stopped waiting, for something on this side.
    pub fn handle_held(&mut self, now: Instant, id: LaneId, is_held: bool) {
        self.was_held = true;
        if let Some(lane) = self.lanes.iter_mut().find(|lane| lane.id == id) {
            (lane.is_held, lane.heard) = (is_held, now);
        }
    }

    /// Ends the fetch, as soon as its lanes have ended.
    pub fn finish(&mut self, outcome: Outcome) {
        self.outcome.get_or_insert(outcome);
        self.abort_where(|_| true, || Ending::Dropped);
    }

    /// Whether `bytes` or more are missing, and another request could take over from this lane.
    pub fn can_ask_again(&self, id: LaneId, bytes: u64) -> bool {
        self.content().is_some_and(|content| content.plan.left() >= bytes)
            && self.lanes.iter().any(|lane| lane.id == id && self.may_add(lane.source))
    }

    /// Ends a lane through nobody's fault, so that another takes its place.
    pub fn drop_lane(&mut self, id: LaneId) {
        self.abort_where(|lane| lane.id == id, || Ending::Dropped);
    }

    /// Ends all lanes without an outcome, because the run is stopping.
    pub fn interrupt(&mut self) {
        self.abort_where(|_| true, || Ending::Dropped);
    }

    fn abort_where(&mut self, is_chosen: impl Fn(&Lane) -> bool, ending: impl Fn() -> Ending) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.ending.is_none() && is_chosen(lane)) {
            lane.ending = Some(ending());
            self.aborts.push(lane.id);
        }
    }

    /// A lane whose request should be broken off. It must still be ended with [`handle_end`](Self::handle_end).
    pub fn poll_abort(&mut self) -> Option<LaneId> {
        self.aborts.pop()
    }

    /// Whether the item got through after a 403, which shows that its host refuses load with that status.
    pub fn poll_forbidden_for_load(&mut self) -> bool {
        std::mem::take(&mut self.forbidden_for_load)
    }

    /// Whether no lane is running.
    pub fn is_idle(&self) -> bool {
        self.lanes.is_empty()
    }

    /// Whether the outcome is decided.
    pub fn is_over(&self) -> bool {
        self.outcome.is_some()
    }

    /// How the fetch ended, once its lanes have.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.outcome.as_ref().filter(|_| self.lanes.is_empty())
    }
}

fn too_large(most: u64) -> Cause {
    Cause::new(
        CauseKind::TooLarge,
        format!("the file is larger than the limit of {} bytes", crate::text::grouped(most)),
    )
}
