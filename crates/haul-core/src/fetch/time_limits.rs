//! The user's limits on how long a download may take, and on how slow it may be.
//!
//! Only time with a request in flight counts, so an item loses none while it waits for its host, a retry or its user.

use std::time::{Duration, Instant};

use super::state::{Fetch, InFlight, RequestEnd};
use crate::cause::{Cause, CauseKind};
use crate::request::RequestId;
use crate::text::size;

/// The speed is measured over spans of this length. One slow span is forgiven, and a second in a row is not. The time
/// is chosen, not measured.
const SPEED_SPAN: Duration = Duration::from_secs(5);
/// The least speed where the user has given none and trickles fail. Chosen, not measured.
const DEFAULT_MIN_SPEED: u64 = 1 << 10;
/// A trickle gets this much longer than the timeout, so that a body which falls silent at once is a timeout.
const TRICKLE_GRACE: Duration = Duration::from_millis(500);

/// Whether the body has begun, though its first bytes may still be being looked at.
fn has_reply(request: &InFlight) -> bool {
    request.is_reading || request.last_heard > request.sent
}

impl Fetch {
    /// Notes, for the next tick, that other files hold the room that this one needs. No time limit runs meanwhile.
    pub fn handle_waiting_for_room(&mut self) {
        self.time_used.is_waiting_for_room = true;
    }

    /// Whether a request is being aborted for the timeout, and not for the shorter patience that mirrors get.
    pub fn has_timed_out(&self, now: Instant, id: RequestId) -> bool {
        let Some(request) = self.in_flight.iter().find(|request| request.id == id) else { return false };
        matches!(&request.ending, Some(RequestEnd::Failed(error)) if error.cause.kind() == CauseKind::Silent)
            && now - request.last_heard > self.options.timeout
    }

    /// Counts the time up to `now`. It must be called before a request leaves `in_flight`.
    pub(super) fn count_time(&mut self, now: Instant) {
        let Some(first_sent) = self.in_flight.iter().map(|request| request.sent).min() else { return };
        let is_held_up = self.in_flight.iter().any(|request| request.is_blocked);
        // Before its first byte, a file may be compared with one that is in the way.
        let is_being_named = is_held_up && self.received() == 0;
        let used = &mut self.time_used;
        let from = used.counted_to.replace(now).map_or(first_sent, |counted_to| counted_to.max(first_sent));
        if used.is_waiting_for_room || is_being_named {
            return;
        }
        let elapsed = now.saturating_duration_since(from);
        used.total += elapsed;
        // The wait for a reply is the timeout's concern, and a slow disk or a rate limit is no fault of the server.
        if self.in_flight.iter().any(has_reply) && !is_held_up && !self.was_blocked {
            used.span.time += elapsed;
        }
    }

    pub(super) fn enforce_time_limits(&mut self, now: Instant) {
        self.count_time(now);
        self.time_used.is_waiting_for_room = false;
        let has_all_bytes = self.content().is_some_and(|content| content.plan.left() == 0);
        if self.is_over() || has_all_bytes {
            return;
        }
        if let Some(max_time) = self.options.max_time
            && self.time_used.total > max_time
        {
            let limit = humantime::format_duration(max_time);
            self.fail(Cause::new(CauseKind::TooSlow, format!("the download took longer than --max-time ({limit})")));
        } else if let Some(min_speed) = self.options.min_speed {
            if self.time_used.span.time >= SPEED_SPAN {
                self.judge_speed(min_speed);
            }
        } else if self.options.fails_trickles && self.time_used.span.time > self.options.timeout + TRICKLE_GRACE {
            self.judge_trickle();
        }
    }

    /// The bytes a second in the span that has ended. The next one begins.
    fn take_speed(&mut self) -> u64 {
        let span = std::mem::take(&mut self.time_used.span);
        (span.bytes as f64 / span.time.as_secs_f64()) as u64
    }

    fn judge_trickle(&mut self) {
        let speed = self.take_speed();
        if speed < DEFAULT_MIN_SPEED {
            let message = format!("the server sent only {}/s for longer than --timeout", size(speed));
            self.drop_running_sources(&Cause::new(CauseKind::TooSlow, message));
        }
    }

    fn judge_speed(&mut self, min_speed: u64) {
        let speed = self.take_speed();
        if speed >= min_speed {
            self.time_used.was_last_span_slow = false;
        } else if self.time_used.was_last_span_slow {
            // A mirror that takes over starts with a clean record.
            self.time_used.was_last_span_slow = false;
            let message = format!("the server sent {}/s, less than --min-speed ({}/s)", size(speed), size(min_speed));
            self.drop_running_sources(&Cause::new(CauseKind::TooSlow, message));
        } else {
            self.time_used.was_last_span_slow = true;
            self.reconnect();
        }
    }

    /// Replaces the connections that can be replaced without losing bytes, since a new one may be faster.
    fn reconnect(&mut self) {
        let can_go = |request: &&InFlight| request.is_reading && self.can_resume_from(request.source);
        let replaced = Vec::from_iter(self.in_flight.iter().filter(can_go).map(|request| request.id));
        self.abort_where(|request| replaced.contains(&request.id), RequestEnd::Cancelled);
    }

    fn drop_running_sources(&mut self, cause: &Cause) {
        let reading = self.in_flight.iter().filter(|request| has_reply(request));
        let sources = Vec::from_iter(reading.map(|request| request.source));
        self.interrupt();
        for source in sources {
            self.drop_source(source, cause.clone());
        }
    }
}
