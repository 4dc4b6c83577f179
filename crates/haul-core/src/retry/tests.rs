//! The decisions on an item that fails every time.

use std::time::{Duration, Instant};

use super::*;
use crate::cause::{Cause, CauseKind};
use crate::feedback::{HostFeedback, HostSignal, HostView};

const RETRIES: u32 = 5;
/// Where an item that is never given up is no longer followed.
const ENDLESS: usize = 100;

fn status(status: u16) -> RequestError {
    Cause::from(CauseKind::Status(status)).into()
}

fn decisions(error: &RequestError, host: impl Fn(Instant) -> HostView) -> Vec<RetryDecision> {
    let mut attempts = Attempts::new(RETRIES);
    let mut now = Instant::now();
    let mut all = Vec::new();
    while all.len() < ENDLESS {
        let decision = attempts.decide(now, error, RetryContext { host: host(now), ..RetryContext::default() });
        all.push(decision.clone());
        let NextStep::RetryAfter(wait) = decision.next else { break };
        now += wait;
    }
    all
}

fn healthy(now: Instant) -> HostView {
    HostView { last_served: Some(now), ..HostView::default() }
}

#[test]
fn the_backoff_doubles_up_to_half_a_minute() {
    let waits = [0, 1, 2, 7, 8, u32::MAX].map(|nth| backoff(nth).as_millis());
    assert_eq!(waits, [300, 300, 600, 19_200, 30_000, 30_000]);
}

#[test]
fn a_dead_link_is_asked_for_once() {
    for code in [400, 401, 403, 404, 410, 501] {
        let expected =
            RetryDecision { next: NextStep::GiveUp, renews_target: false, feedback: HostSignal::Served.into() };
        assert_eq!(decisions(&status(code), healthy), [expected]);
    }
}

#[test]
fn an_item_that_fails_on_a_healthy_host_spends_its_attempts_and_slows_the_host_once() {
    for (code, requests) in [(500, 6), (503, 8)] {
        let decisions = decisions(&status(code), healthy);
        assert_eq!(decisions.len(), requests);
        assert_eq!(decisions.iter().filter(|decision| decision.feedback.signal.is_some()).count(), 1);
    }
}

#[test]
fn an_outage_costs_an_item_nothing() {
    let before = Instant::now();
    let down = |_| HostView { last_served: Some(before), failing: true, ..HostView::default() };
    for code in [429, 502, 503] {
        assert_eq!(decisions(&status(code), down).len(), ENDLESS);
    }
}

#[test]
fn retry_after_pauses_the_host_unless_it_serves_other_items() {
    let wait = Duration::from_secs(9);
    let decisions = decisions(&RequestError { wait: Some(wait), ..status(503) }, healthy);
    assert_eq!(decisions[0].feedback.pause, Some(wait));
    assert_eq!(decisions[1].feedback.pause, None);
    assert_eq!(decisions[1].next, NextStep::RetryAfter(wait));
}

#[test]
fn an_unprocessed_request_is_sent_again_at_once_but_not_for_ever() {
    let lost = RequestError { unprocessed: true, ..Cause::from(CauseKind::Broken).into() };
    let decisions = decisions(&lost, healthy);
    assert_eq!(decisions[0].next, NextStep::RetryAfter(Duration::ZERO));
    assert_eq!(decisions[0].feedback, HostFeedback::default());
    assert_eq!(decisions.len(), 46);
}

#[test]
fn a_refused_redirect_target_is_renewed_more_often_if_it_may_have_expired() {
    for (code, age_in_seconds, expected) in [(404, 0, 0), (403, 0, 1), (404, 1, 10), (403, 1, 10)] {
        let mut attempts = Attempts::new(RETRIES);
        let context = RetryContext { target_age: Some(Duration::from_secs(age_in_seconds)), ..RetryContext::default() };
        let renews = |_: &usize| attempts.decide(Instant::now(), &status(code), context).renews_target;
        assert_eq!((0..ENDLESS).take_while(renews).count(), expected, "{code} after {age_in_seconds} s");
    }
}

#[test]
fn a_failed_extra_request_never_gives_the_item_up() {
    let mut attempts = Attempts::new(0);
    let context = RetryContext { is_extra: true, ..RetryContext::default() };
    for code in [403, 404, 500, 503] {
        let decision = attempts.decide(Instant::now(), &status(code), context);
        assert!(matches!(decision.next, NextStep::RetryAfter(_)), "{code}");
    }
}
