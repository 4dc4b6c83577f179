//! A host limit against made-up servers, on made-up time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use super::*;
use crate::cause::CauseKind;
use crate::feedback::{HostFeedback, HostSignal};

const OPTIONS: HostOptions = HostOptions { max_requests: 32, max_rate: None, retries: 5, patience: HostPatience::Full };
const OK: u16 = 200;

#[derive(Debug, Default)]
struct RunSummary {
    seconds: f64,
    refused: u32,
    peak: u32,
    given_up: bool,
}

/// A reply on its way. The earliest is the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PendingReply {
    at: Instant,
    permit: usize,
    status: u16,
}

/// Fetches `count` items. The server sees the time in seconds and the number of requests that it is working on, and
/// says how many seconds the reply takes and what its status is.
fn run(options: HostOptions, count: u32, mut server: impl FnMut(f64, u32) -> (f64, u16)) -> RunSummary {
    let start = Instant::now();
    let mut now = start;
    let mut host = HostLimit::new(options, start);
    let mut summary = RunSummary::default();
    let mut unsent = count;
    let mut working = 0;
    let mut permits = Vec::new();
    let mut replies = BinaryHeap::new();
    while unsent > 0 || !replies.is_empty() {
        let mut wake_at = None;
        if unsent > 0 {
            match host.poll_permit(now, RequestPurpose::Item) {
                Ok(permit) => {
                    let (delay, status) = server((now - start).as_secs_f64(), working);
                    if status == OK {
                        working += 1;
                    }
                    let at = now + Duration::from_secs_f64(delay);
                    replies.push(Reverse(PendingReply { at, permit: permits.len(), status }));
                    permits.push(permit);
                    unsent -= 1;
                    summary.peak = summary.peak.max(host.in_flight());
                    continue;
                }
                Err(Denial::Until(then)) => wake_at = Some(then),
                Err(Denial::Full) => {}
                Err(Denial::GivenUp(_)) => return RunSummary { given_up: true, ..summary },
            }
        }
        match replies.peek().copied() {
            Some(Reverse(reply)) if wake_at.is_none_or(|wake_at| reply.at <= wake_at) => {
                replies.pop();
                now = reply.at;
                let signal = if reply.status == OK {
                    working -= 1;
                    HostSignal::Served
                } else {
                    unsent += 1;
                    summary.refused += 1;
                    HostSignal::Overloaded(CauseKind::Status(reply.status).into())
                };
                host.handle_feedback(now, permits[reply.permit], signal.into());
                host.release(1000);
            }
            _ => now = wake_at.unwrap(),
        }
        summary.seconds = (now - start).as_secs_f64();
    }
    summary
}

/// Says whether a request at a given time is admitted.
fn token_bucket(rate: f64, burst: f64) -> impl FnMut(f64) -> bool {
    let mut tokens = burst;
    let mut filled_at = 0.0;
    move |now| {
        tokens = (tokens + (now - filled_at) * rate).min(burst);
        filled_at = now;
        if tokens < 1.0 {
            return false;
        }
        tokens -= 1.0;
        true
    }
}

#[test]
fn a_host_that_keeps_up_gets_all_that_the_user_allows() {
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
        let mut random = fastrand::Rng::with_seed(seed);
        let mut work = 0.0;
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
            let mut admits = token_bucket(rate, burst);
            let count = (rate as u32 * 10).max(100);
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
    let mut second = 0;
    let mut used = 0;
    let run = run(OPTIONS, 600, |now, _| {
        if now as u32 > second {
            second = now as u32;
            used = 0;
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
    let permit = host.poll_permit(now, RequestPurpose::Item).unwrap();
    let pause = |seconds| HostFeedback { pause: Some(Duration::from_secs(seconds)), ..HostFeedback::default() };
    host.handle_feedback(now, permit, pause(3));
    assert_eq!(host.poll_permit(now, RequestPurpose::Item).unwrap_err(), Denial::Until(now + Duration::from_secs(3)));
    host.handle_feedback(now, permit, pause(86_400));
    assert!(matches!(host.poll_permit(now, RequestPurpose::Item), Err(Denial::GivenUp(_))));
}
