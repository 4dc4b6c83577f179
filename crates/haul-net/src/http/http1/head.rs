//! The head of a reply, and what it says of the body's framing and of the connection.

use std::mem::MaybeUninit;

use haul_core::cause::{Cause, CauseKind};
use http::header::{CONNECTION, CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue, TRANSFER_ENCODING};
use http::response::Parts;
use http::{Response, StatusCode, Version};
use httparse::{ParserConfig, Status};

use super::framing::Framing;

/// curl reads 300 KiB of headers.
const LONGEST_HEAD: usize = 300 << 10;
/// Some CDNs and sites with many cookies send hundreds. Chosen, not measured.
const MAX_HEADERS: usize = 2000;
/// Room for this many is on the stack.
const USUAL_HEADERS: usize = 64;

/// A head, and how many bytes it took.
pub(super) struct ParsedHead {
    pub(super) head: Parts,
    pub(super) length: usize,
}

fn not_http(why: impl std::fmt::Display) -> Cause {
    Cause::new(CauseKind::BadReply, format!("the reply is not HTTP: {why}"))
}

fn too_large() -> Cause {
    let message =
        format!("the reply has more than {MAX_HEADERS} headers, or more than {} KiB of them", LONGEST_HEAD >> 10);
    Cause::new(CauseKind::BadReply, message)
}

/// Fails if `length` bytes are too many for heads alone.
pub(super) fn check_length(length: usize) -> Result<(), Cause> {
    if length > LONGEST_HEAD { Err(too_large()) } else { Ok(()) }
}

/// The head at the start of `bytes`, once all of it is there.
pub(super) fn parse(bytes: &[u8]) -> Result<Option<ParsedHead>, Cause> {
    let parsed = match parse_into(bytes, &mut [MaybeUninit::uninit(); USUAL_HEADERS]) {
        Err(httparse::Error::TooManyHeaders) => parse_into(bytes, &mut vec![MaybeUninit::uninit(); MAX_HEADERS]),
        parsed => parsed,
    };
    parsed.map_err(|error| if error == httparse::Error::TooManyHeaders { too_large() } else { not_http(error) })
}

fn parse_into<'a>(
    bytes: &'a [u8],
    room: &mut [MaybeUninit<httparse::Header<'a>>],
) -> Result<Option<ParsedHead>, httparse::Error> {
    let mut reply = httparse::Response::new(&mut []);
    let status = ParserConfig::default()
        .allow_multiple_spaces_in_response_status_delimiters(true)
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .ignore_invalid_headers_in_responses(true)
        .parse_response_with_uninit_headers(&mut reply, bytes, room)?;
    let Status::Complete(length) = status else { return Ok(None) };

    let (mut head, ()) = Response::new(()).into_parts();
    head.status = reply.code.and_then(|code| StatusCode::from_u16(code).ok()).ok_or(httparse::Error::Status)?;
    head.version = if reply.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 };
    head.headers.reserve(reply.headers.len());
    for header in reply.headers {
        let name = HeaderName::from_bytes(header.name.as_bytes()).map_err(|_| httparse::Error::HeaderName)?;
        let value = HeaderValue::from_bytes(header.value).or_else(|_| HeaderValue::from_bytes(&unfolded(header.value)));
        head.headers.append(name, value.map_err(|_| httparse::Error::HeaderValue)?);
    }
    Ok(Some(ParsedHead { head, length }))
}

/// A value that runs over several lines, with a space between them (RFC 9112, section 5.2).
fn unfolded(value: &[u8]) -> Vec<u8> {
    Vec::from_iter(value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii)).join(&b' ')
}

