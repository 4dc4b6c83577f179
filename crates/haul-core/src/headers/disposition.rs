//! `Content-Disposition` (RFC 6266).

use encoding_rs::Encoding;
use http::HeaderMap;
use http::header::CONTENT_DISPOSITION;
use percent_encoding::{percent_decode, percent_decode_str};

/// The file name that a server suggests, decoded once but not yet made safe.
pub fn suggested_name(headers: &HeaderMap) -> Option<String> {
    let mut rest = headers.get(CONTENT_DISPOSITION)?.as_bytes();
    let mut plain = None;
    while let Some(at) = rest.iter().position(|&byte| byte == b'=') {
        let key = rest[..at].rsplit(|&byte| byte == b';').next()?.trim_ascii();
        let (value, after) = take_value(rest[at + 1..].trim_ascii_start());
        rest = after;
        if key.eq_ignore_ascii_case(b"filename*") {
            if let Some(name) = extended(&value) {
                return Some(name);
            }
        } else if key.eq_ignore_ascii_case(b"filename") {
            // Servers send raw and percent-encoded UTF-8 here, and browsers read both (RFC 6266, appendix C).
            plain = plain.or_else(|| percent_decode(&value).decode_utf8().ok().map(String::from));
        }
    }
    plain.filter(|name| !name.is_empty())
}

/// Splits a token or quoted string from what follows it.
fn take_value(input: &[u8]) -> (Vec<u8>, &[u8]) {
    let Some(mut rest) = input.strip_prefix(b"\"") else {
        let (token, rest) = input.split_at(input.iter().position(|&byte| byte == b';').unwrap_or(input.len()));
        return (token.trim_ascii().to_vec(), rest);
    };
    let mut value = Vec::new();
    loop {
        match rest {
            [] => return (value, rest),
            [b'"', after @ ..] => return (value, after),
            // Any other backslash is far more often a Windows path than an escape.
            [b'\\', byte @ (b'"' | b'\\'), after @ ..] | [byte, after @ ..] => {
                value.push(*byte);
                rest = after;
            }
        }
    }
}

/// `charset'language'percent-encoded` (RFC 8187, section 3.2).
fn extended(value: &[u8]) -> Option<String> {
    let mut parts = str::from_utf8(value).ok()?.splitn(3, '\'');
    let encoding = Encoding::for_label(parts.next()?.as_bytes())?;
    let bytes: Vec<u8> = percent_decode_str(parts.nth(1)?).collect();
    let name = encoding.decode_without_bom_handling_and_without_replacement(&bytes)?;
    if name.is_empty() { None } else { Some(name.into_owned()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::headers::tests::headers;

    #[test]
    fn ordinary_headers_are_read() {
        for (value, name) in [
            ("attachment; filename=a b.pdf", Some("a b.pdf")),
            ("attachment;FileName = \"a;b=c.pdf\" ; size=3", Some("a;b=c.pdf")),
            ("filename=\"café.pdf\"", Some("café.pdf")),
            ("attachment; filename=\"caf%C3%A9%2520.pdf\"", Some("café%20.pdf")),
            ("attachment; filename*=UTF-8''caf%C3%A9.pdf; filename=cafe.pdf", Some("café.pdf")),
            ("attachment; filename*=iso-8859-1'en'caf%E9.pdf", Some("café.pdf")),
            ("attachment; filename*=UTF-8''%FF; filename=plain", Some("plain")),
            ("attachment; filename=\"C:\\dir\\a.txt\"", Some("C:\\dir\\a.txt")),
            ("attachment; filename=\"\"", None),
            ("inline", None),
        ] {
            let found = suggested_name(&headers(&[&format!("content-disposition: {value}")]));
            assert_eq!(found.as_deref(), name, "{value}");
        }
    }
}
