//! What the status and headers of a reply mean for a fetch.

use std::time::SystemTime;

use haul_core::cause::{Cause, CauseKind};
use haul_core::headers::{
    BodyExtent, ContentRange, Quota, body_label, offered_checksum, quota, quota_wait, retry_after, strict_name,
    suggested_name, text,
};
use haul_core::request::{BodySpan, ContentHead, FetchRequest, ReplyHead, ReplyKind, RequestError};
use haul_core::version::Version;
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, LOCATION, RETRY_AFTER, TRANSFER_ENCODING};
use http::{HeaderMap, StatusCode};

/// `now` is the time of day, for dates in the headers.
pub(crate) fn interpret(request: &FetchRequest, status: StatusCode, headers: &HeaderMap, now: SystemTime) -> ReplyHead {
    let status = status.as_u16();
    let kind = match status {
        200 | 203 | 206 => content(request, status, headers, now),
        301 | 302 | 303 | 307 | 308 => {
            let target = match headers.get(LOCATION) {
                Some(location) => request.address.follow(location.as_bytes()),
                None => Err(Cause::new(CauseKind::BadReply, "a redirect without a Location")),
            };
            // A redirect to the same URL is a refusal for now, as from a server that is preparing the file.
            let is_refusal = target.as_ref() == Ok(&request.address) && quota(headers) != Quota::Spare;
            ReplyKind::Redirect { target, wait: if is_refusal { retry_after(headers, now) } else { None } }
        }
        304 if request.saved_version.is_some() => not_modified(request, headers, now),
        416 => {
            let is_empty = content_range(headers) == Some(ContentRange::Unsatisfied(0));
            let empty_file = is_empty.then(|| content_head(status, headers, Some(0), BodySpan::Range(0..0), now));
            ReplyKind::RangeUnsatisfiable { cause: CauseKind::Status(status).into(), empty_file }
        }
        _ => ReplyKind::Refused(RequestError {
            cause: CauseKind::Status(status).into(),
            wait: retry_after(headers, now).or_else(|| quota_wait(headers, now)),
            quota: quota(headers),
            unprocessed: false,
        }),
    };
    // Whether the wait of a refusal is for the whole host is a decision of the retry rules.
    let quota_pause = if status < 400 { quota_wait(headers, now) } else { None };
    ReplyHead { kind, quota_pause, has_retry_after: headers.contains_key(RETRY_AFTER) }
}

fn not_modified(request: &FetchRequest, headers: &HeaderMap, now: SystemTime) -> ReplyKind {
    let is_believed = request.saved_version.as_ref().is_some_and(|saved| saved.is_confirmed_by(headers, now));
    if is_believed { ReplyKind::NotModified } else { ReplyKind::NotModifiedByFalseDate }
}

fn content(request: &FetchRequest, status: u16, headers: &HeaderMap, now: SystemTime) -> ReplyKind {
    let body_length = content_length(headers);
    // Some servers send a part under status 200.
    if matches!(status, 200 | 206)
        && let Some(ContentRange::Part { range, total: Some(total) }) = content_range(headers)
        && body_length.is_none_or(|length| length == range.end - range.start)
    {
        let span = if status == 200 && range.start == 0 { BodySpan::Prefix(range.end) } else { BodySpan::Range(range) };
        return ReplyKind::Content(content_head(status, headers, Some(total), span, now));
    }
    let claims_to_be_part = status == 206 || (request.range.is_some() && headers.contains_key(CONTENT_RANGE));
    if claims_to_be_part {
        return ReplyKind::InvalidRange;
    }
    ReplyKind::Content(content_head(status, headers, body_length, BodySpan::Whole, now))
}

fn content_head(
    status: u16,
    headers: &HeaderMap,
    file_length: Option<u64>,
    span: BodySpan,
    now: SystemTime,
) -> ContentHead {
    let extent = if span.is_whole(file_length) { BodyExtent::WholeFile } else { BodyExtent::PartOfFile };
    ContentHead {
        version: Version::of_reply(headers, file_length, now),
        span,
        offered: offered_checksum(headers, status, extent),
        suggested_name: suggested_name(headers),
        strict_name: strict_name(headers),
        label: body_label(headers),
    }
}

fn content_range(headers: &HeaderMap) -> Option<ContentRange> {
    ContentRange::parse(text(headers, CONTENT_RANGE)?)
}

