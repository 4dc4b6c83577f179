//! Servers that refuse ranges, and those that only seem to.

use super::*;
use crate::feedback::{HostSignal, RangeSignal};

const GIB: u64 = 1 << 30;

fn page() -> ReplyKind {
    content(Version { length: Some(7), ..Version::default() }, BodySpan::Whole)
}

fn failed(kind: CauseKind) -> ReplyKind {
    ReplyKind::Refused(Cause::from(kind).into())
}

fn refusals() -> Vec<ReplyKind> {
    let unsatisfiable = ReplyKind::RangeUnsatisfiable { cause: CauseKind::Status(416).into(), empty_file: None };
    let empty = content(Version { length: Some(0), ..Version::default() }, BodySpan::Whole);
    let others = [unsatisfiable, empty, page(), failed(CauseKind::Broken), failed(CauseKind::Silent)];
    [400, 403, 404, 405, 406, 500, 501, 503].map(refused).into_iter().chain(others).collect()
}

fn resumed_at_40(options: FetchOptions) -> Driver {
    let mut driver = Driver::new(options, &["http://a/f"]);
    let done = Vec::from_iter(std::iter::once(0..40));
    driver.fetch.resume(driver.now, ResumeState { version: version(V1), source: Some(0), offered: None, done });
    driver
}

/// Answers requests until the fetch ends, and returns how many there were.
fn run(driver: &mut Driver, mut answer: impl FnMut(&FetchRequest) -> (ReplyKind, usize)) -> usize {
    for requests in 0..50 {
        if driver.fetch.end().is_some() {
            return requests;
        }
        let request = driver.request();
        let (reply, count) = answer(&request);
        driver.head(&request, reply);
        driver.fetch.handle_data(driver.now, request.id, count);
        let _ = driver.end(&request);
    }
    panic!("the fetch does not end");
}

/// A big file that is running on a plain request, and the first request that splits it.
fn splitting() -> (Driver, FetchRequest, FetchRequest) {
    let mut driver = Driver::new(OPTIONS, &["http://a/f"]);
    let plain = driver.request();
    driver.head(&plain, content(Version { length: Some(GIB), ..version(V1) }, BodySpan::Whole));
    driver.now += Duration::from_millis(200);
    driver.fetch.handle_data(driver.now, plain.id, 1 << 20);
    driver.fetch.handle_tick(driver.now);
    let extra = driver.request();
    assert!(plain.range.is_none() && extra.range.is_some());
    (driver, plain, extra)
}

fn assert_runs_to_the_end(mut driver: Driver, plain: &FetchRequest) {
    for _ in 1..GIB >> 20 {
        assert_eq!(driver.fetch.handle_data(driver.now, plain.id, 1 << 20).keep, 0..1 << 20);
    }
    let _ = driver.end(plain);
    assert!(driver.fetch.is_over() && driver.fetch.content().unwrap().received() == GIB);
}

#[test]
fn a_refused_split_leaves_the_running_request_and_the_hosts_limit_alone() {
    for refusal in refusals() {
        let (mut driver, plain, extra) = splitting();
        assert_eq!(driver.head(&extra, refusal.clone()), BodyUse::Discard);
        let feedback = driver.end(&extra);
        assert_eq!((feedback.signal, feedback.ranges), (None, Some(RangeSignal::SplitRefused)), "{refusal:?}");
        assert!(driver.poll().is_none(), "the next split waits");
        assert_runs_to_the_end(driver, &plain);
    }
}

#[test]
fn a_plain_request_takes_over_a_range_that_is_not_answered() {
    let (driver, plain, _) = splitting();
    assert_runs_to_the_end(driver, &plain);
}

#[test]
fn a_refused_split_is_overload_where_ranges_are_served_or_the_host_says_so() {
    for (status, serves_ranges) in [(503, true), (403, true), (429, false)] {
        let (mut driver, _, extra) = splitting();
        driver.head(&extra, refused(status));
        let host = HostView { serves_ranges, ..HostView::default() };
        let signal = driver.fetch.handle_end(driver.now, extra.id, None, host).signal;
        assert!(matches!(signal, Some(HostSignal::Overloaded(_))), "{status}");
    }
}

