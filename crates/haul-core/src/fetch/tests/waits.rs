//! Which refusals' waits are kept to.

use super::*;
use crate::feedback::RetryAfterUse::{self, Always, WhenMeant};
use crate::headers::Quota;
use crate::request::{ReplyHead, RequestError};

const WAIT: Option<Duration> = Some(Duration::from_secs(30));

/// The host's pause after a refusal that says when to retry, and whether the item has failed.
fn after_refusal(status: u16, quota: Quota, retry_after: Option<RetryAfterUse>) -> (Option<Duration>, bool) {
    after(RequestError { wait: WAIT, quota, ..Cause::from(CauseKind::Status(status)).into() }, retry_after)
}

fn after(error: RequestError, retry_after: Option<RetryAfterUse>) -> (Option<Duration>, bool) {
    let mut driver = Driver::new(OPTIONS, &["http://a/f"]);
    let request = driver.request();
    driver.head(&request, ReplyKind::Refused(error));
    let feedback =
        driver.fetch.handle_end(driver.now, request.id, None, HostView { retry_after, ..HostView::default() });
    (feedback.pause, driver.fetch.is_over())
}

#[test]
fn a_wait_that_is_on_every_reply_asks_for_nothing() {
    assert_eq!(after_refusal(403, Quota::Unknown, Some(Always)), (None, true));
    assert_eq!(after_refusal(403, Quota::Spare, None), (None, true));
    assert_eq!(after_refusal(502, Quota::Spare, Some(Always)), (None, false));
}

#[test]
fn a_wait_that_is_meant_pauses_the_host() {
    assert_eq!(after_refusal(429, Quota::Spare, Some(Always)), (WAIT, false));
    assert_eq!(after_refusal(503, Quota::Spare, Some(Always)), (WAIT, false));
    assert_eq!(after_refusal(403, Quota::Spent, Some(Always)), (WAIT, false));
    assert_eq!(after_refusal(403, Quota::Spare, Some(WhenMeant)), (WAIT, false));
    assert_eq!(after_refusal(403, Quota::Unknown, None), (WAIT, false));
}

#[test]
fn a_short_wait_is_kept_to_until_the_host_is_known() {
    let wait = Some(Duration::from_secs(2));
    let refusal = || RequestError { wait, quota: Quota::Spare, ..Cause::from(CauseKind::Status(403)).into() };
    assert_eq!(after(refusal(), None), (wait, false));
    assert_eq!(after(refusal(), Some(Always)), (None, true));
}

#[test]
fn a_served_file_shows_how_its_host_uses_retry_after_and_pauses_nothing() {
    for (has_retry_after, expected) in [(true, Always), (false, WhenMeant)] {
        let mut driver = Driver::new(OPTIONS, &["http://a/f"]);
        let request = driver.request();
        let head = ReplyHead { has_retry_after, ..whole(V1).into() };
        let feedback = driver.fetch.handle_head(driver.now, request.id, &head).feedback;
        assert_eq!((feedback.retry_after, feedback.pause), (Some(expected), None));
    }
}