fn content_length(headers: &HeaderMap) -> Option<u64> {
    // Chunks override Content-Length (RFC 9112, section 6.3).
    let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
    if codings.any(|coding| coding.as_bytes().to_ascii_lowercase().ends_with(b"chunked")) {
        return None;
    }
    // A proxy may have repeated the value as a list (RFC 9110, section 8.6).
    let first = text(headers, CONTENT_LENGTH)?.split(',').next()?;
    first.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use haul_core::address::Address;
    use haul_core::request::RequestedRange;
    use http::HeaderName;

    use super::*;

    fn ranged_request() -> FetchRequest {
        FetchRequest { range: Some(RequestedRange::ALL), ..FetchRequest::new(Address::parse("http://a/d/f").unwrap()) }
    }

    fn head_for(request: &FetchRequest, status: u16, lines: &[&str]) -> ReplyHead {
        let mut headers = HeaderMap::new();
        for (name, value) in lines.iter().map(|line| line.split_once(": ").unwrap()) {
            headers.append(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        }
        interpret(request, StatusCode::from_u16(status).unwrap(), &headers, SystemTime::UNIX_EPOCH)
    }

    fn kind(status: u16, lines: &[&str]) -> ReplyKind {
        head_for(&ranged_request(), status, lines).kind
    }

    fn bytes_of(length: Option<u64>, span: BodySpan) -> ReplyKind {
        ReplyKind::Content(ContentHead {
            version: Version { length, ..Version::default() },
            span,
            ..Default::default()
        })
    }

    #[test]
    fn a_reply_says_which_bytes_it_holds() {
        assert_eq!(kind(200, &["content-length: 9, 9"]), bytes_of(Some(9), BodySpan::Whole));
        assert_eq!(kind(200, &["content-length: 9", "transfer-encoding: chunked"]), bytes_of(None, BodySpan::Whole));
        assert_eq!(kind(206, &["content-range: bytes 0-3/9"]), bytes_of(Some(9), BodySpan::Range(0..4)));
        assert_eq!(kind(200, &["content-range: bytes 0-3/9"]), bytes_of(Some(9), BodySpan::Prefix(4)));
        assert_eq!(kind(200, &["content-range: bytes 4-8/9"]), bytes_of(Some(9), BodySpan::Range(4..9)));
    }

    #[test]
    fn a_part_with_no_valid_range_is_not_taken_for_the_file() {
        assert_eq!(kind(206, &[]), ReplyKind::InvalidRange);
        assert_eq!(kind(206, &["content-range: bytes 0-3/*"]), ReplyKind::InvalidRange);
        assert_eq!(kind(206, &["content-range: bytes 0-3/9", "content-length: 9"]), ReplyKind::InvalidRange);
        assert_eq!(kind(200, &["content-range: junk"]), ReplyKind::InvalidRange);

        let without_range = FetchRequest { range: None, ..ranged_request() };
        assert_eq!(head_for(&without_range, 200, &["content-range: junk"]).kind, bytes_of(None, BodySpan::Whole));
    }

    #[test]
    fn only_a_length_of_zero_makes_an_unsatisfiable_range_an_empty_file() {
        let is_empty = |line| matches!(kind(416, &[line]), ReplyKind::RangeUnsatisfiable { empty_file: Some(_), .. });
        assert!(is_empty("content-range: bytes */0"));
        assert!(!is_empty("content-range: bytes */9"));
    }

    #[test]
    fn not_modified_answers_only_a_conditional_request() {
        let saved = Version { etag: Some("\"a\"".into()), ..Version::default() };
        let conditional = FetchRequest { saved_version: Some(saved.into()), ..ranged_request() };
        assert_eq!(head_for(&conditional, 304, &[]).kind, ReplyKind::NotModified);
        assert_eq!(kind(304, &[]), ReplyKind::Refused(Cause::from(CauseKind::Status(304)).into()));
    }

    #[test]
    fn a_redirect_is_resolved_against_the_request() {
        let expected = ReplyKind::Redirect { target: Address::parse("http://a/d/g"), wait: None };
        assert_eq!(kind(302, &["location: g", "retry-after: 2"]), expected);
        assert!(matches!(kind(302, &[]), ReplyKind::Redirect { target: Err(_), .. }));
    }

    #[test]
    fn a_redirect_to_the_same_url_may_ask_for_a_wait() {
        let expected =
            ReplyKind::Redirect { target: Address::parse("http://a/d/f"), wait: Some(Duration::from_secs(2)) };
        assert_eq!(kind(302, &["location: f", "retry-after: 2"]), expected);
    }

    #[test]
    fn a_spent_quota_pauses_the_host_or_comes_with_the_refusal() {
        let spent = ["ratelimit: \"api\";r=0;t=40"];
        let wait = Some(Duration::from_secs(40));
        assert_eq!(head_for(&ranged_request(), 200, &spent).quota_pause, wait);
        let refusal = RequestError { wait, quota: Quota::Spent, ..Cause::from(CauseKind::Status(403)).into() };
        assert_eq!(head_for(&ranged_request(), 403, &spent), ReplyKind::Refused(refusal).into());
    }
}
