//! The widths that a download goes through, where connections open at once.

use std::time::{Duration, Instant};

use super::*;
use crate::feedback::SplitLesson;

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
        split.handle_reply(now, received as u64, split.target());
        now += TICK;
        let network_rate = rate(split.target().into());
        received = length.min(received + network_rate.min(disk_rate) * TICK.as_secs_f64());
        let sample = SplitSample {
            received: received as u64,
            left: (length - received) as u64,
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
fn a_short_download_takes_its_width_at_once_and_a_long_one_in_steps() {
    assert_eq!(targets(90.0 * MIB, |connections| connections * MIB), [1, 32]);
    assert_eq!(targets(900.0 * MIB, |connections| connections * MIB), [1, 4, 16, 32]);
}

#[test]
fn connections_that_bring_nothing_are_given_back() {
    assert_eq!(targets(900.0 * MIB, |_| 10.0 * MIB), [1, 32, 1]);
    assert_eq!(targets(9000.0 * MIB, |_| 10.0 * MIB), [1, 4, 1]);
    assert_eq!(targets(900.0 * MIB, |connections| connections.min(3.0) * MIB), [1, 4, 16, 4]);
    assert_eq!(targets(290.0 * MIB, |connections| connections.min(2.9) * MIB), [1, 32, 6]);
}

#[test]
fn a_slow_disk_keeps_only_the_connections_that_it_needs() {
    let on_disk = |disk: f64| targets_with_disk(9000.0 * MIB, disk * MIB, |connections| connections * 10.0 * MIB);
    assert_eq!(on_disk(5.0), [1]);
    assert_eq!(on_disk(11.0), [1, 4, 1]);
    assert_eq!(on_disk(30.0), [1, 4]);
}

#[test]
fn a_small_file_and_a_fast_one_are_not_split() {
    assert_eq!(targets(5.0 * MIB, |connections| connections * 10.0 * MIB), [1]);
    assert_eq!(targets(1.5 * MIB, |connections| connections * MIB), [1]);
    assert_eq!(targets(2048.0 * MIB, |connections| connections * 500.0 * MIB), [1]);
}

#[test]
fn a_remembered_rate_can_be_refuted_but_does_not_renew_itself() {
    let lesson_at = |mebibytes_a_second: f64| {
        let now = Instant::now();
        let sample = |received| SplitSample { received, left: 1 << 27, latency: TICK, is_blocked: false };
        let mut split = Split::new(now, 0, 32);
        split.recall(now, Some(SplitLesson::Pays { rate_of_one: 1 << 20 }), sample(0));
        assert_eq!(split.target(), 32);
        split.handle_reply(now, 0, 32);
        split.handle_tick(now + Duration::from_secs(1), sample((mebibytes_a_second * MIB) as u64));
        split.take_lesson()
    };
    assert_eq!(lesson_at(32.0), None);
    assert_eq!(lesson_at(1.0), Some(SplitLesson::DoesNotPay));
}
