//! Decides how many connections one file gets: more while the time left justifies them and they bring more.
//!
//! Each increase is a trial. If the download gets no faster, the connections are closed again and the next trial waits.
//! The numbers here were chosen, not measured.

use std::time::{Duration, Instant};

use crate::latency::LatencyBound;

/// A file that will be done within this time is not split.
const WORTH_SPLITTING: LatencyBound = LatencyBound { at_least: Duration::from_millis(750), latencies: 8 };
/// Nor is one with no more than this many bytes left.
const SMALLEST_TO_SPLIT: u64 = 256 << 10;
/// The shortest time over which a rate is measured.
const SHORTEST_MEASUREMENT: LatencyBound = LatencyBound { at_least: Duration::from_millis(100), latencies: 2 };
/// How long more connections get to show their worth.
const TRIAL_TIME: LatencyBound = LatencyBound { at_least: Duration::from_millis(600), latencies: 10 };
/// A trial multiplies the connections by this.
const TRIAL_FACTOR: u32 = 4;
/// A trial succeeds if the rate has grown by this factor at its end,
const GAIN_AT_END: f64 = 1.2;
/// or by this one before then.
const GAIN_EARLY: f64 = 1.8;
/// The wait after a failed trial. It doubles with each one in a row.
const FIRST_COOLDOWN: Duration = Duration::from_secs(4);
const LONGEST_COOLDOWN: Duration = Duration::from_secs(64);

/// A file's download at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SplitSample {
    pub(crate) received: u64,
    pub(crate) left: u64,
    /// Connections that are receiving.
    pub(crate) connections: u32,
    /// How long a request waits for its reply.
    pub(crate) latency: Duration,
    /// Whether the disk, hashing or a rate limit on this side has been the bottleneck since the last sample.
    pub(crate) is_blocked: bool,
}

/// The download as it was before a trial of more connections.
#[derive(Clone, Copy, Debug)]
struct BeforeTrial {
    connections: u32,
    rate: f64,
}

/// What to do with a file's connections after a tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SplitChange {
    None,
    /// The target has risen.
    Grown,
    /// A trial has failed, so the connections beyond the target should be closed.
    Reverted,
}

/// The number of connections that one file should have.
#[derive(Debug)]
pub(crate) struct Split {
    target: u32,
    max: u32,
    /// When the current measurement began.
    measured_since: Instant,
    /// The bytes received by then.
    received_before: u64,
    trial: Option<BeforeTrial>,
    cooldown: Duration,
    next_trial_from: Instant,
}

impl Split {
    /// One connection, for a file of which `received` bytes are there.
    pub(crate) fn new(now: Instant, received: u64, max: u32) -> Self {
        Self {
            target: 1,
            max,
            measured_since: now,
            received_before: received,
            trial: None,
            cooldown: FIRST_COOLDOWN,
            next_trial_from: now,
        }
    }

    /// How many connections to have.
    pub(crate) fn target(&self) -> u32 {
        self.target
    }

    pub(crate) fn handle_tick(&mut self, now: Instant, sample: SplitSample) -> SplitChange {
        // More connections are of no use now. A trial must still come to its end, or its connections would stay.
        if sample.is_blocked && self.trial.is_none() {
            self.restart_measurement(now, sample);
        }
        let elapsed = now - self.measured_since;
        if elapsed < SHORTEST_MEASUREMENT.at(sample.latency) {
            return SplitChange::None;
        }
        let rate = (sample.received - self.received_before) as f64 / elapsed.as_secs_f64();
        let is_time_up = elapsed >= TRIAL_TIME.at(sample.latency);

        if let Some(before) = self.trial {
            // The host has granted no more connections yet, so there is nothing to judge.
            if sample.connections <= before.connections && sample.connections < self.target {
                if is_time_up {
                    self.trial = Some(BeforeTrial { connections: sample.connections.max(1), rate });
                    self.restart_measurement(now, sample);
                }
                return SplitChange::None;
            }
            let needed_gain = if is_time_up { GAIN_AT_END } else { GAIN_EARLY };
            if rate > before.rate * needed_gain {
                self.trial = None;
                self.cooldown = FIRST_COOLDOWN;
            } else if is_time_up {
                self.revert(now, sample, before);
                return SplitChange::Reverted;
            } else {
                return SplitChange::None;
            }
        }

        if self.wants_trial(now, sample, rate) {
            self.trial = Some(BeforeTrial { connections: sample.connections.clamp(1, self.target), rate });
            self.target = (self.target * TRIAL_FACTOR).min(self.max);
            self.restart_measurement(now, sample);
            return SplitChange::Grown;
        }
        if is_time_up {
            self.restart_measurement(now, sample);
        }
        SplitChange::None
    }

