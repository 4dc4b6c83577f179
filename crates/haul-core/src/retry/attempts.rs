//! The decision on each failed request. The numbers here were chosen, not measured.

use std::time::{Duration, Instant};

use super::classify::{ErrorClass, classify, is_forbidden, is_not_found, is_overload, is_rate_limit, is_refusal};
use crate::cause::CauseKind;
use crate::feedback::{HostFeedback, HostSignal, HostView};
use crate::request::RequestError;

/// A server that asks for a longer pause than this is not waited for.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// Before a retry that costs an attempt. The default five retries span about nine seconds.
const CHARGED_WAIT: Doubling = Doubling { first: Duration::from_millis(300), longest: Duration::from_secs(30) };
/// Before a retry that costs none. It is short, since the host's own back-off does the waiting.
const FREE_WAIT: Doubling = Doubling { first: Duration::from_millis(50), longest: Duration::from_millis(800) };
/// Before another extra request for a file, after one failed.
const EXTRA_FAILED_WAIT: Doubling =
    Doubling { first: Duration::from_millis(200), longest: Duration::from_millis(12_800) };
/// Before a mirror that was too slow is asked again.
const SLOW_MIRROR_WAIT: Doubling = Doubling { first: Duration::from_millis(500), longest: Duration::from_secs(32) };
/// Before another extra request, after one was refused for overload. By then the host's limit has been lowered.
const EXTRA_OVERLOAD_WAIT: Duration = Duration::from_millis(20);

/// A host that served another item this shortly before a failure was up at the time.
const SAME_MOMENT: Duration = Duration::from_millis(250);
/// How many requests may be lost to closing connections before that counts as a failure.
const MAX_UNPROCESSED: u32 = 40;
/// How many refusals for overload cost no attempt even if the host serves other items meanwhile.
const FREE_OVERLOADS: u32 = 2;
/// The same for an explicit rate limit, which is hardly ever about one item.
const FREE_RATE_LIMITS: u32 = 5;
/// For this many failures, a URL that has delivered and now denies access is taken to be overloaded. The server may
/// not have noticed yet that the previous connection has closed.
const FORBIDDEN_AFTER_DELIVERY: u32 = 4;

/// A redirect target that was older than this when it was requested may have expired in the queue.
const TARGET_FRESH_FOR: Duration = Duration::from_millis(500);
/// How often the listed URL is asked for a new redirect target without any progress in between.
const MAX_RENEWALS: u32 = 10;
/// A target that keeps failing may be one broken server of many, so it is renewed at its second failure and then at
/// every third.
const RENEW_EVERY: u32 = 3;

/// A wait that doubles each time, up to a limit.
struct Doubling {
    first: Duration,
    longest: Duration,
}

impl Doubling {
    /// The `nth` wait, counted from 1.
    fn nth(&self, nth: u32) -> Duration {
        let factor = 2_u32.saturating_pow(nth.saturating_sub(1));
        self.first.saturating_mul(factor).min(self.longest)
    }
}

/// The wait before the `nth` retry, counted from 1.
pub fn backoff(nth: u32) -> Duration {
    CHARGED_WAIT.nth(nth)
}

/// The circumstances of a request that failed before its body began.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RetryContext {
    pub(crate) host: HostView,
    /// How old the redirect target was when the request was sent, if the URL has been redirected.
    pub(crate) target_age: Option<Duration>,
    /// Whether the redirect target has been replaced since the request was sent.
    pub(crate) is_superseded: bool,
    /// Whether the current URL has delivered bytes of the file before.
    pub(crate) has_delivered: bool,
    /// Whether other requests are receiving the file from the same URL.
    pub(crate) is_extra: bool,
}

/// Whether a request whose body broke off had moved the download on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BodyProgress {
    Advanced,
    Stalled,
}

/// What happens to a source after a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NextStep {
    /// Go on, with no new wait.
    Continue,
    RetryAfter(Duration),
    GiveUp,
}

/// What to do about a failed request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RetryDecision {
    pub(crate) next: NextStep,
    /// Whether to forget the redirect target and ask the listed URL for a new one.
    pub(crate) renews_target: bool,
    pub(crate) feedback: HostFeedback,
}

impl RetryDecision {
    fn new(next: NextStep, feedback: HostFeedback) -> Self {
        Self { next, renews_target: false, feedback }
    }

    /// A decision that tells the host nothing.
    fn local(next: NextStep) -> Self {
        Self::new(next, HostFeedback::default())
    }
}

/// One item's failures at one source since it last made progress.
#[derive(Clone, Debug, Default)]
pub(crate) struct Attempts {
    /// The retries that the user allows.
    retries: u32,
    counts_every_failure: bool,
    /// Failures that were charged against `retries`.
    spent: u32,
    /// Failures before a body began, charged or not.
    failures: u32,
    unprocessed: u32,
    /// How often the listed URL was asked for a new redirect target.
    renewals: u32,
    /// Extra requests in a row that failed or were too slow.
    setbacks: u32,
    /// Extra requests that failed while the source had served no range.
    refused_splits: u32,
    first_failure: Option<Instant>,
    last_served: Option<Instant>,
    /// Whether the host served other items while this one failed.
    host_served_others: bool,
    /// Whether a denial of access was retried as a possible sign of overload.
    was_forbidden: bool,
}

