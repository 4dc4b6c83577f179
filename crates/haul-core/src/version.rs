//! Which version of a file a reply holds, and whether two replies hold the same one.
//!
//! haul compares every reply itself and sends no `If-Range`, which servers ignore and mishandle.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{CONTENT_ENCODING, DATE, ETAG, LAST_MODIFIED};
use serde::{Deserialize, Serialize};

use crate::headers::{date, text};

/// In seconds since 1970. No later date can be written in a header.
const END_OF_YEAR_9999: u64 = 253_402_300_800;

/// What a reply says about the file's identity (RFC 9110, section 8.8). The ledger stores it as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// The whole file's length.
    pub length: Option<u64>,
    /// The entity tag, weak or strong, as it came.
    pub etag: Option<String>,
    /// `Last-Modified`, in seconds since 1970.
    pub modified: Option<u64>,
    /// Whether `modified` is so recent that the file could change again within the same second.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub just_modified: bool,
    /// The content coding, since offsets count encoded bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coding: Option<String>,
    /// The file's name in the URL that redirects led to. Validators of different files cannot be compared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

/// How two versions relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VersionMatch {
    /// The length and a strong validator agree.
    Same,
    /// The lengths agree and nothing else is known.
    SameLength,
    /// The lengths agree and the validators do not.
    OtherValidator,
    /// The lengths or codings differ, or a length is unknown.
    Different,
}

impl Version {
    /// Reads the validators of a reply for a file of `length` bytes.
    pub fn of_reply(headers: &HeaderMap, length: Option<u64>) -> Self {
        let modified = date(headers, LAST_MODIFIED);
        Self {
            length,
            etag: text(headers, ETAG).filter(|etag| !etag.is_empty()).map(str::to_owned),
            modified: modified.and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok()).map(|age| age.as_secs()),
            just_modified: modified.is_some() && modified == date(headers, DATE),
            coding: text(headers, CONTENT_ENCODING).filter(|coding| *coding != "identity").map(str::to_owned),
            file: None,
        }
    }

    /// When the server says the file last changed.
    pub fn modified_at(&self) -> Option<SystemTime> {
        let seconds = self.modified.filter(|&seconds| seconds < END_OF_YEAR_9999)?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
    }

    fn strong_etag(&self) -> Option<&str> {
        self.etag.as_deref().filter(|etag| !etag.starts_with("W/"))
    }

    /// Whether a later reply could be shown to hold this same version.
    pub fn is_provable(&self) -> bool {
        self.length.is_some() && (self.strong_etag().is_some() || (self.modified.is_some() && !self.just_modified))
    }

    /// The length that `other` must have, if it has this version's strong ETag.
    pub fn length_of(&self, other: &Self) -> Option<u64> {
        let is_same = self.strong_etag().is_some() && self.etag == other.etag && self.coding == other.coding;
        if is_same { self.length } else { None }
    }

    /// Compares this version with that of a later reply.
    pub fn compare(&self, later: &Self) -> VersionMatch {
        if self.length.is_none() || self.length != later.length || self.coding != later.coding {
            return VersionMatch::Different;
        }
        // A strong ETag outranks the date, which can differ between the servers of one site.
        let dates_agree = self.strong_etag().is_some() || self.modified == later.modified;
        let files_agree = self.file.as_ref().zip(later.file.as_ref()).is_none_or(|(own, other)| own == other);
        if self.etag != later.etag || !dates_agree || !files_agree {
            VersionMatch::OtherValidator
        } else if self.is_provable() {
            VersionMatch::Same
        } else {
            VersionMatch::SameLength
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::headers::tests::headers;

    const OLD: &str = "last-modified: Wed, 01 Jan 2025 00:00:00 GMT";
    const NEW: &str = "last-modified: Thu, 02 Jan 2025 00:00:00 GMT";

    fn version(lines: &[&str]) -> Version {
        Version::of_reply(&headers(lines), Some(10))
    }

    #[test]
    fn only_a_strong_validator_proves_sameness() {
        let compare = |a, b| version(a).compare(&version(b));
        assert_eq!(compare(&["etag: \"a\"", OLD], &["etag: \"a\""]), VersionMatch::Same);
        assert_eq!(compare(&["etag: W/\"a\"", OLD], &["etag: W/\"a\"", OLD]), VersionMatch::Same);
        assert_eq!(compare(&["etag: W/\"a\""], &["etag: W/\"a\""]), VersionMatch::SameLength);
        assert_eq!(compare(&[], &[]), VersionMatch::SameLength);
        assert_eq!(compare(&["etag: \"a\"", OLD], &["etag: \"b\"", OLD]), VersionMatch::OtherValidator);
        assert_eq!(compare(&[OLD], &[NEW]), VersionMatch::OtherValidator);
        assert_eq!(compare(&[OLD], &[OLD, "content-encoding: gzip"]), VersionMatch::Different);
    }

    #[test]
    fn a_date_of_this_very_second_proves_nothing() {
        assert!(!version(&[OLD, "date: Wed, 01 Jan 2025 00:00:00 GMT"]).is_provable());
        assert!(version(&[OLD, "date: Wed, 01 Jan 2025 00:00:01 GMT"]).is_provable());
    }
}
