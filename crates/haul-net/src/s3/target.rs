//! The HTTP URL of an object, or of a page of a listing.

use haul_core::cause::{Cause, CauseKind};
use haul_core::listing::ListingRequest;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A signature covers the URL with all but these characters escaped.
const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED_IN_QUERY.remove(b'/');

/// What follows the bucket's URL in a request that is only about the bucket.
pub(super) const EMPTY_LISTING: &str = "?list-type=2&max-keys=0";

/// What follows the bucket's URL in a request for an object.
pub(super) fn object(key: &str) -> Result<String, Cause> {
    if key.is_empty() || key.ends_with('/') {
        return Err(Cause::new(CauseKind::NotFound, "the URL is a folder of a bucket, and names no object"));
    }
    // URL parsers remove these, the signer's too, so the request would be for another object.
    if key.split('/').any(|part| matches!(part, "." | "..")) {
        return Err(Cause::new(CauseKind::BadRow, "a key with `.` or `..` between its slashes cannot be requested"));
    }
    Ok(format!("/{}", utf8_percent_encode(key, ESCAPED_IN_PATH)))
}

/// The same for a page of the keys below `prefix`. Without a delimiter, a page has 1,000 keys however they are spread
/// over folders. They come escaped, since XML cannot hold every character of a key.
pub(super) fn page(prefix: &str, listing: &ListingRequest) -> String {
    let mut query = format!("?list-type=2&encoding-type=url&prefix={}", utf8_percent_encode(prefix, ESCAPED_IN_QUERY));
    if listing.is_shallow {
        query.push_str("&delimiter=%2F");
    }
    if let Some(token) = &listing.continuation {
        query.push_str("&continuation-token=");
        query.extend(utf8_percent_encode(token, ESCAPED_IN_QUERY));
    }
    query
}
