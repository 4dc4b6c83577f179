//! Whether more requests at once bring more from a host. The numbers here were chosen, not measured.

use std::time::{Duration, Instant};

/// A sample has at least this many replies, and at least as many as were in flight.
const MIN_REPLIES: u32 = 8;
/// A sample spans at least this long, since replies come in bursts.
const MIN_SPAN: Duration = Duration::from_millis(20);
/// A sample whose concurrency is within this factor of the baseline's becomes the new baseline.
const BASELINE_TOLERANCE: f64 = 1.1;
/// How much of the gain that a host without limits would give is enough to go on growing.
const ENOUGH_GAIN: f64 = 0.25;

/// Compares each sample of replies with a baseline: the latest sample at the lowest concurrency.
#[derive(Debug)]
pub(super) struct Throughput {
    since: Instant,
    replies: u32,
    concurrency_sum: u32,
    bytes: u64,
    baseline: Option<ThroughputSample>,
    is_rising: bool,
}

#[derive(Clone, Copy, Debug)]
struct ThroughputSample {
    concurrency: f64,
    replies_per_second: f64,
    bytes_per_second: f64,
}

impl Throughput {
    pub(super) fn new(now: Instant) -> Self {
        Self { since: now, replies: 0, concurrency_sum: 0, bytes: 0, baseline: None, is_rising: true }
    }

    pub(super) fn is_rising(&self) -> bool {
        self.is_rising
    }

    pub(super) fn handle_bytes(&mut self, bytes: u64) {
        self.bytes += bytes;
    }

    /// `concurrency` is that of when the request was sent, since that is what its reply shows the effect of.
    pub(super) fn handle_reply(&mut self, now: Instant, concurrency: u32) {
        self.replies += 1;
        self.concurrency_sum = self.concurrency_sum.saturating_add(concurrency);
        let span = now - self.since;
        if self.replies < concurrency.max(MIN_REPLIES) || span < MIN_SPAN {
            return;
        }
        let replies = f64::from(self.replies);
        let sample = ThroughputSample {
            concurrency: f64::from(self.concurrency_sum) / replies,
            replies_per_second: replies / span.as_secs_f64(),
            bytes_per_second: self.bytes as f64 / span.as_secs_f64(),
        };
        let baseline = match self.baseline {
            Some(baseline) if baseline.concurrency * BASELINE_TOLERANCE < sample.concurrency => baseline,
            _ => sample,
        };
        let ideal_gain = sample.concurrency / baseline.concurrency - 1.0;
        let wanted = 1.0 + ideal_gain * ENOUGH_GAIN;
        // Small files show a gain in replies, and big ones in bytes.
        let is_rising = sample.replies_per_second >= baseline.replies_per_second * wanted
            || sample.bytes_per_second > baseline.bytes_per_second * wanted;
        *self = Self { baseline: Some(baseline), is_rising, ..Self::new(now) };
    }
}
