//! A fetch driven by hand, one reply at a time.

use std::time::SystemTime;

use super::*;
use crate::headers::tests::headers;
use crate::host::HostView;
use crate::schedule::Urgency;

const RULES: Rules = Rules {
    retries: 2,
    timeout: Duration::from_secs(30),
    most_lanes: 32,
    assume_unchanged: false,
    has_checksum: false,
    in_order: false,
    max_size: None,
};
const V1: &str = "etag: \"1\"";
const V2: &str = "etag: \"2\"";

struct Driver {
    fetch: Fetch,
    now: Instant,
}

impl Driver {
    fn new(rules: Rules, urls: &[&str]) -> Self {
        Self { fetch: Fetch::new(rules, urls.iter().map(|url| Address::parse(url).unwrap())), now: Instant::now() }
    }

    fn request(&mut self) -> Request {
        let ticket = self.fetch.poll_ticket(self.now, |_| false).expect("a ticket");
        if let Urgency::Due(at) = ticket.urgency {
            self.now = at;
        }
        self.fetch.start(self.now, ticket).expect("a request")
    }

    fn head(&mut self, request: &Request, status: u16, lines: &[&str]) -> Verdict {
        self.fetch.handle_head(self.now, SystemTime::UNIX_EPOCH, request.lane, status, &headers(lines))
    }

    fn end(&mut self, request: &Request) {
        self.fetch.handle_end(self.now, request.lane, None, HostView::default());
    }

    /// Answers the next request with a head and `count` bytes. Returns where it went, its first byte and the verdict.
    fn serve(&mut self, status: u16, lines: &[&str], count: usize) -> (String, Option<u64>, Verdict) {
        let request = self.request();
        let verdict = self.head(&request, status, lines);
        self.fetch.handle_data(self.now, request.lane, count);
        self.end(&request);
        (request.address.to_string(), request.range.map(|range| range.0), verdict)
    }

    fn failure(&self) -> CauseKind {
        match self.fetch.outcome() {
            Some(Outcome::Failed(cause)) => cause.kind(),
            other => panic!("{other:?}"),
        }
    }
}

fn broken_at_40(rules: Rules, validator: &str) -> Driver {
    let mut driver = Driver::new(rules, &["http://a/f"]);
    assert_eq!(driver.serve(206, &["content-range: bytes 0-99/100", validator], 40).2, Verdict::Begin);
    driver
}

#[test]
fn a_break_is_resumed_under_the_same_version() {
    let mut driver = broken_at_40(RULES, V1);
    let (_, from, verdict) = driver.serve(206, &["content-range: bytes 40-99/100", V1], 60);
    assert_eq!((from, verdict, driver.fetch.outcome()), (Some(40), Verdict::Add, Some(&Outcome::Complete)));
}

#[test]
fn another_version_is_never_joined() {
    for lines in [
        ["content-range: bytes 40-99/100", V2],
        ["content-range: bytes 40-100/101", V1],
        ["content-range: bytes 40-99/100", "x: y"],
    ] {
        let mut driver = broken_at_40(RULES, V1);
        assert_eq!(driver.serve(206, &lines, 60).2, Verdict::Leave);
        assert_eq!(driver.request().range, Some((0, None)));
    }
}

#[test]
fn without_a_validator_it_takes_a_checksum_or_the_users_word_to_resume() {
    let from = |rules| broken_at_40(rules, "etag: W/\"1\"").request().range.unwrap().0;
    assert_eq!(from(RULES), 0);
    assert_eq!(from(Rules { has_checksum: true, ..RULES }), 40);
    assert_eq!(from(Rules { assume_unchanged: true, ..RULES }), 40);
}

#[test]
fn a_file_whose_identity_keeps_changing_comes_in_one_stream() {
    let mut driver = broken_at_40(RULES, V1);
    driver.serve(206, &["content-range: bytes 40-99/100", V2], 0);
    driver.serve(206, &["content-range: bytes 0-99/100", "etag: \"3\""], 50);
    driver.serve(206, &["content-range: bytes 50-99/100", "etag: \"4\""], 0);
    driver.serve(206, &["content-range: bytes 0-99/100", "etag: \"5\""], 60);
    assert_eq!(driver.request().range, Some((0, None)));
}

