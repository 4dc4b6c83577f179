//! The one place that decides whether a failure is passing or final, and whose fault it is.

use std::time::{Duration, Instant};

use crate::cause::{Cause, CauseKind};
use crate::host::{HostView, Signal};

/// A server that asks for a longer pause than this is not waited for.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// A host that served another item this shortly before a failure was up at the time.
const SAME_MOMENT: Duration = Duration::from_millis(250);
/// Requests that may be lost to closing connections in a row before that counts as a failure.
const UNPROCESSED_IN_A_ROW: u32 = 40;

/// The wait before the `nth` retry, counted from 1.
pub fn backoff(nth: u32) -> Duration {
    Duration::from_millis(300 << (nth.clamp(1, 8) - 1)).min(Duration::from_secs(30))
}

/// A request that did not bring what it asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// What went wrong.
    pub cause: Cause,
    /// How long the server asked to wait.
    pub wait: Option<Duration>,
    /// Whether the connection was closing, so that the server never took the request up.
    pub unprocessed: bool,
}

impl From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        Self { cause, wait: None, unprocessed: false }
    }
}

/// What to do about a failure.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ruling {
    /// When to try again, or never.
    pub retry_in: Option<Duration>,
    /// What the host's limits should learn.
    pub signal: Option<Signal>,
    /// How long the whole host should pause.
    pub pause: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Nature {
    Final,
    Load,
    Passing,
}

fn nature(failure: &Failure) -> Nature {
    match failure.cause.kind() {
        CauseKind::Status(429 | 503) | CauseKind::Unreachable => Nature::Load,
        // GitHub refuses a spent quota with 403 and says when to come back.
        CauseKind::Status(403) if failure.wait.is_some() => Nature::Load,
        CauseKind::Status(501 | 505 | 511) => Nature::Final,
        CauseKind::Status(408 | 425 | 500..600) => Nature::Passing,
        CauseKind::Broken | CauseKind::Silent | CauseKind::BadReply | CauseKind::Changed => Nature::Passing,
        _ => Nature::Final,
    }
}

/// Whether asking the same URL again would bring the same failure.
pub fn is_final(failure: &Failure) -> bool {
    nature(failure) == Nature::Final
}

/// One item's failures at one source since it last made progress.
#[derive(Clone, Debug, Default)]
pub struct Attempts {
    spent: u32,
    failures: u32,
    unprocessed: u32,
    first_failure: Option<Instant>,
    last_served: Option<Instant>,
    /// Whether the host served other items while this one failed.
    is_alone: bool,
    was_forbidden: bool,
}

impl Attempts {
    /// Notes an answer to this item, so that it is not mistaken for service to others. Returns whether the item had
    /// been refused with a 403, which was then about load.
    pub fn handle_served(&mut self, now: Instant) -> bool {
        self.last_served = Some(now);
        std::mem::take(&mut self.was_forbidden)
    }

    /// Progress refills an item's attempts.
    pub fn refill(&mut self) {
        *self = Self { last_served: self.last_served, ..Self::default() };
    }

    /// Failures since the last progress.
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Spends an attempt on a failure that says nothing about the host, and returns the wait before the next one.
    pub fn spend(&mut self, retries: u32) -> Option<Duration> {
        self.spent += 1;
        (self.spent <= retries).then(|| backoff(self.spent))
    }

