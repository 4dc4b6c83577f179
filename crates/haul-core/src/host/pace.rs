//! How many requests a second a host will bear. The numbers here were chosen, not measured.
//!
//! A rate limiter has nothing left at the moment when it refuses. So the requests served between two refusals, over
//! the time between them, are its rate.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use super::permit::HostPermit;

/// Timers fire late by about this much, which a fast pace must make up for.
const TIMER_SLACK: Duration = Duration::from_millis(2);
/// Keeps the gap between two requests finite, in requests a second.
const SLOWEST_RATE: f64 = 1e-6;
/// Keeps a measured rate finite.
const SHORTEST_SPAN: Duration = Duration::from_millis(1);

/// After a cut the rate grows with its age: the seconds' worth of requests served since. It grows by this share for
/// each such second,
const LINEAR_GROWTH: f64 = 0.04;
/// and by this share times the cube of the age, as TCP's CUBIC does (RFC 9438).
const CUBIC_GROWTH: f64 = 0.01;
/// A second's worth is at least this many requests, so that a slow rate does not grow on too little evidence.
const MIN_REQUESTS_PER_AGE: f64 = 10.0;
/// A rate that has grown this many times over without a refusal is no longer kept to.
const OUTGROWN: f64 = 16.0;

/// A rate that was measured over this many requests is taken to be accurate.
const ACCURATE_FROM: u32 = 10;
/// How much of an accurate rate to use, so as to stay just under the host's limit.
const ACCURATE_SHARE: f64 = 0.97;
/// The new rate as a share of the one that was refused, after an accurate measurement.
const ACCURATE_CUT: RangeInclusive<f64> = 0.7..=0.95;
/// The same after a rough one.
const ROUGH_CUT: RangeInclusive<f64> = 0.5..=0.9;
/// A cut has lowered the rate if it ends under this share of the cut before.
const LOWER_THAN: f64 = 0.98;
/// A real limit is found in fewer cuts in a row than this.
const CUTS_IN_VAIN: u32 = 6;

#[derive(Debug)]
pub(super) struct Pace {
    /// The most that the user allows.
    max_rate: Option<f64>,
    /// The rate that the last refusal set.
    base_rate: Option<f64>,
    /// When the last refusal that counted came.
    refused_at: Option<Instant>,
    served_since_refusal: u32,
    decline: RateDecline,
    /// When the next request may go.
    next: Instant,
}

/// Cuts in a row that each ended lower than the one before.
#[derive(Clone, Copy, Debug, Default)]
struct RateDecline {
    cuts: u32,
    served: u32,
}

/// What a refusal is put down to.
pub(super) enum RefusalKind {
    RateLimit,
    /// Refusals come at any rate, so the pace was dropped.
    Noise {
        refused_share: f64,
    },
}

impl Pace {
    pub(super) fn new(max_rate: Option<f64>, now: Instant) -> Self {
        Self {
            max_rate,
            base_rate: None,
            refused_at: None,
            served_since_refusal: 0,
            decline: RateDecline::default(),
            next: now,
        }
    }

    pub(super) fn next(&self) -> Instant {
        self.next
    }

    /// The rate that the last refusal set, before any growth.
    pub(super) fn base_rate(&self) -> Option<f64> {
        self.base_rate
    }

    /// Stays near the rate that was refused for a few seconds, then climbs ever faster.
    fn growth(&self, base_rate: f64) -> f64 {
        let age = f64::from(self.served_since_refusal) / base_rate.max(MIN_REQUESTS_PER_AGE);
        1.0 + LINEAR_GROWTH * age + CUBIC_GROWTH * age.powi(3)
    }

    pub(super) fn learned_rate(&self) -> Option<f64> {
        self.base_rate.map(|base_rate| base_rate * self.growth(base_rate))
    }

    pub(super) fn handle_sent(&mut self, now: Instant) {
        let Some(rate) = [self.learned_rate(), self.max_rate].into_iter().flatten().reduce(f64::min) else { return };
        let earliest = now.checked_sub(TIMER_SLACK).unwrap_or(now);
        self.next = self.next.max(earliest) + Duration::from_secs_f64(1.0 / rate.max(SLOWEST_RATE));
    }

    pub(super) fn handle_served(&mut self, permit: HostPermit) {
        if self.refused_at.is_some_and(|refused_at| permit.sent >= refused_at) {
            self.served_since_refusal = self.served_since_refusal.saturating_add(1);
        }
        if self.base_rate.is_some_and(|base_rate| self.growth(base_rate) > OUTGROWN) {
            *self = Self::new(self.max_rate, self.next);
        }
    }

    pub(super) fn handle_refusal(&mut self, now: Instant, permit: HostPermit) -> RefusalKind {
        let refused_at = *self.refused_at.get_or_insert(now);
        // It belongs to the same burst of refusals, so there is nothing new to measure.
        if permit.sent < refused_at || self.served_since_refusal == 0 {
            return RefusalKind::RateLimit;
        }
        let rate = self.rate_after_refusal(now - refused_at);
        if self.base_rate.is_some_and(|before| rate < before * LOWER_THAN) {
            self.decline.cuts += 1;
            self.decline.served += self.served_since_refusal;
        } else {
            self.decline = RateDecline::default();
        }
        let RateDecline { cuts, served } = self.decline;
        if cuts >= CUTS_IN_VAIN {
            *self = Self::new(self.max_rate, now);
            return RefusalKind::Noise { refused_share: f64::from(cuts) / f64::from(cuts + served) };
        }
        self.base_rate = Some(rate);
        self.refused_at = Some(now);
        self.served_since_refusal = 0;
        RefusalKind::RateLimit
    }

    fn rate_after_refusal(&self, since_last_refusal: Duration) -> f64 {
        let measured = f64::from(self.served_since_refusal) / since_last_refusal.max(SHORTEST_SPAN).as_secs_f64();
        let Some(refused) = self.learned_rate() else { return measured };
        let within = |rate: f64, cut: RangeInclusive<f64>| rate.clamp(refused * cut.start(), refused * cut.end());
        if self.served_since_refusal >= ACCURATE_FROM {
            within(measured * ACCURATE_SHARE, ACCURATE_CUT)
        } else {
            within(measured, ROUGH_CUT)
        }
    }
}
