//! A request for a file and the head of its reply, in terms that hold for any protocol.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::address::Address;
use crate::cause::{Cause, CauseKind};
use crate::checksum::Checksum;
use crate::content::{BodyLabel, MediaType};
use crate::headers::Quota;
use crate::version::Version;

/// Identifies a request in flight among those of one [`Fetch`](crate::fetch::Fetch).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId(pub(crate) u32);

/// A request for a transport to send.
#[derive(Debug)]
pub struct FetchRequest {
    /// The id to report its reply under.
    pub id: RequestId,
    /// Where it goes: a listed URL, or the target of its redirects.
    pub address: Address,
    /// The listed URL, if the request stays with that URL's origin, or its upgrade to `https`, and so may carry its
    /// credentials.
    pub listed: Option<Address>,
    /// Whether any of the item's listed URLs is unencrypted. If none is, no secret may follow a redirect in the clear.
    pub has_cleartext_source: bool,
    /// The bytes to ask for. Without a range, the request must not mention ranges at all.
    pub range: Option<RequestedRange>,
    /// The version that is already saved. The server may answer [`ReplyKind::NotModified`] if it still has it.
    pub saved_version: Option<Box<Version>>,
    /// Whether to ask the server for a checksum, since the item has none of its own.
    pub wants_checksum: bool,
    /// Whether it may share a connection with other requests.
    pub connection: ConnectionUse,
    /// Asks for the [listing](crate::listing) of the folder at the address. A web server sends its page instead.
    pub listing: Option<ListingRequest>,
}

impl FetchRequest {
    /// A plain request for the whole file at a listed URL.
    pub fn new(address: Address) -> Self {
        Self {
            id: RequestId(0),
            listed: Some(address.clone()),
            has_cleartext_source: !address.is_encrypted(),
            address,
            range: None,
            saved_version: None,
            wants_checksum: false,
            connection: ConnectionUse::Shared,
            listing: None,
        }
    }

    /// A request for the first page of the listing of a folder.
    pub fn listing(address: Address) -> Self {
        Self { listing: Some(ListingRequest::default()), ..Self::new(address) }
    }
}

/// Asks for the entries of a folder, in place of a file's bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListingRequest {
    /// The token of the last page's [continuation](crate::listing::EntryKind::Continuation), or none for the first page.
    pub continuation: Option<Box<str>>,
    /// Whether only the folder's own entries are wanted. Otherwise a bucket lists all that is below the folder.
    pub is_shallow: bool,
}

/// The bytes that a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestedRange {
    /// The offset of the first byte.
    pub start: u64,
    /// The offset just past the last byte, or none to read to the end of the file.
    pub end: Option<u64>,
}

impl RequestedRange {
    /// From the first byte to the last.
    pub const ALL: Self = Self { start: 0, end: None };
}

/// Whether a request may be multiplexed with others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectionUse {
    /// It may share a connection.
    Shared,
    /// It fetches a range of a split file, which gains speed only from a connection of its own.
    Exclusive,
}

/// What a server said before the body of its reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplyHead {
    /// What the reply is.
    pub kind: ReplyKind,
    /// How long to leave the host alone, because this request used up its quota.
    pub quota_pause: Option<Duration>,
    /// Whether it says when to retry, as some hosts do in every reply.
    pub has_retry_after: bool,
}

impl From<ReplyKind> for ReplyHead {
    fn from(kind: ReplyKind) -> Self {
        Self { kind, quota_pause: None, has_retry_after: false }
    }
}

impl ReplyHead {
    /// What the reply says about the file, if it holds any of that.
    pub fn content(&self) -> Option<&ContentHead> {
        match &self.kind {
            ReplyKind::Content(head) | ReplyKind::RangeUnsatisfiable { empty_file: Some(head), .. } => Some(head),
            _ => None,
        }
    }
}

