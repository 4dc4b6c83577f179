//! The range of one request, and how fast it is coming. The numbers here were chosen, not measured.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::finish::Flow;
use crate::request::RequestId;

/// After this long a request's rate is estimated, until it has been measured in full.
const FIRST_ESTIMATE_AFTER: Duration = Duration::from_millis(100);
/// A request whose reply has not begun is measured this many times as long, since it may have to connect first.
const PATIENCE_FOR_HEAD: u32 = 3;
/// A reply is overdue after this many latencies.
const LATENCIES_UNTIL_OVERDUE: u32 = 2;

/// The share of one request in flight.
#[derive(Debug)]
pub(super) struct AssignedRange {
    pub(super) id: RequestId,
    /// What it has still to bring.
    pub(super) todo: Range<u64>,
    /// What its reply has still to deliver, once there is one.
    pub(super) reply: Option<Range<u64>>,
    pub(super) measured_since: Instant,
    pub(super) measured_bytes: u64,
    /// In bytes a second.
    pub(super) rate: Option<f64>,
    is_measured_in_full: bool,
}

impl AssignedRange {
    pub(super) fn new(now: Instant, id: RequestId, todo: Range<u64>) -> Self {
        Self { id, todo, reply: None, measured_since: now, measured_bytes: 0, rate: None, is_measured_in_full: false }
    }

    pub(super) fn left(&self) -> u64 {
        self.todo.end - self.todo.start
    }

    pub(super) fn restart_measurement(&mut self, now: Instant) {
        self.measured_since = now;
        self.measured_bytes = 0;
    }

    /// Brings the rate up to date, and returns it each time that it has been measured over `span`.
    pub(super) fn measure(&mut self, now: Instant, span: Duration) -> Option<f64> {
        let elapsed = now - self.measured_since;
        let rate = self.measured_bytes as f64 / elapsed.as_secs_f64();
        let has_reply = self.reply.is_some();
        if elapsed >= if has_reply { span } else { span * PATIENCE_FOR_HEAD } {
            self.rate = Some(rate);
            self.is_measured_in_full = true;
            self.restart_measurement(now);
            return Some(rate);
        }
        // A full measurement gives way only to a higher rate, since TCP starts slowly.
        let is_better = !self.is_measured_in_full || self.rate.is_none_or(|known| rate > known);
        if has_reply && elapsed >= FIRST_ESTIMATE_AFTER && is_better {
            self.rate = Some(rate);
        }
        None
    }

    /// What to expect of the request, where `new` is what to expect of one that is sent now.
    pub(super) fn flow(&self, now: Instant, new: Flow) -> Flow {
        // A stalled request counts as bringing one byte a second.
        let rate = self.rate.unwrap_or(new.rate).max(1.0);
        let waited = (now - self.measured_since).as_secs_f64();
        let starts_in = if self.reply.is_some() {
            0.0
        } else if waited > new.starts_in * f64::from(LATENCIES_UNTIL_OVERDUE) {
            // An overdue reply is expected to take as long again.
            waited
        } else {
            (new.starts_in - waited).max(0.0)
        };
        Flow { starts_in, rate, assigned: self.left() }
    }
}