#[test]
fn a_range_that_does_not_fit_is_not_written() {
    for range in ["content-range: bytes 41-99/100", "content-range: bytes 0-39/100", "content-range: junk"] {
        let mut driver = broken_at_40(RULES, V1);
        assert_eq!(driver.serve(206, &[range, V1], 10).2, Verdict::Leave);
        assert_eq!(driver.request().range, None);
    }
}

#[test]
fn progress_refills_attempts_and_starting_over_does_not() {
    let mut driver = broken_at_40(RULES, V1);
    for at in 40..100 {
        driver.serve(206, &[&format!("content-range: bytes {at}-99/100"), V1], 1);
    }
    assert_eq!(driver.fetch.outcome(), Some(&Outcome::Complete));

    let mut driver = Driver::new(RULES, &["http://a/f"]);
    for _ in 0..4 {
        driver.serve(200, &["content-length: 100", V1], 40);
    }
    assert_eq!(driver.failure(), CauseKind::Broken);
}

#[test]
fn an_expired_target_sends_the_fetch_back_to_the_listed_url() {
    let mut driver = Driver::new(RULES, &["http://a/f"]);
    driver.serve(302, &["location: http://b/1"], 0);
    assert_eq!(driver.serve(206, &["content-range: bytes 0-99/100", V1], 40).0, "http://b/1");
    assert_eq!(driver.serve(618, &[], 0).0, "http://b/1");
    assert_eq!(driver.serve(302, &["location: http://b/2"], 0).0, "http://a/f");
    let request = driver.request();
    assert_eq!(
        (request.address.to_string().as_str(), request.range, request.home),
        ("http://b/2", Some((40, None)), None)
    );
}

#[test]
fn a_redirect_loop_ends() {
    let mut driver = Driver::new(RULES, &["http://a/f"]);
    for _ in 0..21 {
        driver.serve(302, &["location: /f"], 0);
    }
    assert_eq!(driver.failure(), CauseKind::BadReply);
}

#[test]
fn silence_ends_a_lane_but_waiting_for_the_disk_does_not() {
    let mut driver = Driver::new(RULES, &["http://a/f"]);
    let request = driver.request();
    driver.head(&request, 200, &[]);
    driver.fetch.handle_held(driver.now, request.lane, true);
    driver.now += Duration::from_secs(100);
    driver.fetch.handle_tick(driver.now, false);
    driver.fetch.handle_held(driver.now, request.lane, false);
    driver.fetch.handle_tick(driver.now + Duration::from_secs(29), false);
    assert_eq!(driver.fetch.poll_abort(), None);
    driver.fetch.handle_tick(driver.now + Duration::from_secs(31), false);
    assert_eq!(driver.fetch.poll_abort(), Some(request.lane));
    driver.end(&request);
    assert_eq!(driver.fetch.outcome(), None, "a cut stream of unknown length is not complete");
}

#[test]
fn bytes_that_left_in_order_are_skipped_or_end_the_fetch() {
    let rules = Rules { in_order: true, ..RULES };
    let mut driver = broken_at_40(rules, V1);
    let request = driver.request();
    assert_eq!(driver.head(&request, 200, &["content-length: 100", V1]), Verdict::Add);
    assert_eq!(driver.fetch.handle_data(driver.now, request.lane, 100).keep, 40..100);

    let mut driver = broken_at_40(rules, V1);
    driver.serve(200, &["content-length: 100", V2], 100);
    assert_eq!(driver.failure(), CauseKind::Changed);
}

#[test]
fn mirrors_are_joined_only_under_a_checksum() {
    for (has_checksum, expected) in [(true, 40), (false, 0)] {
        let mut driver = Driver::new(Rules { has_checksum, ..RULES }, &["http://a/f", "http://b/f"]);
        driver.serve(206, &["content-range: bytes 0-99/100", V1], 40);
        driver.serve(404, &[], 0);
        let request = driver.request();
        assert_eq!((request.address.host().authority(), request.range.unwrap().0), ("b", expected));
    }
}

#[test]
fn a_mirror_with_the_wrong_bytes_is_dropped() {
    let mut driver = Driver::new(Rules { has_checksum: true, ..RULES }, &["http://a/f", "http://b/f"]);
    for url in ["http://a/f", "http://b/f"] {
        assert_eq!(driver.serve(200, &["content-length: 9"], 9).0, url);
        driver.fetch.handle_mismatch(CauseKind::Checksum.into());
    }
    assert_eq!(driver.failure(), CauseKind::Checksum);
}
