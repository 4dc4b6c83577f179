//! The gaps of a file and the ranges of its requests. The numbers here were chosen, not measured.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::assigned::AssignedRange;
use super::finish::{Flow, seconds_together};
use crate::latency::{LatencyBound, smoothed};
use crate::request::RequestId;

/// The length of a file whose end shows only when it comes.
pub const UNKNOWN_LENGTH: u64 = u64::MAX;
/// How far past the first missing byte a range of an in-order download may start. About that much is held in memory.
pub const LOOKAHEAD: u64 = 32 << 20;

/// An in-order download has room for this many segments for each connection within [`LOOKAHEAD`].
const SEGMENTS_PER_CONNECTION: u64 = 2;
const SMALLEST_SEGMENT: u64 = 256 << 10;
const LARGEST_SEGMENT: u64 = 4 << 20;
/// About how many bytes a core hashes in a second.
const HASH_RATE: f64 = 1e9;
/// A round of requests costs at least this long, however near the server is.
const SHORTEST_ROUND_COST: Duration = Duration::from_millis(20);

/// No request is sent for less than this, except to fill a gap or to relieve a slow one.
const SMALLEST_SHARE: u64 = 64 << 10;
/// A request takes all of a gap that is at most this many times its share, which saves a request for the rest.
const LARGEST_GAP_IN_SHARES: f64 = 1.25;
/// A range is cut only if that has it done this much sooner,
const LEAST_GAIN: Duration = Duration::from_millis(15);
/// and by this share of the latency.
const LEAST_GAIN_IN_LATENCIES: f64 = 0.25;
/// A wait counts as at most this many latencies, so that one slow connection does not pass for a far server.
const LONGEST_WAIT_IN_LATENCIES: u32 = 2;

/// A request's rate is measured over at least this long,
const MEASURED_TIME: LatencyBound = LatencyBound { at_least: Duration::from_millis(400), latencies: 4 };
/// and over the time in which a typical request brings this many bytes,
const MEASURED_BYTES: f64 = 256.0 * 1024.0;
/// unless that takes more than this many seconds.
const LONGEST_FOR_BYTES: f64 = 10.0;
/// Keeps the rate of a finished request finite.
const SHORTEST_REQUEST: Duration = Duration::from_millis(10);
/// A request is slow if it runs at under this share of the typical rate.
const SLOW_SHARE: f64 = 0.25;

/// What to do with a piece of a reply's body.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PiecePlacement {
    /// The part of the piece that belongs in the file.
    pub keep: Range<usize>,
    /// Where in the file it goes.
    pub offset: u64,
    /// Whether to read on.
    pub more: bool,
}

/// Where to cut a request's range, to give the rest to a new request.
struct RangeCut {
    request: usize,
    at: u64,
}

/// When some connections would finish together, and the bytes that a new one among them would bring.
struct SharedFinish {
    seconds: f64,
    new_share: u64,
}

/// The ranges of one version of one file.
#[derive(Debug)]
pub(crate) struct RangePlan {
    length: u64,
    received: u64,
    /// In order, and never touching.
    gaps: Vec<Range<u64>>,
    requests: Vec<AssignedRange>,
    /// The most that a request takes at a time, if the requests are to stay near each other.
    segment: Option<u64>,
    /// How far past the first missing byte a segment may start.
    lookahead: u64,
    /// The rate of the last request that finished its range.
    finished_rate: f64,
    /// What a request is expected to bring in a second while none has been measured.
    expected_rate: f64,
    latency: Duration,
    lowest_latency: Option<Duration>,
}

impl RangePlan {
    /// A plan for a file of `length` bytes, of which the sorted, disjoint ranges in `done` are there.
    pub(crate) fn new(length: u64, done: &[Range<u64>]) -> Self {
        let mut gaps = Vec::new();
        let mut next = 0;
        for range in done {
            if next < range.start {
                gaps.push(next..range.start);
            }
            next = range.end;
        }
        if next < length {
            gaps.push(next..length);
        }
        Self {
            length,
            received: done.iter().map(|range| range.end - range.start).sum(),
            gaps,
            requests: Vec::with_capacity(1),
            segment: None,
            lookahead: u64::MAX,
            finished_rate: 0.0,
            expected_rate: 0.0,
            latency: Duration::ZERO,
            lowest_latency: None,
        }
    }

