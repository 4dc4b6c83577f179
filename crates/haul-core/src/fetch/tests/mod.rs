//! A fetch driven by hand, one reply at a time.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::*;
use crate::address::Address;
use crate::cause::{Cause, CauseKind};
use crate::feedback::{HostFeedback, HostView};
use crate::request::{BodySpan, ContentHead, FetchRequest, ReplyKind, RequestedRange};
use crate::schedule::Priority;
use crate::version::Version;

mod fallback;
mod network;
mod races;
mod time_limits;
mod waits;

const OPTIONS: FetchOptions = FetchOptions {
    retries: 2,
    timeout: Duration::from_secs(30),
    max_connections: 32,
    max_time: None,
    min_speed: None,
    counts_every_failure: false,
    fails_trickles: false,
    assume_unchanged: false,
    allow_html: false,
    server_digests: true,
    has_checksum: false,
    order: WriteOrder::ByPosition,
    max_size: None,
    is_probe: false,
};
const WITH_CHECKSUM: FetchOptions = FetchOptions { has_checksum: true, ..OPTIONS };
const LENGTH: u64 = 100;
const V1: &str = "\"1\"";
const V2: &str = "\"2\"";

fn version(etag: &str) -> Version {
    Version { length: Some(LENGTH), etag: Some(etag.to_owned()), ..Version::default() }
}

fn content(version: Version, span: BodySpan) -> ReplyKind {
    ReplyKind::Content(ContentHead { version, span, ..ContentHead::default() })
}

fn part(range: Range<u64>, etag: &str) -> ReplyKind {
    content(version(etag), BodySpan::Range(range))
}

fn whole(etag: &str) -> ReplyKind {
    content(version(etag), BodySpan::Whole)
}

fn redirect(url: &str) -> ReplyKind {
    ReplyKind::Redirect { target: Address::parse(url), wait: None }
}

fn refused(status: u16) -> ReplyKind {
    ReplyKind::Refused(Cause::from(CauseKind::Status(status)).into())
}

fn from(start: u64) -> Option<RequestedRange> {
    // A request for the whole file names no range.
    (start > 0).then_some(RequestedRange { start, end: None })
}

struct Driver {
    fetch: Fetch,
    now: Instant,
}

/// A request that was answered and has ended.
struct Served {
    url: String,
    range: Option<RequestedRange>,
    body: BodyUse,
}

impl Driver {
    fn new(options: FetchOptions, urls: &[&str]) -> Self {
        Self { fetch: Fetch::new(options, urls.iter().map(|url| Address::parse(url).unwrap())), now: Instant::now() }
    }

    fn poll(&mut self) -> Option<QueuedRequest> {
        self.fetch.poll_request(self.now, |_| HostView::default())
    }

    fn request(&mut self) -> FetchRequest {
        let queued = self.poll().expect("a queued request");
        if let Priority::RetryAt(at) = queued.priority() {
            self.now = at;
        }
        self.fetch.start(self.now, queued).expect("a request")
    }

    fn head(&mut self, request: &FetchRequest, reply: ReplyKind) -> BodyUse {
        self.fetch.handle_head(self.now, request.id, &reply.into()).body
    }

    fn end(&mut self, request: &FetchRequest) -> HostFeedback {
        self.fetch.handle_end(self.now, request.id, None, HostView::default())
    }

    /// Answers the next request with a head and `count` bytes.
    fn serve(&mut self, reply: ReplyKind, count: usize) -> Served {
        let request = self.request();
        let body = self.head(&request, reply);
        self.fetch.handle_data(self.now, request.id, count);
        let _ = self.end(&request);
        Served { url: request.address.to_string(), range: request.range, body }
    }

    fn is_complete(&self) -> bool {
        self.fetch.end() == Some(&FetchEnd::Complete)
    }

    fn failure(&self) -> CauseKind {
        match self.fetch.end() {
            Some(FetchEnd::Failed(cause)) => cause.kind(),
            other => panic!("{other:?}"),
        }
    }
}

fn broken_at_40(options: FetchOptions, etag: &str) -> Driver {
    let mut driver = Driver::new(options, &["http://a/f"]);
    assert_eq!(driver.serve(part(0..100, etag), 40).body, BodyUse::Begin);
    driver
}

#[test]
fn a_break_is_resumed_under_the_same_version() {
    let mut driver = broken_at_40(OPTIONS, V1);
    let served = driver.serve(part(40..100, V1), 60);
    assert_eq!(served.range, from(40));
    assert_eq!(served.body, BodyUse::Add);
    assert!(driver.is_complete());
}

#[test]
fn credentials_follow_an_upgrade_to_https_and_no_other_change_of_host() {
    let keeps_credentials = |from, to| {
        let mut driver = Driver::new(OPTIONS, &[from]);
        driver.serve(redirect(to), 0);
        driver.request().listed.is_some()
    };
    assert!(keeps_credentials("http://a/f", "https://a/f"));
    assert!(!keeps_credentials("http://a/f", "https://b/f"));
    assert!(!keeps_credentials("https://a/f", "http://a/f"));
}