    /// Rules on a request that failed before any of its body came.
    pub fn judge(&mut self, now: Instant, failure: &Failure, host: HostView, retries: u32) -> Ruling {
        if failure.unprocessed && self.unprocessed < UNPROCESSED_IN_A_ROW {
            self.unprocessed += 1;
            return Ruling { retry_in: Some(Duration::ZERO), ..Ruling::default() };
        }
        let (cause, kind) = (failure.cause.clone(), failure.cause.kind());
        let may_be_cap = kind == CauseKind::Status(403) && host.forbids_for_load;
        self.was_forbidden |= may_be_cap;
        let nature = if may_be_cap { Nature::Load } else { nature(failure) };
        if nature == Nature::Final {
            let signal = match kind {
                CauseKind::Certificate => Some(Signal::Hopeless(cause)),
                CauseKind::Status(_) => Some(Signal::Served),
                _ => None,
            };
            return Ruling { retry_in: None, signal, pause: None };
        }

        self.failures += 1;
        let first = *self.first_failure.get_or_insert(now);
        let served_others = |at: Instant| self.last_served.is_none_or(|own| at > own) && at + SAME_MOMENT > first;
        self.is_alone |= self.failures > 1 && host.last_served.is_some_and(served_others);
        let is_own_fault = self.is_alone && !host.failing;

        // 429 always means load, so an item has the benefit of the doubt for longer.
        let doubts = if kind == CauseKind::Status(429) { 5 } else { 2 };
        let (is_charged, is_told) = match nature {
            Nature::Load => (is_own_fault && self.failures > doubts, !is_own_fault || self.failures < doubts),
            _ => (!host.failing || host.last_served.is_none(), !is_own_fault),
        };
        let retry_in = match is_charged {
            true => self.spend(retries),
            false => Some(Duration::from_millis(50 << (self.failures - 1).min(4))),
        };
        // The wait of an item that fails alone is its own.
        let own_wait = failure.wait.filter(|_| !is_told).unwrap_or_default();
        Ruling {
            retry_in: retry_in.filter(|_| own_wait <= LONGEST_PAUSE).map(|wait| wait.max(own_wait)),
            signal: is_told.then(|| if nature == Nature::Load { Signal::Busy(cause) } else { Signal::Trouble(cause) }),
            pause: failure.wait.filter(|_| is_told),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(status: u16) -> Failure {
        Cause::from(CauseKind::Status(status)).into()
    }

    /// The rulings on an item that fails every time, up to the last one or the hundredth.
    fn rulings(failure: &Failure, host: impl Fn(Instant) -> HostView) -> Vec<Ruling> {
        let (mut attempts, mut now, mut all) = (Attempts::default(), Instant::now(), Vec::new());
        while all.len() < 100 {
            let ruling = attempts.judge(now, failure, host(now), 5);
            all.push(ruling.clone());
            let Some(wait) = ruling.retry_in else { break };
            now += wait;
        }
        all
    }

    fn healthy(now: Instant) -> HostView {
        HostView { last_served: Some(now), ..HostView::default() }
    }

    #[test]
    fn a_dead_link_is_asked_for_once() {
        for code in [400, 401, 403, 404, 410, 501] {
            assert_eq!(rulings(&status(code), healthy), [Ruling { signal: Some(Signal::Served), ..Ruling::default() }]);
        }
    }

    #[test]
    fn an_item_that_fails_alone_spends_its_attempts_and_slows_the_host_once() {
        for (code, requests) in [(500, 6), (503, 8)] {
            let rulings = rulings(&status(code), healthy);
            assert_eq!(rulings.len(), requests);
            assert_eq!(rulings.iter().filter(|ruling| ruling.signal.is_some()).count(), 1);
        }
    }

    #[test]
    fn an_outage_costs_an_item_nothing() {
        let before = Instant::now();
        let down = |_| HostView { last_served: Some(before), failing: true, ..HostView::default() };
        for code in [429, 502, 503] {
            assert_eq!(rulings(&status(code), down).len(), 100);
        }
    }

    #[test]
    fn retry_after_pauses_the_host_unless_the_item_fails_alone() {
        let wait = Duration::from_secs(9);
        let rulings = rulings(&Failure { wait: Some(wait), ..status(503) }, healthy);
        assert_eq!(rulings[0].pause, Some(wait));
        assert_eq!((rulings[1].pause, rulings[1].retry_in), (None, Some(wait)));
    }

    #[test]
    fn a_request_that_was_never_taken_up_is_sent_again_at_once_but_not_for_ever() {
        let lost = Failure { unprocessed: true, ..Cause::from(CauseKind::Broken).into() };
        let rulings = rulings(&lost, healthy);
        assert_eq!(rulings[0], Ruling { retry_in: Some(Duration::ZERO), ..Ruling::default() });
        assert_eq!(rulings.len(), 46);
    }
}
