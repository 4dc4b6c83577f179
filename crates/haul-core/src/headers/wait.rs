//! Headers with which a server asks for a pause, or tells of its rate limit.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};

use super::value::{date, members, text};

/// A number from this one on is a point in time and not a delay. As seconds since 1970, it is the year 2001.
const EPOCH_FROM: f64 = 1e9;
/// A point in time from this number on counts in a unit below seconds. As milliseconds, it is the year 2001.
const FINER_EPOCH_FROM: f64 = 1e12;
/// Longer waits count as this one, so that adding one to the clock cannot overflow.
const LONGEST_WAIT: Duration = Duration::from_secs(u32::MAX as u64);

/// The headers from before the RateLimit draft's present form: what remains of a quota, and when it is reset.
const OLDER_HEADERS: &[(&str, &str)] = &[
    ("ratelimit-remaining", "ratelimit-reset"),
    ("x-ratelimit-remaining", "x-ratelimit-reset-after"),
    ("x-ratelimit-remaining", "x-ratelimit-reset"),
    ("x-rate-limit-remaining", "x-rate-limit-reset"),
    ("x-ratelimit-remaining-requests", "x-ratelimit-reset-requests"),
];

/// What a reply's rate limit headers say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Quota {
    /// It has none.
    #[default]
    Unknown,
    /// More requests are allowed.
    Spare,
    /// No more requests are allowed for now.
    Spent,
}

/// One of the limits that a reply tells of.
struct RateLimit<'a> {
    remaining: f64,
    reset: Option<&'a str>,
}

/// How long `Retry-After` asks to wait (RFC 9110, section 10.2.3).
pub fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    wait_for(text(headers, RETRY_AFTER)?, headers, now)
}

/// Whether the headers show a quota as spent, by the RateLimit draft or its forerunners.
pub fn quota(headers: &HeaderMap) -> Quota {
    let limits = rate_limits(headers);
    if limits.is_empty() {
        Quota::Unknown
    } else if limits.iter().any(|limit| limit.remaining == 0.0) {
        Quota::Spent
    } else {
        Quota::Spare
    }
}

/// How long until every quota that the headers show as spent is filled again.
pub fn quota_wait(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let spent = rate_limits(headers).into_iter().filter(|limit| limit.remaining == 0.0);
    spent.filter_map(|limit| wait_for(limit.reset?, headers, now)).max()
}

fn rate_limits(headers: &HeaderMap) -> Vec<RateLimit<'_>> {
    // Nearly every reply has none, and a scan costs less than several look-ups.
    if !headers.keys().any(|name| name.as_str().contains("limit")) {
        return Vec::new();
    }
    // The draft lists policies, as in `RateLimit: "api";r=0;t=40`. Before that it had `remaining=0, reset=40`.
    let policies = members(headers, "ratelimit").map(|policy| (parameter(policy, "r"), parameter(policy, "t")));
    let member = |key| members(headers, "ratelimit").find_map(|member| parameter(member, key));
    let older = OLDER_HEADERS.iter().map(|&(remaining, reset)| (text(headers, remaining), text(headers, reset)));
    let all = policies.chain([(member("remaining"), member("reset"))]).chain(older);
    all.filter_map(|(remaining, reset)| Some(RateLimit { remaining: number(remaining?)?, reset })).collect()
}

/// The value under `key` among the `;key=value` parameters of a list's member.
fn parameter<'a>(member: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = member.split(';').filter_map(|pair| pair.split_once('='));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

/// A finite number that is not negative.
fn number(value: &str) -> Option<f64> {
    if !value.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    value.parse().ok().filter(|number: &f64| number.is_finite())
}

/// The wait that a value stands for, whether it is a point in time or a delay such as `30` or `1m30s`.
fn wait_for(value: &str, headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let wait = match (point_in_time(value), number(value)) {
        // It is measured by the server's own clock where the reply gives that, since ours may be off.
        (Some(then), _) => then.duration_since(date(headers, DATE).unwrap_or(now)).unwrap_or_default(),
        (None, Some(seconds)) => Duration::try_from_secs_f64(seconds).unwrap_or(LONGEST_WAIT),
        (None, None) => humantime::parse_duration(value).ok()?,
    };
    Some(wait.min(LONGEST_WAIT))
}

/// An HTTP date, an RFC 3339 time in UTC, or the seconds, milliseconds, microseconds or nanoseconds since 1970.
fn point_in_time(value: &str) -> Option<SystemTime> {
    let Some(mut count) = number(value) else {
        return httpdate::parse_http_date(value).ok().or_else(|| humantime::parse_rfc3339_weak(value).ok());
    };
    if count < EPOCH_FROM {
        return None;
    }
    while count >= FINER_EPOCH_FROM {
        count /= 1000.0;
    }
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs_f64(count))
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

    #[test]
    fn a_reset_time_is_read_in_any_unit() {
        let delays = ["90", "90.0", "90s", "1m30s", "90000ms"];
        let epochs = ["1798761690", "1798761690.0", "1798761690000", "1798761690000000", "1798761690000000000"];
        let dates = ["Fri, 01 Jan 2027 00:01:30 GMT", "2027-01-01T00:01:30Z", "2027-01-01T00:01:30.000+00:00"];
        for value in delays.into_iter().chain(epochs).chain(dates) {
            let expected = Some(Duration::from_secs(90));
            assert_eq!(retry_after(&headers(&[&format!("retry-after: {value}")]), now()), expected, "{value}");
            for (remaining, reset) in OLDER_HEADERS {
                let headers = headers(&[&format!("{remaining}: 0"), &format!("{reset}: {value}")]);
                assert_eq!(quota_wait(&headers, now()), expected, "{reset}: {value}");
            }
        }
    }

    #[test]
    fn a_quota_is_spent_if_any_of_its_limits_is() {
        assert_eq!(quota(&headers(&["retry-after: 5", "x-ratelimit-limit: 9"])), Quota::Unknown);
        assert_eq!(quota(&headers(&["x-ratelimit-remaining: 900"])), Quota::Spare);
        assert_eq!(quota(&headers(&["ratelimit: \"day\";r=5;t=900, \"api\";r=0"])), Quota::Spent);
    }
}
