//! Whether a host is up: pauses that it asks for, back-off while it fails, and when to stop waiting for it.

use std::time::{Duration, Instant};

use super::permit::{HostDelay, HostPermit};
use crate::cause::{Cause, CauseKind};
use crate::retry::{
    LONGEST_PAUSE, backoff, excessive_pause, is_internal_error, is_overload, is_refusal, may_be_item_specific,
};

/// This many failures with no answer between them are the host's fault, not their items'.
const FAILING_FROM: u32 = 4;
const FEW_ITEMS: usize = 32;
const RAREST_PROBE: Duration = Duration::from_secs(5);
/// With the default five retries, a host that has answered before is waited for for three minutes.
const PATIENCE_PER_RETRY: Duration = Duration::from_secs(36);
/// How long the verdict on a host that cannot be reached stands.
const VERDICT_STANDS: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Health {
    /// The items that wait for the host.
    pub(super) waiting: usize,
    retries: u32,
    last_served: Option<Instant>,
    asked_until: Instant,
    outage: Option<Outage>,
    given_up: Option<(Instant, Cause)>,
}

/// The failures since the last answer.
#[derive(Debug)]
struct Outage {
    since: Instant,
    failures: u32,
    /// Failures of requests that were each sent after the failure before.
    rounds: u32,
    last_round: Instant,
    /// Requests still in flight at the last failure.
    others: u32,
    probe_at: Instant,
    cause: Cause,
}

impl Health {
    pub(super) fn new(retries: u32, now: Instant) -> Self {
        Self { waiting: 0, retries, last_served: None, asked_until: now, outage: None, given_up: None }
    }

    pub(super) fn last_served(&self) -> Option<Instant> {
        self.last_served
    }

    pub(super) fn is_failing(&self) -> bool {
        self.outage.as_ref().is_some_and(|outage| outage.failures >= FAILING_FROM)
    }

    /// A host that keeps failing gets one request beside those still running, until it answers again.
    pub(super) fn limit(&self) -> u32 {
        self.outage.as_ref().filter(|outage| outage.rounds >= 2).map_or(u32::MAX, |outage| outage.others + 1)
    }

    pub(super) fn is_probing(&self) -> bool {
        self.is_failing() && self.outage.as_ref().is_some_and(|outage| outage.rounds >= 3)
    }

    pub(super) fn paused_until(&self) -> Instant {
        self.outage.as_ref().map_or(self.asked_until, |outage| outage.probe_at.max(self.asked_until))
    }

    pub(super) fn given_up(&self, now: Instant) -> Option<&Cause> {
        self.given_up.as_ref().filter(|(until, _)| now < *until).map(|(_, cause)| cause)
    }

    pub(super) fn handle_served(&mut self, now: Instant) {
        self.last_served = Some(now);
        self.outage = None;
        self.given_up = None;
    }

    pub(super) fn pause(&mut self, now: Instant, wait: Duration) {
        if wait > LONGEST_PAUSE {
            self.given_up = Some((now + LONGEST_PAUSE, excessive_pause(wait)));
        } else {
            self.asked_until = self.asked_until.max(now + wait);
        }
    }

    pub(super) fn give_up(&mut self, now: Instant, cause: Cause) {
        self.given_up = Some((now + VERDICT_STANDS, cause));
    }

    pub(super) fn handle_failure(&mut self, now: Instant, permit: HostPermit, cause: Cause, others: u32) {
        let kind = cause.kind();
        let has_answered = self.last_served.is_some();
        let fresh = || Outage {
            since: now,
            failures: 0,
            rounds: 0,
            last_round: permit.sent,
            others,
            probe_at: now,
            cause: kind.into(),
        };
        let outage = self.outage.get_or_insert_with(fresh);
        outage.failures += 1;
        outage.others = others;
        outage.cause = cause;
        if permit.sent >= outage.last_round {
            outage.rounds += 1;
            outage.last_round = now;
        }
        // While other requests are running, their replies will tell more than a pause would.
        if others > 0 && outage.rounds < 2 || !is_overload(kind) && outage.failures < FAILING_FROM {
            return;
        }
        let pause = match has_answered {
            true => Duration::from_millis(25 << (outage.rounds - 1).min(10)),
            false => backoff(outage.rounds),
        };
        outage.probe_at = outage.last_round + pause.min(RAREST_PROBE);

        let (rounds, time) = match kind {
            // Failing with 500 is also what a few broken items at the end of a list do.
            _ if is_internal_error(kind) && (self.waiting < FEW_ITEMS || !has_answered) => {
                (self.retries.max(5), Duration::from_secs(8))
            }
            _ if has_answered => (self.retries.max(5), PATIENCE_PER_RETRY * self.retries.max(1)),
            _ if is_refusal(kind) && self.asked_until > outage.since => (self.retries.max(5), Duration::from_secs(20)),
            CauseKind::Unreachable => (self.retries, Duration::ZERO),
            _ => (self.retries.max(5), Duration::ZERO),
        };
        if others == 0 && outage.rounds > rounds && now - outage.since >= time {
            outage.probe_at = now;
            let cause = outage.cause.clone();
            self.give_up(now, cause);
        }
    }

    /// A host that does reply may be failing only the items that it was asked for, so the next ones get a probe of
    /// their own.
    pub(super) fn handle_drained(&mut self) {
        self.given_up.take_if(|(_, cause)| may_be_item_specific(cause.kind()));
    }

    pub(super) fn delay(&self, now: Instant) -> Option<HostDelay> {
        if self.asked_until > now {
            return Some(HostDelay::Paused(self.asked_until));
        }
        let outage = self.outage.as_ref().filter(|outage| outage.rounds >= 2 || self.last_served.is_none())?;
        Some(HostDelay::Failing(outage.probe_at, outage.cause.clone()))
    }
}
