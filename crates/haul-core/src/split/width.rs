//! How many connections would pay for the rest of a file, and how quickly to open them. The numbers here were chosen,
//! and `fetch/tests/races.rs` holds what they must achieve.

use std::time::Duration;

use crate::latency::LatencyBound;

/// A file that will be done within this time is not split.
const WORTH_SPLITTING: LatencyBound = LatencyBound { at_least: Duration::from_millis(500), latencies: 4 };
/// Above this many bytes a second the bottleneck is more often on this side than in the connection,
const FAST_RATE: f64 = 250e6;
/// so such a download is split only if it would take this many seconds.
const SECONDS_WORTH_SPLITTING_IF_FAST: f64 = 10.0;
/// One step aims at no more bytes a second than this, which is 10 Gbit/s.
const FASTEST_LINK: f64 = 1.25e9;

/// A connection is opened only if it has work for this long,
const SHORTEST_WORK: LatencyBound = LatencyBound { at_least: Duration::from_millis(100), latencies: 1 };
/// and for this many bytes,
const FEWEST_BYTES: f64 = 1_048_576.0;
/// or on a slow connection for what it brings in this many seconds,
const SECONDS_FOR_FEWER_BYTES: f64 = 2.0;
/// but never for fewer bytes than this.
pub(super) const FEWEST_BYTES_IF_SLOW: u64 = 128 << 10;

/// A download that would take more than this many seconds at full width has time to get there in steps,
const SECONDS_WITH_TIME_FOR_STEPS: f64 = 10.0;
/// each of which multiplies the connections by this.
const STEP_FACTOR: u32 = 4;

/// Opening the connections in waves may take this share of the download's time.
const SHARE_FOR_WAVES: f64 = 0.1;
const SMALLEST_WAVE: u32 = 3;
/// Two such waves reach the default limit of a host. aria2 opens as many at once.
pub(crate) const LARGEST_WAVE: u32 = 16;

/// How boldly a download is widened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Widening {
    AtOnceIfShort,
    /// More connections have not paid the last time.
    InSteps,
}

/// A download as it runs now.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outlook {
    pub(super) left: u64,
    pub(super) connections: u32,
    /// The bytes a second that they bring together.
    pub(super) rate: f64,
    pub(super) latency: Duration,
}

impl Outlook {
    /// A stalled download counts as bringing one byte a second.
    pub(super) fn seconds_left(&self) -> f64 {
        self.left as f64 / self.rate.max(1.0)
    }

    fn rate_of_one(&self) -> f64 {
        self.rate.max(1.0) / f64::from(self.connections)
    }

    fn seconds_left_on(&self, connections: u32) -> f64 {
        self.left as f64 / (self.rate_of_one() * f64::from(connections))
    }

    /// How many times longer the download would take than one that is just worth more connections.
    pub(super) fn need_for_more(&self) -> f64 {
        let worth = WORTH_SPLITTING.at(self.latency).as_secs_f64();
        let is_fast = self.rate_of_one() > FAST_RATE;
        self.seconds_left() / if is_fast { worth.max(SECONDS_WORTH_SPLITTING_IF_FAST) } else { worth }
    }

    /// The connections to try next, supposing that each new one is as fast as the present ones.
    pub(super) fn next_width(&self, max: u32, pace: Widening) -> u32 {
        let rate_of_one = self.rate_of_one();
        let fewest_bytes = (rate_of_one * SECONDS_FOR_FEWER_BYTES).clamp(FEWEST_BYTES_IF_SLOW as f64, FEWEST_BYTES);
        let share = fewest_bytes.max(rate_of_one * SHORTEST_WORK.at(self.latency).as_secs_f64());
        let with_work = (self.left as f64 / share) as u32;
        let within_link = ((FASTEST_LINK / rate_of_one) as u32).max(2 * self.connections);
        let width = with_work.min(within_link).min(max).max(1);
        if pace == Widening::InSteps || self.seconds_left_on(width) > SECONDS_WITH_TIME_FOR_STEPS {
            return width.min(self.connections * STEP_FACTOR);
        }
        width
    }

    /// How many new requests may wait for their replies at once on the way to `width`. A host with a cap refuses up to
    /// that many, and each wave takes a latency, in which half of the connections are idle on average.
    pub(super) fn wave(&self, width: u32) -> u32 {
        let affordable_waves = 2.0 * SHARE_FOR_WAVES * self.seconds_left_on(width) / self.latency.as_secs_f64();
        let wave = (f64::from(width) / affordable_waves).ceil() as u32;
        wave.clamp(SMALLEST_WAVE, LARGEST_WAVE)
    }
}
