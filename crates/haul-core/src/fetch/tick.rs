//! The regular look at a running fetch: timeouts, slow connections, and whether to split the file.

use std::time::{Duration, Instant};

use super::state::{Fetch, InFlight, RequestEnd};
use super::time_used::SpeedSpan;
use crate::cause::{Cause, CauseKind};

/// How long a mirror may take to begin its reply when there are others to ask. Chosen, not measured.
const MIRROR_TIMEOUT: Duration = Duration::from_secs(3);
/// Below this many bytes a second, a body trickles. Even a line that is far overloaded gives each connection more.
/// Chosen, not measured.
const TRICKLE_SPEED: f64 = 256.0;

impl Fetch {
    /// Looks at the requests in flight. Call it many times a second while there are any.
    pub fn handle_tick(&mut self, now: Instant) {
        self.abort_silent(now);
        self.enforce_time_limits(now);
        self.watch_connections(now);
    }

    /// Whether the server has sent nothing for as long as `patience`, or next to nothing since the request.
    pub fn is_stalled(&self, now: Instant, patience: Duration) -> bool {
        let is_stalled = |request: &InFlight| {
            let age = now - request.sent;
            let is_silent = now - request.last_heard > patience;
            let trickles = age > patience && (self.received() as f64) < TRICKLE_SPEED * age.as_secs_f64();
            !request.is_blocked && (is_silent || trickles)
        };
        !self.is_idle() && self.in_flight.iter().all(is_stalled)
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
            // Silence is retried, and so must not count as a trickle too.
            if self.options.min_speed.is_none() {
                self.count_time(now);
                self.time_used.span = SpeedSpan::default();
            }
        }
    }
}