    pub(crate) fn received(&self) -> u64 {
        self.received
    }

    /// Bytes still missing.
    pub(crate) fn left(&self) -> u64 {
        self.length - self.received
    }

    /// The shortest wait for a reply so far, which a link that is full has not drawn out.
    pub(crate) fn lowest_latency(&self) -> Duration {
        self.lowest_latency.unwrap_or_default()
    }

    /// Notes how long a request waited for its reply.
    pub(crate) fn handle_latency(&mut self, waited: Duration) {
        self.lowest_latency = Some(self.lowest_latency.map_or(waited, |lowest| lowest.min(waited)));
        let counted = waited.min(self.latency * LONGEST_WAIT_IN_LATENCIES);
        self.latency = if self.latency.is_zero() { waited } else { smoothed(self.latency, counted) };
    }

    /// Notes how many bytes a second to expect of a request while none has been measured.
    pub(crate) fn expect_rate(&mut self, rate: f64) {
        self.expected_rate = rate;
    }

    /// Keeps a download on so many connections within [`LOOKAHEAD`] of its first missing byte.
    pub(crate) fn keep_in_order(&mut self, connections: u32) {
        let segment = LOOKAHEAD / (SEGMENTS_PER_CONNECTION * u64::from(connections));
        self.segment = Some(segment.clamp(SMALLEST_SEGMENT, LARGEST_SEGMENT));
        self.lookahead = LOOKAHEAD;
    }

    /// Has the connections go through the file in rounds, so that hashing can follow them. Each round costs a request's
    /// latency, and the last is hashed only after the download. The sum is least where the two are equal.
    pub(crate) fn keep_near_hashing(&mut self, connections: u32) {
        let seconds_to_hash = self.length as f64 / HASH_RATE;
        let seconds_per_round = self.latency.max(SHORTEST_ROUND_COST).as_secs_f64();
        let rounds = (seconds_to_hash / seconds_per_round).sqrt() as u64;
        self.segment =
            if connections > 1 && rounds > 1 { Some(self.length / (rounds * u64::from(connections))) } else { None };
    }

    pub(crate) fn first_missing(&self) -> u64 {
        let in_requests = self.requests.iter().filter(|request| request.left() > 0).map(|request| request.todo.start);
        let in_gaps = self.gaps.first().map(|gap| gap.start);
        in_requests.chain(in_gaps).min().unwrap_or(self.length)
    }

    /// How much of `range` a request may have now.
    fn allowed(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let Some(segment) = self.segment else { return Some(range.clone()) };
        if range.start >= self.first_missing().saturating_add(self.lookahead) {
            return None;
        }
        Some(range.start..range.end.min(range.start + segment))
    }

    fn first_allowed_gap(&self) -> Option<Range<u64>> {
        self.allowed(self.gaps.first()?)
    }

    /// The median rate of the requests that are moving.
    fn median_rate(&self) -> Option<f64> {
        let known = self.requests.iter().filter_map(|request| request.rate);
        let mut rates: Vec<f64> = known.filter(|&rate| rate > 0.0).collect();
        rates.sort_by(f64::total_cmp);
        rates.get(rates.len() / 2).copied()
    }

    /// What to expect of a request that is sent now.
    fn new_flow(&self) -> Flow {
        let unmeasured = if self.finished_rate > 0.0 { self.finished_rate } else { self.expected_rate };
        // Near the end, the few requests that are left may be the slow ones.
        let typical = self.median_rate().map_or(unmeasured, |median| median.max(self.finished_rate));
        Flow { starts_in: self.latency.as_secs_f64(), rate: typical.max(1.0), assigned: u64::MAX }
    }

