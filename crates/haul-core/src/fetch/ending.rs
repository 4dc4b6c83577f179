//! What follows when a request ends, or when the finished file turns out wrong. [`crate::retry`] makes the decisions
//! on failures, and this module carries them out.

use std::time::Instant;

use super::source::FetchSource;
use super::state::{Fetch, FetchEnd, InFlight, RequestEnd};
use crate::cause::{Cause, CauseKind};
use crate::feedback::{BodySignal, HostFeedback, HostSignal, HostView};
use crate::request::{RequestError, RequestId};
use crate::retry::{BodyProgress, ChecksumBlame, NextStep, RetryContext, RetryDecision, meant_wait};
use crate::text::printable;

impl Fetch {
    /// Ends a request that failed with `error`, or was aborted, or whose reply was read as far as it was wanted. All
    /// the bytes that it brought must have been handed on by now.
    pub fn handle_end(
        &mut self,
        now: Instant,
        id: RequestId,
        error: Option<RequestError>,
        host: HostView,
    ) -> HostFeedback {
        let stall = self.cause_of_stall(id);
        let feedback = self.end_request(now, id, error, host);
        let body = match self.end {
            Some(FetchEnd::Complete) => Some(BodySignal::Complete),
            _ => stall.map(BodySignal::Stalled),
        };
        let split = self.content.as_mut().and_then(|content| content.split.take_lesson());
        if self.end().is_some() {
            self.free_lists();
        }
        HostFeedback { split, body, ..feedback }
    }

    /// Why a request was aborted, if its body fell silent or was too slow.
    fn cause_of_stall(&self, id: RequestId) -> Option<Cause> {
        let request = self.in_flight.iter().find(|request| request.id == id)?;
        match (&request.ending, &self.end) {
            (Some(RequestEnd::Failed(error)), _) if request.is_reading && error.cause.kind() == CauseKind::Silent => {
                Some(error.cause.clone())
            }
            (_, Some(FetchEnd::Failed(cause))) if cause.kind() == CauseKind::TooSlow => Some(cause.clone()),
            _ => None,
        }
    }

    /// Memory is far cheaper to free on the thread that has just used it than on the one that will drop the fetch.
    fn free_lists(&mut self) {
        self.in_flight.shrink_to_fit();
        if let Some(content) = &mut self.content {
            content.plan.shrink_to_fit();
        }
    }

    fn end_request(
        &mut self,
        now: Instant,
        id: RequestId,
        error: Option<RequestError>,
        host: HostView,
    ) -> HostFeedback {
        let Some(index) = self.in_flight.iter().position(|request| request.id == id) else {
            return HostFeedback::default();
        };
        self.count_time(now);
        let mut request = self.in_flight.swap_remove(index);
        let leaves_end_to_checksum = self.is_hashed() && error.as_ref().is_some_and(RequestError::is_unconfirmed_end);
        let is_clean_end =
            request.is_reading && request.ending.is_none() && (error.is_none() || leaves_end_to_checksum);
        let mut is_range_complete = false;
        if let Some(content) = &mut self.content {
            if content.version.length.is_none() && is_clean_end {
                content.plan.handle_end_of_file();
                content.has_unconfirmed_end = leaves_end_to_checksum;
            }
            is_range_complete = content.plan.release(now, id);
            if request.is_reading && is_range_complete {
                content.split.handle_range_complete();
            } else if !request.is_reading && !matches!(request.ending, Some(RequestEnd::Cancelled)) {
                content.split.handle_refusal();
            }
            if content.plan.left() == 0 {
                self.finish(FetchEnd::Complete);
            }
        }
        let progress = self.record_progress(&request);

        let attempts = &mut self.sources[request.source].attempts;
        let error = match request.ending.take() {
            Some(RequestEnd::Cancelled | RequestEnd::RedirectedWithinHost) => return HostFeedback::default(),
            Some(RequestEnd::Answered) => {
                attempts.handle_served(now);
                return HostSignal::Served.into();
            }
            _ if request.is_reading && is_range_complete => {
                attempts.handle_range_complete();
                return HostFeedback::default();
            }
            Some(RequestEnd::Failed(error)) => error,
            None => error.unwrap_or_else(|| Cause::new(CauseKind::Broken, "the reply ended early").into()),
        };
        if self.is_over() {
            return HostFeedback::default();
        }
        // A body that unpacks beyond all measure would do so again.
        if error.cause.kind() == CauseKind::TooLarge {
            self.drop_source(request.source, error.cause);
            return HostFeedback::default();
        }
        let error = RequestError { wait: meant_wait(&error, host), ..error };
        let context = self.retry_context(&request, host);
        let source = &mut self.sources[request.source];
        let decision = if request.is_reading {
            // The wait after a refused split is not for the request that the file needs to go on.
            if source.ranges.is_unproven() {
                source.not_before = None;
            }
            source.attempts.decide_broken_body(progress)
        } else {
            source.decide(now, &request, &error, context)
        };
        self.carry_out(now, request.source, error.cause, decision)
    }

    fn record_progress(&mut self, request: &InFlight) -> BodyProgress {
        if request.is_reading && self.received() > self.most_received {
            self.most_received = self.received();
            self.sources[request.source].attempts.handle_progress();
            return BodyProgress::Advanced;
        }
        // Another request may have been credited with this one's bytes already.
        if request.last_heard > request.sent && !self.is_idle() {
            return BodyProgress::Advanced;
        }
        BodyProgress::Stalled
    }