/// The kinds of reply that a fetch tells apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplyKind {
    /// The body holds bytes of the file.
    Content(ContentHead),
    /// The file is at another URL.
    Redirect {
        /// That URL, or why it cannot be followed.
        target: Result<Address, Cause>,
        /// How long the server asks to wait before following.
        wait: Option<Duration>,
    },
    /// The server still has the request's [`saved_version`](FetchRequest::saved_version).
    NotModified,
    /// The server says so too, but going by a date that cannot be true.
    NotModifiedByFalseDate,
    /// The server says that the file does not have the requested range.
    RangeUnsatisfiable {
        /// What to report if asking without a range does not help.
        cause: Cause,
        /// What the server says of the file, if the reason is that the file is empty.
        empty_file: Option<ContentHead>,
    },
    /// The body holds a part of the file, but the reply does not validly say which.
    InvalidRange,
    /// The server refused the request, or does not have the file.
    Refused(RequestError),
}

/// What a reply says about the file whose bytes it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ContentHead {
    /// The file's length and validators.
    pub version: Version,
    /// Which of the file's bytes the body holds.
    pub span: BodySpan,
    /// The server's checksum of the whole file.
    pub offered: Option<Checksum>,
    /// The name that the server suggests. It has not been made safe.
    pub suggested_name: Option<String>,
    /// That name as haul 0.1.0 reads it, which knows fewer encodings. A file that it has saved keeps its name.
    pub strict_name: Option<String>,
    /// The body's type and compression.
    pub label: BodyLabel,
}

impl ContentHead {
    /// Whether the body holds the file's first byte.
    pub fn is_from_start(&self) -> bool {
        !matches!(&self.span, BodySpan::Range(range) if range.start > 0)
    }

    /// Whether the body holds all of the file.
    pub fn is_whole(&self) -> bool {
        self.span.is_whole(self.version.length)
    }

    /// Makes this the head of the body once that is unpacked. No offset into the server's bytes is one into those, so
    /// it has no length, and is never joined with another reply.
    pub fn mark_unpacked(&mut self) {
        self.version.packed_length = self.version.length.take();
        self.version.coding = None;
        self.span = BodySpan::Whole;
        if matches!(self.label.media_type, MediaType::Compressed(_)) {
            self.label.content_type = None;
        }
    }

    /// The server's `Content-Type`, unless it is known not to be that of the bytes which are saved.
    pub fn file_type(&self) -> Option<Arc<str>> {
        // Beside a coding, the type is that of the body once it is unpacked (RFC 9110, section 8.4).
        let stays_packed = self.version.coding.is_some() && !self.label.content_codings.is_empty();
        let is_false_page = self.label.media_type == MediaType::Html && self.version.is_page == Some(false);
        if stays_packed || is_false_page { None } else { self.label.content_type.clone() }
    }
}

/// Which bytes of a file a body holds. Anything but `Whole` needs the file's length in the [`Version`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum BodySpan {
    /// All of the file, whatever range was asked for.
    #[default]
    Whole,
    /// This range, from a server that serves ranges.
    Range(Range<u64>),
    /// This many bytes from the start, from a server that does not say that it acted on the requested range.
    Prefix(u64),
}

impl BodySpan {
    /// Whether these are all the bytes of a file of `length`.
    pub fn is_whole(&self, length: Option<u64>) -> bool {
        match self {
            Self::Whole => true,
            Self::Range(range) => range.start == 0 && Some(range.end) == length,
            Self::Prefix(end) => Some(*end) == length,
        }
    }
}

/// Why a request did not bring what it asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestError {
    /// What went wrong.
    pub cause: Cause,
    /// How long the server asked to wait.
    pub wait: Option<Duration>,
    /// What the refusal says of the host's rate limit.
    pub quota: Quota,
    /// Whether the connection was closing, so that the server never processed the request.
    pub unprocessed: bool,
}

const UNCONFIRMED_END: &str = "the reply has no length and ends without TLS's close_notify, so it may be cut short; \
                               only the file's checksum can prove it";

impl RequestError {
    /// The connection closed where the body may have ended or been cut, which only a checksum can tell apart.
    pub fn unconfirmed_end() -> Self {
        Cause::new(CauseKind::Broken, UNCONFIRMED_END).into()
    }

    /// Whether this is an [`unconfirmed_end`](Self::unconfirmed_end).
    pub fn is_unconfirmed_end(&self) -> bool {
        self.cause.message() == UNCONFIRMED_END
    }
}

impl From<Cause> for RequestError {
    fn from(cause: Cause) -> Self {
        Self { cause, wait: None, quota: Quota::Unknown, unprocessed: false }
    }
}