    /// How `flows`, of which one is a new request's, would best share `bytes`.
    fn plan_together(&self, flows: &[Flow], bytes: u64) -> SharedFinish {
        let latency = self.latency.as_secs_f64();
        let seconds = seconds_together(flows, bytes, latency);
        SharedFinish { seconds, new_share: bytes.min(self.new_flow().bytes_within(seconds, latency).round() as u64) }
    }

    /// How many bytes a new request should take, so that it ends with all the others. `coming` has the latencies after
    /// which further connections will receive.
    fn share(&self, now: Instant, coming: impl Iterator<Item = u32>) -> u64 {
        let mut coming = coming.peekable();
        if self.requests.is_empty() && coming.peek().is_none() {
            return u64::MAX;
        }
        let new = self.new_flow();
        let running = self.requests.iter().map(|request| request.flow(now, new));
        let later = coming.map(|latencies| Flow { starts_in: new.starts_in * f64::from(latencies), ..new });
        let flows: Vec<Flow> = running.chain([new]).chain(later).collect();
        self.plan_together(&flows, self.left()).new_share.max(SMALLEST_SHARE)
    }

    /// Where to cut the range that will finish last, if a new request for up to `share` bytes of its end would pay.
    fn best_cut(&self, now: Instant, share: u64) -> Option<RangeCut> {
        let new = self.new_flow();
        let seconds_left = |request: &AssignedRange| request.flow(now, new).seconds_for(request.left());
        let unfinished = self.requests.iter().enumerate().filter(|(_, request)| request.left() > 0);
        let (index, slowest) = unfinished.max_by(|(_, a), (_, b)| seconds_left(a).total_cmp(&seconds_left(b)))?;

        let SharedFinish { seconds: seconds_with_help, new_share: taken } =
            self.plan_together(&[slowest.flow(now, new), new], slowest.left());
        let least_gain = LEAST_GAIN.max(self.latency.mul_f64(LEAST_GAIN_IN_LATENCIES)).as_secs_f64();
        let is_straggler = seconds_with_help < seconds_left(slowest) * SLOW_SHARE;
        if seconds_left(slowest) - seconds_with_help < least_gain || (taken < SMALLEST_SHARE && !is_straggler) {
            return None;
        }
        let kept = match self.segment {
            Some(segment) => segment.min(slowest.left() - taken),
            None => slowest.left() - taken.min(share),
        };
        let rest = self.allowed(&(slowest.todo.start + kept..slowest.todo.end))?;
        Some(RangeCut { request: index, at: rest.start })
    }

    /// Whether another request would get a range.
    pub(crate) fn has_work(&self, now: Instant) -> bool {
        self.first_allowed_gap().is_some() || self.best_cut(now, u64::MAX).is_some()
    }

    /// Gives a new request its share of the first gap, or else of the range that will finish last. `coming` has, for each
    /// further connection that the file can count on, the latencies after which it will receive.
    pub(crate) fn assign(
        &mut self,
        now: Instant,
        id: RequestId,
        coming: impl Iterator<Item = u32>,
    ) -> Option<Range<u64>> {
        let share = self.share(now, coming);
        // A request with more than two segments holds bytes that are needed before any gap's.
        let has_oversized_range =
            self.segment.is_some_and(|segment| self.requests.iter().any(|request| request.left() > 2 * segment));
        if (self.first_allowed_gap().is_none() || has_oversized_range)
            && let Some(cut) = self.best_cut(now, share)
        {
            let todo = &mut self.requests[cut.request].todo;
            let rest = cut.at..todo.end;
            todo.end = cut.at;
            self.add_gap(rest);
        }
        let mut todo = self.first_allowed_gap()?;
        if (todo.end - todo.start) as f64 > share as f64 * LARGEST_GAP_IN_SHARES {
            todo.end = todo.start + share;
        }
        self.shrink_gap(0, todo.end);
        self.requests.push(AssignedRange::new(now, id, todo.clone()));
        Some(todo)
    }