#[test]
fn another_version_is_never_joined() {
    let longer = content(Version { length: Some(101), ..version(V1) }, BodySpan::Range(40..101));
    let without_validator = content(Version { etag: None, ..version(V1) }, BodySpan::Range(40..100));
    for reply in [part(40..100, V2), longer, without_validator] {
        let mut driver = broken_at_40(OPTIONS, V1);
        assert_eq!(driver.serve(reply, 60).body, BodyUse::Discard);
        assert_eq!(driver.request().range.map_or(0, |range| range.start), 0);
    }
}

#[test]
fn without_a_validator_it_takes_a_checksum_or_the_users_word_to_resume() {
    let next_range = |options| broken_at_40(options, "W/\"1\"").request().range;
    assert_eq!(next_range(OPTIONS), from(0));
    assert_eq!(next_range(WITH_CHECKSUM), from(40));
    assert_eq!(next_range(FetchOptions { assume_unchanged: true, ..OPTIONS }), from(40));
}

#[test]
fn a_file_whose_validator_keeps_changing_comes_in_one_request() {
    let mut driver = broken_at_40(OPTIONS, V1);
    driver.serve(part(40..100, V2), 0);
    driver.serve(part(0..100, "\"3\""), 50);
    driver.serve(part(50..100, "\"4\""), 0);
    driver.serve(part(0..100, "\"5\""), 60);
    assert_eq!(driver.request().range, from(0));
}

#[test]
fn a_range_that_does_not_fit_is_not_written() {
    for reply in [part(41..100, V1), part(0..40, V1), ReplyKind::InvalidRange] {
        let mut driver = broken_at_40(OPTIONS, V1);
        assert_eq!(driver.serve(reply, 10).body, BodyUse::Discard);
        assert_eq!(driver.request().range, None);
    }
}

#[test]
fn progress_refills_attempts_and_starting_over_does_not() {
    let mut driver = broken_at_40(OPTIONS, V1);
    for at in 40..100 {
        driver.serve(part(at..100, V1), 1);
    }
    assert!(driver.is_complete());

    let mut driver = Driver::new(OPTIONS, &["http://a/f"]);
    for _ in 0..4 {
        driver.serve(whole(V1), 40);
    }
    assert_eq!(driver.failure(), CauseKind::Broken);
}

#[test]
fn an_expired_target_sends_the_fetch_back_to_the_listed_url() {
    let mut driver = Driver::new(OPTIONS, &["http://a/f"]);
    driver.serve(redirect("http://b/1"), 0);
    assert_eq!(driver.serve(part(0..100, V1), 40).url, "http://b/1");
    assert_eq!(driver.serve(refused(618), 0).url, "http://b/1");
    assert_eq!(driver.serve(redirect("http://b/2"), 0).url, "http://a/f");
    let request = driver.request();
    assert_eq!(request.address.to_string(), "http://b/2");
    assert_eq!(request.range, from(40));
    assert_eq!(request.listed, None);
}

#[test]
fn a_redirect_loop_ends() {
    let mut driver = Driver::new(OPTIONS, &["http://a/f"]);
    for _ in 0..21 {
        driver.serve(redirect("http://a/f"), 0);
    }
    assert_eq!(driver.failure(), CauseKind::BadReply);
}

#[test]
fn silence_ends_a_request_but_waiting_for_the_disk_does_not() {
    let mut driver = Driver::new(OPTIONS, &["http://a/f"]);
    let request = driver.request();
    driver.head(&request, ReplyKind::Content(ContentHead::default()));
    driver.fetch.handle_blocked(driver.now, request.id);
    driver.now += Duration::from_secs(100);
    driver.fetch.handle_tick(driver.now);
    driver.fetch.handle_unblocked(driver.now, request.id);
    driver.fetch.handle_tick(driver.now + Duration::from_secs(29));
    assert_eq!(driver.fetch.poll_abort(), None);
    driver.fetch.handle_tick(driver.now + Duration::from_secs(31));
    assert_eq!(driver.fetch.poll_abort(), Some(request.id));
    let _ = driver.end(&request);
    assert_eq!(driver.fetch.end(), None, "a cut stream of unknown length is not complete");
}

#[test]
fn a_stream_skips_the_bytes_that_it_has_written() {
    let mut driver = broken_at_40(FetchOptions { order: WriteOrder::Stream, ..OPTIONS }, V1);
    let request = driver.request();
    assert_eq!(driver.head(&request, whole(V1)), BodyUse::Add);
    assert_eq!(driver.fetch.handle_data(driver.now, request.id, 100).keep, 40..100);
}

