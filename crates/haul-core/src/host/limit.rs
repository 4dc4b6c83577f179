//! One host's concurrency, pace and health together, and which of them a refusal is about.

use std::time::Instant;

use super::concurrency::{Concurrency, INITIAL_LIMIT};
use super::health::Health;
use super::log::LimitSnapshot;
use super::noise::RefusalNoise;
use super::pace::{Pace, RefusalKind};
use super::permit::{Denial, HostDelay, HostOptions, HostPermit, RequestPurpose};
use super::splits::HostSplits;
use crate::cause::Cause;
use crate::feedback::{HostFeedback, HostSignal, HostView, RetryAfterUse};

/// Everything learned about one host.
#[derive(Debug)]
pub(crate) struct HostLimit {
    in_flight: u32,
    last_sent: Instant,
    concurrency: Concurrency,
    pace: Pace,
    health: Health,
    noise: RefusalNoise,
    splits: HostSplits,
    served: u64,
    forbids_when_overloaded: bool,
    retry_after: Option<RetryAfterUse>,
}

impl HostLimit {
    /// A host of which nothing is known yet.
    pub(crate) fn new(options: HostOptions, now: Instant) -> Self {
        Self {
            in_flight: 0,
            last_sent: now,
            concurrency: Concurrency::new(options.max_requests, now),
            pace: Pace::new(options.max_rate, now),
            health: Health::new(options, now),
            noise: RefusalNoise::default(),
            splits: HostSplits::default(),
            served: 0,
            forbids_when_overloaded: false,
            retry_after: None,
        }
    }

    /// Requests that have a permit and have not been released.
    pub(crate) fn in_flight(&self) -> u32 {
        self.in_flight
    }

    /// Whether another request would fit beside those in flight.
    pub(crate) fn has_room(&self, purpose: RequestPurpose) -> bool {
        self.in_flight < self.concurrency.limit_for(purpose).min(self.health.limit())
    }

    pub(crate) fn has_answered(&self) -> bool {
        self.health.last_served().is_some()
    }

    /// Whether the next request only finds out if the host is back.
    pub(crate) fn is_probing(&self) -> bool {
        self.health.is_probing()
    }

    /// Permits one more request, or says why not.
    pub(crate) fn poll_permit(&mut self, now: Instant, purpose: RequestPurpose) -> Result<HostPermit, Denial> {
        if let Some(cause) = self.health.given_up(now) {
            return Err(Denial::GivenUp(cause.clone()));
        }
        if !self.has_room(purpose) {
            return Err(Denial::Full);
        }
        let probe_from = self.last_sent + self.concurrency.probe_gap(self.in_flight);
        let from = self.health.paused_until().max(self.pace.next()).max(probe_from);
        if from > now {
            return Err(Denial::Until(from));
        }
        self.pace.handle_sent(now);
        self.health.handle_sent(now);
        self.in_flight += 1;
        self.last_sent = now;
        Ok(HostPermit { sent: now, concurrency: self.in_flight })
    }

    /// Takes in what the reply to `permit` showed, before the permit is released.
    pub(crate) fn handle_feedback(&mut self, now: Instant, permit: HostPermit, feedback: HostFeedback) {
        if feedback.forbids_when_overloaded {
            self.forbids_when_overloaded = true;
        }
        self.retry_after = feedback.retry_after.or(self.retry_after);
        if let Some(signal) = feedback.ranges {
            self.splits.handle_signal(now, signal);
        }
        if let Some(lesson) = feedback.split {
            self.splits.handle_lesson(now, lesson);
        }
        if let Some(signal) = feedback.body {
            self.health.handle_body(now, permit, signal);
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
            HostSignal::Served => self.handle_served(now, permit),
            HostSignal::Overloaded(cause) => self.handle_overload(now, permit, cause),
            HostSignal::Failed(cause) => self.health.handle_failure(now, permit, cause, self.in_flight - 1),
            HostSignal::Unusable(cause) => self.health.give_up(now, cause),
        }
    }

    fn handle_served(&mut self, now: Instant, permit: HostPermit) {
        self.served += 1;
        self.noise.handle_served();
        self.health.handle_served(now);
        self.pace.handle_served(permit);
        self.concurrency.handle_served(now, permit, self.in_flight);
    }

    fn handle_overload(&mut self, now: Instant, permit: HostPermit, cause: Cause) {
        let others_in_flight = self.in_flight - 1;
        self.noise.handle_refusal();
        if self.noise.is_exceeded() {
            if self.suggests_cap(permit) {
                self.concurrency.handle_cap(now, others_in_flight);
                return;
            }
            self.concurrency.forget_cap(now);
            if let RefusalKind::Noise { refused_share } = self.pace.handle_refusal(now, permit) {
                self.noise.tolerate(refused_share);
            }
        }
        self.health.handle_failure(now, permit, cause, others_in_flight);
    }

    /// Whether a refusal looks like a cap on requests at once. A host with a known rate limit needs more evidence.
    fn suggests_cap(&self, permit: HostPermit) -> bool {
        if self.pace.base_rate().is_some() {
            !self.concurrency.has_served_as_many(permit)
        } else {
            !self.concurrency.rules_out_cap(permit)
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
        // A cap shows in the very first requests. Later on, a denial of access is taken at its word.
        let is_new = self.served < u64::from(INITIAL_LIMIT);
        let was_concurrent = permit.is_some_and(|permit| permit.concurrency > 1 || self.in_flight > 1);
        HostView {
            last_served: self.health.last_served(),
            failing: self.health.is_failing(),
            is_dead_if_silent: self.health.is_dead_if_silent(),
            forbids_when_overloaded: was_concurrent && (is_new || self.forbids_when_overloaded),
            retry_after: self.retry_after,
            serves_ranges: self.splits.has_served_range(),
            no_splits_until: self.splits.until(),
            split_lesson: self.splits.lesson(),
        }
    }

    /// Why the host is getting less than it could, if a person would wonder.
    pub(crate) fn delay(&self, now: Instant) -> Option<HostDelay> {
        self.health.delay(now).or_else(|| self.pace.learned_rate().map(HostDelay::RateLimited))
    }

    pub(crate) fn snapshot(&self, now: Instant) -> LimitSnapshot {
        LimitSnapshot {
            concurrency: self.concurrency.limit(),
            rate: self.pace.base_rate(),
            paused_until: self.health.paused_until(),
            is_failing: self.health.is_failing(),
            given_up: self.health.given_up(now).cloned(),
        }
    }

    /// Whether forgetting this host would break a pause or a pace.
    pub(crate) fn is_waiting(&self, now: Instant) -> bool {
        self.health.paused_until().max(self.pace.next()) > now
    }
}
