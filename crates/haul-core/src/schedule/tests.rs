//! A scheduler whose requests are names.

use std::time::{Duration, Instant};

use super::scheduler::REMEMBERED_HOSTS;
use super::*;
use crate::address::{Address, Host};
use crate::feedback::HostFeedback;
use crate::host::{HostOptions, HostPatience};

type NameScheduler = Scheduler<&'static str>;

fn host(name: &str) -> Host {
    Address::parse(&format!("http://{name}/")).unwrap().host().clone()
}

fn scheduler(max_in_flight: u32) -> NameScheduler {
    Scheduler::new(max_in_flight, |_| HostOptions {
        max_requests: 32,
        max_rate: None,
        retries: 5,
        patience: HostPatience::Full,
    })
}

fn start_one(scheduler: &mut NameScheduler, now: Instant) -> Option<(&'static str, Permit)> {
    match scheduler.poll_action(now)? {
        Action::Start(name, permit) => Some((name, permit)),
        Action::Fail(name, cause) => panic!("{name} failed: {cause}"),
    }
}

fn start_all(scheduler: &mut NameScheduler, now: Instant) -> Vec<&'static str> {
    std::iter::from_fn(|| start_one(scheduler, now)).map(|(name, _)| name).collect()
}

#[test]
fn a_host_far_down_the_list_gets_an_equal_share() {
    let mut scheduler = scheduler(4);
    let now = Instant::now();
    for name in ["a"; 100].into_iter().chain(["b"; 100]) {
        scheduler.push(now, &host(name), Priority::Normal, name);
    }
    assert_eq!(start_all(&mut scheduler, now), ["a", "b", "a", "b"]);
}

#[test]
fn a_paused_host_delays_no_other() {
    let mut scheduler = scheduler(1);
    let now = Instant::now();
    for name in ["a", "a", "b"] {
        scheduler.push(now, &host(name), Priority::Normal, name);
    }
    let (_, permit) = start_one(&mut scheduler, now).unwrap();
    let pause = Duration::from_secs(9);
    scheduler.report(now, &permit, HostFeedback { pause: Some(pause), ..HostFeedback::default() });
    scheduler.release(permit, 0);
    assert_eq!(start_all(&mut scheduler, now), ["b"]);
    assert_eq!(scheduler.next_wake(), Some(now + pause));
}

fn push_one_of_each_priority(scheduler: &mut NameScheduler, now: Instant, retry_at: Instant) {
    scheduler.push(now, &host("a"), Priority::Extra, "extra");
    scheduler.push(now, &host("a"), Priority::Normal, "new");
    scheduler.push(now, &host("a"), Priority::RetryAt(retry_at), "retry");
    scheduler.push(now, &host("a"), Priority::Front, "redirect");
}

#[test]
fn retries_and_redirects_go_first_and_extra_connections_last() {
    let mut scheduler = scheduler(9);
    let now = Instant::now();
    let later = now + Duration::from_secs(1);
    push_one_of_each_priority(&mut scheduler, now, later);
    assert_eq!(start_all(&mut scheduler, now), ["redirect", "new", "extra"]);
    assert_eq!(start_all(&mut scheduler, later), ["retry"]);
}

#[test]
fn removed_requests_can_be_pushed_again() {
    let mut scheduler = scheduler(9);
    let now = Instant::now();
    let later = now + Duration::from_secs(1);
    push_one_of_each_priority(&mut scheduler, now, later);
    assert_eq!(scheduler.remove_extra(|_| true), ["extra"]);
    assert_eq!(scheduler.remove(|&name| name != "redirect"), ["retry", "new"]);
    assert_eq!(scheduler.next_wake(), None);

    scheduler.push(later, &host("a"), Priority::Front, "new");
    assert_eq!(start_all(&mut scheduler, later), ["new", "redirect"]);
    scheduler.push(later, &host("a"), Priority::RetryAt(now), "retry");
    assert_eq!(start_all(&mut scheduler, later), ["retry"]);
}

#[test]
fn a_granted_request_can_be_pushed_again_unstarted() {
    let mut scheduler = scheduler(1);
    let now = Instant::now();
    scheduler.push(now, &host("a"), Priority::Normal, "a");
    let (name, permit) = start_one(&mut scheduler, now).unwrap();
    scheduler.release(permit, 0);
    scheduler.push(now, &host("a"), Priority::Normal, name);
    assert_eq!(start_all(&mut scheduler, now), ["a"]);
}

#[test]
fn memory_does_not_grow_with_the_hosts_that_are_done() {
    let mut scheduler = scheduler(1);
    let now = Instant::now();
    for number in 0..20_000 {
        scheduler.push(now, &host(&format!("h{number}")), Priority::Normal, "");
        let (_, permit) = start_one(&mut scheduler, now).unwrap();
        scheduler.release(permit, 0);
    }
    assert!(scheduler.remembered_hosts() <= REMEMBERED_HOSTS);
}
