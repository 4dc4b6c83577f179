//! Whether a host is up: pauses that it asks for, back-off while it fails, and when to stop waiting for it. The numbers
//! here were chosen, not measured.

use std::time::{Duration, Instant};

use super::permit::{HostDelay, HostOptions, HostPatience, HostPermit};
use super::stalled_bodies::StalledBodies;
use crate::cause::{Cause, CauseKind};
use crate::feedback::BodySignal;
use crate::retry::{
    LONGEST_PAUSE, backoff, excessive_pause, is_internal_error, is_overload, is_refusal, may_be_item_specific,
};

/// This many failures with no answer between them are the host's fault, not their items'.
const FAILURES_OF_OUTAGE: u32 = 4;
/// From this many rounds of failures on, the host gets one new request at a time.
const ROUNDS_BEFORE_THROTTLING: u32 = 2;
/// From this many on, that request is a probe from the far end of the host's queue.
const ROUNDS_BEFORE_PROBING: u32 = 3;
/// The first wait for a host that has answered before. It is short, since most such failures pass at once.
const FIRST_PROBE_WAIT: Duration = Duration::from_millis(25);
const LONGEST_PROBE_WAIT: Duration = Duration::from_secs(5);

/// A host that accepts connections gets this many rounds even if the user allows fewer retries.
const MIN_ROUNDS: u32 = 5;
/// With the default five retries, a host that has answered before is waited for for three minutes.
const PATIENCE_PER_RETRY: Duration = Duration::from_secs(36);
/// For internal errors that may come from a few broken items, and not from the host.
const PATIENCE_FOR_BROKEN_ITEMS: Duration = Duration::from_secs(8);
/// With fewer items waiting than this, they may all be broken ones that have gathered at the end of a list.
const FEW_ITEMS: usize = 32;
/// For a host that has served nothing yet, but says when to come back.
const PATIENCE_WHEN_ASKED: Duration = Duration::from_secs(20);
/// How long the items of a host that was given up fail without a request.
const GIVEN_UP_FOR: Duration = Duration::from_secs(30);
/// How long the other items of a dead host wait for the request that checks whether it is back.
const RECHECK_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Health {
    /// The items that wait for the host.
    pub(super) waiting: usize,
    retries: u32,
    patience: HostPatience,
    last_served: Option<Instant>,
    /// The end of the pause that the host asked for.
    asked_until: Instant,
    outage: Option<Outage>,
    stalled_bodies: StalledBodies,
    given_up: Option<GivenUp>,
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
    others_in_flight: u32,
    probe_at: Instant,
    cause: Cause,
}

#[derive(Debug)]
struct GivenUp {
    from: Instant,
    until: Instant,
    cause: Cause,
}

/// A failing host is given up once it has failed for more than this many rounds, and for this long.
struct Patience {
    rounds: u32,
    time: Duration,
}

impl Health {
    pub(super) fn new(options: HostOptions, now: Instant) -> Self {
        Self {
            waiting: 0,
            retries: options.retries,
            patience: options.patience,
            last_served: None,
            asked_until: now,
            outage: None,
            stalled_bodies: StalledBodies::default(),
            given_up: None,
        }
    }

    pub(super) fn last_served(&self) -> Option<Instant> {
        self.last_served
    }

    pub(super) fn is_failing(&self) -> bool {
        self.outage.as_ref().is_some_and(|outage| outage.failures >= FAILURES_OF_OUTAGE)
    }

    /// A host that keeps failing gets one request beside those still running, until it answers again.
    pub(super) fn limit(&self) -> u32 {
        match &self.outage {
            Some(outage) if outage.rounds >= ROUNDS_BEFORE_THROTTLING => outage.others_in_flight + 1,
            _ => u32::MAX,
        }
    }

    pub(super) fn is_probing(&self) -> bool {
        let Some(outage) = &self.outage else { return false };
        // The next round may be the last, so it must not go to the neighbours of the items that have hung.
        let may_be_last_round = self.silent_retries(outage).is_some();
        may_be_last_round || (self.is_failing() && outage.rounds >= ROUNDS_BEFORE_PROBING)
    }

    /// The retries of a host that has only ever been silent, if patience is brief.
    fn silent_retries(&self, outage: &Outage) -> Option<u32> {
        let HostPatience::Brief { silent_retries } = self.patience else { return None };
        let is_only_silent = self.last_served.is_none() && outage.cause.kind() == CauseKind::Silent;
        is_only_silent.then_some(silent_retries)
    }

    pub(super) fn is_dead_if_silent(&self) -> bool {
        self.patience == HostPatience::Brief { silent_retries: 0 } && self.last_served.is_none()
    }

    pub(super) fn paused_until(&self) -> Instant {
        let probe_at = self.outage.as_ref().map(|outage| outage.probe_at);
        let recheck_ends_at = self.given_up.as_ref().map(|given_up| given_up.from);
        [probe_at, recheck_ends_at].into_iter().flatten().fold(self.asked_until, Instant::max)
    }

    pub(super) fn given_up(&self, now: Instant) -> Option<&Cause> {
        match &self.given_up {
            Some(given_up) if (given_up.from..given_up.until).contains(&now) => Some(&given_up.cause),
            _ => None,
        }
    }

