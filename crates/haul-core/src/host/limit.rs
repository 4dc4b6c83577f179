//! One host's concurrency, pace and health together, and which of them a refusal is about.

use std::time::Instant;

use super::concurrency::{self, Concurrency};
use super::health::Health;
use super::pace::{Pace, Slowed};
use super::permit::{Denial, HostDelay, HostOptions, HostPermit};
use crate::feedback::{HostFeedback, HostSignal, HostView};

/// Everything learned about one host.
#[derive(Debug)]
pub(crate) struct HostLimit {
    in_flight: u32,
    last_sent: Instant,
    concurrency: Concurrency,
    pace: Pace,
    health: Health,
    /// The last 32 replies, newest in the lowest bit, 1 for a refusal.
    refusals: u32,
    /// How many refusals among those are taken for noise.
    tolerated: u32,
    served_in_a_row: u32,
    served: u64,
    forbids_when_overloaded: bool,
}

impl HostLimit {
    /// A host of which nothing is known yet.
    pub(crate) fn new(options: HostOptions, now: Instant) -> Self {
        Self {
            in_flight: 0,
            last_sent: now,
            concurrency: Concurrency::new(options.max_requests, now),
            pace: Pace::new(options.max_rate, now),
            health: Health::new(options.retries, now),
            refusals: 0,
            tolerated: 0,
            served_in_a_row: 0,
            served: 0,
            forbids_when_overloaded: false,
        }
    }

    /// Requests that have a permit and have not been released.
    pub(crate) fn in_flight(&self) -> u32 {
        self.in_flight
    }

    /// Whether another request would fit beside those in flight.
    pub(crate) fn has_room(&self) -> bool {
        self.in_flight < self.concurrency.limit().min(self.health.limit())
    }

    /// Whether the next request only finds out if the host is back.
    pub(crate) fn is_probing(&self) -> bool {
        self.health.is_probing()
    }

    /// Gives leave for one more request, or says why not.
    pub(crate) fn poll_permit(&mut self, now: Instant) -> Result<HostPermit, Denial> {
        if let Some(cause) = self.health.given_up(now) {
            return Err(Denial::GivenUp(cause.clone()));
        }
        if !self.has_room() {
            return Err(Denial::Full);
        }
        let probe_from = self.last_sent + self.concurrency.probe_gap(self.in_flight);
        let from = self.health.paused_until().max(self.pace.next()).max(probe_from);
        if from > now {
            return Err(Denial::Until(from));
        }
        self.pace.handle_sent(now);
        self.in_flight += 1;
        self.last_sent = now;
        Ok(HostPermit { sent: now, level: self.in_flight })
    }

    /// Takes in what the reply to `permit` showed, before the permit is released.
    pub(crate) fn handle_feedback(&mut self, now: Instant, permit: HostPermit, feedback: HostFeedback) {
        if feedback.forbids_when_overloaded {
            self.forbids_when_overloaded = true;
        }
        // An answer ends an outage, so it counts before a pause. A failure is judged knowing of the pause.
        let mut signal = feedback.signal;
        if let Some(served) = signal.take_if(|signal| *signal == HostSignal::Served) {
            self.handle_signal(now, permit, served);
        }
        if let Some(wait) = feedback.pause {
            self.health.pause(now, wait);
        }
        if let Some(failure) = signal {
            self.handle_signal(now, permit, failure);
        }
    }

    fn handle_signal(&mut self, now: Instant, permit: HostPermit, signal: HostSignal) {
        match signal {
            HostSignal::Served => {
                self.served += 1;
                self.served_in_a_row = self.served_in_a_row.saturating_add(1);
                if self.served_in_a_row == 256 {
                    self.tolerated = 0;
                }
                self.refusals <<= 1;
                self.health.handle_served(now);
                self.pace.handle_served(permit);
                self.concurrency.handle_served(now, permit, self.in_flight);
            }
            HostSignal::Overloaded(cause) => {
                self.served_in_a_row = 0;
                self.refusals = self.refusals << 1 | 1;
                if self.refusals.count_ones() > self.tolerated {
                    if self.suggests_cap(permit) {
                        return self.concurrency.handle_cap(now, self.in_flight - 1);
                    }
                    self.slow_down(now, permit);
                }
                self.health.handle_failure(now, permit, cause, self.in_flight - 1);
            }
            HostSignal::Failed(cause) => self.health.handle_failure(now, permit, cause, self.in_flight - 1),
            HostSignal::Unusable(cause) => self.health.give_up(now, cause),
        }
    }

    fn suggests_cap(&self, permit: HostPermit) -> bool {
        if self.pace.is_learned() {
            !self.concurrency.has_borne(permit)
        } else {
            !self.concurrency.rules_out_cap(permit)
        }
    }

    fn slow_down(&mut self, now: Instant, permit: HostPermit) {
        self.concurrency.reopen(now);
        if let Slowed::InVain { refused_share } = self.pace.handle_refusal(now, permit) {
            self.tolerated = ((refused_share * 64.0) as u32 + 4).max(self.tolerated + 2).min(24);
        }
    }

    /// Notes how many items wait for the host.
    pub(crate) fn handle_waiting(&mut self, items: usize) {
        self.health.waiting = items;
    }

    /// Ends a request whose body had `bytes` bytes.
    pub(crate) fn release(&mut self, bytes: u64) {
        self.in_flight -= 1;
        self.concurrency.handle_bytes(bytes);
    }

    /// Notes that all the items that were waiting for a host that was given up have been failed.
    pub(crate) fn handle_drained(&mut self) {
        self.health.handle_drained();
    }

    /// The host as the request of `permit`, if any, sees it.
    pub(crate) fn view(&self, permit: Option<HostPermit>) -> HostView {
        // A cap shows in the very first requests. Later on, a 403 is a 403.
        let is_new = self.served < u64::from(concurrency::START);
        let had_company = permit.is_some_and(|permit| permit.level > 1 || self.in_flight > 1);
        HostView {
            last_served: self.health.last_served(),
            failing: self.health.is_failing(),
            forbids_when_overloaded: had_company && (is_new || self.forbids_when_overloaded),
        }
    }

    /// Why the host is getting less than it could, if a person would wonder.
    pub(crate) fn delay(&self, now: Instant) -> Option<HostDelay> {
        self.health.delay(now).or_else(|| self.pace.learned_rate().map(HostDelay::RateLimited))
    }

    /// Whether forgetting this host would break a pause or a pace.
    pub(crate) fn is_waiting(&self, now: Instant) -> bool {
        self.health.paused_until().max(self.pace.next()) > now
    }
}
