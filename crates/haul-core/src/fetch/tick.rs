//! The regular look at a running fetch: timeouts, slow connections, and whether to split the file.

use std::time::{Duration, Instant};

use super::options::WriteOrder;
use super::state::{Fetch, InFlight, RequestEnd};
use crate::cause::{Cause, CauseKind};
use crate::request::RequestId;
use crate::split::{SplitChange, SplitSample};

/// How long a mirror may take to begin its reply when there are others to ask. Chosen, not measured.
const MIRROR_TIMEOUT: Duration = Duration::from_secs(3);

impl Fetch {
    /// Looks at the requests in flight. Call it many times a second while there are any.
    pub fn handle_tick(&mut self, now: Instant) {
        self.abort_silent(now);
        self.enforce_time_limits(now);
        let was_blocked = std::mem::take(&mut self.was_blocked);
        let is_blocked = was_blocked || self.in_flight.iter().any(|request| request.is_blocked);
        if self.is_over() || !self.can_join() {
            return;
        }
        let is_hashed = self.is_hashed();
        let Some(content) = &mut self.content else { return };
        let reading = self.in_flight.iter().filter(|request| request.is_reading && request.ending.is_none());
        let sample = SplitSample {
            received: content.plan.received(),
            left: content.plan.left(),
            connections: reading.count() as u32,
            latency: content.plan.latency(),
            is_blocked,
        };
        let slow = if is_blocked {
            content.plan.restart_measurements(now);
            Vec::new()
        } else {
            content.plan.poll_slow(now)
        };

        let change = content.split.handle_tick(now, sample);
        let connections = content.split.target();
        let mut unwanted = slow.clone();
        if change == SplitChange::Reverted {
            unwanted.extend(content.plan.requests_beyond(connections as usize));
        }
        match self.options.order {
            WriteOrder::InOrder | WriteOrder::Stream if connections > 1 => content.plan.keep_in_order(connections),
            WriteOrder::ByPosition if is_hashed => content.plan.keep_near_hashing(connections),
            _ => {}
        }
        match change {
            SplitChange::None => {}
            SplitChange::Grown => tracing::debug!(url = %self.url(), connections, "splitting the file"),
            SplitChange::Reverted => {
                tracing::debug!(url = %self.url(), connections, "more connections were no faster, so going back");
            }
        }

        self.handle_slow(now, &slow);
        self.handle_unanswered(now, &slow);
        unwanted.retain(|&id| self.in_flight.iter().any(|request| request.id == id && self.is_replaceable(request)));
        self.abort_where(|request| unwanted.contains(&request.id), RequestEnd::Cancelled);
    }

    fn handle_slow(&mut self, now: Instant, slow: &[RequestId]) {
        let has_mirrors = self.sources.len() > 1;
        for request in self.in_flight.iter().filter(|request| slow.contains(&request.id)) {
            let source = &mut self.sources[request.source];
            tracing::debug!(url = %source.address(), "a connection is far slower than the others");
            if has_mirrors {
                source.not_before = Some(now + source.attempts.after_slow_mirror());
            }
        }
    }

    fn abort_silent(&mut self, now: Instant) {
        let body_timeout = self.options.timeout;
        let promising = self.sources.iter().filter(|source| source.is_usable() && source.attempts.failures() == 0);
        let head_timeout = if promising.count() > 1 { body_timeout.min(MIRROR_TIMEOUT) } else { body_timeout };
        self.time_out(now, body_timeout, |request| request.is_reading);
        self.time_out(now, head_timeout, |request| !request.is_reading);
    }

    fn time_out(&mut self, now: Instant, timeout: Duration, applies_to: impl Fn(&InFlight) -> bool) {
        let is_silent =
            |request: &InFlight| applies_to(request) && !request.is_blocked && now - request.last_heard > timeout;
        if self.in_flight.iter().any(is_silent) {
            let cause = Cause::new(CauseKind::Silent, format!("the server was silent for {timeout:?}"));
            self.abort_where(is_silent, RequestEnd::Failed(cause.into()));
        }
    }
}
