//! A host limit against made-up servers, on made-up time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use std::time::{Duration, Instant};

use super::*;
use crate::cause::CauseKind;
use crate::feedback::{HostFeedback, HostSignal};

const OPTIONS: HostOptions = HostOptions { max_requests: 32, max_rate: None, retries: 5 };

#[derive(Debug, Default)]
struct Run {
    seconds: f64,
    refused: u32,
    peak: u32,
    given_up: bool,
}

/// Fetches `count` items. The server sees the time and the requests that it is working on, and says how long the
/// reply takes and what its status is.
fn run(options: HostOptions, count: u32, mut server: impl FnMut(f64, u32) -> (f64, u16)) -> Run {
    let start = Instant::now();
    let (mut host, mut now, mut run) = (HostLimit::new(options, start), start, Run::default());
    let (mut left, mut working, mut permits) = (count, 0, Vec::new());
    let mut replies = BinaryHeap::new();
    while left > 0 || !replies.is_empty() {
        let mut wake = None;
        while left > 0 {
            match host.poll_permit(now) {
                Ok(permit) => {
                    let (delay, status) = server((now - start).as_secs_f64(), working);
                    working += u32::from(status == 200);
                    replies.push(Reverse((now + Duration::from_secs_f64(delay), permits.len(), status)));
                    permits.push(permit);
                    left -= 1;
                    run.peak = run.peak.max(host.in_flight());
                    continue;
                }
                Err(Denial::Until(then)) => wake = Some(then),
                Err(Denial::Full) => {}
                Err(Denial::GivenUp(_)) => return Run { given_up: true, ..run },
            }
            break;
        }
        match replies.peek().copied() {
            Some(Reverse((at, index, status))) if wake.is_none_or(|wake| at <= wake) => {
                replies.pop();
                now = at;
                let signal = if status == 200 {
                    HostSignal::Served
                } else {
                    HostSignal::Overloaded(CauseKind::Status(status).into())
                };
                host.handle_feedback(now, permits[index], signal.into());
                host.release(1000);
                working -= u32::from(status == 200);
                left += u32::from(status != 200);
                run.refused += u32::from(status != 200);
            }
            _ => now = wake.unwrap(),
        }
        run.seconds = (now - start).as_secs_f64();
    }
    run
}

fn bucket(rate: f64, burst: f64) -> impl FnMut(f64) -> bool {
    let (mut tokens, mut at) = (burst, 0.0);
    move |now| {
        (tokens, at) = ((tokens + (now - at) * rate).min(burst), now);
        let is_admitted = tokens >= 1.0;
        tokens -= f64::from(is_admitted);
        is_admitted
    }
}

#[test]
fn a_host_that_keeps_up_gets_the_ceiling() {
    let run = run(OPTIONS, 1000, |_, _| (0.1, 200));
    assert!(run.peak == 32 && run.seconds < 3.6, "{run:?}");
}

#[test]
fn a_host_that_only_queues_more_requests_does_not_get_them() {
    let mut free = [0.0_f64; 4];
    let run = run(HostOptions { max_requests: 256, ..OPTIONS }, 400, |now, _| {
        let worker = free.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap();
        *worker = worker.max(now) + 0.1;
        (*worker - now, 200)
    });
    assert!(run.peak < 40 && run.seconds < 10.2, "{run:?}");
}

#[test]
fn a_cap_is_found_whatever_the_status() {
    for (cap, status, seed) in [(1, 503, 1), (2, 429, 2), (6, 429, 3), (15, 503, 4), (15, 429, 5), (24, 503, 6)] {
        let (mut random, mut work) = (fastrand::Rng::with_seed(seed), 0.0);
        let run = run(OPTIONS, 200 * cap, |_, working| {
            if working >= cap {
                return (0.001, status);
            }
            let delay = 0.005 - 0.04 * (1.0 - random.f64()).ln();
            work += delay;
            (delay, 200)
        });
        assert!(run.seconds < 1.12 * work / f64::from(cap) && run.refused <= 30, "cap {cap}: {run:?}");
    }
}

