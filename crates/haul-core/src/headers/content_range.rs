//! `Content-Range` (RFC 9110, section 14.4).

use std::ops::Range;

/// Which bytes a reply holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ContentRange {
    /// A 206 holds `range` of a file of `total` bytes.
    Part {
        /// Half open, unlike the header.
        range: Range<u64>,
        /// The file's length, if the server knows it.
        total: Option<u64>,
    },
    /// A 416 gives the file's length.
    Unsatisfied(u64),
}

impl ContentRange {
    /// Reads the header's value. An impossible range is not read.
    pub fn parse(value: &str) -> Option<Self> {
        // Some servers write `bytes=`, as in the request.
        let (unit, rest) = value.split_once([' ', '='])?;
        if !unit.eq_ignore_ascii_case("bytes") {
            return None;
        }
        let (range, total) = rest.trim().split_once('/')?;
        if range == "*" {
            return number(total).map(Self::Unsatisfied);
        }
        let (first, last) = range.split_once('-')?;
        let range = number(first)?..number(last)?.checked_add(1)?;
        let total = if total == "*" { None } else { Some(number(total)?) };
        if range.is_empty() || total.is_some_and(|total| range.end > total) {
            return None;
        }
        Some(Self::Part { range, total })
    }
}

/// Reads digits only, where `str::parse` would also take a sign.
fn number(digits: &str) -> Option<u64> {
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    digits.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn valid_forms_are_read() {
        assert_eq!(ContentRange::parse("bytes 1-9/10"), Some(ContentRange::Part { range: 1..10, total: Some(10) }));
        assert_eq!(ContentRange::parse("bytes 0-0/*"), Some(ContentRange::Part { range: 0..1, total: None }));
        assert_eq!(ContentRange::parse("bytes */0"), Some(ContentRange::Unsatisfied(0)));
    }

    #[test]
    fn impossible_ranges_are_not() {
        for value in ["bytes 5-4/10", "bytes 0-10/10", "items 0-1/2", "bytes +0-1/2", "bytes */*", "bytes 0-/9", ""] {
            assert_eq!(ContentRange::parse(value), None, "{value}");
        }
    }
}
