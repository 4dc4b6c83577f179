//! Requests and replies in the log, without their secrets.

use std::fmt;

use haul_core::address::{Address, redact};
use haul_core::text::printable;
use http::response::Parts;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::request::HttpRequest;

const HIDDEN: &str = "***";
/// A header with one of these in its name may grant access, whoever set it.
const SECRET_WORDS: [&str; 12] = [
    "auth",
    "cookie",
    "token",
    "secret",
    "key",
    "session",
    "signature",
    "credential",
    "password",
    "jwt",
    "csrf",
    "xsrf",
];
/// Challenges say which login a server wants, which is what someone who reads the log needs to know.
const CHALLENGES: [&str; 2] = ["www-authenticate", "proxy-authenticate"];

pub(super) fn request(request: &HttpRequest<'_>) {
    let HttpRequest { method, address, headers, .. } = request;
    tracing::trace!(%method, url = %address, headers = %RedactedHeaders(headers), "sending a request");
}

pub(super) fn reply(address: &Address, head: &Parts) {
    let Parts { status, version, headers, .. } = head;
    let status = status.as_u16();
    tracing::trace!(url = %address, status, ?version, headers = %RedactedHeaders(headers), "got a reply");
}

/// Displays headers on one line, with secrets hidden and control characters spelled out.
struct RedactedHeaders<'a>(&'a HeaderMap);

impl fmt::Display for RedactedHeaders<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (index, (name, value)) in self.0.iter().enumerate() {
            if index > 0 {
                f.write_str(" | ")?;
            }
            write!(f, "{name}: {}", printable(&redact_value(name, value)))?;
        }
        f.write_str("]")
    }
}

fn redact_value(name: &HeaderName, value: &HeaderValue) -> String {
    let text = String::from_utf8_lossy(value.as_bytes());
    if CHALLENGES.contains(&name.as_str()) {
        return text.split(' ').next().unwrap_or_default().to_owned();
    }
    if value.is_sensitive() || SECRET_WORDS.iter().any(|word| name.as_str().contains(word)) {
        return HIDDEN.to_owned();
    }
    // Any header may hold URLs. Link puts each of its own between angle brackets.
    text.split_inclusive(['<', '>']).map(redact_urls).collect()
}

/// A reply may give a URL that is signed in a way that haul does not know, so no value of a query is shown.
fn redact_urls(text: &str) -> String {
    let url = text.trim_end_matches(['<', '>']);
    let bracket = &text[url.len()..];
    let before_query = url.split(['?', '#']).next().unwrap_or_default();
    let query = &url[before_query.len()..];
    let mut shown = match before_query.find("//") {
        Some(slashes) => {
            // With a scheme put in front, a URL that has none loses its login too.
            let rest = redact(&format!(":{}", &before_query[slashes..]));
            format!("{}{}", &before_query[..slashes], &rest[1..])
        }
        None => before_query.to_owned(),
    };
    if !query.is_empty() {
        shown.push_str(&query[..1]);
        shown.push_str(HIDDEN);
    }
    shown + bracket
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(name: &'static str, value: &str) -> String {
        let value = HeaderValue::from_bytes(value.as_bytes()).unwrap();
        RedactedHeaders(&HeaderMap::from_iter([(HeaderName::from_static(name), value)])).to_string()
    }

    #[test]
    fn credentials_are_hidden_by_their_names() {
        for name in
            ["authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key", "x-amz-security-token"]
        {
            assert_eq!(shown(name, "hush"), format!("[{name}: ***]"));
        }
        assert_eq!(shown("www-authenticate", "Digest nonce=hush"), "[www-authenticate: Digest]");
    }

    #[test]
    fn a_users_header_is_hidden_whatever_its_name() {
        let item = crate::ItemAccess::new(&[("X-Tenant".into(), "hush".into()), ("Accept".into(), "text/csv".into())]);
        let headers = item.headers().iter().cloned().collect();
        assert_eq!(RedactedHeaders(&headers).to_string(), "[x-tenant: *** | accept: text/csv]");
    }

    #[test]
    fn urls_in_headers_lose_their_logins_and_queries() {
        assert_eq!(shown("location", "https://me:hush@a/f?v=1&sig=hush"), "[location: https://***@a/f?***]");
        assert_eq!(shown("location", "//me:hush@a/f#access_token=hush"), "[location: //***@a/f#***]");
        assert_eq!(shown("content-location", "/f?token=hush"), "[content-location: /f?***]");
        assert_eq!(shown("refresh", "0; url=http://me:hush@a/?sig=hush"), "[refresh: 0; url=http://***@a/?***]");
        assert_eq!(
            shown("link", "<http://a/1?sig=hush>; rel=next, <http://me:hush@a/2>; rel=last"),
            "[link: <http://a/1?***>; rel=next, <http://***@a/2>; rel=last]"
        );
    }

    #[test]
    fn other_headers_are_shown_as_text() {
        assert_eq!(shown("x-served-by", "edge-7"), "[x-served-by: edge-7]");
        assert_eq!(shown("server", "a\tb\u{9b}2J\u{202e}"), "[server: a\\tb\\u{9b}2J\\u{202e}]");
    }
}
