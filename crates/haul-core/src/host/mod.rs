//! Decides how many requests one host gets at a time and a second, and when it gets none.
//!
//! A refusal does not say which limit it hit. It is first taken for a cap on requests at once. If refusals go on at a
//! concurrency that has worked before, the limit is one on rate. If slowing down does not stop them either, they are
//! noise, and as many are tolerated from then on.

mod concurrency;
mod health;
mod pace;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use concurrency::Concurrency;
use health::Health;
use pace::{Pace, Slowed};

use crate::cause::Cause;

/// The most that the user allows for one host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ceilings {
    /// Requests at once.
    pub at_once: u32,
    /// Requests a second.
    pub rate: Option<f64>,
    /// Retries in one round, which sets how long a failing host is waited for.
    pub retries: u32,
}

/// Leave to send one request.
#[derive(Clone, Copy, Debug)]
pub struct Permit {
    sent: Instant,
    /// Requests in flight when this one was sent, itself included.
    level: u32,
}

/// What one request showed about its host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signal {
    /// It answered, even if with a 404.
    Served,
    /// It refused for load.
    Busy(Cause),
    /// It failed in a way that may be the item's fault or the host's.
    Trouble(Cause),
    /// No request to it can work, such as with a bad certificate.
    Hopeless(Cause),
}

/// Why a host gets no request now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// It has as many as it will bear.
    Full,
    /// It is paused or paced until then.
    Until(Instant),
    /// It has been waited for long enough: its items fail with this cause.
    GivenUp(Cause),
}

/// What an item needs to know of its host to tell whose fault a failure is.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostView {
    /// When the host last answered any request.
    pub last_served: Option<Instant>,
    /// Whether several requests in a row have failed.
    pub failing: bool,
    /// Whether a 403 may be this host's way to refuse one connection too many.
    pub forbids_for_load: bool,
}

/// A wait that is long enough to tell a person about.
#[derive(Clone, Debug, PartialEq)]
pub enum Holdup {
    /// The host asked for a pause.
    Asked(Instant),
    /// The host is failing, and is tried again then.
    Failing(Instant, Cause),
    /// The host bears no more than this many requests a second.
    Paced(f64),
}

/// Everything learned about one host.
#[derive(Debug)]
pub struct HostLimit {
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
    forbids_for_load: bool,
}

impl HostLimit {
    /// A host of which nothing is known yet.
    pub fn new(ceilings: Ceilings, now: Instant) -> Self {
        Self {
            in_flight: 0,
            last_sent: now,
            concurrency: Concurrency::new(ceilings.at_once, now),
            pace: Pace::new(ceilings.rate, now),
            health: Health::new(ceilings.retries, now),
            refusals: 0,
            tolerated: 0,
            served_in_a_row: 0,
            served: 0,
            forbids_for_load: false,
        }
    }

    /// Requests that have a permit and have not been released.
    pub fn in_flight(&self) -> u32 {
        self.in_flight
    }

    /// Whether another request would fit beside those in flight.
    pub fn has_room(&self) -> bool {
        self.in_flight < self.concurrency.limit().min(self.health.limit())
    }

    /// Whether the next request only finds out if the host is back.
    pub fn is_probing(&self) -> bool {
        self.health.is_probing()
    }

    /// Gives leave for one more request, or says why not.
    pub fn poll_permit(&mut self, now: Instant) -> Result<Permit, Wait> {
        if let Some(cause) = self.health.given_up(now) {
            return Err(Wait::GivenUp(cause.clone()));
        }
        if !self.has_room() {
            return Err(Wait::Full);
        }
        let probe_from = self.last_sent + self.concurrency.probe_gap(self.in_flight);
        let from = self.health.paused_until().max(self.pace.next()).max(probe_from);
        if from > now {
            return Err(Wait::Until(from));
        }
        self.pace.handle_sent(now);
        self.in_flight += 1;
        self.last_sent = now;
        Ok(Permit { sent: now, level: self.in_flight })
    }

    /// Takes in what the reply to `permit` showed, before the permit is released.
    pub fn handle_signal(&mut self, now: Instant, permit: Permit, signal: Signal) {
        match signal {
            Signal::Served => {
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
            Signal::Busy(cause) => {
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
            Signal::Trouble(cause) => self.health.handle_failure(now, permit, cause, self.in_flight - 1),
            Signal::Hopeless(cause) => self.health.give_up(now, cause),
        }
    }

    fn suggests_cap(&self, permit: Permit) -> bool {
        if self.pace.is_learned() {
            !self.concurrency.has_borne(permit)
        } else {
            !self.concurrency.rules_out_cap(permit)
        }
    }

    fn slow_down(&mut self, now: Instant, permit: Permit) {
        self.concurrency.reopen(now);
        if let Slowed::InVain { refused_share } = self.pace.handle_refusal(now, permit) {
            self.tolerated = ((refused_share * 64.0) as u32 + 4).max(self.tolerated + 2).min(24);
        }
    }

    /// Notes how many items wait for the host.
    pub fn handle_waiting(&mut self, items: usize) {
        self.health.waiting = items;
    }

    /// Pauses the host because it asked for that.
    pub fn handle_pause(&mut self, now: Instant, wait: Duration) {
        self.health.pause(now, wait);
    }

    /// Notes that a 403 from this host turned out to be about load.
    pub fn handle_forbidden_for_load(&mut self) {
        self.forbids_for_load = true;
    }

    /// Ends a request whose body had `bytes` bytes.
    pub fn release(&mut self, bytes: u64) {
        self.in_flight -= 1;
        self.concurrency.handle_bytes(bytes);
    }

    /// Notes that all the items that were waiting for a host that was given up have been failed.
    pub fn handle_drained(&mut self) {
        self.health.handle_drained();
    }

    /// The host as the request of `permit`, if any, sees it.
    pub fn view(&self, permit: Option<Permit>) -> HostView {
        // A cap shows in the very first requests. Later on, a 403 is a 403.
        let is_new = self.served < u64::from(concurrency::START);
        let had_company = permit.is_some_and(|permit| permit.level > 1 || self.in_flight > 1);
        HostView {
            last_served: self.health.last_served(),
            failing: self.health.is_failing(),
            forbids_for_load: had_company && (is_new || self.forbids_for_load),
        }
    }

    /// Why the host is getting less than it could, if a person would wonder.
    pub fn holdup(&self, now: Instant) -> Option<Holdup> {
        self.health.holdup(now).or_else(|| self.pace.learned_rate().map(Holdup::Paced))
    }

    /// Whether forgetting this host would break a pause or a pace.
    pub fn is_waiting(&self, now: Instant) -> bool {
        self.health.paused_until().max(self.pace.next()) > now
    }
}
