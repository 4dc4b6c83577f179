//! Which version of a file a reply holds, and whether two replies hold the same one.
//!
//! haul compares every reply itself and sends no `If-Range`, which servers ignore and mishandle.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{CONTENT_ENCODING, DATE, ETAG, LAST_MODIFIED};
use serde::{Deserialize, Serialize};

use crate::content::names_compressed_file;
use crate::headers::{date, text};

/// In seconds since 1970. No later date can be written in a header.
const END_OF_YEAR_9999: u64 = 253_402_300_800;

/// Build tools and container images give every file one date: in 1970, or at the start of 1980, where a zip's dates
/// begin. This is 3 January 1980, which allows for any time zone.
const EARLIEST_TRUE_DATE: u64 = 315_705_600;
/// The date of every file in a package from npm: 26 October 1985, 08:15.
const NPM_DATE: u64 = 499_162_500;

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
    /// Whether `modified` was still to come when the server gave it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_postdated: bool,
    /// The content coding, since offsets count encoded bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coding: Option<String>,
    /// The file's name in the URL that redirects led to. Validators of different files cannot be compared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The length of the body as it was sent, if the file is that body unpacked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub packed_length: Option<u64>,
    /// Whether the file begins like a web page, if its first bytes have been looked at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_page: Option<bool>,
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
    /// Reads the validators of a reply for a file of `length` bytes. `now` stands in for a missing `Date`.
    pub fn of_reply(headers: &HeaderMap, length: Option<u64>, now: SystemTime) -> Self {
        let modified = date(headers, LAST_MODIFIED).and_then(seconds);
        let replied = seconds(date(headers, DATE).unwrap_or(now));
        Self {
            length,
            etag: text(headers, ETAG).filter(|etag| !etag.is_empty()).map(str::to_owned),
            modified,
            just_modified: modified.is_some() && modified == replied,
            is_postdated: modified > replied,
            coding: text(headers, CONTENT_ENCODING).filter(|coding| *coding != "identity").map(str::to_owned),
            ..Self::default()
        }
    }

    /// The version of a file of which only a length and a date are known, the latter in seconds since 1970.
    pub fn of_file(length: Option<u64>, modified: Option<u64>, now: SystemTime) -> Self {
        let now = seconds(now);
        Self {
            length,
            modified,
            just_modified: modified.is_some() && modified == now,
            is_postdated: modified > now,
            ..Self::default()
        }
    }

    /// When the server says the file last changed, unless that was still to come.
    pub fn modified_at(&self) -> Option<SystemTime> {
        let seconds = self.modified.filter(|&seconds| seconds < END_OF_YEAR_9999 && !self.is_postdated)?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
    }

    /// The date, if any later change of the file would change it too.
    pub fn reliable_date(&self) -> Option<SystemTime> {
        self.modified_at().filter(|_| !self.just_modified && !self.has_fixed_date())
    }

    /// Whether the server gives a date that cannot be that of the file's last change.
    pub fn has_false_date(&self) -> bool {
        self.is_postdated || self.has_fixed_date()
    }

    fn has_fixed_date(&self) -> bool {
        self.modified.is_some_and(|seconds| seconds < EARLIEST_TRUE_DATE || seconds == NPM_DATE)
    }

    /// The ETag, unless it is made of nothing but the length and a date that every version has. nginx, Apache and
    /// Express make theirs of those two in hex, with the date in seconds, microseconds and milliseconds.
    pub fn reliable_etag(&self) -> Option<&str> {
        let etag = self.etag.as_deref()?;
        let Some(modified) = self.modified.filter(|_| self.has_fixed_date()) else { return Some(etag) };
        let Some((first, second)) = etag.trim_start_matches("W/").trim_matches('"').split_once('-') else {
            return Some(etag);
        };
        let is_date = |digits| {
            u64::from_str_radix(digits, 16)
                .is_ok_and(|number| [1, 1000, 1_000_000].map(|unit| modified * unit).contains(&number))
        };
        let is_length = |digits| u64::from_str_radix(digits, 16).is_ok_and(|number| Some(number) == self.length);
        let is_made_of_date = (is_date(first) && is_length(second)) || (is_length(first) && is_date(second));
        if is_made_of_date { None } else { Some(etag) }
    }

    fn strong_etag(&self) -> Option<&str> {
        self.reliable_etag().filter(|etag| !etag.starts_with("W/"))
    }

    /// Whether a file that was saved as this version is still the one that a reply shows.
    pub fn is_current(&self, served: &Self) -> bool {
        let served = served.as_sent();
        served.is_provable() && self.as_sent().compare(&served) == VersionMatch::Same
    }

    /// This version with the length that the server gave.
    fn as_sent(&self) -> Self {
        Self { length: self.packed_length.or(self.length), ..self.clone() }
    }

    /// Whether to believe a reply with these headers that says that this saved version is still current.
    pub fn is_confirmed_by(&self, headers: &HeaderMap, now: SystemTime) -> bool {
        if self.reliable_etag().is_some() {
            return true;
        }
        // Many servers say so of any file that is not newer than the date asked about, such as one that was rolled back.
        let is_older = date(headers, LAST_MODIFIED).is_some_and(|served| seconds(served) < self.modified);
        let is_still_to_come = self.modified > seconds(date(headers, DATE).unwrap_or(now));
        self.reliable_date().is_some() && !is_older && !is_still_to_come
    }

    /// Whether haul 0.1.0, which unpacked nothing, may have left compressed bytes under this `name`.
    pub fn may_be_left_packed(&self, name: &str) -> bool {
        self.coding.is_some() && self.is_page.is_none() && !names_compressed_file(name)
    }

    /// Whether a later reply could be shown to hold this same version.
    pub fn is_provable(&self) -> bool {
        self.length.is_some() && (self.strong_etag().is_some() || self.reliable_date().is_some())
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

fn seconds(time: SystemTime) -> Option<u64> {
    time.duration_since(SystemTime::UNIX_EPOCH).ok().map(|age| age.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::headers::tests::headers;

    const OLD: &str = "last-modified: Wed, 01 Jan 2025 00:00:00 GMT";
    const NEW: &str = "last-modified: Thu, 02 Jan 2025 00:00:00 GMT";

    fn version(lines: &[&str]) -> Version {
        Version::of_reply(
            &headers(lines),
            Some(10),
            httpdate::parse_http_date("Thu, 01 Jan 2026 00:00:00 GMT").unwrap(),
        )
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
    fn a_date_that_cannot_be_true_proves_nothing() {
        for date in [
            "Thu, 01 Jan 1970 00:00:01 GMT",
            "Tue, 01 Jan 1980 00:00:01 GMT",
            "Sat, 26 Oct 1985 08:15:00 GMT",
            "Fri, 01 Jan 2100 00:00:00 GMT",
        ] {
            let line = format!("last-modified: {date}");
            let dated = version(&[&line]);
            assert!(!dated.is_current(&dated) && dated.reliable_date().is_none(), "{date}");
            let tagged = version(&[&line, "etag: \"5-a\""]);
            assert!(tagged.is_current(&tagged), "{date}");
        }
        assert!(version(&["last-modified: Sun, 01 Jan 1989 00:00:00 GMT"]).is_provable());
        // The server's own clock counts, however wrong it is.
        assert!(!version(&[NEW, "date: Wed, 01 Jan 2025 00:00:00 GMT"]).is_provable());
    }

    #[test]
    fn not_modified_is_not_believed_by_a_date_that_is_to_come_or_has_gone_back() {
        let believes = |saved, reply: &[&str]| version(&[saved]).is_confirmed_by(&headers(reply), SystemTime::now());
        assert!(believes(OLD, &[]) && believes(OLD, &[OLD]) && believes("etag: \"a\"", &[OLD]));
        assert!(!believes(NEW, &[OLD]));
        assert!(!believes(NEW, &["date: Wed, 01 Jan 2025 00:00:00 GMT"]));
    }

    #[test]
    fn nor_does_an_etag_that_is_made_of_such_a_date() {
        for etag in ["etag: \"1-a\"", "etag: W/\"a-3e8\"", "etag: \"a-f4240\""] {
            assert_eq!(version(&[etag, "last-modified: Thu, 01 Jan 1970 00:00:01 GMT"]).reliable_etag(), None);
            assert!(version(&[etag, OLD]).reliable_etag().is_some());
        }
    }

    #[test]
    fn a_date_of_this_very_second_proves_nothing() {
        assert!(!version(&[OLD, "date: Wed, 01 Jan 2025 00:00:00 GMT"]).is_provable());
        assert!(version(&[OLD, "date: Wed, 01 Jan 2025 00:00:01 GMT"]).is_provable());
    }
}
