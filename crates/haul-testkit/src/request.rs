//! A request as an origin received it.

use std::ops::Range;
use std::time::Instant;

/// A request, and the state of the origin when it came.
#[derive(Clone, Debug)]
pub struct Request {
    /// The method.
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// The headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
    /// Which of the origin's hosts it came to.
    pub host: usize,
    /// How many requests came before it.
    pub nth: usize,
    /// How many connections were opened before its own.
    pub connection: usize,
    /// The requests that its host is working on, itself included.
    pub active: usize,
    /// The bytes of bodies that the origin had sent.
    pub sent: usize,
    /// When it came.
    pub at: Instant,
}

impl Request {
    /// The target without its query.
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// A header's value.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name).map(|header| header.1.as_str())
    }

    /// The first byte that it asks for.
    pub fn first_byte(&self) -> u64 {
        self.range().map_or(0, |range| range.start)
    }

    /// The bytes that it asks for.
    pub fn range(&self) -> Option<Range<u64>> {
        let (first, last) = self.header("range")?.strip_prefix("bytes=")?.split_once('-')?;
        Some(first.parse().ok()?..last.parse::<u64>().map_or(u64::MAX, |last| last + 1))
    }
}
