//! Decides how many connections one file gets: more while the time left justifies them and they bring more.

use std::time::{Duration, Instant};

/// A file that will be done within this many seconds is not split.
const WORTH_SPLITTING: f64 = 0.75;
const FIRST_LOOK: Duration = Duration::from_millis(100);
/// How long more connections get to show their worth.
const TRIAL: Duration = Duration::from_millis(600);
const FIRST_REST: Duration = Duration::from_secs(4);
const LONGEST_REST: Duration = Duration::from_secs(64);

/// A file's download at one moment.
#[derive(Clone, Copy, Debug)]
pub struct SplitSample {
    /// Bytes received.
    pub received: u64,
    /// Bytes missing.
    pub left: u64,
    /// Connections in use.
    pub connections: u32,
    /// How long a request waits for its reply.
    pub latency: Duration,
    /// Whether the disk, hashing or a rate limit on this side has been the bottleneck since the last sample.
    pub is_blocked: bool,
}

/// The number of connections that one file should have.
#[derive(Debug)]
pub struct Split {
    target: u32,
    ceiling: u32,
    /// When the current measurement began, and the bytes received by then.
    mark: (Instant, u64),
    /// While more connections are on trial: how many there were before, and their rate.
    trial: Option<(u32, f64)>,
    rest: Duration,
    rest_until: Instant,
}

impl Split {
    /// One connection, for a file of which `received` bytes are there.
    pub fn new(now: Instant, received: u64, ceiling: u32) -> Self {
        Self { target: 1, ceiling, mark: (now, received), trial: None, rest: FIRST_REST, rest_until: now }
    }

    /// How many connections to have.
    pub fn target(&self) -> u32 {
        self.target
    }

    /// Looks at the download. Returns whether the target fell, so that connections beyond it should be closed.
    pub fn handle_tick(&mut self, now: Instant, sample: SplitSample) -> bool {
        // More connections are of no use now. A trial must still come to its end, or its connections would stay.
        if sample.is_blocked && self.trial.is_none() {
            self.mark = (now, sample.received);
        }
        let elapsed = now - self.mark.0;
        if elapsed < FIRST_LOOK.max(sample.latency * 2) {
            return false;
        }
        let rate = (sample.received - self.mark.1) as f64 / elapsed.as_secs_f64();
        let is_over = elapsed >= TRIAL.max(sample.latency * 10);
        match self.trial {
            // The host has granted no more connections yet, so there is nothing to judge.
            Some((connections, _)) if sample.connections <= connections && sample.connections < self.target => {
                if is_over {
                    self.trial = Some((sample.connections.max(1), rate));
                    self.mark = (now, sample.received);
                }
                return false;
            }
            Some((_, before)) if rate > before * if is_over { 1.2 } else { 1.8 } => self.rest = FIRST_REST,
            Some((connections, _)) if is_over => {
                *self = Self { target: connections, mark: (now, sample.received), trial: None, ..*self };
                self.rest_until = now + self.rest;
                self.rest = (self.rest * 2).min(LONGEST_REST);
                return true;
            }
            Some(_) => return false,
            None => {}
        }
        self.trial = None;
        let worth = WORTH_SPLITTING.max((sample.latency * 8).as_secs_f64());
        let is_long = sample.left > 256 << 10 && sample.left as f64 > rate * worth;
        if is_long && !sample.is_blocked && now >= self.rest_until && self.target < self.ceiling {
            self.trial = Some((sample.connections.clamp(1, self.target), rate));
            self.target = (self.target * 4).min(self.ceiling);
        } else if !is_over {
            return false;
        }
        self.mark = (now, sample.received);
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: f64 = 1_048_576.0;

    /// The targets that a download goes through in three seconds, where `rate` is what so many connections bring.
    fn targets(length: f64, rate: impl Fn(f64) -> f64) -> Vec<u32> {
        targets_with_disk(length, f64::MAX, rate)
    }

    fn targets_with_disk(length: f64, disk: f64, rate: impl Fn(f64) -> f64) -> Vec<u32> {
        let (mut now, mut received) = (Instant::now(), 0.0);
        let (mut split, mut seen) = (Split::new(now, 0, 32), vec![1]);
        for _ in 0..60 {
            now += Duration::from_millis(50);
            let (connections, offered) = (split.target(), rate(split.target().into()));
            received = length.min(received + offered.min(disk) * 0.05);
            let (left, latency) = ((length - received) as u64, Duration::from_millis(10));
            split.handle_tick(
                now,
                SplitSample { received: received as u64, left, connections, latency, is_blocked: offered > disk },
            );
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
