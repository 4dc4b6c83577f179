//! Falls back to one plain request where a server may be refusing ranges, and keeps such a request running.

use std::time::Instant;

use super::source::FetchSource;
use super::state::{Fetch, InFlight, RequestEnd};
use crate::feedback::{HostFeedback, RangeSignal};
use crate::request::{RequestError, RequestId};
use crate::retry::{NextStep, Retry, RetryContext, RetryDecision, is_rate_limit, may_be_about_range};

impl FetchSource {
    /// Decides on a request that failed before any of its body came: by the usual rules, unless its range, or the lack
    /// of one, may be the reason.
    pub(super) fn decide(
        &mut self,
        now: Instant,
        request: &InFlight,
        error: &RequestError,
        context: RetryContext,
    ) -> RetryDecision {
        let mut decision = self.attempts.decide(now, error, context);
        let retry = if decision.next == NextStep::GiveUp { Retry::Exhausted } else { Retry::Possible };
        if !request.is_ranged() {
            if self.ranges.handle_failed_plain(error.cause.kind(), retry) {
                decision.next = NextStep::Continue;
            }
            return decision;
        }
        // The redirect itself may have been the refusal, and its target an error page.
        let may_be_diverted = !context.is_superseded && self.is_redirected_for_range();
        let is_target_expired = decision.next == NextStep::Continue;
        if !self.ranges.is_unproven() || is_target_expired || !(may_be_diverted || may_be_about_range(error)) {
            return decision;
        }

        // A 429 always slows its host down, whatever else it may mean.
        let is_rate_limit = is_rate_limit(error.cause.kind());
        if is_rate_limit && (context.is_extra || context.host.serves_ranges) {
            return decision;
        }

        if context.is_extra && !context.host.serves_ranges {
            decision.next = NextStep::RetryAfter(self.attempts.after_refused_split());
            decision.feedback.ranges = Some(RangeSignal::SplitRefused);
        } else if !context.is_extra {
            self.ranges.handle_failed_range(error, retry);
            if retry == Retry::Exhausted {
                decision.next = NextStep::Continue;
            }
        }
        if !context.host.serves_ranges && !is_rate_limit {
            // If the host is overloaded or down, plain requests will show it.
            decision.feedback = HostFeedback { signal: None, ..decision.feedback };
        }
        decision.renews_target |= may_be_diverted;
        decision
    }
}

impl Fetch {
    /// Cancels the requests without a reply whose ranges a plain request reaches with its next `count` bytes. It then
    /// takes those over, where it would otherwise end and leave the rest to ranges that may never be served.
    pub(super) fn cancel_overtaken(&mut self, now: Instant, plain: RequestId, count: usize) {
        let Some(content) = &mut self.content else { return };
        let overtaken = content.plan.release_overtaken(now, plain, count);
        self.handle_unanswered(now, &overtaken);
        self.abort_where(|request| overtaken.contains(&request.id), RequestEnd::Cancelled);
    }

    /// Notes that these requests are being replaced for their slowness. Silence is one way to refuse a range.
    pub(super) fn handle_unanswered(&mut self, now: Instant, replaced: &[RequestId]) {
        for request in self.in_flight.iter().filter(|request| replaced.contains(&request.id)) {
            let source = &mut self.sources[request.source];
            if request.is_ranged() && request.ending.is_none() && source.ranges.is_unproven() {
                source.not_before = Some(now + source.attempts.after_refused_split());
            }
        }
    }

    /// Whether another request could take up the bytes that this one has still to bring.
    pub(super) fn is_replaceable(&self, request: &InFlight) -> bool {
        let are_ranges_proven = self.resumable_sources().any(|index| self.sources[index].ranges.is_proven());
        self.sources[request.source].serves_ranges() && (request.is_ranged() || are_ranges_proven)
    }
}
