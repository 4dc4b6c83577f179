//! The speed of one or more items, and a limit on it that may change while they run.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::throttle::Throttle;

/// The speed is the mean over this time, which is long enough to hide the pauses of a limit.
const SPEED_WINDOW: Duration = Duration::from_secs(3);
/// Bytes that come within this time share a sample. No speed is taken over less.
const SAMPLE_TIME: Duration = Duration::from_millis(100);
/// Under a limit, a connection takes a second's bytes in at least this many pieces, so that it moves evenly.
const PIECES_A_SECOND: u64 = 20;

/// Measures bytes a second, and limits them.
#[derive(Default)]
pub struct Bandwidth(Mutex<BandwidthState>);

#[derive(Default)]
struct BandwidthState {
    limit: Option<(u64, Throttle)>,
    /// When each sample began, and its bytes.
    samples: VecDeque<(Instant, u64)>,
}

impl BandwidthState {
    fn drop_old_samples(&mut self, now: Instant) {
        while self.samples.front().is_some_and(|&(began, _)| now - began > SPEED_WINDOW) {
            self.samples.pop_front();
        }
    }
}

impl Bandwidth {
    /// Sets the most bytes a second from now on. Zero is no limit.
    pub fn set_limit(&self, now: Instant, bytes_a_second: u64) {
        let mut state = self.0.lock();
        if state.limit.as_ref().map_or(0, |(limit, _)| *limit) != bytes_a_second {
            state.limit = (bytes_a_second > 0).then(|| (bytes_a_second, Throttle::new(now, bytes_a_second)));
        }
    }

    /// The bytes a second that have come lately.
    pub fn speed(&self, now: Instant) -> u64 {
        let mut state = self.0.lock();
        state.drop_old_samples(now);
        let Some(&(first, _)) = state.samples.front() else { return 0 };
        let bytes: u64 = state.samples.iter().map(|(_, bytes)| bytes).sum();
        (bytes as f64 / (now - first).max(SAMPLE_TIME).as_secs_f64()) as u64
    }

    /// The most that a connection should take at once, if there is a limit.
    pub(crate) fn longest_piece(&self) -> Option<usize> {
        let limit = self.0.lock().limit.as_ref()?.0;
        usize::try_from(limit.div_ceil(PIECES_A_SECOND)).ok()
    }

    /// Counts bytes that have come, and returns until when their connection must wait, if it must.
    pub(crate) fn handle_bytes(&self, now: Instant, count: usize) -> Option<Instant> {
        let mut state = self.0.lock();
        state.drop_old_samples(now);
        match state.samples.back_mut() {
            Some((began, bytes)) if now - *began < SAMPLE_TIME => *bytes += count as u64,
            _ => state.samples.push_back((now, count as u64)),
        }
        state.limit.as_ref()?.1.handle_bytes(now, count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn the_speed_is_that_of_the_last_seconds() {
        let bandwidth = Bandwidth::default();
        let start = Instant::now();
        for tenth in 0..100 {
            bandwidth.handle_bytes(start + tenth * SECOND / 10, if tenth < 50 { 900 } else { 100 });
        }
        assert_eq!(bandwidth.speed(start + 10 * SECOND), 1000);
        assert_eq!(bandwidth.speed(start + 14 * SECOND), 0);
    }

    #[test]
    fn a_new_limit_forgives_the_debt_of_the_old_one() {
        let bandwidth = Bandwidth::default();
        let now = Instant::now();
        bandwidth.set_limit(now, 10);
        assert_eq!(bandwidth.handle_bytes(now, 1000), Some(now + 100 * SECOND));
        bandwidth.set_limit(now, 1000);
        assert_eq!(bandwidth.handle_bytes(now, 1000), Some(now + SECOND));
        bandwidth.set_limit(now, 0);
        assert_eq!(bandwidth.handle_bytes(now, 1000), None);
    }
}