#[test]
fn a_rate_is_found_whatever_the_latency_and_burst() {
    for (rate, burst) in [(2.0, 2.0), (10.0, 1.0), (10.0, 20.0), (50.0, 1.0), (50.0, 10.0), (200.0, 20.0)] {
        for (served_in, refused_in) in [(0.005, 0.005), (0.05, 0.001), (0.1, 0.1)] {
            let (mut admits, count) = (bucket(rate, burst), (rate as u32 * 10).max(100));
            let run = run(OPTIONS, count, |now, _| if admits(now) { (served_in, 200) } else { (refused_in, 429) });
            let context = format!("{rate}/s, burst {burst}, {served_in} s: {run:?}");
            // With no burst at all, a request that is early by a hair is lost.
            let slack = if burst > 1.0 { 1.3 } else { 1.6 };
            assert!(run.seconds < slack * f64::from(count) / rate, "{context}");
            assert!(run.refused < count / 5 + burst as u32, "{context}");
        }
    }
}

#[test]
fn a_quota_per_second_is_kept_to() {
    let (mut second, mut used) = (0, 0);
    let run = run(OPTIONS, 600, |now, _| {
        if now as u32 > second {
            (second, used) = (now as u32, 0);
        }
        used += 1;
        (0.005, if used > 40 { 429 } else { 200 })
    });
    assert!(run.seconds < 1.4 * 15.0 && run.refused < 120, "{run:?}");
}

#[test]
fn refusals_at_random_do_not_bring_a_host_to_a_crawl() {
    for (share, seed) in [(0.01, 1), (0.05, 2), (0.1, 3), (0.2, 4)] {
        let mut random = fastrand::Rng::with_seed(seed);
        let run = run(OPTIONS, 5000, |_, _| (0.02, if random.f64() < share { 503 } else { 200 }));
        assert!(run.seconds < 15.0, "{share}: {run:?}");
    }
}

#[test]
fn an_outage_is_waited_out_with_few_requests_and_full_speed_returns() {
    let run = run(OPTIONS, 5000, |now, _| (0.01, if (0.5..120.0).contains(&now) { 503 } else { 200 }));
    assert!(!run.given_up && run.refused < 80 && run.seconds < 128.0, "{run:?}");
}

#[test]
fn a_host_that_has_answered_is_waited_for_longer_than_one_that_never_did() {
    let gone = run(OPTIONS, 5000, |now, _| (0.01, if now > 0.5 { 503 } else { 200 }));
    assert!(gone.given_up && (180.0..190.0).contains(&gone.seconds), "{gone:?}");
    let never = run(OPTIONS, 5000, |_, _| (0.01, 503));
    assert!(never.given_up && never.seconds < 12.0 && never.refused < 15, "{never:?}");
}

#[test]
fn the_users_rate_is_never_passed() {
    let run = run(HostOptions { max_rate: Some(20.0), ..OPTIONS }, 101, |_, _| (0.001, 200));
    assert!((4.99..5.1).contains(&run.seconds), "{run:?}");
}

#[test]
fn a_pause_holds_the_whole_host_and_an_endless_one_fails_it() {
    let now = Instant::now();
    let mut host = HostLimit::new(OPTIONS, now);
    let permit = host.poll_permit(now).unwrap();
    let pause = |seconds| HostFeedback { pause: Some(Duration::from_secs(seconds)), ..HostFeedback::default() };
    host.handle_feedback(now, permit, pause(3));
    assert_eq!(host.poll_permit(now).unwrap_err(), Denial::Until(now + Duration::from_secs(3)));
    host.handle_feedback(now, permit, pause(86_400));
    assert!(matches!(host.poll_permit(now), Err(Denial::GivenUp(_))));
}