    /// Takes away the start of a gap, up to `end`.
    fn shrink_gap(&mut self, index: usize, end: u64) {
        self.gaps[index].start = end;
        if self.gaps[index].is_empty() {
            self.gaps.remove(index);
        }
    }

    fn add_gap(&mut self, mut gap: Range<u64>) {
        if gap.is_empty() {
            return;
        }
        let index = self.gaps.partition_point(|other| other.start < gap.start);
        if self.gaps.get(index).is_some_and(|next| next.start == gap.end) {
            gap.end = self.gaps.remove(index).end;
        }
        match self.gaps[..index].last_mut() {
            Some(previous) if previous.end == gap.start => previous.end = gap.end,
            _ => self.gaps.insert(index, gap),
        }
    }

    fn index_of(&self, id: RequestId) -> Option<usize> {
        self.requests.iter().position(|request| request.id == id)
    }

    /// Notes that a reply holds the bytes in `holds`, and returns whether its request's first byte is among them.
    pub(crate) fn handle_reply(&mut self, now: Instant, id: RequestId, holds: Range<u64>) -> bool {
        let Some(index) = self.index_of(id) else { return false };
        let request = &mut self.requests[index];
        if !holds.contains(&request.todo.start) {
            return false;
        }
        let not_coming = holds.end.min(request.todo.end)..request.todo.end;
        request.todo.end = not_coming.start;
        request.reply = Some(holds);
        request.restart_measurement(now);
        self.add_gap(not_coming);
        true
    }

    /// Whether `count` more bytes are more than a reply said that it holds.
    pub(crate) fn would_overrun(&self, id: RequestId, count: usize) -> bool {
        let reply = self.index_of(id).and_then(|index| self.requests[index].reply.as_ref());
        reply.is_some_and(|reply| count as u64 > reply.end - reply.start)
    }

    /// Whether the next `count` bytes of a reply are the last that are wanted of it, though it holds more.
    pub(crate) fn would_cut_short(&self, id: RequestId, count: usize) -> bool {
        let Some(request) = self.index_of(id).map(|index| &self.requests[index]) else { return false };
        let Some(reply) = &request.reply else { return false };
        let reached = reply.start.saturating_add(count as u64);
        let runs_into_gap = || self.gaps.iter().any(|gap| gap.contains(&reached) && self.allowed(gap).is_some());
        (request.todo.end..reply.end).contains(&reached) && !runs_into_gap()
    }

    /// Says what to do with the next `count` bytes of a reply.
    pub(crate) fn handle_bytes(&mut self, id: RequestId, count: usize) -> PiecePlacement {
        let Some(index) = self.index_of(id) else { return PiecePlacement::default() };
        let Some(reply) = self.requests[index].reply.clone() else { return PiecePlacement::default() };
        let count = count as u64;
        let piece = reply.start..reply.end.min(reply.start.saturating_add(count));
        self.extend_into_gaps(index, piece.end, reply.end);

        let request = &mut self.requests[index];
        let offset = request.todo.start;
        let kept = offset.clamp(piece.start, piece.end)..request.todo.end.clamp(piece.start, piece.end);
        request.todo.start += kept.end - kept.start;
        request.reply = Some(piece.end..reply.end);
        request.measured_bytes += count;
        self.received += kept.end - kept.start;
        // Reading a reply to its very end keeps the connection usable.
        let is_last_piece = reply.end - reply.start == count;
        let keep = (kept.start - piece.start) as usize..(kept.end - piece.start) as usize;
        PiecePlacement { keep, offset, more: request.left() > 0 || is_last_piece }
    }

    /// A request whose reply has reached the end of its range and runs on into a gap takes that too, which saves a
    /// request.
    fn extend_into_gaps(&mut self, index: usize, reached: u64, reply_end: u64) {
        loop {
            let end = self.requests[index].todo.end;
            if end > reached || end >= reply_end {
                return;
            }
            let Some(gap) = self.gaps.iter().position(|gap| gap.start == end) else { return };
            let Some(more) = self.allowed(&self.gaps[gap]) else { return };
            let new_end = more.end.min(reply_end);
            self.requests[index].todo.end = new_end;
            self.shrink_gap(gap, new_end);
        }
    }

