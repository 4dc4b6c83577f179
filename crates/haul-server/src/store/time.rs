//! The store counts time in milliseconds since 1970.

use std::time::{Duration, SystemTime};

pub(crate) const SECOND: i64 = 1000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const DAY: i64 = 24 * 60 * MINUTE;

/// A time as in RFC 3339.
pub(crate) fn timestamp(at: i64) -> String {
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_millis(at.max(0) as u64)).to_string()
}
