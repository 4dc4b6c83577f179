//! A running estimate of how long replies take, and spans of time that depend on it.

use std::time::Duration;

/// A new sample counts for one part in this many. TCP takes eight (RFC 6298), but it gets far more samples. Chosen, not
/// measured.
const SMOOTHING: u32 = 4;

/// The estimate after one more sample.
pub(crate) fn smoothed(estimate: Duration, sample: Duration) -> Duration {
    (estimate * (SMOOTHING - 1) + sample) / SMOOTHING
}

/// A span of time that grows with the latency, since on a long way everything takes longer to show.
pub(crate) struct LatencyBound {
    pub(crate) at_least: Duration,
    pub(crate) latencies: u32,
}

impl LatencyBound {
    /// The span where replies take `latency`.
    pub(crate) fn at(&self, latency: Duration) -> Duration {
        self.at_least.max(latency * self.latencies)
    }
}
