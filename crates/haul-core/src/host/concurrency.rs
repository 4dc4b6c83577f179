//! How many requests at once a host will bear.

use std::time::{Duration, Instant};

use super::permit::HostPermit;

pub(super) const START: u32 = 4;
const FIRST_PROBE: Duration = Duration::from_millis(500);
const RAREST_PROBE: Duration = Duration::from_secs(8);
/// How often a host that gains nothing from more requests gets one more, in case that has changed.
const PLATEAU_PROBE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Concurrency {
    limit: u32,
    ceiling: u32,
    /// The highest level at which a request was served.
    peak: u32,
    /// The same, since the limit was last cut.
    borne: u32,
    cut_at: Instant,
    /// The limit that the last cut set, until a higher one has proved itself.
    cap: Option<u32>,
    served_above_cap: u32,
    probe_after: Duration,
    grow_from: Instant,
    grown_at: Instant,
    /// How long a reply typically takes.
    latency: Duration,
    throughput: Throughput,
}

impl Concurrency {
    pub(super) fn new(ceiling: u32, now: Instant) -> Self {
        Self {
            limit: START.min(ceiling),
            ceiling,
            peak: 0,
            borne: 0,
            cut_at: now,
            cap: None,
            served_above_cap: 0,
            probe_after: FIRST_PROBE,
            grow_from: now,
            grown_at: now,
            latency: Duration::ZERO,
            throughput: Throughput::new(now),
        }
    }

    pub(super) fn limit(&self) -> u32 {
        self.limit
    }

    pub(super) fn handle_served(&mut self, now: Instant, permit: HostPermit, in_flight: u32) {
        self.latency = (self.latency * 3 + (now - permit.sent)) / 4;
        self.peak = self.peak.max(permit.level);
        self.throughput.handle_reply(now, permit.level);
        if permit.sent >= self.cut_at {
            self.borne = self.borne.max(permit.level);
        }
        if let Some(cap) = self.cap {
            // One request can slip in as another ends, so it takes a few to show that the cap is gone.
            self.served_above_cap += u32::from(permit.level > cap && permit.sent >= self.cut_at);
            if self.served_above_cap >= 3 {
                self.cap = None;
            }
        }
        let is_in_use = in_flight.max(permit.level) >= self.limit;
        let is_pointless = !self.throughput.is_rising && now < self.grown_at + PLATEAU_PROBE;
        if !is_in_use
            || is_pointless
            || now < self.grow_from
            || self.limit >= self.cap.map_or(self.ceiling, |cap| cap + 1)
        {
            return;
        }
        self.limit = (self.limit + 1).min(self.ceiling);
        self.grown_at = now;
    }

    /// How long after the last request one that probes past the cap must wait. Sent together, they would also be
    /// refused by a limit on rate that allows no bursts, which would then pass for a cap for ever.
    pub(super) fn probe_gap(&self, in_flight: u32) -> Duration {
        let gap = self.cap.filter(|&cap| in_flight >= cap).map(|cap| self.latency / (cap + 1));
        gap.unwrap_or_default().min(Duration::from_millis(250))
    }

    pub(super) fn handle_bytes(&mut self, bytes: u64) {
        self.throughput.bytes += bytes;
    }

    /// Falls back to what has just worked: the `others` still in flight.
    pub(super) fn handle_cap(&mut self, now: Instant, others: u32) {
        let limit = others.clamp(1, self.limit);
        // Only a probe that failed where the one before did makes the next one rarer.
        if now >= self.grow_from {
            let is_same_cap = self.cap.is_some_and(|cap| limit.abs_diff(cap) <= 1);
            self.probe_after = if is_same_cap { (self.probe_after * 2).min(RAREST_PROBE) } else { FIRST_PROBE };
        }
        self.limit = limit;
        self.cap = Some(limit);
        self.served_above_cap = 0;
        self.borne = self.borne.min(limit);
        self.cut_at = now;
        self.grow_from = now + self.probe_after;
    }

    /// Whether a refusal came at so low a level, and so long after the last cut, that no cap explains it.
    pub(super) fn rules_out_cap(&self, permit: HostPermit) -> bool {
        permit.sent >= self.cut_at && permit.level <= (self.peak / 2).max(1)
    }

    pub(super) fn has_borne(&self, permit: HostPermit) -> bool {
        permit.level <= self.borne.max(1)
    }

    /// Lets the limit grow again, since the refusals that cut it were about something else.
    pub(super) fn reopen(&mut self, now: Instant) {
        self.cap = None;
        self.probe_after = FIRST_PROBE;
        self.grow_from = now;
        self.throughput = Throughput::new(now);
    }
}

/// Compares each stretch of replies with the first, to see whether more requests at once bring more.
#[derive(Debug)]
struct Throughput {
    since: Instant,
    replies: u32,
    levels: u32,
    bytes: u64,
    first: Option<Stretch>,
    is_rising: bool,
}

#[derive(Clone, Copy, Debug)]
struct Stretch {
    level: f64,
    replies_a_second: f64,
    bytes_a_second: f64,
}

impl Throughput {
    fn new(now: Instant) -> Self {
        Self { since: now, replies: 0, levels: 0, bytes: 0, first: None, is_rising: true }
    }

    /// `level` is how crowded the host was when the request was sent, since that is what its reply shows the effect of.
    fn handle_reply(&mut self, now: Instant, level: u32) {
        self.replies += 1;
        self.levels = self.levels.saturating_add(level);
        let seconds = (now - self.since).as_secs_f64();
        if self.replies < level.max(8) || seconds < 0.02 {
            return;
        }
        let replies = f64::from(self.replies);
        let stretch = Stretch {
            level: f64::from(self.levels) / replies,
            replies_a_second: replies / seconds,
            bytes_a_second: self.bytes as f64 / seconds,
        };
        // The measure is the least crowded stretch so far, renewed whenever the host is as little crowded again.
        let first = self.first.filter(|first| first.level * 1.1 < stretch.level).unwrap_or(stretch);
        // A quarter of the gain that a host without limits would give is enough. Big files show theirs in bytes.
        let wanted = 1.0 + (stretch.level / first.level - 1.0) / 4.0;
        let is_rising = stretch.replies_a_second >= first.replies_a_second * wanted
            || stretch.bytes_a_second > first.bytes_a_second * wanted;
        *self = Self { first: Some(first), is_rising, ..Self::new(now) };
    }
}
