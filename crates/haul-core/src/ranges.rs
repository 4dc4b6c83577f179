//! Which connection fetches which bytes of one file.
//!
//! Every byte is in exactly one of three places: received, in a lane's range, or in a gap.

use std::ops::Range;
use std::time::{Duration, Instant};

/// The length of a file whose end shows only when it comes.
pub const UNKNOWN_LENGTH: u64 = u64::MAX;
/// How far ahead of the first missing byte an in-order download may fetch. That much is held in memory.
pub const LOOKAHEAD: u64 = 32 << 20;

const SMALLEST_SHARE: u64 = 64 << 10;
/// A lane is judged over at least this long, and over at least the time in which a typical lane brings `JUDGED_BYTES`.
const JUDGED_TIME: Duration = Duration::from_millis(400);
const JUDGED_BYTES: f64 = 256.0 * 1024.0;
/// About how many bytes a core hashes in a second.
const HASH_RATE: f64 = 1e9;

/// One request for a file, from when it is sent until it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneId(pub(crate) u32);

/// What to do with a piece of a reply's body.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Take {
    /// The part of the piece that belongs in the file.
    pub keep: Range<usize>,
    /// Where in the file it goes.
    pub offset: u64,
    /// Whether to read on.
    pub more: bool,
}

#[derive(Debug)]
struct Lane {
    id: LaneId,
    /// What it has still to bring.
    todo: Range<u64>,
    /// What its reply has still to deliver, once there is one.
    reply: Option<Range<u64>>,
    /// When the current measurement began, and the bytes since.
    mark: (Instant, u64),
    rate: Option<f64>,
}

impl Lane {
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
    lanes: Vec<Lane>,
    /// The most that a lane takes at a time, if the lanes are to stay near each other.
    piece: Option<u64>,
    /// How far past the first missing byte a piece may start.
    reach: u64,
    /// The rate of the last lane that finished its range.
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
            lanes: Vec::with_capacity(1),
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

    /// Keeps an in-order download on `lanes` lanes within [`LOOKAHEAD`] of its first missing byte.
    pub fn keep_in_order(&mut self, lanes: u32) {
        self.piece = Some((LOOKAHEAD / (2 * u64::from(lanes))).clamp(256 << 10, 4 << 20));
        self.reach = LOOKAHEAD;
    }

    /// Has `lanes` lanes go through the file in rounds, so that hashing can follow them. Each round costs a request's
    /// latency, and the last is hashed only after the download. The sum is least where the two are equal.
    pub fn keep_near_hashing(&mut self, lanes: u32) {
        let rounds = (self.length as f64 / HASH_RATE / self.latency.as_secs_f64().max(0.02)).sqrt() as u64;
        self.piece = (lanes > 1 && rounds > 1).then(|| self.length / (rounds * u64::from(lanes)));
    }

    /// The first missing byte.
    pub fn front(&self) -> u64 {
        let in_lanes = self.lanes.iter().filter(|lane| lane.left() > 0).map(|lane| lane.todo.start);
        in_lanes.chain(self.gaps.first().map(|gap| gap.start)).min().unwrap_or(self.length)
    }

    /// How much of `range` a lane may have now.
    fn allowed(&self, range: &Range<u64>) -> Option<Range<u64>> {
        match self.piece {
            None => Some(range.clone()),
            Some(piece) if range.start < self.front().saturating_add(self.reach) => {
                Some(range.start..range.end.min(range.start + piece))
            }
            Some(_) => None,
        }
    }

    /// The median rate of the lanes that are moving.
    fn typical_rate(&self) -> Option<f64> {
        let mut rates: Vec<f64> = self.lanes.iter().filter_map(|lane| lane.rate).filter(|&rate| rate > 0.0).collect();
        rates.sort_by(f64::total_cmp);
        rates.get(rates.len() / 2).copied()
    }