impl Attempts {
    pub(crate) fn new(retries: u32) -> Self {
        Self { retries, ..Self::default() }
    }

    pub(crate) fn counting_every_failure(self, counts_every_failure: bool) -> Self {
        Self { counts_every_failure, ..self }
    }

    pub(crate) fn failures(&self) -> u32 {
        self.failures
    }

    pub(crate) fn setbacks(&self) -> u32 {
        self.setbacks + self.refused_splits
    }

    pub(crate) fn has_renewed_target(&self) -> bool {
        self.renewals > 0
    }

    /// Notes an answer to this item, so that it is not mistaken for service to others. Returns whether the item had
    /// been denied access before, which must then have been a sign of overload.
    pub(crate) fn handle_served(&mut self, now: Instant) -> bool {
        self.last_served = Some(now);
        std::mem::take(&mut self.was_forbidden)
    }

    /// Progress gives the item all its attempts back.
    pub(crate) fn handle_progress(&mut self) {
        let fresh = Self::new(self.retries).counting_every_failure(self.counts_every_failure);
        *self = Self { last_served: self.last_served, setbacks: self.setbacks, ..fresh };
    }

    /// Notes that a request brought its whole range.
    pub(crate) fn handle_range_complete(&mut self) {
        self.setbacks = 0;
    }

    /// Notes that a reply holds a range, so that those refused before were refused for another reason.
    pub(crate) fn handle_range_served(&mut self) {
        self.refused_splits = 0;
    }

    /// Returns how long a mirror that was too slow sits out. A new connection to it would be as slow.
    pub(crate) fn after_slow_mirror(&mut self) -> Duration {
        self.setbacks += 1;
        SLOW_MIRROR_WAIT.nth(self.setbacks)
    }

    /// Returns how long to go without extra requests, after one whose range may have been refused.
    pub(crate) fn after_refused_split(&mut self) -> Duration {
        self.refused_splits += 1;
        EXTRA_FAILED_WAIT.nth(self.refused_splits)
    }

    /// Returns whether to renew a redirect target that has delivered and now answers otherwise, as an expired one may.
    pub(crate) fn renew_expired_target(&mut self) -> bool {
        self.try_renewal(MAX_RENEWALS)
    }

    /// Decides on a request whose body broke off. That says nothing about the host.
    pub(crate) fn decide_broken_body(&mut self, progress: BodyProgress) -> RetryDecision {
        match progress {
            BodyProgress::Advanced => RetryDecision::local(NextStep::Continue),
            BodyProgress::Stalled => RetryDecision::local(self.spend()),
        }
    }

    /// Decides on a request that was not sent, since its host has been given up for now.
    pub(crate) fn decide_host_given_up(&mut self, kind: CauseKind) -> NextStep {
        let may_pass = !matches!(kind, CauseKind::Certificate | CauseKind::HostKey);
        if self.counts_every_failure && may_pass { self.spend() } else { NextStep::GiveUp }
    }

    /// Decides on a request that failed before any of its body came.
    pub(crate) fn decide(&mut self, now: Instant, error: &RequestError, context: RetryContext) -> RetryDecision {
        if let Some(decision) = self.after_expired_target(error, context) {
            return decision;
        }
        if context.is_extra {
            return self.after_extra_request(error);
        }
        let mut decision = self.after_only_request(now, error, context);
        let is_renewal_due = self.failures % RENEW_EVERY == RENEW_EVERY - 1;
        decision.renews_target = decision.next != NextStep::GiveUp && context.target_age.is_some() && is_renewal_due;
        decision
    }

    /// A permanent refusal from a redirect target may only mean that its signature has expired.
    fn after_expired_target(&mut self, error: &RequestError, context: RetryContext) -> Option<RetryDecision> {
        let kind = error.cause.kind();
        if !is_refusal(kind) || classify(error) != ErrorClass::Permanent {
            return None;
        }
        let go_on = RetryDecision::new(NextStep::Continue, HostSignal::Served.into());
        if context.is_superseded {
            return Some(go_on);
        }
        let age = context.target_age?;
        let allowed = if context.has_delivered || age > TARGET_FRESH_FOR {
            MAX_RENEWALS
        } else if is_not_found(kind)
            || matches!(kind, CauseKind::WrongContent | CauseKind::NotImage | CauseKind::OptedOut)
        {
            // A fresh target that is not found is a dead link, and one that is a web page is a sign-in.
            0
        } else {
            1
        };
        if !self.try_renewal(allowed) {
            return None;
        }
        Some(RetryDecision { renews_target: true, ..go_on })
    }

    fn try_renewal(&mut self, allowed: u32) -> bool {
        if self.renewals >= allowed {
            return false;
        }
        self.renewals += 1;
        true
    }

