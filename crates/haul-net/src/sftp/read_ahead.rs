//! How many bytes a connection may have asked for and not yet passed on. The numbers here were chosen, not measured.
//!
//! Too few leave a long way idle. Too many fill memory, and on a slow link they hold up the replies for other files until
//! those time out. So the window follows the time that a batch of reads takes from being sent to being used.

use std::time::Duration;

const FIRST_WINDOW: u64 = 256 << 10;
const SMALLEST_WINDOW: u64 = 64 << 10;
/// This fills 2 Gbit/s at a round trip of 100 ms.
pub(super) const LARGEST_WINDOW: u64 = 32 << 20;
/// Up to this size the window grows whenever batches are quick, since on a short way the round trip says too little.
const EASY_WINDOW: u64 = 2 << 20;
const QUICK: Duration = Duration::from_millis(250);
/// A batch that spends this long in queues shrinks the window.
const SLOW: Duration = Duration::from_secs(1);

pub(super) struct ReadAhead {
    window: u64,
    /// The shortest that has been seen.
    round_trip: Option<Duration>,
}

impl ReadAhead {
    pub(super) fn new() -> Self {
        Self { window: FIRST_WINDOW, round_trip: None }
    }

    pub(super) fn window(&self) -> u64 {
        self.window
    }

    pub(super) fn handle_round_trip(&mut self, took: Duration) {
        self.round_trip = Some(self.round_trip.map_or(took, |shortest| shortest.min(took)));
    }

    /// Learns from a batch of a file that had more to ask for than the window allowed.
    pub(super) fn handle_batch(&mut self, bytes: u64, took: Duration) {
        // A window of twice what the way holds keeps it full, and then a batch takes two round trips.
        let queued = took.saturating_sub(2 * self.round_trip.unwrap_or_default());
        if queued.is_zero() || (queued < QUICK && self.window < EASY_WINDOW) {
            self.window = (self.window + bytes).min(LARGEST_WINDOW);
        } else if queued > SLOW {
            self.window = self.window.saturating_sub(bytes / 2).max(SMALLEST_WINDOW);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The window after a while on a link, where a batch waits behind the whole window.
    fn settled(bytes_per_second: u64, round_trip: Duration) -> u64 {
        let mut ahead = ReadAhead::new();
        ahead.handle_round_trip(round_trip);
        for _ in 0..100 {
            let window = ahead.window();
            let took = round_trip.max(Duration::from_secs_f64(window as f64 / bytes_per_second as f64));
            ahead.handle_batch(window / 4, took);
        }
        ahead.window()
    }

    #[test]
    fn the_window_fills_a_long_way_and_floods_no_slow_one() {
        let far = Duration::from_millis(100);
        assert!((20_000_000..=25_000_000).contains(&settled(100_000_000, far)));
        assert_eq!(settled(10_000_000_000, far), LARGEST_WINDOW);
        assert_eq!(settled(20_000, far), SMALLEST_WINDOW);
        assert!((EASY_WINDOW..2 * EASY_WINDOW).contains(&settled(1_000_000_000, Duration::from_micros(100))));
    }
}