/// The members of a header that is a list, over all of its lines.
fn members(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// Whether the `Connection` header has `option`.
fn has_connection_option(headers: &HeaderMap, option: &str) -> bool {
    members(headers, CONNECTION).any(|member| member.eq_ignore_ascii_case(option.as_bytes()))
}

/// Where the body ends (RFC 9112, section 6.3). HTTP/1.0 has no chunks, but old proxies send them under that name.
pub(super) fn framing(head: &Parts) -> Result<Framing, Cause> {
    if matches!(head.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
        return Ok(Framing::Length(0));
    }
    if let Some(last_coding) = members(&head.headers, TRANSFER_ENCODING).last() {
        let is_chunked = last_coding.eq_ignore_ascii_case(b"chunked");
        return Ok(if is_chunked { Framing::chunked() } else { Framing::UntilClose });
    }
    let number = |digits: &[u8]| {
        str::from_utf8(digits).ok().filter(|_| digits.iter().all(u8::is_ascii_digit))?.parse::<u64>().ok()
    };
    let mut lengths = members(&head.headers, CONTENT_LENGTH).map(number);
    match lengths.next() {
        None => Ok(Framing::UntilClose),
        Some(Some(length)) if lengths.all(|other| other == Some(length)) => Ok(Framing::Length(length)),
        Some(_) => Err(not_http("invalid Content-Length")),
    }
}

/// Whether the connection can take another request after this reply (RFC 9112, sections 6.1 and 9.3).
pub(super) fn keeps_alive(head: &Parts) -> bool {
    let headers = &head.headers;
    let is_old = head.version == Version::HTTP_10;
    let has_doubtful_framing =
        headers.contains_key(TRANSFER_ENCODING) && (is_old || headers.contains_key(CONTENT_LENGTH));
    if has_doubtful_framing || has_connection_option(headers, "close") {
        return false;
    }
    !is_old || has_connection_option(headers, "keep-alive")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head(status_line: &str, lines: &[&str]) -> Parts {
        let text =
            format!("{status_line}\r\n{}\r\n", String::from_iter(lines.iter().map(|line| format!("{line}\r\n"))));
        assert!((0..text.len()).all(|end| parse(&text.as_bytes()[..end]).unwrap().is_none()));
        let parsed = parse(format!("{text}body").as_bytes()).unwrap().unwrap();
        assert_eq!(parsed.length, text.len());
        parsed.head
    }

    fn ok(lines: &[&str]) -> Parts {
        head("HTTP/1.1 200 OK", lines)
    }

    #[test]
    fn untidy_headers_are_read() {
        let head = ok(&["A : 1", "no colon", "B: x\r\n\t y", "b: é"]);
        assert_eq!(head.headers["a"], "1");
        assert_eq!(
            Vec::from_iter(head.headers.get_all("b").iter().map(HeaderValue::as_bytes)),
            [b"x y", "é".as_bytes()]
        );
    }

    #[test]
    fn the_framing_is_the_last_coding_or_else_the_one_length() {
        let framing_of = |lines: &[&str]| framing(&ok(lines)).ok();
        assert_eq!(framing_of(&["Content-Length: 7, 7", "Content-Length: 7"]), Some(Framing::Length(7)));
        assert_eq!(framing_of(&["Content-Length: 7", "Transfer-Encoding: gzip, Chunked"]), Some(Framing::chunked()));
        assert_eq!(framing_of(&["Content-Length: 7", "Transfer-Encoding: chunked, gzip"]), Some(Framing::UntilClose));
        assert_eq!(framing_of(&[]), Some(Framing::UntilClose));
        for bad in ["7, 8", "+7", "-1", "", "0x7", "99999999999999999999"] {
            assert_eq!(framing_of(&[&format!("Content-Length: {bad}")]), None, "{bad}");
        }
        assert_eq!(framing(&head("HTTP/1.1 304 Not Modified", &["Content-Length: 7"])), Ok(Framing::Length(0)));
    }

    #[test]
    fn a_connection_is_kept_only_if_the_reply_allows_it_and_is_plainly_framed() {
        assert!(keeps_alive(&ok(&[])));
        assert!(keeps_alive(&head("HTTP/1.0 200 OK", &["Connection: Keep-Alive"])));
        assert!(!keeps_alive(&head("HTTP/1.0 200 OK", &[])));
        assert!(!keeps_alive(&ok(&["Connection: TE, Close"])));
        assert!(!keeps_alive(&ok(&["Content-Length: 7", "Transfer-Encoding: chunked"])));
    }
}
