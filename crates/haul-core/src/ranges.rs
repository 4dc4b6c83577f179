//! Which connection fetches which bytes of one file.
//!
//! Every byte is in exactly one of three places: received, in a request's range, or in a gap.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::request::RequestId;

/// The length of a file whose end shows only when it comes.
pub const UNKNOWN_LENGTH: u64 = u64::MAX;
/// How far ahead of the first missing byte an in-order download may fetch. That much is held in memory.
pub const LOOKAHEAD: u64 = 32 << 20;

const SMALLEST_SHARE: u64 = 64 << 10;
/// A request is judged over at least this long, and over at least the time in which a typical request brings `JUDGED_BYTES`.
const JUDGED_TIME: Duration = Duration::from_millis(400);
const JUDGED_BYTES: f64 = 256.0 * 1024.0;
/// About how many bytes a core hashes in a second.
const HASH_RATE: f64 = 1e9;

/// What to do with a piece of a reply's body.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// The part of the piece that belongs in the file.
    pub keep: Range<usize>,
    /// Where in the file it goes.
    pub offset: u64,
    /// Whether to read on.
    pub more: bool,
}

#[derive(Debug)]
struct AssignedRange {
    id: RequestId,
    /// What it has still to bring.
    todo: Range<u64>,
    /// What its reply has still to deliver, once there is one.
    reply: Option<Range<u64>>,
    /// When the current measurement began, and the bytes since.
    mark: (Instant, u64),
    rate: Option<f64>,
}

impl AssignedRange {
    fn left(&self) -> u64 {
        self.todo.end - self.todo.start
    }
}

/// The ranges of one version of one file.
#[derive(Debug)]
pub struct RangePlan {
    length: u64,
    received: u64,
    /// In order, and never touching.
    gaps: Vec<Range<u64>>,
    requests: Vec<AssignedRange>,
    /// The most that a request takes at a time, if the requests are to stay near each other.
    piece: Option<u64>,
    /// How far past the first missing byte a piece may start.
    reach: u64,
    /// The rate of the last request that finished its range.
    finished_rate: f64,
    latency: Duration,
}

impl RangePlan {
    /// A plan for a file of `length` bytes, of which the sorted, disjoint ranges in `done` are there.
    pub fn new(length: u64, done: &[Range<u64>]) -> Self {
        let starts = [0].into_iter().chain(done.iter().map(|range| range.end));
        let ends = done.iter().map(|range| range.start).chain([length]);
        Self {
            length,
            received: done.iter().map(|range| range.end - range.start).sum(),
            gaps: starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect(),
            requests: Vec::with_capacity(1),
            piece: None,
            reach: u64::MAX,
            finished_rate: 0.0,
            latency: Duration::ZERO,
        }
    }

    /// Bytes received so far.
    pub fn received(&self) -> u64 {
        self.received
    }

    /// Bytes still missing.
    pub fn left(&self) -> u64 {
        self.length - self.received
    }

    /// How long a request typically waits for its reply.
    pub fn latency(&self) -> Duration {
        self.latency
    }

    /// Notes how long a request waited for its reply.
    pub fn handle_latency(&mut self, waited: Duration) {
        self.latency = if self.latency.is_zero() { waited } else { (self.latency * 3 + waited) / 4 };
    }

    /// Keeps an in-order download on `requests` requests within [`LOOKAHEAD`] of its first missing byte.
    pub fn keep_in_order(&mut self, requests: u32) {
        self.piece = Some((LOOKAHEAD / (2 * u64::from(requests))).clamp(256 << 10, 4 << 20));
        self.reach = LOOKAHEAD;
    }

    /// Has `requests` requests go through the file in rounds, so that hashing can follow them. Each round costs a request's
    /// latency, and the last is hashed only after the download. The sum is least where the two are equal.
    pub fn keep_near_hashing(&mut self, requests: u32) {
        let rounds = (self.length as f64 / HASH_RATE / self.latency.as_secs_f64().max(0.02)).sqrt() as u64;
        self.piece = (requests > 1 && rounds > 1).then(|| self.length / (rounds * u64::from(requests)));
    }

    /// The first missing byte.
    pub fn front(&self) -> u64 {
        let in_requests = self.requests.iter().filter(|request| request.left() > 0).map(|request| request.todo.start);
        in_requests.chain(self.gaps.first().map(|gap| gap.start)).min().unwrap_or(self.length)
    }