    fn wants_trial(&self, now: Instant, sample: SplitSample, rate: f64) -> bool {
        let soon_received = rate * WORTH_SPLITTING.at(sample.latency).as_secs_f64();
        let has_far_to_go = sample.left > SMALLEST_TO_SPLIT && sample.left as f64 > soon_received;
        has_far_to_go && !sample.is_blocked && now >= self.next_trial_from && self.target < self.max
    }

    fn revert(&mut self, now: Instant, sample: SplitSample, before: BeforeTrial) {
        self.target = before.connections;
        self.trial = None;
        self.next_trial_from = now + self.cooldown;
        self.cooldown = (self.cooldown * 2).min(LONGEST_COOLDOWN);
        self.restart_measurement(now, sample);
    }

    fn restart_measurement(&mut self, now: Instant, sample: SplitSample) {
        self.measured_since = now;
        self.received_before = sample.received;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: f64 = 1_048_576.0;
    const TICK: Duration = Duration::from_millis(50);

    /// The targets that a download goes through in three seconds, where `rate` is what so many connections bring.
    fn targets(length: f64, rate: impl Fn(f64) -> f64) -> Vec<u32> {
        targets_with_disk(length, f64::MAX, rate)
    }

    fn targets_with_disk(length: f64, disk_rate: f64, rate: impl Fn(f64) -> f64) -> Vec<u32> {
        let mut now = Instant::now();
        let mut received = 0.0;
        let mut split = Split::new(now, 0, 32);
        let mut seen = vec![1];
        for _ in 0..60 {
            now += TICK;
            let network_rate = rate(split.target().into());
            received = length.min(received + network_rate.min(disk_rate) * TICK.as_secs_f64());
            let sample = SplitSample {
                received: received as u64,
                left: (length - received) as u64,
                connections: split.target(),
                latency: Duration::from_millis(10),
                is_blocked: network_rate > disk_rate,
            };
            split.handle_tick(now, sample);
            seen.push(split.target());
        }
        seen.dedup();
        seen
    }

    #[test]
    fn connections_are_added_while_each_brings_more() {
        assert_eq!(targets(900.0 * MIB, |connections| connections * MIB), [1, 4, 16, 32]);
    }

    #[test]
    fn connections_that_bring_nothing_are_given_back() {
        assert_eq!(targets(900.0 * MIB, |_| 10.0 * MIB), [1, 4, 1]);
        assert_eq!(targets(900.0 * MIB, |connections| connections.min(3.0) * MIB), [1, 4, 16, 4]);
    }

    #[test]
    fn a_slow_disk_keeps_only_the_connections_that_it_needs() {
        let on_disk = |disk: f64| targets_with_disk(900.0 * MIB, disk * MIB, |connections| connections * 10.0 * MIB);
        assert_eq!(on_disk(5.0), [1]);
        assert_eq!(on_disk(11.0), [1, 4, 1]);
        assert_eq!(on_disk(30.0), [1, 4]);
    }

    #[test]
    fn a_file_that_is_nearly_done_is_not_split() {
        assert_eq!(targets(5.0 * MIB, |connections| connections * 10.0 * MIB), [1]);
    }
}