#[test]
fn a_refused_resume_starts_over_on_a_plain_request_in_any_destination() {
    for refusal in refusals().into_iter().chain([refused(429)]) {
        for (retries, order) in [(0, WriteOrder::ByPosition), (5, WriteOrder::InOrder), (5, WriteOrder::Stream)] {
            let mut driver = resumed_at_40(FetchOptions { retries, order, ..OPTIONS });
            let answer = |request: &FetchRequest| match request.range {
                Some(_) => (refusal.clone(), 0),
                None => (whole(V1), 100),
            };
            let most_requests = if [refused(429), refused(503)].contains(&refusal) { 12 } else { 6 };
            assert!(run(&mut driver, answer) <= most_requests, "{refusal:?}");
            assert!(driver.is_complete(), "{refusal:?}");
        }
    }
}

#[test]
fn the_page_that_a_range_is_redirected_to_does_not_become_the_file() {
    let mut driver = resumed_at_40(OPTIONS);
    run(&mut driver, |request| match (request.address.file_name(), request.range) {
        (Some("sorry"), _) => (page(), 7),
        (_, Some(_)) => (redirect("http://a/sorry"), 0),
        (_, None) => (whole(V1), 100),
    });
    assert!(driver.is_complete());
    assert_eq!(driver.fetch.content().unwrap().received(), LENGTH);
}

#[test]
fn an_outage_of_any_length_does_not_cost_the_bytes_held() {
    for outage in 1..8 {
        let mut driver = resumed_at_40(FetchOptions { retries: 9, ..OPTIONS });
        for _ in 0..outage {
            driver.serve(refused(500), 0);
        }
        let mut last_range = None;
        run(&mut driver, |request| {
            last_range = request.range;
            if request.range.is_some() { (part(40..100, V1), 60) } else { (whole(V1), 100) }
        });
        assert_eq!(last_range, from(40), "after {outage} failures");
    }
}

#[test]
fn a_rate_limit_that_lets_every_third_request_through_does_not_cost_the_bytes_held() {
    for status in [429, 503] {
        let mut driver = resumed_at_40(OPTIONS);
        driver.serve(refused(status), 0);
        driver.serve(refused(status), 0);
        assert_eq!(driver.request().range, from(40));
    }
}

#[test]
fn a_dead_link_is_asked_for_once_and_keeps_its_part() {
    for status in [403, 404] {
        assert_eq!(run(&mut Driver::new(OPTIONS, &["http://a/f"]), |_| (refused(status), 0)), 1);
        let mut driver = resumed_at_40(OPTIONS);
        assert_eq!(run(&mut driver, |_| (refused(status), 0)), 2);
        assert_eq!(driver.failure(), CauseKind::Status(status));
        assert_eq!(driver.fetch.content().unwrap().received(), 40);
    }
}

#[test]
fn a_server_that_demands_a_range_gets_one() {
    for status in [400, 416] {
        let mut driver = Driver::new(OPTIONS, &["http://a/f"]);
        run(&mut driver, |request| match request.range {
            Some(range) => (part(range.start..range.start + 50, V1), 50),
            None => (refused(status), 0),
        });
        assert!(driver.is_complete());
    }
}

#[test]
fn a_server_that_sends_one_part_and_no_other_is_given_up() {
    let mut driver = Driver::new(OPTIONS, &["http://a/f"]);
    run(&mut driver, |request| match request.range {
        Some(_) => (ReplyKind::InvalidRange, 0),
        None => (part(0..50, V1), 50),
    });
    assert_eq!(driver.failure(), CauseKind::BadReply);
}

#[test]
fn ranges_with_other_validators_than_the_whole_file_are_joined_with_each_other() {
    let mut driver = resumed_at_40(OPTIONS);
    driver.serve(part(40..100, V2), 0);
    assert_eq!(driver.serve(part(0..100, V2), 70).range, Some(RequestedRange::ALL));
    assert_eq!(driver.serve(part(70..100, V2), 30).body, BodyUse::Add);
}
