//! Keeps all the connections of one or more downloaders together under a number of bytes a second.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Time that went unused is made up for up to this much, which absorbs late timers.
const SLACK: Duration = Duration::from_millis(50);

pub(crate) struct Throttle {
    bytes_a_second: f64,
    /// When the bytes so far would have arrived at exactly that rate.
    due_at: Mutex<Instant>,
}

impl Throttle {
    pub(crate) fn new(now: Instant, bytes_a_second: u64) -> Self {
        Self { bytes_a_second: bytes_a_second as f64, due_at: now.into() }
    }

    /// Counts bytes that have come, and returns until when their connection must wait, if it must.
    pub(crate) fn handle_bytes(&self, now: Instant, bytes: usize) -> Option<Instant> {
        let mut due_at = self.due_at.lock();
        let earliest = now.checked_sub(SLACK).unwrap_or(now);
        *due_at = earliest.max(*due_at) + Duration::from_secs_f64(bytes as f64 / self.bytes_a_second);
        if *due_at > now { Some(*due_at) } else { None }
    }
}