    /// One more request failed while others deliver the file. That costs no attempt, whatever the cause.
    fn after_extra_request(&mut self, error: &RequestError) -> RetryDecision {
        if error.unprocessed {
            return RetryDecision::local(NextStep::Continue);
        }
        let kind = error.cause.kind();
        if is_overload(kind) || is_forbidden(kind) {
            let signal = HostSignal::Overloaded(error.cause.clone());
            let feedback = HostFeedback { pause: error.wait, ..signal.into() };
            return RetryDecision::new(NextStep::RetryAfter(EXTRA_OVERLOAD_WAIT), feedback);
        }
        self.setbacks += 1;
        RetryDecision::local(NextStep::RetryAfter(EXTRA_FAILED_WAIT.nth(self.setbacks)))
    }

    fn after_only_request(&mut self, now: Instant, error: &RequestError, context: RetryContext) -> RetryDecision {
        // The server never saw the request (RFC 9113, section 8.7), so it costs no attempt.
        if error.unprocessed && self.unprocessed < MAX_UNPROCESSED {
            self.unprocessed += 1;
            return RetryDecision::local(NextStep::RetryAfter(Duration::ZERO));
        }
        let host = context.host;
        let may_count_closed_connection = context.has_delivered && self.failures < FORBIDDEN_AFTER_DELIVERY;
        if is_forbidden(error.cause.kind()) && (host.forbids_when_overloaded || may_count_closed_connection) {
            self.was_forbidden = true;
            return self.after_overload(now, error, host);
        }
        match classify(error) {
            ErrorClass::Permanent => after_permanent(error),
            ErrorClass::Overload => self.after_overload(now, error, host),
            ErrorClass::Transient => self.after_transient(now, error, host),
        }
    }

    fn after_overload(&mut self, now: Instant, error: &RequestError, host: HostView) -> RetryDecision {
        self.count_failure(now, host);
        let is_item_at_fault = self.is_item_at_fault(host);
        let free = if is_rate_limit(error.cause.kind()) { FREE_RATE_LIMITS } else { FREE_OVERLOADS };
        let next = if is_item_at_fault && self.failures > free { self.spend() } else { self.retry_for_free() };
        if is_item_at_fault && self.failures >= free {
            blame_item(next, error)
        } else {
            blame_host(next, error, HostSignal::Overloaded(error.cause.clone()))
        }
    }

    fn after_transient(&mut self, now: Instant, error: &RequestError, host: HostView) -> RetryDecision {
        self.count_failure(now, host);
        let is_outage = host.failing && host.last_served.is_some();
        let next = if host.is_dead_if_silent && error.cause.kind() == CauseKind::Silent {
            NextStep::GiveUp
        } else if is_outage {
            self.retry_for_free()
        } else {
            self.spend()
        };
        if self.is_item_at_fault(host) {
            blame_item(next, error)
        } else {
            blame_host(next, error, HostSignal::Failed(error.cause.clone()))
        }
    }

    fn count_failure(&mut self, now: Instant, host: HostView) {
        self.failures += 1;
        let first_failure = *self.first_failure.get_or_insert(now);
        let Some(host_served) = host.last_served else { return };
        let was_another_item = self.last_served.is_none_or(|own| host_served > own);
        let was_since_first_failure = host_served + SAME_MOMENT > first_failure;
        if self.failures > 1 && was_another_item && was_since_first_failure {
            self.host_served_others = true;
        }
    }

    fn is_item_at_fault(&self, host: HostView) -> bool {
        self.host_served_others && !host.failing
    }

    fn spend(&mut self) -> NextStep {
        self.spent += 1;
        if self.spent > self.retries {
            return NextStep::GiveUp;
        }
        NextStep::RetryAfter(backoff(self.spent))
    }

    fn retry_for_free(&mut self) -> NextStep {
        if self.counts_every_failure {
            return self.spend();
        }
        NextStep::RetryAfter(FREE_WAIT.nth(self.failures))
    }
}

fn after_permanent(error: &RequestError) -> RetryDecision {
    let feedback = match error.cause.kind() {
        CauseKind::Certificate | CauseKind::HostKey => HostSignal::Unusable(error.cause.clone()).into(),
        kind if is_refusal(kind) => HostSignal::Served.into(),
        _ => HostFeedback::default(),
    };
    RetryDecision::new(NextStep::GiveUp, feedback)
}

/// The host's limits learn of the failure, and a wait that the server asked for pauses the whole host.
fn blame_host(next: NextStep, error: &RequestError, signal: HostSignal) -> RetryDecision {
    RetryDecision::new(next, HostFeedback { pause: error.wait, ..signal.into() })
}

/// This item fails while its host serves others, so a wait that the server asked for delays only the item.
fn blame_item(next: NextStep, error: &RequestError) -> RetryDecision {
    let asked = error.wait.unwrap_or_default();
    match next {
        NextStep::RetryAfter(wait) if asked <= LONGEST_PAUSE => {
            RetryDecision::local(NextStep::RetryAfter(wait.max(asked)))
        }
        _ => RetryDecision::local(NextStep::GiveUp),
    }
}
