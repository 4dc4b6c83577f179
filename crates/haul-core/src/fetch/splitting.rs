//! Carries out [`Split`](crate::split::Split)'s decisions on a file's connections, and replaces those that are slow.

use std::time::{Duration, Instant};

use super::options::WriteOrder;
use super::state::{Content, Fetch, RequestEnd};
use crate::address::Host;
use crate::feedback::HostView;
use crate::request::RequestId;
use crate::split::{SplitChange, SplitSample};

/// Where replacing a request takes a new login, it must have been slow for this long. Servers that limit speed send in
/// bursts a second or two apart, and ban clients that log in again at each pause. Chosen, not measured.
const SLOW_BEFORE_NEW_LOGIN: Duration = Duration::from_secs(5);

impl Content {
    fn sample(&self, is_blocked: bool) -> SplitSample {
        SplitSample {
            received: self.plan.received(),
            left: self.plan.left(),
            latency: self.plan.lowest_latency(),
            is_blocked,
        }
    }
}

impl Fetch {
    /// When a file that has just begun wants a tick, sooner than the regular ones would bring it. Ask after each head
    /// and each tick.
    pub fn first_look_at(&self, now: Instant) -> Option<Instant> {
        let content = self.content()?;
        content.split.first_look_at(content.plan.left()).filter(|&at| at > now && self.can_join())
    }

    /// Notes that one more request is reading.
    pub(super) fn count_connections(&mut self, now: Instant) {
        let reading = self.in_flight.iter().filter(|request| request.is_reading && request.ending.is_none()).count();
        if let Some(content) = &mut self.content {
            content.split.handle_reply(now, content.plan.received(), reading as u32);
        }
    }

    /// Starts a file that has just begun at the width that its host's earlier files call for.
    pub(super) fn recall_split(&mut self, now: Instant, view_of: impl Fn(&Host) -> HostView) {
        let wants_lesson = self.content().is_some_and(|content| content.split.wants_lesson(content.plan.left()));
        if !wants_lesson || !self.can_join() {
            return;
        }
        let Some(request) = self.in_flight.iter().find(|request| request.is_reading) else { return };
        let remembered = view_of(self.sources[request.source].address().host()).split_lesson;
        let lesson = remembered.filter(|&(_, until)| now < until).map(|(lesson, _)| lesson);
        let Some(content) = &mut self.content else { return };
        let change = content.split.recall(now, lesson, content.sample(false));
        self.apply_width(change);
    }

    /// Measures the file's connections, changes their number, and gives up those that are slow or no longer needed.
    pub(super) fn watch_connections(&mut self, now: Instant) {
        let was_blocked = std::mem::take(&mut self.was_blocked);
        let is_blocked = was_blocked || self.in_flight.iter().any(|request| request.is_blocked);
        if self.is_over() || !self.can_join() {
            return;
        }
        let needs_login = self.sources().any(|source| source.scheme().loses_login_with_request());
        let Some(content) = &mut self.content else { return };
        let slow = if is_blocked {
            content.plan.restart_measurements(now);
            Vec::new()
        } else {
            content.plan.poll_slow(now, if needs_login { SLOW_BEFORE_NEW_LOGIN } else { Duration::ZERO })
        };
        let change = content.split.handle_tick(now, content.sample(is_blocked));
        let mut unwanted = slow.clone();
        unwanted.extend(content.plan.relieved());
        if change == SplitChange::Narrowed {
            unwanted.extend(content.plan.requests_beyond(content.split.target() as usize));
        }
        self.apply_width(change);

        self.handle_slow(now, &slow);
        self.handle_unanswered(now, &slow);
        unwanted.retain(|&id| self.in_flight.iter().any(|request| request.id == id && self.is_replaceable(request)));
        self.abort_where(|request| unwanted.contains(&request.id), RequestEnd::Cancelled);
    }

    /// Lays the ranges out for the number of connections that the file should have.
    fn apply_width(&mut self, change: SplitChange) {
        let is_hashed = self.is_hashed();
        let Some(content) = &mut self.content else { return };
        let connections = content.split.target();
        match self.options.order {
            WriteOrder::InOrder | WriteOrder::Stream if connections > 1 => content.plan.keep_in_order(connections),
            WriteOrder::ByPosition if is_hashed => content.plan.keep_near_hashing(connections),
            _ => {}
        }
        match change {
            SplitChange::None => {}
            SplitChange::Widened { rate_of_one } => {
                content.plan.expect_rate(rate_of_one);
                tracing::debug!(url = %self.url(), connections, "splitting the file");
            }
            SplitChange::Narrowed => {
                tracing::debug!(url = %self.url(), connections, "more connections were no faster, so going back");
            }
        }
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
}