    fn retry_context(&self, request: &InFlight, host: HostView) -> RetryContext {
        let source = &self.sources[request.source];
        RetryContext {
            host,
            target_age: source.target.as_ref().map(|target| request.sent.saturating_duration_since(target.since)),
            is_superseded: request.target_serial != source.target_serial,
            has_delivered: source.has_delivered,
            is_extra: self.in_flight.iter().any(|other| other.source == request.source && other.is_reading),
        }
    }

    fn carry_out(&mut self, now: Instant, index: usize, cause: Cause, decision: RetryDecision) -> HostFeedback {
        let source = &mut self.sources[index];
        match decision.next {
            NextStep::Continue => {
                tracing::debug!(url = %source.address(), cause = %printable(cause.message()), "retrying at once");
            }
            NextStep::RetryAfter(wait) => {
                tracing::debug!(url = %source.address(), cause = %printable(cause.message()), ?wait, "retrying");
                source.not_before = Some(now + wait);
            }
            NextStep::GiveUp => self.drop_source(index, cause),
        }
        if decision.renews_target {
            self.sources[index].renew_target();
        }
        decision.feedback
    }

    /// Stops using a source. The item fails with its last one.
    pub(super) fn drop_source(&mut self, index: usize, cause: Cause) {
        let source = &self.sources[index];
        if self.sources.len() > 1 {
            tracing::debug!(url = %source.listed, cause = %printable(cause.message()), "dropping a mirror");
        }
        let cause = self.with_host(index, cause);
        self.sources[index].dropped.get_or_insert(cause);
        if self.sources.iter().any(FetchSource::is_usable) {
            return;
        }
        let can_switch_version =
            self.is_content_from(index) && !self.is_stream() && !self.sources[index].has_other_version();
        if can_switch_version && self.sources.iter().any(FetchSource::has_other_version) {
            tracing::debug!(url = %self.url(), "starting over from the mirrors that have another version");
            self.content = None;
            self.interrupt();
            self.restore_disagreeing_mirrors();
            return;
        }
        // A wrong file says more than a dead mirror does.
        let causes = self.sources.iter().filter_map(|source| source.dropped.clone());
        let cause = causes.min_by_key(|cause| cause.kind() != CauseKind::Checksum);
        self.fail(cause.unwrap_or_else(|| CauseKind::Broken.into()));
    }

    /// Names the host that a source failed at, unless it is that of the item's own URL, which is shown with any cause.
    fn with_host(&self, index: usize, cause: Cause) -> Cause {
        use CauseKind::{BadReply, Broken, Certificate, Silent, Status, TooSlow, Unreachable};
        use CauseKind::{Busy, Denied, HostKey, Login, NotFound, ServerFault};
        let source = &self.sources[index];
        let host = source.address().host();
        let is_refusal = matches!(cause.kind(), Status(_) | NotFound | Denied | Login | Busy | ServerFault);
        let is_hosts_doing = is_refusal
            || matches!(cause.kind(), Unreachable | Certificate | HostKey | Broken | Silent | BadReply | TooSlow);
        if !is_hosts_doing || host == self.url().host() {
            return cause;
        }
        let how = if host == source.listed.host() { "the mirror" } else { "redirected to" };
        Cause::new(cause.kind(), format!("{how} {}: {cause}", host.as_str()))
    }

    pub(super) fn fail(&mut self, cause: Cause) {
        if !self.is_over() {
            tracing::debug!(url = %self.url(), cause = %printable(cause.message()), "giving up");
        }
        self.finish(FetchEnd::Failed(cause));
    }

    /// Uses the mirrors again that were dropped for having another version, since theirs may be the right one.
    fn restore_disagreeing_mirrors(&mut self) {
        for source in &mut self.sources {
            if source.has_other_version() {
                source.dropped = None;
            }
        }
    }

    /// Starts a complete file over with no blame on its source, since the caller may have unpacked it wrongly.
    pub fn handle_wrong_coding(&mut self) {
        tracing::debug!(url = %self.url(), "the checksum is wrong, and may be for the file's other form");
        self.start_over();
    }

    fn start_over(&mut self) {
        self.content = None;
        self.end = None;
        self.most_received = 0;
        self.has_main_queued = false;
        for source in &mut self.sources {
            source.has_extra_queued = false;
        }
    }

    /// Notes that the complete file has the wrong checksum. The fetch starts over if another try could end otherwise.
    pub fn handle_mismatch(&mut self, cause: Cause) {
        let Some(content) = self.content.take() else { return };
        tracing::debug!(url = %self.url(), cause = %printable(cause.message()), "the checksum is wrong");
        self.start_over();
        self.restore_disagreeing_mirrors();

        let is_unclear = content.has_unproven_joins || content.has_unconfirmed_end || content.offered.is_some();
        let blame = if is_unclear { ChecksumBlame::Unclear } else { ChecksumBlame::Source };
        let retries_source = self.restarts.retry_after_wrong_checksum(blame);
        if self.is_stream() {
            self.fail(cause);
        } else if !retries_source && let Some(source) = content.source {
            self.drop_source(source, cause);
        } else if !self.sources.iter().any(FetchSource::is_usable) {
            self.fail(cause);
        }
    }
}