#[test]
fn what_fails_a_stream_restarts_any_other_destination() {
    type Misbehaviour = fn(&mut Driver);
    let changed: Misbehaviour = |driver| {
        driver.serve(part(40..100, V2), 60);
    };
    let overrun: Misbehaviour = |driver| {
        driver.serve(part(40..100, V1), 61);
    };
    for (misbehave, kind) in [(changed, CauseKind::Changed), (overrun, CauseKind::BadReply)] {
        let mut driver = broken_at_40(FetchOptions { order: WriteOrder::Stream, ..OPTIONS }, V1);
        misbehave(&mut driver);
        assert_eq!(driver.failure(), kind);

        for order in [WriteOrder::ByPosition, WriteOrder::InOrder] {
            let mut driver = broken_at_40(FetchOptions { order, ..OPTIONS }, V1);
            misbehave(&mut driver);
            assert_eq!(driver.serve(whole(V2), 100).body, BodyUse::Begin);
            assert!(driver.is_complete());
        }
    }
}

#[test]
fn a_wrong_checksum_fails_a_stream_and_moves_an_upload_to_the_next_mirror() {
    let after_mismatch = |order| {
        let mut driver = Driver::new(FetchOptions { order, ..WITH_CHECKSUM }, &["http://a/f", "http://b/f"]);
        driver.serve(whole(V1), 100);
        driver.fetch.handle_mismatch(CauseKind::Checksum.into());
        driver
    };
    assert_eq!(after_mismatch(WriteOrder::Stream).failure(), CauseKind::Checksum);
    assert_eq!(after_mismatch(WriteOrder::InOrder).serve(whole(V1), 100).url, "http://b/f");
}

#[test]
fn a_split_file_that_is_written_in_order_keeps_its_ranges_together() {
    const GIB: u64 = 1 << 30;
    let second_start = |order| {
        let mut driver = Driver::new(FetchOptions { order, ..OPTIONS }, &["http://a/f"]);
        let first = driver.request();
        driver.head(&first, content(Version { length: Some(GIB), ..version(V1) }, BodySpan::Range(0..GIB)));
        driver.now += Duration::from_millis(200);
        driver.fetch.handle_data(driver.now, first.id, 1 << 20);
        driver.fetch.handle_tick(driver.now);
        driver.request().range.unwrap().start
    };
    assert!(second_start(WriteOrder::ByPosition) > GIB / 2);
    assert!(second_start(WriteOrder::InOrder) < crate::ranges::LOOKAHEAD);
    assert!(second_start(WriteOrder::Stream) < crate::ranges::LOOKAHEAD);
}

#[test]
fn an_interrupted_fetch_goes_on_where_it_stopped_at_no_cost() {
    for order in [WriteOrder::ByPosition, WriteOrder::InOrder, WriteOrder::Stream] {
        let mut driver = Driver::new(FetchOptions { retries: 0, order, ..OPTIONS }, &["http://a/f"]);
        let mut received = 0;
        // Before the head, after the head, and in the body, twice over.
        for bytes in [None, Some(0), Some(40), None, Some(0), Some(10)] {
            let request = driver.request();
            assert_eq!(request.range, from(received));
            if let Some(bytes) = bytes {
                driver.head(&request, part(received..100, V1));
                driver.fetch.handle_data(driver.now, request.id, bytes);
                received += bytes as u64;
            }
            driver.fetch.interrupt();
            assert_eq!(driver.fetch.poll_abort(), Some(request.id));
            assert_eq!(driver.end(&request), HostFeedback::default());
            driver.now += 10 * OPTIONS.timeout;
        }
        driver.serve(part(50..100, V1), 50);
        assert!(driver.is_complete());
    }
}

#[test]
fn a_queued_request_outlasts_an_interruption_or_can_be_withdrawn() {
    let mut driver = Driver::new(OPTIONS, &["http://a/f"]);
    let queued = driver.poll().unwrap();
    driver.fetch.withdraw(queued);
    let queued = driver.poll().unwrap();
    driver.fetch.interrupt();
    assert!(driver.poll().is_none(), "one request is queued already");
    assert_eq!(driver.fetch.start(driver.now, queued).unwrap().range, from(0));
}

#[test]
fn mirrors_are_joined_only_under_a_checksum() {
    for (options, expected) in [(WITH_CHECKSUM, 40), (OPTIONS, 0)] {
        let mut driver = Driver::new(options, &["http://a/f", "http://b/f"]);
        driver.serve(part(0..100, V1), 40);
        driver.serve(refused(404), 0);
        let request = driver.request();
        assert_eq!(request.address.host().authority(), "b");
        assert_eq!(request.range, from(expected));
    }
}

#[test]
fn a_mirror_with_the_wrong_bytes_is_dropped() {
    let mut driver = Driver::new(WITH_CHECKSUM, &["http://a/f", "http://b/f"]);
    for url in ["http://a/f", "http://b/f"] {
        assert_eq!(driver.serve(whole(V1), 100).url, url);
        driver.fetch.handle_mismatch(CauseKind::Checksum.into());
    }
    assert_eq!(driver.failure(), CauseKind::Checksum);
}
