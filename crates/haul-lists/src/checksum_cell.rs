//! The headings under which lists keep checksums, and checksums that are nested in a cell's JSON.

use haul_core::checksum::{Algorithm, Checksum};
use serde_json::Value;

use crate::row::heading_key;

/// These name no algorithm. `lfs` is the object in which Git LFS has a file's SHA-256.
const CHECKSUM_HEADINGS: &[&str] =
    &["checksum", "checksums", "hash", "hashes", "digest", "digests", "sum", "integrity", "lfs"];
/// The members of an object such as `{"type": "md5", "value": "…"}`.
const ALGORITHM_MEMBERS: &[&str] = &["type", "algorithm", "algo", "alg"];
const DIGEST_MEMBERS: &[&str] = &["value", "checksum", "checksumvalue", "hash", "digest", "content"];

/// Whether a heading is a word for checksums, or an algorithm's name.
pub(crate) fn is_checksum_heading(heading: &str) -> bool {
    CHECKSUM_HEADINGS.contains(&&*heading_key(heading)) || Algorithm::from_name(heading).is_some()
}

/// The text and algorithm of the best checksum in a cell such as `{"md5": "…", "sha256": "…"}`.
pub(crate) fn nested_checksum(cell: &str) -> Option<(String, Algorithm)> {
    if !cell.starts_with(['{', '[']) {
        return None;
    }
    let json: Value = serde_json::from_str(cell).ok()?;
    let mut found = Vec::new();
    for entry in json.as_array().map_or(std::slice::from_ref(&json), Vec::as_slice) {
        match entry {
            Value::String(text) => found.extend(text.parse().ok().map(|sum: Checksum| (&**text, sum.algorithm()))),
            Value::Object(object) => {
                let texts = || object.iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
                found.extend(texts().filter_map(|(name, text)| Some((text, Algorithm::from_name(name)?))));
                let member = |names: &[&str]| texts().find(|(name, _)| names.contains(&&*heading_key(name)));
                if let (Some((_, name)), Some((_, text))) = (member(ALGORITHM_MEMBERS), member(DIGEST_MEMBERS)) {
                    found.extend(Algorithm::from_name(name).map(|algorithm| (text, algorithm)));
                }
            }
            _ => {}
        }
    }
    found.retain(|(text, _)| !text.is_empty());
    // The algorithms are declared best first.
    let &(text, algorithm) = found.iter().min_by_key(|(_, algorithm)| *algorithm as usize)?;
    let is_of_one_file = found.iter().all(|other| other.1 != algorithm || other.0 == text);
    is_of_one_file.then(|| (text.to_owned(), algorithm))
}