    /// A request to a host that was given up checks whether it is back. With brief patience, the host stays given up
    /// unless that is answered at once, so that its other items do not wait for one more timeout.
    pub(super) fn handle_sent(&mut self, now: Instant) {
        if let (Some(given_up), HostPatience::Brief { .. }) = (&mut self.given_up, self.patience)
            && !is_refusal(given_up.cause.kind())
        {
            given_up.from = now + RECHECK_WAIT;
            given_up.until = given_up.from + GIVEN_UP_FOR;
        }
    }

    pub(super) fn handle_body(&mut self, now: Instant, permit: HostPermit, signal: BodySignal) {
        if self.patience == HostPatience::Full {
            return;
        }
        match signal {
            BodySignal::Complete => {
                self.stalled_bodies = StalledBodies::default();
                self.given_up
                    .take_if(|given_up| matches!(given_up.cause.kind(), CauseKind::Silent | CauseKind::TooSlow));
            }
            BodySignal::Stalled(cause) => {
                if self.stalled_bodies.handle_stall(now, permit) {
                    self.give_up(now, cause);
                }
            }
        }
    }

    pub(super) fn handle_served(&mut self, now: Instant) {
        self.last_served = Some(now);
        self.outage = None;
        self.given_up = None;
    }

    pub(super) fn pause(&mut self, now: Instant, wait: Duration) {
        if wait > LONGEST_PAUSE {
            self.given_up = Some(GivenUp { from: now, until: now + LONGEST_PAUSE, cause: excessive_pause(wait) });
        } else {
            self.asked_until = self.asked_until.max(now + wait);
        }
    }

    pub(super) fn give_up(&mut self, now: Instant, cause: Cause) {
        self.given_up = Some(GivenUp { from: now, until: now + GIVEN_UP_FOR, cause });
    }

    pub(super) fn handle_failure(&mut self, now: Instant, permit: HostPermit, cause: Cause, others_in_flight: u32) {
        let mut outage = self.outage.take().unwrap_or_else(|| Outage {
            since: now,
            failures: 0,
            rounds: 0,
            last_round: permit.sent,
            others_in_flight,
            probe_at: now,
            cause: cause.clone(),
        });
        outage.failures += 1;
        outage.others_in_flight = others_in_flight;
        outage.cause = cause;
        if permit.sent >= outage.last_round {
            outage.rounds += 1;
            outage.last_round = now;
        }
        // While other requests are running, their replies will tell more than a pause would.
        let awaits_replies = others_in_flight > 0 && outage.rounds < ROUNDS_BEFORE_THROTTLING;
        let is_hosts_fault = is_overload(outage.cause.kind()) || outage.failures >= FAILURES_OF_OUTAGE;
        if is_hosts_fault && !awaits_replies {
            self.back_off(now, &mut outage);
        }
        self.outage = Some(outage);
    }

    /// Sets the time of the next request, or gives the host up.
    fn back_off(&mut self, now: Instant, outage: &mut Outage) {
        let patience = self.patience(outage);
        // Timeouts that end one after another always leave others in flight. An answer to one revives the host.
        let awaits_replies = outage.others_in_flight > 0 && self.patience == HostPatience::Full;
        if !awaits_replies && outage.rounds > patience.rounds && now - outage.since >= patience.time {
            outage.probe_at = now;
            self.give_up(now, outage.cause.clone());
            return;
        }
        let wait = if self.last_served.is_some() {
            FIRST_PROBE_WAIT.saturating_mul(2_u32.saturating_pow(outage.rounds - 1))
        } else {
            backoff(outage.rounds)
        };
        outage.probe_at = outage.last_round + wait.min(LONGEST_PROBE_WAIT);
    }

    fn patience(&self, outage: &Outage) -> Patience {
        let kind = outage.cause.kind();
        let has_answered = self.last_served.is_some();
        let rounds = self.retries.max(MIN_ROUNDS);
        if let Some(retries) = self.silent_retries(outage) {
            // One round alone would let a few items that hang fail all the others.
            Patience { rounds: retries.max(1), time: Duration::ZERO }
        } else if is_internal_error(kind) && (self.waiting < FEW_ITEMS || !has_answered) {
            Patience { rounds, time: PATIENCE_FOR_BROKEN_ITEMS }
        } else if has_answered {
            Patience { rounds, time: PATIENCE_PER_RETRY * self.retries.max(1) }
        } else if is_refusal(kind) && self.asked_until > outage.since {
            Patience { rounds, time: PATIENCE_WHEN_ASKED }
        } else if kind == CauseKind::Unreachable {
            Patience { rounds: self.retries, time: Duration::ZERO }
        } else {
            Patience { rounds, time: Duration::ZERO }
        }
    }

    /// All waiting items have been failed. A host that does reply may have been failing only those, so the next ones
    /// get a request of their own.
    pub(super) fn handle_drained(&mut self) {
        if self.given_up.as_ref().is_some_and(|given_up| may_be_item_specific(given_up.cause.kind())) {
            self.given_up = None;
        }
    }

    pub(super) fn delay(&self, now: Instant) -> Option<HostDelay> {
        if self.asked_until > now {
            return Some(HostDelay::Paused(self.asked_until));
        }
        let outage = self.outage.as_ref()?;
        let is_worth_telling = outage.rounds >= ROUNDS_BEFORE_THROTTLING || self.last_served.is_none();
        is_worth_telling.then(|| HostDelay::Failing(outage.probe_at, outage.cause.clone()))
    }
}
