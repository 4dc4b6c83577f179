//! How many requests at once a host will bear. The numbers here were chosen, not measured.
//!
//! The limit grows by one with each reply, for as long as that brings more throughput. After a refusal it falls to what
//! was in flight, which is then the host's *cap*, and one request more is tried from time to time.

use std::time::{Duration, Instant};

use super::permit::{HostPermit, RequestPurpose};
use super::throughput::Throughput;
use crate::latency::smoothed;
use crate::split::LARGEST_WAVE;

/// The limit of a host of which nothing is known. Browsers open six connections to one.
pub(super) const INITIAL_LIMIT: u32 = 4;
/// The wait before a request past the cap is tried. It doubles each time that is refused.
const FIRST_PROBE_WAIT: Duration = Duration::from_millis(500);
const LONGEST_PROBE_WAIT: Duration = Duration::from_secs(8);
/// The most by which a request past the cap is held back after the request before it.
const LONGEST_PROBE_GAP: Duration = Duration::from_millis(250);
/// How often a host that gains nothing from more requests gets one more, in case that has changed.
const PLATEAU_PROBE_WAIT: Duration = Duration::from_secs(2);
/// One request can slip in as another ends, so it takes this many past the cap to show that the cap is gone.
const SERVED_TO_LIFT_CAP: u32 = 3;

#[derive(Debug)]
pub(super) struct Concurrency {
    limit: u32,
    /// The most that the user allows.
    max: u32,
    /// The highest concurrency at which a request was served.
    peak: u32,
    /// The same, since the limit was last cut.
    peak_since_cut: u32,
    cut_at: Instant,
    /// The limit that the last cut set, until a higher one has proved itself.
    cap: Option<u32>,
    served_above_cap: u32,
    probe_wait: Duration,
    /// The limit does not grow before this time.
    grow_from: Instant,
    grown_at: Instant,
    /// How long a reply typically takes.
    latency: Duration,
    throughput: Throughput,
}

impl Concurrency {
    pub(super) fn new(max: u32, now: Instant) -> Self {
        Self {
            limit: INITIAL_LIMIT.min(max),
            max,
            peak: 0,
            peak_since_cut: 0,
            cut_at: now,
            cap: None,
            served_above_cap: 0,
            probe_wait: FIRST_PROBE_WAIT,
            grow_from: now,
            grown_at: now,
            latency: Duration::ZERO,
            throughput: Throughput::new(now),
        }
    }

    pub(super) fn limit(&self) -> u32 {
        self.limit
    }

    /// A big file's requests are few and long, so their replies would raise the limit too slowly. Until a cap has
    /// shown, they may go one wave past what the host has served.
    pub(super) fn limit_for(&self, purpose: RequestPurpose) -> u32 {
        match (purpose, self.cap) {
            (RequestPurpose::Split, None) => self.limit.max(self.peak_since_cut + LARGEST_WAVE).min(self.max),
            _ => self.limit,
        }
    }

    pub(super) fn handle_served(&mut self, now: Instant, permit: HostPermit, in_flight: u32) {
        self.latency = smoothed(self.latency, now - permit.sent);
        self.peak = self.peak.max(permit.concurrency);
        self.throughput.handle_reply(now, permit.concurrency);
        if permit.sent >= self.cut_at {
            if self.cap.is_none() {
                self.limit = self.limit.max(permit.concurrency);
            }
            self.peak_since_cut = self.peak_since_cut.max(permit.concurrency);
            if self.cap.is_some_and(|cap| permit.concurrency > cap) {
                self.served_above_cap += 1;
            }
            if self.served_above_cap >= SERVED_TO_LIFT_CAP {
                self.cap = None;
            }
        }
        let is_limit_reached = in_flight.max(permit.concurrency) >= self.limit;
        if is_limit_reached && self.may_grow(now) {
            self.limit = (self.limit + 1).min(self.max);
            self.grown_at = now;
        }
    }

    fn may_grow(&self, now: Instant) -> bool {
        let is_worth_it = self.throughput.is_rising() || now >= self.grown_at + PLATEAU_PROBE_WAIT;
        let highest = self.cap.map_or(self.max, |cap| cap + 1);
        is_worth_it && now >= self.grow_from && self.limit < highest
    }

    /// How long after the last request one that probes past the cap must wait. Sent together, they would also be
    /// refused by a rate limit that allows no bursts, which would then pass for a cap for ever.
    pub(super) fn probe_gap(&self, in_flight: u32) -> Duration {
        match self.cap {
            Some(cap) if in_flight >= cap => (self.latency / (cap + 1)).min(LONGEST_PROBE_GAP),
            _ => Duration::ZERO,
        }
    }

    pub(super) fn handle_bytes(&mut self, bytes: u64) {
        self.throughput.handle_bytes(bytes);
    }

    /// Falls back to what has just worked: the other requests that are still in flight.
    pub(super) fn handle_cap(&mut self, now: Instant, others_in_flight: u32) {
        let limit = others_in_flight.clamp(1, self.limit_for(RequestPurpose::Split));
        // Only a probe that failed where the one before did makes the next one rarer.
        if now >= self.grow_from {
            let is_same_cap = self.cap.is_some_and(|cap| limit.abs_diff(cap) <= 1);
            self.probe_wait =
                if is_same_cap { (self.probe_wait * 2).min(LONGEST_PROBE_WAIT) } else { FIRST_PROBE_WAIT };
        }
        self.limit = limit;
        self.cap = Some(limit);
        self.served_above_cap = 0;
        self.peak_since_cut = self.peak_since_cut.min(limit);
        self.cut_at = now;
        self.grow_from = now + self.probe_wait;
    }

    /// Whether a refusal came after the last cut and at half the peak or less, so that no cap explains it.
    pub(super) fn rules_out_cap(&self, permit: HostPermit) -> bool {
        permit.sent >= self.cut_at && permit.concurrency <= (self.peak / 2).max(1)
    }

    /// Whether the host has served as many requests at once since the last cut.
    pub(super) fn has_served_as_many(&self, permit: HostPermit) -> bool {
        permit.concurrency <= self.peak_since_cut.max(1)
    }

    /// Lets the limit grow again, since the refusals that cut it were about something else.
    pub(super) fn forget_cap(&mut self, now: Instant) {
        self.cap = None;
        self.probe_wait = FIRST_PROBE_WAIT;
        self.grow_from = now;
        self.throughput = Throughput::new(now);
    }
}
