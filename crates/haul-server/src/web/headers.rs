//! Reads the headers of a request that several layers look at.

use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, AsHeaderName, CONTENT_LENGTH};

/// None if the header is missing or is not ASCII.
pub(super) fn header_text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// What follows `Authorization: Bearer`.
pub(super) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_text(headers, AUTHORIZATION)?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") { Some(token.trim()) } else { None }
}

pub(super) fn content_length(headers: &HeaderMap) -> Option<usize> {
    header_text(headers, CONTENT_LENGTH)?.parse().ok()
}
