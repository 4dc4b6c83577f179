//! Keeps all of a downloader's connections together under a number of bytes a second.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Time that went unused is made up for up to this much, which absorbs late timers.
const SLACK: Duration = Duration::from_millis(50);

pub(crate) struct Throttle {
    rate: f64,
    /// When the bytes so far will have been paid for.
    paid_at: Mutex<Instant>,
}

impl Throttle {
    pub(crate) fn new(bytes_a_second: u64) -> Self {
        Self { rate: bytes_a_second as f64, paid_at: Instant::now().into() }
    }

    /// Counts bytes that have come, and returns until when their connection must rest, if it must.
    pub(super) fn charge(&self, now: Instant, bytes: usize) -> Option<Instant> {
        let mut paid_at = self.paid_at.lock();
        *paid_at =
            (*paid_at).max(now.checked_sub(SLACK).unwrap_or(now)) + Duration::from_secs_f64(bytes as f64 / self.rate);
        Some(*paid_at).filter(|&at| at > now)
    }
}