    /// Ends the requests without a reply whose ranges begin within the next `count` bytes of another's, and returns
    /// them.
    pub(crate) fn release_overtaken(&mut self, now: Instant, id: RequestId, count: usize) -> Vec<RequestId> {
        let reply = self.index_of(id).and_then(|index| self.requests[index].reply.as_ref());
        let Some(reached) = reply.map(|reply| reply.start..=reply.start + count as u64) else { return Vec::new() };
        let is_overtaken = |other: &&AssignedRange| other.reply.is_none() && reached.contains(&other.todo.start);
        let overtaken = Vec::from_iter(self.requests.iter().filter(is_overtaken).map(|other| other.id));
        for &other in &overtaken {
            self.release(now, other);
        }
        overtaken
    }

    /// Notes that a file of unknown length has ended with the bytes received so far.
    pub(crate) fn handle_end_of_file(&mut self) {
        self.length = self.received;
        self.gaps.clear();
        self.requests.clear();
    }

    /// Ends a request, and returns whether it brought all of its range.
    pub(crate) fn release(&mut self, now: Instant, id: RequestId) -> bool {
        let Some(index) = self.index_of(id) else { return true };
        let request = self.requests.swap_remove(index);
        if request.left() > 0 {
            self.add_gap(request.todo);
            return false;
        }
        // A request that others have relieved of its range was a slow one.
        if request.reply.is_none_or(|reply| !reply.is_empty()) && self.finished_rate > 0.0 {
            return true;
        }
        let took = ((now - request.measured_since) + self.latency).max(SHORTEST_REQUEST);
        self.finished_rate = request.rate.unwrap_or(request.measured_bytes as f64 / took.as_secs_f64());
        true
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.gaps.shrink_to_fit();
        self.requests.shrink_to_fit();
    }

    /// Starts all measurements anew, because the requests were blocked on this side.
    pub(crate) fn restart_measurements(&mut self, now: Instant) {
        for request in &mut self.requests {
            request.restart_measurement(now);
        }
    }

    /// Measures the requests, each over `least_span` or longer, and returns those that are slow.
    pub(crate) fn poll_slow(&mut self, now: Instant, least_span: Duration) -> Vec<RequestId> {
        // With few requests left they may all be slow, and then those that have finished are the better measure.
        let median = self.median_rate().unwrap_or_default();
        let typical = if median < self.finished_rate * SLOW_SHARE { self.finished_rate } else { median };
        let for_enough_bytes =
            Duration::from_secs_f64(MEASURED_BYTES / typical.max(MEASURED_BYTES / LONGEST_FOR_BYTES));
        let span = MEASURED_TIME.at(self.latency).max(for_enough_bytes).max(least_span);

        let mut slow = Vec::new();
        for request in self.requests.iter_mut().filter(|request| request.left() > 0) {
            if request.measure(now, span).is_some_and(|rate| rate < typical * SLOW_SHARE) {
                slow.push(request.id);
            }
        }
        if !slow.is_empty() && typical > median {
            // The whole network may have slowed down, and then replacing requests must die out.
            self.finished_rate /= 2.0;
        }
        slow
    }

    /// The requests that have nothing left to bring, though their replies have not come to their end.
    pub(crate) fn relieved(&self) -> impl Iterator<Item = RequestId> {
        let is_relieved = |request: &&AssignedRange| {
            request.left() == 0 && request.reply.as_ref().is_none_or(|reply| !reply.is_empty())
        };
        self.requests.iter().filter(is_relieved).map(|request| request.id)
    }

    /// The requests beyond the `count` that are nearest the start of the file.
    pub(crate) fn requests_beyond(&self, count: usize) -> Vec<RequestId> {
        let mut requests: Vec<&AssignedRange> = self.requests.iter().collect();
        requests.sort_by_key(|request| request.todo.start);
        requests.iter().skip(count).map(|request| request.id).collect()
    }
}
