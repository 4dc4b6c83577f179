//! `Content-Disposition` (RFC 6266).

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use encoding_rs::{Encoding, WINDOWS_1252};
use http::HeaderMap;
use http::header::CONTENT_DISPOSITION;
use percent_encoding::{percent_decode, percent_decode_str};

/// The file name that a server suggests, in any form that browsers read. It is decoded once but not yet made safe.
pub fn suggested_name(headers: &HeaderMap) -> Option<String> {
    headers.get(CONTENT_DISPOSITION)?;
    let name = values(headers, "filename*")
        .find_map(|value| extended(&value))
        .or_else(|| continued(headers))
        .or_else(|| values(headers, "filename").next().map(|value| plain(&value)));
    name.filter(|name| !name.is_empty())
}

/// The name if only RFC 8187 and UTF-8 are read. The names in existing folders depend on this staying as it is.
pub fn strict_name(headers: &HeaderMap) -> Option<String> {
    headers.get(CONTENT_DISPOSITION)?;
    let in_utf8 = |value: Vec<u8>| percent_decode(&value).decode_utf8().ok().map(String::from);
    let name = values(headers, "filename*")
        .find_map(|value| extended(&value))
        .or_else(|| values(headers, "filename").find_map(in_utf8));
    name.filter(|name| !name.is_empty())
}

/// The header's keys and values.
fn parameters(headers: &HeaderMap) -> impl Iterator<Item = (&[u8], Vec<u8>)> {
    let mut rest = headers.get(CONTENT_DISPOSITION).map_or(&[][..], |value| value.as_bytes());
    std::iter::from_fn(move || {
        let at = rest.iter().position(|&byte| byte == b'=')?;
        let key = rest[..at].rsplit(|&byte| byte == b';').next()?.trim_ascii();
        let (value, after) = take_value(rest[at + 1..].trim_ascii_start());
        rest = after;
        Some((key, value))
    })
}

fn values(headers: &HeaderMap, wanted: &'static str) -> impl Iterator<Item = Vec<u8>> {
    parameters(headers).filter(move |(key, _)| key.eq_ignore_ascii_case(wanted.as_bytes())).map(|(_, value)| value)
}

/// The value of `filename`, which servers fill with UTF-8 or Latin-1, raw or percent-encoded, or with the words of mail
/// headers (RFC 6266, appendix C).
fn plain(value: &[u8]) -> String {
    if let Some(name) = str::from_utf8(value).ok().and_then(encoded_words) {
        return name;
    }
    String::from_utf8(percent_decode(value).collect())
        .unwrap_or_else(|error| WINDOWS_1252.decode_without_bom_handling(error.as_bytes()).0.into_owned())
}

/// Text with words of the form `=?charset?B?base64?=` or `=?charset?Q?quoted?=` (RFC 2047).
fn encoded_words(text: &str) -> Option<String> {
    let (before, mut rest) = text.split_once("=?")?;
    let mut name = before.to_owned();
    // A character may be split between two words, so neighbours are decoded together.
    let mut bytes = Vec::new();
    loop {
        let (charset, after_charset) = rest.split_once('?')?;
        let (form, after_form) = after_charset.split_once('?')?;
        let (word, after_word) = after_form.split_once("?=")?;
        match form {
            "B" | "b" => bytes.extend(STANDARD_NO_PAD.decode(word.trim_end_matches('=')).ok()?),
            "Q" | "q" => {
                bytes.extend(percent_decode_str(&word.replace('%', "%25").replace('=', "%").replace('_', " ")))
            }
            _ => return None,
        }
        let (between, next) = after_word.split_once("=?").map_or((after_word, None), |(text, next)| (text, Some(next)));
        let is_continued = between.trim().is_empty() && next.is_some_and(|next| next.starts_with(charset));
        if !is_continued {
            name += &decode(charset, &std::mem::take(&mut bytes))?;
            name += if between.trim().is_empty() { "" } else { between };
        }
        let Some(next) = next else { return Some(name) };
        rest = next;
    }
}

/// A name in numbered sections: `filename*0`, `filename*1*` and so on (RFC 2231, sections 3 and 4.1).
fn continued(headers: &HeaderMap) -> Option<String> {
    let mut sections: BTreeMap<Vec<u8>, Vec<u8>> =
        parameters(headers).map(|(key, value)| (key.to_ascii_lowercase(), value)).collect();
    let mut charset = "utf-8".to_owned();
    let mut bytes = Vec::new();
    for number in 0.. {
        if let Some(literal) = sections.remove(format!("filename*{number}").as_bytes()) {
            bytes.extend(literal);
            continue;
        }
        let Some(encoded) = sections.remove(format!("filename*{number}*").as_bytes()) else { break };
        let mut escaped = str::from_utf8(&encoded).ok()?;
        if number == 0 {
            let (label, rest) = split_charset(escaped)?;
            charset = label.into();
            escaped = rest;
        }
        bytes.extend(percent_decode_str(escaped));
    }
    decode(&charset, &bytes)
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
    let (charset, escaped) = split_charset(str::from_utf8(value).ok()?)?;
    decode(charset, &Vec::from_iter(percent_decode_str(escaped)))
}

fn split_charset(value: &str) -> Option<(&str, &str)> {
    let (charset, rest) = value.split_once('\'')?;
    let (_language, escaped) = rest.split_once('\'')?;
    Some((charset, escaped))
}

fn decode(charset: &str, bytes: &[u8]) -> Option<String> {
    let name = Encoding::for_label(charset.as_bytes())?.decode_without_bom_handling_and_without_replacement(bytes)?;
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
            let headers = headers(&[&format!("content-disposition: {value}")]);
            assert_eq!(suggested_name(&headers).as_deref(), name, "{value}");
            assert_eq!(strict_name(&headers).as_deref(), name, "{value}");
        }
    }

    #[test]
    fn the_encodings_that_browsers_read_are_read() {
        for value in [
            &b"filename=\"caf\xe9 1.pdf\""[..],
            b"filename=caf%E9%201.pdf",
            b"filename=\"=?UTF-8?B?Y2Fmw6kgMS5wZGY=?=\"",
            b"filename==?iso-8859-1?q?caf=E9_1?=.pdf",
            b"filename=\"=?utf-8?Q?caf=C3?= =?utf-8?Q?=A9_1.pdf?=\"",
            b"filename*1=\" 1.pdf\"; filename*0*=UTF-8''caf%C3%A9; filename=cafe.pdf",
        ] {
            let headers = HeaderMap::from_iter([(CONTENT_DISPOSITION, value.try_into().unwrap())]);
            assert_eq!(suggested_name(&headers).unwrap(), "café 1.pdf", "{}", value.escape_ascii());
            assert_ne!(strict_name(&headers), suggested_name(&headers));
        }
        let name = |value| suggested_name(&headers(&[&format!("content-disposition: attachment; {value}")])).unwrap();
        assert_eq!(name("filename*=Shift_JIS''%93%FA%96%7B.txt"), "日本.txt");
        assert_eq!(name("filename=\"a=?b.txt\""), "a=?b.txt");
        assert_eq!(name("filename=100%.txt"), "100%.txt");
    }
}