    /// The lane that will finish last and where to cut it, if a new request would pay.
    fn best_cut(&self) -> Option<(usize, u64)> {
        let typical = self.typical_rate().unwrap_or(self.finished_rate).max(1.0);
        let time_left = |lane: &Lane| lane.left() as f64 / lane.rate.unwrap_or(typical).max(1.0);
        let (index, lane) = self.lanes.iter().enumerate().max_by(|a, b| time_left(a.1).total_cmp(&time_left(b.1)))?;
        let kept = self.piece.unwrap_or(u64::MAX).min(lane.left() / 2);
        let pays = kept >= SMALLEST_SHARE && time_left(lane) > (self.latency * 4).as_secs_f64().max(0.15);
        let at = lane.todo.start + kept;
        (pays && self.allowed(&(at..lane.todo.end)).is_some()).then_some((index, at))
    }

    /// Whether another lane would get a range.
    pub fn has_work(&self) -> bool {
        self.gaps.first().is_some_and(|gap| self.allowed(gap).is_some()) || self.best_cut().is_some()
    }

    /// Gives a new lane the first gap, or else half of the range that will finish last.
    pub fn take(&mut self, now: Instant, id: LaneId) -> Option<Range<u64>> {
        // A lane with far more than a piece holds the bytes that are needed before any gap's.
        let is_hoarding = |piece| self.lanes.iter().any(|lane| lane.left() > 2 * piece);
        let has_gap = self.gaps.first().is_some_and(|gap| self.allowed(gap).is_some());
        if (!has_gap || self.piece.is_some_and(is_hoarding))
            && let Some((index, at)) = self.best_cut()
        {
            let end = std::mem::replace(&mut self.lanes[index].todo.end, at);
            self.give_back(at..end);
        }
        let todo = self.allowed(self.gaps.first()?)?;
        self.claim(0, todo.end);
        self.lanes.push(Lane { id, todo: todo.clone(), reply: None, mark: (now, 0), rate: None });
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

    fn index_of(&self, id: LaneId) -> Option<usize> {
        self.lanes.iter().position(|lane| lane.id == id)
    }

    /// Notes that a lane's reply holds the bytes in `holds`, and returns whether its first missing byte is among them.
    pub fn handle_reply(&mut self, now: Instant, id: LaneId, holds: Range<u64>) -> bool {
        let Some(lane) = self.index_of(id).map(|index| &mut self.lanes[index]) else { return false };
        if !holds.contains(&lane.todo.start) {
            return false;
        }
        let not_granted = holds.end.min(lane.todo.end)..lane.todo.end;
        lane.todo.end = not_granted.start;
        lane.reply = Some(holds);
        lane.mark = (now, 0);
        self.give_back(not_granted);
        true
    }

    /// Whether `count` more bytes are more than a lane's reply said that it holds.
    pub fn would_overrun(&self, id: LaneId, count: usize) -> bool {
        let reply = self.index_of(id).and_then(|index| self.lanes[index].reply.as_ref());
        reply.is_some_and(|reply| count as u64 > reply.end - reply.start)
    }

    /// Says what to do with the next `count` bytes of a lane's reply.
    pub fn handle_bytes(&mut self, id: LaneId, count: usize) -> Take {
        let Some(index) = self.index_of(id) else { return Take::default() };
        let Some(reply) = self.lanes[index].reply.clone() else { return Take::default() };
        let piece = reply.start..reply.end.min(reply.start.saturating_add(count as u64));
        // A lane whose reply runs on into a gap takes that too, which saves a request.
        while self.lanes[index].todo.end <= piece.end && self.lanes[index].todo.end < reply.end {
            let Some(gap) = self.gaps.iter().position(|gap| gap.start == self.lanes[index].todo.end) else { break };
            let Some(more) = self.allowed(&self.gaps[gap]) else { break };
            self.lanes[index].todo.end = more.end.min(reply.end);
            self.claim(gap, more.end.min(reply.end));
        }
        let lane = &mut self.lanes[index];
        let offset = lane.todo.start;
        let kept = offset.clamp(piece.start, piece.end)..lane.todo.end.clamp(piece.start, piece.end);
        lane.todo.start += kept.end - kept.start;
        lane.reply = Some(piece.end..reply.end);
        lane.mark.1 += count as u64;
        self.received += kept.end - kept.start;
        // Reading a reply to its very end keeps the connection usable.
        let is_at_end = piece.end == reply.end && piece.end - piece.start == count as u64;
        let keep = (kept.start - piece.start) as usize..(kept.end - piece.start) as usize;
        Take { keep, offset, more: lane.left() > 0 || is_at_end }
    }

    /// Notes that a file of unknown length has ended with the bytes received so far.
    pub fn handle_end_of_file(&mut self) {
        self.length = self.received;
        self.gaps.clear();
        self.lanes.clear();
    }

    /// Ends a lane, and returns whether it brought all of its range.
    pub fn release(&mut self, now: Instant, id: LaneId) -> bool {
        let Some(lane) = self.index_of(id).map(|index| self.lanes.swap_remove(index)) else { return true };
        let is_finished = lane.left() == 0;
        if is_finished {
            let seconds = ((now - lane.mark.0) + self.latency).as_secs_f64().max(0.01);
            self.finished_rate = lane.rate.unwrap_or(lane.mark.1 as f64 / seconds);
        }
        self.give_back(lane.todo);
        is_finished
    }

    /// Starts all measurements anew, because the lanes were held up on this side.
    pub fn handle_held(&mut self, now: Instant) {
        self.lanes.iter_mut().for_each(|lane| lane.mark = (now, 0));
    }

    /// Measures the lanes, and returns those that run at under a quarter of the typical rate.
    pub fn poll_slow(&mut self, now: Instant) -> Vec<LaneId> {
        // With few lanes left, those that have finished are the better measure.
        let moving = self.typical_rate().unwrap_or_default();
        let typical = if moving < self.finished_rate / 4.0 { self.finished_rate } else { moving };
        let for_enough_bytes = Duration::from_secs_f64(JUDGED_BYTES / typical.max(JUDGED_BYTES / 10.0));
        let span = JUDGED_TIME.max(self.latency * 4).max(for_enough_bytes);
        let mut slow = Vec::new();
        for lane in self.lanes.iter_mut().filter(|lane| lane.left() > 0) {
            let elapsed = now - lane.mark.0;
            let rate = lane.mark.1 as f64 / elapsed.as_secs_f64();
            if elapsed >= span * if lane.reply.is_some() { 1 } else { 3 } {
                (lane.rate, lane.mark) = (Some(rate), (now, 0));
                slow.extend((rate < typical / 4.0).then_some(lane.id));
            } else if lane.rate.is_none_or(|known| rate > known) && lane.reply.is_some() && elapsed >= JUDGED_TIME / 4 {
                lane.rate = Some(rate);
            }
        }
        if !slow.is_empty() && typical > moving {
            // The whole network may have slowed down, and then replacing lanes must die out.
            self.finished_rate /= 2.0;
        }
        slow
    }

    /// The lanes beyond the `count` that are nearest the front.
    pub fn lanes_beyond(&self, count: usize) -> Vec<LaneId> {
        let mut lanes: Vec<&Lane> = self.lanes.iter().collect();
        lanes.sort_by_key(|lane| lane.todo.start);
        lanes.iter().skip(count).map(|lane| lane.id).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn a_new_lane_takes_half_of_what_will_finish_last() {
        let (mut plan, now) = (RangePlan::new(100 * MIB, &[]), Instant::now());
        assert_eq!(plan.take(now, LaneId(0)), Some(0..100 * MIB));
        assert_eq!(plan.take(now, LaneId(1)), Some(50 * MIB..100 * MIB));
        plan.handle_reply(now, LaneId(0), 0..100 * MIB);
        plan.handle_reply(now, LaneId(1), 50 * MIB..100 * MIB);
        plan.handle_bytes(LaneId(0), 4 << 20);
        plan.handle_bytes(LaneId(1), 10 << 20);
        assert_eq!(plan.poll_slow(now + Duration::from_secs(1)), []);
        assert_eq!(plan.take(now, LaneId(2)), Some(27 * MIB..50 * MIB));
    }

    #[test]
    fn the_lanes_of_a_hashed_file_stay_together_if_that_saves_time() {
        let starts = |length, latency| {
            let (mut plan, now) = (RangePlan::new(length * MIB, &[]), Instant::now());
            plan.handle_latency(Duration::from_millis(latency));
            plan.take(now, LaneId(0));
            plan.keep_near_hashing(4);
            [1, 2, 3].map(|lane| plan.take(now, LaneId(lane)).unwrap().start / MIB)
        };
        assert_eq!(starts(2000, 1), [50, 100, 150]);
        assert_eq!(starts(2000, 100), [125, 250, 375]);
        assert_eq!(starts(200, 100), [100, 150, 50]);
    }

    #[test]
    fn a_crawling_lane_is_found_out() {
        let (mut plan, now) = (RangePlan::new(400 * MIB, &[]), Instant::now());
        for lane in (0..4).map(LaneId) {
            let range = plan.take(now, lane).unwrap();
            plan.handle_reply(now, lane, range);
            plan.handle_bytes(lane, if lane.0 == 2 { 100 << 10 } else { 1 << 20 });
        }
        assert_eq!(plan.poll_slow(now + Duration::from_millis(200)), []);
        assert_eq!(plan.poll_slow(now + Duration::from_millis(450)), [LaneId(2)]);
    }

    #[test]
    fn a_reply_without_the_first_missing_byte_is_refused() {
        let (mut plan, now) = (RangePlan::new(10, &[0..4, 8..10]), Instant::now());
        assert_eq!(plan.take(now, LaneId(0)), Some(4..8));
        assert!(!plan.handle_reply(now, LaneId(0), 5..8) && !plan.handle_reply(now, LaneId(0), 0..4));
        assert!(plan.handle_reply(now, LaneId(0), 2..10));
        assert_eq!(plan.handle_bytes(LaneId(0), 7), Take { keep: 2..6, offset: 4, more: false });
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
            let (mut lanes, mut written, mut serial) = (Vec::new(), Vec::new(), 0);
            while plan.left() > 0 {
                now += Duration::from_millis(random.u64(1..50));
                plan.poll_slow(now);
                if is_hashed && !in_order {
                    plan.keep_near_hashing(random.u32(1..=8));
                }
                if lanes.len() < 8 && (lanes.is_empty() || random.bool()) && let Some(asked) = plan.take(now, LaneId(serial)) {
                    // The reply may start earlier and end earlier or later than asked.
                    let holds = asked.start.saturating_sub(random.u64(..2) * MIB)..random.u64(asked.start + 1..=length);
                    prop_assert!(plan.handle_reply(now, LaneId(serial), holds.clone()));
                    lanes.push((LaneId(serial), holds));
                    serial += 1;
                }
                let index = random.usize(..lanes.len());
                let (id, reply) = &mut lanes[index];
                let (count, front) = (random.u64(1..MIB).min(reply.end - reply.start), plan.front());
                let take = plan.handle_bytes(*id, count as usize);
                if !take.keep.is_empty() {
                    prop_assert_eq!(reply.start + take.keep.start as u64, take.offset);
                    prop_assert!(!in_order || take.offset < front + LOOKAHEAD + 4 * MIB);
                    written.push(take.offset..take.offset + take.keep.len() as u64);
                }
                reply.start += count;
                if !take.more || reply.is_empty() || random.u8(..) < 10 {
                    plan.release(now, lanes.swap_remove(index).0);
                }
            }
            written.sort_by_key(|range| range.start);
            prop_assert_eq!(written.iter().try_fold(0, |at, range| (range.start == at).then_some(range.end)), Some(length));
        }
    }
}
