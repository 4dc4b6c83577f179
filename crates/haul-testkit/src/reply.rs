//! What an origin answers, and the ways in which that can go wrong.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;

use crate::{MIB, Request};

/// A file's bytes.
#[derive(Clone)]
pub enum Body {
    /// These bytes.
    Bytes(Bytes),
    /// This many zeros, except that each mebibyte starts with its own offset in eight bytes, lowest first.
    Sparse(u64),
}

impl<T: Into<Bytes>> From<T> for Body {
    fn from(bytes: T) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl Body {
    fn length(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Sparse(length) => *length,
        }
    }

    /// The bytes in a range of no more than a mebibyte.
    pub fn slice(&self, range: Range<u64>) -> Bytes {
        match self {
            Self::Bytes(bytes) => bytes.slice(range.start as usize..range.end as usize),
            Self::Sparse(_) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                for mark in [range.start, range.end].map(|at| at - at % MIB as u64) {
                    for (at, byte) in (mark..).zip(mark.to_le_bytes()).filter(|(at, _)| range.contains(at)) {
                        bytes[(at - range.start) as usize] = byte;
                    }
                }
                bytes.into()
            }
        }
    }
}

/// An answer to one request.
#[derive(Clone)]
#[must_use]
pub struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Body,
    /// The part of the body that is sent.
    pub(crate) range: Range<u64>,
    pub(crate) delay: Duration,
    pub(crate) rate: Option<usize>,
    pub(crate) cut_after: Option<usize>,
    pub(crate) hang_after: Option<usize>,
    pub(crate) is_chunked: bool,
}

impl Reply {
    /// A reply with this status and body, whatever was asked.
    pub fn new(status: u16, body: impl Into<Body>) -> Self {
        let body = body.into();
        let range = 0..body.length();
        Self {
            status,
            headers: Vec::new(),
            body,
            range,
            delay: Duration::ZERO,
            rate: None,
            cut_after: None,
            hang_after: None,
            is_chunked: false,
        }
    }

    /// A reply with no body.
    pub fn status(status: u16) -> Self {
        Self::new(status, Bytes::new())
    }

    /// A redirect.
    pub fn redirect(location: &str) -> Self {
        Self::status(302).header("Location", location)
    }

    /// A file as a good server sends it: with ranges, validators and conditional requests.
    pub fn file(request: &Request, body: impl Into<Body>) -> Self {
        Self::version(request, body, 1)
    }

    /// The same, with the ETag and date of the file's `number`th version, from 1 to 7.
    pub fn version(request: &Request, body: impl Into<Body>, number: usize) -> Self {
        let etag = format!("\"v{number}\"");
        let day = ["Wed", "Thu", "Fri", "Sat", "Sun", "Mon", "Tue"][number - 1];
        let reply = if request.header("if-none-match") == Some(&etag) {
            Self::status(304)
        } else {
            Self::ranged(request, body)
        };
        reply.header("ETag", &etag).header("Last-Modified", &format!("{day}, 0{number} Jan 2025 00:00:00 GMT"))
    }

    /// The range that was asked for, with nothing to tell the file's version by.
    pub fn ranged(request: &Request, body: impl Into<Body>) -> Self {
        let whole = Self::new(200, body).header("Accept-Ranges", "bytes");
        let length = whole.range.end;
        match request.range() {
            None => whole,
            Some(range) if range.start >= length => {
                Self::status(416).header("Content-Range", &format!("bytes */{length}"))
            }
            Some(range) => whole.part(range.start..range.end.min(length)),
        }
    }

    /// Sends this part of the body, whatever was asked.
    pub fn part(self, range: Range<u64>) -> Self {
        let content_range = format!("bytes {}-{}/{}", range.start, range.end - 1, self.body.length());
        Self { status: 206, range, ..self }.header("Content-Range", &content_range)
    }

    /// Sets a header, in place of any with that name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|header| header.0 != name);
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Waits before it answers.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Sends no more than this many bytes a second.
    pub fn at_rate(self, rate: usize) -> Self {
        Self { rate: Some(rate), ..self }
    }

    /// Closes the connection after this many bytes of the body.
    pub fn cut_after(self, bytes: usize) -> Self {
        Self { cut_after: Some(bytes), ..self }
    }

    /// Falls silent after this many bytes of the body.
    pub fn hang_after(self, bytes: usize) -> Self {
        Self { hang_after: Some(bytes), ..self }
    }

    /// Sends the body in chunks, with no length.
    pub fn chunked(self) -> Self {
        Self { is_chunked: true, ..self }
    }
}
