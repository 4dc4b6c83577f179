//! The time and the bytes by which `time_limits` judges a fetch.

use std::time::{Duration, Instant};

/// What a fetch has used of its limits.
#[derive(Debug, Default)]
pub(super) struct TimeUsed {
    /// Up to when time has been counted.
    pub(super) counted_to: Option<Instant>,
    pub(super) total: Duration,
    /// Whether it has been waiting for other files since the last tick.
    pub(super) is_waiting_for_room: bool,
    pub(super) span: SpeedSpan,
    pub(super) was_last_span_slow: bool,
}

#[derive(Debug, Default)]
pub(super) struct SpeedSpan {
    /// The time spent on waiting for the server's bytes.
    pub(super) time: Duration,
    pub(super) bytes: u64,
}

impl TimeUsed {
    pub(super) fn handle_bytes(&mut self, count: usize) {
        self.span.bytes += count as u64;
    }
}
