//! How many requests a second a host will bear.
//!
//! A rate limiter has nothing left at the moment when it refuses. So the requests served between two refusals, over
//! the time between them, are its rate.

use std::time::{Duration, Instant};

use super::permit::HostPermit;

/// Timers fire late by about this much, which a fast pace must make up for.
const TIMER_SLACK: Duration = Duration::from_millis(2);
/// A pace that has grown this many times over without a refusal is dropped.
const OUTGROWN: f64 = 16.0;
/// A real limit is found in fewer cuts than this.
const CUTS_IN_VAIN: u32 = 6;

#[derive(Debug)]
pub(super) struct Pace {
    ceiling: Option<f64>,
    /// The rate that the last refusal set.
    learned: Option<f64>,
    /// When the last refusal that counted came, and how many requests were served since.
    anchor: Option<Instant>,
    served: u32,
    /// Cuts in a row that each ended lower than the one before, and the requests served meanwhile.
    falling: (u32, u32),
    next: Instant,
}

pub(super) enum Slowed {
    Down,
    /// Refusals come at any rate, so the pace was dropped.
    InVain {
        refused_share: f64,
    },
}

impl Pace {
    pub(super) fn new(ceiling: Option<f64>, now: Instant) -> Self {
        Self { ceiling, learned: None, anchor: None, served: 0, falling: (0, 0), next: now }
    }

    pub(super) fn next(&self) -> Instant {
        self.next
    }

    pub(super) fn is_learned(&self) -> bool {
        self.learned.is_some()
    }

    /// Stays near the rate that was refused for a few seconds, then climbs ever faster.
    fn growth(&self, base: f64) -> f64 {
        let age = f64::from(self.served) / base.max(10.0);
        1.0 + 0.04 * age + 0.01 * age.powi(3)
    }

    pub(super) fn learned_rate(&self) -> Option<f64> {
        self.learned.map(|base| base * self.growth(base))
    }

    pub(super) fn handle_sent(&mut self, now: Instant) {
        if let Some(rate) = self.learned_rate().into_iter().chain(self.ceiling).reduce(f64::min) {
            let earliest = now.checked_sub(TIMER_SLACK).unwrap_or(now);
            self.next = self.next.max(earliest) + Duration::from_secs_f64(1.0 / rate.max(1e-6));
        }
    }

    pub(super) fn handle_served(&mut self, permit: HostPermit) {
        if self.anchor.is_some_and(|anchor| permit.sent >= anchor) {
            self.served = self.served.saturating_add(1);
        }
        if self.learned.is_some_and(|base| self.growth(base) > OUTGROWN) {
            *self = Self::new(self.ceiling, self.next);
        }
    }

    pub(super) fn handle_refusal(&mut self, now: Instant, permit: HostPermit) -> Slowed {
        let anchor = *self.anchor.get_or_insert(now);
        if permit.sent < anchor || self.served == 0 {
            return Slowed::Down;
        }
        let measured = f64::from(self.served) / (now - anchor).as_secs_f64().max(1e-3);
        let rate = match self.learned_rate() {
            None => measured,
            Some(refused) if self.served >= 10 => (measured * 0.97).clamp(refused * 0.7, refused * 0.95),
            Some(refused) => measured.clamp(refused * 0.5, refused * 0.9),
        };
        let has_fallen = self.learned.is_some_and(|before| rate < before * 0.98);
        let falling = if has_fallen { (self.falling.0 + 1, self.falling.1 + self.served) } else { (0, 0) };
        if falling.0 >= CUTS_IN_VAIN {
            *self = Self::new(self.ceiling, now);
            return Slowed::InVain { refused_share: f64::from(falling.0) / f64::from(falling.0 + falling.1) };
        }
        *self = Self { learned: Some(rate), anchor: Some(now), served: 0, falling, ..*self };
        Slowed::Down
    }
}