    /// How much of `range` a request may have now.
    fn allowed(&self, range: &Range<u64>) -> Option<Range<u64>> {
        match self.piece {
            None => Some(range.clone()),
            Some(piece) if range.start < self.front().saturating_add(self.reach) => {
                Some(range.start..range.end.min(range.start + piece))
            }
            Some(_) => None,
        }
    }

    /// The median rate of the requests that are moving.
    fn typical_rate(&self) -> Option<f64> {
        let mut rates: Vec<f64> =
            self.requests.iter().filter_map(|request| request.rate).filter(|&rate| rate > 0.0).collect();
        rates.sort_by(f64::total_cmp);
        rates.get(rates.len() / 2).copied()
    }

    /// The request that will finish last and where to cut it, if a new request would pay.
    fn best_cut(&self) -> Option<(usize, u64)> {
        let typical = self.typical_rate().unwrap_or(self.finished_rate).max(1.0);
        let time_left = |request: &AssignedRange| request.left() as f64 / request.rate.unwrap_or(typical).max(1.0);
        let (index, request) =
            self.requests.iter().enumerate().max_by(|a, b| time_left(a.1).total_cmp(&time_left(b.1)))?;
        let kept = self.piece.unwrap_or(u64::MAX).min(request.left() / 2);
        let pays = kept >= SMALLEST_SHARE && time_left(request) > (self.latency * 4).as_secs_f64().max(0.15);
        let at = request.todo.start + kept;
        (pays && self.allowed(&(at..request.todo.end)).is_some()).then_some((index, at))
    }

    /// Whether another request would get a range.
    pub fn has_work(&self) -> bool {
        self.gaps.first().is_some_and(|gap| self.allowed(gap).is_some()) || self.best_cut().is_some()
    }

    /// Gives a new request the first gap, or else half of the range that will finish last.
    pub fn assign(&mut self, now: Instant, id: RequestId) -> Option<Range<u64>> {
        // A request with far more than a piece holds the bytes that are needed before any gap's.
        let is_hoarding = |piece| self.requests.iter().any(|request| request.left() > 2 * piece);
        let has_gap = self.gaps.first().is_some_and(|gap| self.allowed(gap).is_some());
        if (!has_gap || self.piece.is_some_and(is_hoarding))
            && let Some((index, at)) = self.best_cut()
        {
            let end = std::mem::replace(&mut self.requests[index].todo.end, at);
            self.give_back(at..end);
        }
        let todo = self.allowed(self.gaps.first()?)?;
        self.claim(0, todo.end);
        self.requests.push(AssignedRange { id, todo: todo.clone(), reply: None, mark: (now, 0), rate: None });
        Some(todo)
    }

    /// Takes the start of a gap, up to `end`.
    fn claim(&mut self, gap: usize, end: u64) {
        self.gaps[gap].start = end;
        if self.gaps[gap].is_empty() {
            self.gaps.remove(gap);
        }
    }

