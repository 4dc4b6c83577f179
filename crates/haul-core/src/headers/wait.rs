//! Headers with which a server asks for a pause.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};

use super::value::{date, members, text};

/// A reset time above this many seconds (the year 2001) is a point in time, as GitHub sends it, and not a delay.
const EPOCH_FROM: u64 = 1_000_000_000;

/// How long `Retry-After` asks to wait (RFC 9110, section 10.2.3).
pub fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let value = text(headers, RETRY_AFTER)?;
    if let Some(seconds) = number(value) {
        return Some(Duration::from_secs_f64(seconds));
    }
    let then = httpdate::parse_http_date(value).ok()?;
    Some(until(then, headers, now))
}

/// How long until a quota that the headers show as spent is filled again, by the RateLimit draft or its forerunners.
pub fn quota_wait(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    // Nearly every reply has none, and a scan costs less than several look-ups.
    if !headers.keys().any(|name| name.as_str().contains("ratelimit")) {
        return None;
    }
    let reset = reset_by_policy(headers).or_else(|| reset_by_older_headers(headers))?;
    if reset.as_secs() > EPOCH_FROM {
        return Some(until(SystemTime::UNIX_EPOCH + reset, headers, now));
    }
    Some(reset)
}

/// The current draft lists policies, as in `RateLimit: "api";r=0;t=40`, with what remains and the time to the reset.
fn reset_by_policy(headers: &HeaderMap) -> Option<Duration> {
    let spent = members(headers, "ratelimit").filter(|policy| parameter(policy, "r") == Some(0.0));
    spent.filter_map(|policy| parameter(policy, "t")).map(Duration::from_secs_f64).max()
}

fn reset_by_older_headers(headers: &HeaderMap) -> Option<Duration> {
    let member = |key| members(headers, "ratelimit").find_map(|member| parameter(member, key));
    let header = |name| text(headers, name).and_then(number);
    let spellings = [
        (member("remaining"), member("reset")),
        (header("ratelimit-remaining"), header("ratelimit-reset")),
        (header("x-ratelimit-remaining"), header("x-ratelimit-reset")),
    ];
    for (remaining, reset) in spellings {
        if remaining == Some(0.0)
            && let Some(reset) = reset
        {
            return Some(Duration::from_secs_f64(reset));
        }
    }
    None
}

/// The number under `key` among the `;key=value` parameters of a list's member.
fn parameter(member: &str, key: &str) -> Option<f64> {
    let mut pairs = member.split(';').filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(name, _)| name.trim() == key)?;
    number(value.trim())
}

/// A number that is not negative, and small enough to add to any time as seconds.
fn number(value: &str) -> Option<f64> {
    if !value.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let number: f64 = value.parse().ok()?;
    Some(number.min(u32::MAX.into()))
}

/// Measured by the server's own clock where the reply gives it, since ours may be off.
fn until(then: SystemTime, headers: &HeaderMap, now: SystemTime) -> Duration {
    then.duration_since(date(headers, DATE).unwrap_or(now)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::headers::tests::headers;

    /// Fri, 01 Jan 2027 00:00:00 GMT.
    fn now() -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_798_761_600)
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let wait = |lines| retry_after(&headers(lines), now()).map(|wait| wait.as_secs());
        assert_eq!(wait(&["retry-after: 7"]), Some(7));
        assert_eq!(wait(&["retry-after: Fri, 01 Jan 2027 00:01:00 GMT"]), Some(60));
        assert_eq!(
            wait(&["retry-after: Wed, 01 Jan 2025 00:00:09 GMT", "date: Wed, 01 Jan 2025 00:00:00 GMT"]),
            Some(9)
        );
        assert_eq!(wait(&["retry-after: Wed, 01 Jan 2025 00:00:00 GMT"]), Some(0));
        assert_eq!(wait(&["retry-after: -1"]), None);
        assert_eq!(wait(&["retry-after: soon"]), None);
    }

    #[test]
    fn only_a_spent_quota_asks_for_a_wait() {
        let wait = |lines| quota_wait(&headers(lines), now()).map(|wait| wait.as_secs());
        assert_eq!(wait(&["ratelimit: \"day\";r=5;t=900, \"api\";r=0;t=40"]), Some(40));
        assert_eq!(wait(&["ratelimit: \"api\";r=12;t=40"]), None);
        assert_eq!(wait(&["ratelimit: limit=9, remaining=0, reset=5"]), Some(5));
        assert_eq!(wait(&["ratelimit-remaining: 0", "ratelimit-reset: 3"]), Some(3));
        assert_eq!(wait(&["x-ratelimit-remaining: 0", "x-ratelimit-reset: 1798761630"]), Some(30));
        assert_eq!(wait(&["ratelimit: r=zero;t=x"]), None);
    }
}
