//! A job's speed and the time that it has left, from its last few seconds.

use std::collections::VecDeque;
use std::time::Duration;

use haul_engine::Progress;

/// The speed is an average over this long: steady enough to read, and quick to show a change. Chosen, not measured.
const SPAN: Duration = Duration::from_secs(5);
/// Samples that cover less than this give no estimate of the time left. Chosen, not measured.
const SHORTEST_SPAN: Duration = Duration::from_millis(300);
/// A longer estimate (this is almost four months) means that the job has stalled, and is not shown.
const MOST_SECONDS_LEFT: f64 = 1e7;
/// Up to this many items, the bar follows bytes, since counting files of unlike sizes would make it jump. Chosen, not
/// measured.
const FEW_ITEMS: u64 = 16;

pub(super) struct Estimate {
    /// How much of the job is behind it, from 0 to 1.
    pub(super) share: f64,
    /// The bytes of done and running files.
    pub(super) bytes: u64,
    /// Bytes a second.
    pub(super) speed: f64,
    pub(super) left: Option<Duration>,
}

#[derive(Clone, Copy)]
struct Reading {
    at: Duration,
    received: u64,
    /// The items fetched or failed in this run. A running file counts by the share of it that has arrived.
    items: f64,
}

#[derive(Default)]
pub(super) struct SpeedMeter {
    samples: VecDeque<Reading>,
}

impl SpeedMeter {
    /// Takes a sample at `now`, the time since the job began.
    pub(super) fn estimate(&mut self, now: Duration, progress: &Progress) -> Estimate {
        let mut bytes = progress.bytes;
        let mut running_items = 0.0;
        let mut missing_bytes = 0;
        let mut known_lengths = 0;
        for file in &progress.running {
            bytes += file.received;
            if let Some(length) = file.length {
                running_items += file.received as f64 / length.max(1) as f64;
                missing_bytes += length.saturating_sub(file.received);
                known_lengths += 1;
            }
        }

        let items = (progress.done - progress.kept + progress.failed) as f64 + running_items;
        let oldest = self.add(Reading { at: now, received: progress.received, items });
        let span = now - oldest.at;
        let speed = if span.is_zero() {
            progress.received as f64 / now.as_secs_f64()
        } else {
            (progress.received - oldest.received) as f64 / span.as_secs_f64()
        };

        // Once every pending file is running its length is known, and bytes say more than items.
        let is_all_known = progress.pending() == known_lengths;
        let missing_items = (progress.pending() as f64 - running_items).max(0.0);
        let seconds_by_bytes = missing_bytes as f64 / speed;
        let seconds_by_items = missing_items * span.as_secs_f64() / (items - oldest.items);
        let seconds = if is_all_known { seconds_by_bytes } else { seconds_by_items.max(seconds_by_bytes) };
        let is_reliable = !progress.is_listing && span >= SHORTEST_SPAN && seconds < MOST_SECONDS_LEFT;
        let left = if is_reliable { Duration::try_from_secs_f64(seconds).ok() } else { None };

        let share = if progress.total == 0 {
            0.0
        } else if is_all_known && progress.total <= FEW_ITEMS {
            bytes as f64 / (bytes + missing_bytes).max(1) as f64
        } else {
            1.0 - missing_items / progress.total as f64
        };
        Estimate { share, bytes, speed, left }
    }

    /// Adds a sample, and returns the oldest that is still needed to cover `SPAN`.
    fn add(&mut self, sample: Reading) -> Reading {
        self.samples.push_back(sample);
        while self.samples.len() > 2 && sample.at - self.samples[1].at >= SPAN {
            self.samples.pop_front();
        }
        self.samples[0]
    }
}