    fn give_back(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.gaps.insert(self.gaps.partition_point(|gap| gap.start < range.start), range);
            self.gaps.dedup_by(|next, gap| (gap.end == next.start).then(|| gap.end = next.end).is_some());
        }
    }

    fn index_of(&self, id: RequestId) -> Option<usize> {
        self.requests.iter().position(|request| request.id == id)
    }

    /// Notes that a request's reply holds the bytes in `holds`, and returns whether its first missing byte is among them.
    pub fn handle_reply(&mut self, now: Instant, id: RequestId, holds: Range<u64>) -> bool {
        let Some(request) = self.index_of(id).map(|index| &mut self.requests[index]) else { return false };
        if !holds.contains(&request.todo.start) {
            return false;
        }
        let not_granted = holds.end.min(request.todo.end)..request.todo.end;
        request.todo.end = not_granted.start;
        request.reply = Some(holds);
        request.mark = (now, 0);
        self.give_back(not_granted);
        true
    }

    /// Whether `count` more bytes are more than a request's reply said that it holds.
    pub fn would_overrun(&self, id: RequestId, count: usize) -> bool {
        let reply = self.index_of(id).and_then(|index| self.requests[index].reply.as_ref());
        reply.is_some_and(|reply| count as u64 > reply.end - reply.start)
    }

    /// Says what to do with the next `count` bytes of a request's reply.
    pub fn handle_bytes(&mut self, id: RequestId, count: usize) -> Placement {
        let Some(index) = self.index_of(id) else { return Placement::default() };
        let Some(reply) = self.requests[index].reply.clone() else { return Placement::default() };
        let piece = reply.start..reply.end.min(reply.start.saturating_add(count as u64));
        // A request whose reply runs on into a gap takes that too, which saves a request.
        while self.requests[index].todo.end <= piece.end && self.requests[index].todo.end < reply.end {
            let Some(gap) = self.gaps.iter().position(|gap| gap.start == self.requests[index].todo.end) else { break };
            let Some(more) = self.allowed(&self.gaps[gap]) else { break };
            self.requests[index].todo.end = more.end.min(reply.end);
            self.claim(gap, more.end.min(reply.end));
        }
        let request = &mut self.requests[index];
        let offset = request.todo.start;
        let kept = offset.clamp(piece.start, piece.end)..request.todo.end.clamp(piece.start, piece.end);
        request.todo.start += kept.end - kept.start;
        request.reply = Some(piece.end..reply.end);
        request.mark.1 += count as u64;
        self.received += kept.end - kept.start;
        // Reading a reply to its very end keeps the connection usable.
        let is_at_end = piece.end == reply.end && piece.end - piece.start == count as u64;
        let keep = (kept.start - piece.start) as usize..(kept.end - piece.start) as usize;
        Placement { keep, offset, more: request.left() > 0 || is_at_end }
    }

    /// Notes that a file of unknown length has ended with the bytes received so far.
    pub fn handle_end_of_file(&mut self) {
        self.length = self.received;
        self.gaps.clear();
        self.requests.clear();
    }

    /// Ends a request, and returns whether it brought all of its range.
    pub fn release(&mut self, now: Instant, id: RequestId) -> bool {
        let Some(request) = self.index_of(id).map(|index| self.requests.swap_remove(index)) else { return true };
        let is_finished = request.left() == 0;
        if is_finished {
            let seconds = ((now - request.mark.0) + self.latency).as_secs_f64().max(0.01);
            self.finished_rate = request.rate.unwrap_or(request.mark.1 as f64 / seconds);
        }
        self.give_back(request.todo);
        is_finished
    }

    /// Starts all measurements anew, because the requests were held up on this side.
    pub fn restart_measurements(&mut self, now: Instant) {
        self.requests.iter_mut().for_each(|request| request.mark = (now, 0));
    }

    /// Measures the requests, and returns those that run at under a quarter of the typical rate.
    pub fn poll_slow(&mut self, now: Instant) -> Vec<RequestId> {
        // With few requests left, those that have finished are the better measure.
        let moving = self.typical_rate().unwrap_or_default();
        let typical = if moving < self.finished_rate / 4.0 { self.finished_rate } else { moving };
        let for_enough_bytes = Duration::from_secs_f64(JUDGED_BYTES / typical.max(JUDGED_BYTES / 10.0));
        let span = JUDGED_TIME.max(self.latency * 4).max(for_enough_bytes);
        let mut slow = Vec::new();
        for request in self.requests.iter_mut().filter(|request| request.left() > 0) {
            let elapsed = now - request.mark.0;
            let rate = request.mark.1 as f64 / elapsed.as_secs_f64();
            if elapsed >= span * if request.reply.is_some() { 1 } else { 3 } {
                (request.rate, request.mark) = (Some(rate), (now, 0));
                slow.extend((rate < typical / 4.0).then_some(request.id));
            } else if request.rate.is_none_or(|known| rate > known)
                && request.reply.is_some()
                && elapsed >= JUDGED_TIME / 4
            {
                request.rate = Some(rate);
            }
        }
        if !slow.is_empty() && typical > moving {
            // The whole network may have slowed down, and then replacing requests must die out.
            self.finished_rate /= 2.0;
        }
        slow
    }

    /// The requests beyond the `count` that are nearest the front.
    pub fn requests_beyond(&self, count: usize) -> Vec<RequestId> {
        let mut requests: Vec<&AssignedRange> = self.requests.iter().collect();
        requests.sort_by_key(|request| request.todo.start);
        requests.iter().skip(count).map(|request| request.id).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn a_new_request_takes_half_of_what_will_finish_last() {
        let (mut plan, now) = (RangePlan::new(100 * MIB, &[]), Instant::now());
        assert_eq!(plan.assign(now, RequestId(0)), Some(0..100 * MIB));
        assert_eq!(plan.assign(now, RequestId(1)), Some(50 * MIB..100 * MIB));
        plan.handle_reply(now, RequestId(0), 0..100 * MIB);
        plan.handle_reply(now, RequestId(1), 50 * MIB..100 * MIB);
        plan.handle_bytes(RequestId(0), 4 << 20);
        plan.handle_bytes(RequestId(1), 10 << 20);
        assert_eq!(plan.poll_slow(now + Duration::from_secs(1)), []);
        assert_eq!(plan.assign(now, RequestId(2)), Some(27 * MIB..50 * MIB));
    }

    #[test]
    fn the_requests_of_a_hashed_file_stay_together_if_that_saves_time() {
        let starts = |length, latency| {
            let (mut plan, now) = (RangePlan::new(length * MIB, &[]), Instant::now());
            plan.handle_latency(Duration::from_millis(latency));
            plan.assign(now, RequestId(0));
            plan.keep_near_hashing(4);
            [1, 2, 3].map(|request| plan.assign(now, RequestId(request)).unwrap().start / MIB)
        };
        assert_eq!(starts(2000, 1), [50, 100, 150]);
        assert_eq!(starts(2000, 100), [125, 250, 375]);
        assert_eq!(starts(200, 100), [100, 150, 50]);
    }

    #[test]
    fn a_crawling_request_is_found_out() {
        let (mut plan, now) = (RangePlan::new(400 * MIB, &[]), Instant::now());
        for request in (0..4).map(RequestId) {
            let range = plan.assign(now, request).unwrap();
            plan.handle_reply(now, request, range);
            plan.handle_bytes(request, if request.0 == 2 { 100 << 10 } else { 1 << 20 });
        }
        assert_eq!(plan.poll_slow(now + Duration::from_millis(200)), []);
        assert_eq!(plan.poll_slow(now + Duration::from_millis(450)), [RequestId(2)]);
    }

    #[test]
    fn a_reply_without_the_first_missing_byte_is_refused() {
        let (mut plan, now) = (RangePlan::new(10, &[0..4, 8..10]), Instant::now());
        assert_eq!(plan.assign(now, RequestId(0)), Some(4..8));
        assert!(!plan.handle_reply(now, RequestId(0), 5..8) && !plan.handle_reply(now, RequestId(0), 0..4));
        assert!(plan.handle_reply(now, RequestId(0), 2..10));
        assert_eq!(plan.handle_bytes(RequestId(0), 7), Placement { keep: 2..6, offset: 4, more: false });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, ..ProptestConfig::default() })]

        #[test]
        fn ranges_cover_the_file_exactly_once(length in 1..200 * MIB, in_order: bool, is_hashed: bool, seed: u64) {
            let (mut random, mut now) = (fastrand::Rng::with_seed(seed), Instant::now());
            let mut plan = RangePlan::new(length, &[]);
            if in_order {
                plan.keep_in_order(8);
            }
            let (mut requests, mut written, mut serial) = (Vec::new(), Vec::new(), 0);
            while plan.left() > 0 {
                now += Duration::from_millis(random.u64(1..50));
                plan.poll_slow(now);
                if is_hashed && !in_order {
                    plan.keep_near_hashing(random.u32(1..=8));
                }
                if requests.len() < 8 && (requests.is_empty() || random.bool()) && let Some(asked) = plan.assign(now, RequestId(serial)) {
                    // The reply may start earlier and end earlier or later than asked.
                    let holds = asked.start.saturating_sub(random.u64(..2) * MIB)..random.u64(asked.start + 1..=length);
                    prop_assert!(plan.handle_reply(now, RequestId(serial), holds.clone()));
                    requests.push((RequestId(serial), holds));
                    serial += 1;
                }
                let index = random.usize(..requests.len());
                let (id, reply) = &mut requests[index];
                let (count, front) = (random.u64(1..MIB).min(reply.end - reply.start), plan.front());
                let placement = plan.handle_bytes(*id, count as usize);
                if !placement.keep.is_empty() {
                    prop_assert_eq!(reply.start + placement.keep.start as u64, placement.offset);
                    prop_assert!(!in_order || placement.offset < front + LOOKAHEAD + 4 * MIB);
                    written.push(placement.offset..placement.offset + placement.keep.len() as u64);
                }
                reply.start += count;
                if !placement.more || reply.is_empty() || random.u8(..) < 10 {
                    plan.release(now, requests.swap_remove(index).0);
                }
            }
            written.sort_by_key(|range| range.start);
            prop_assert_eq!(written.iter().try_fold(0, |at, range| (range.start == at).then_some(range.end)), Some(length));
        }
    }
}
