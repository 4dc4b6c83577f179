//! How a host that works answers a request for a file.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use haul_core::address::Address;
use haul_core::request::{BodySpan, ContentHead, FetchRequest, ReplyKind, RequestError, RequestedRange};
use haul_core::version::Version;
use haul_engine::{Cause, CauseKind};

use super::file::{EntityTag, FileId, HostId, WebFile};

/// The folder in the URL that a redirect leads to.
const REDIRECTED: &str = "moved";
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A request, as a host sees it.
pub(super) struct WebRequest<'a> {
    pub(super) host: HostId,
    pub(super) file: FileId,
    /// What follows the file's number in the URL's path.
    pub(super) path: &'a str,
    pub(super) range: Option<RequestedRange>,
    saved: Option<&'a Version>,
}

pub(super) struct WebReply {
    /// For the trace. haul is told only the kind.
    pub(super) status: u16,
    pub(super) kind: ReplyKind,
    pub(super) body: Bytes,
}

/// The URL of a file. Any host serves any file, so a mirror's URL differs only in the host.
pub(crate) fn url(host: HostId, file: FileId, path: &str) -> String {
    format!("http://host{host}.test/{file}/{path}")
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |age| age.as_secs())
}

impl<'a> WebRequest<'a> {
    pub(super) fn parse(request: &'a FetchRequest) -> Option<Self> {
        let (host, rest) = request.address.url().as_str().strip_prefix("http://host")?.split_once(".test/")?;
        let (file, path) = rest.split_once('/')?;
        let saved = request.saved_version.as_deref();
        Some(Self { host: host.parse().ok()?, file: file.parse().ok()?, path, range: request.range, saved })
    }

    pub(super) fn first_byte(&self) -> u64 {
        self.range.map_or(0, |range| range.start)
    }

    /// As HTTP has it: the tag if the client has one, and else the date (RFC 9110, section 13.2.2).
    fn has_version(&self, current: &Version) -> bool {
        match self.saved {
            Some(saved) if saved.etag.is_some() => saved.etag == current.etag,
            Some(saved) => saved.modified.is_some() && !saved.just_modified && saved.modified >= current.modified,
            None => false,
        }
    }
}

impl WebReply {
    fn without_body(status: u16, kind: ReplyKind) -> Self {
        Self { status, kind, body: Bytes::new() }
    }

    pub(super) fn refusal(status: u16) -> Self {
        let wait = if status == 429 { Some(RETRY_AFTER) } else { None };
        let error = RequestError { wait, ..Cause::from(CauseKind::Status(status)).into() };
        Self::without_body(status, ReplyKind::Refused(error))
    }

    pub(super) fn to(request: &WebRequest<'_>, file: &WebFile, now: SystemTime) -> Self {
        let serving = &file.serving;
        if request.host == file.host && !request.path.starts_with(REDIRECTED) {
            if serving.is_missing {
                return Self::refusal(404);
            }
            if let Some(host) = serving.redirect {
                let target = Address::parse(&url(host, request.file, &format!("{REDIRECTED}/{}", request.path)));
                return Self::without_body(302, ReplyKind::Redirect { target, wait: None });
            }
        }
        let version = version(request, file, now);
        if request.has_version(&version) {
            return Self::without_body(304, ReplyKind::NotModified);
        }
        let head = ContentHead { version, suggested_name: serving.suggested_name.clone(), ..ContentHead::default() };
        Self::with_bytes(request, file, head)
    }

    fn with_bytes(request: &WebRequest<'_>, file: &WebFile, mut head: ContentHead) -> Self {
        let bytes = &file.current().bytes;
        let length = bytes.len() as u64;
        let mut status = 200;
        let mut body = bytes.clone();
        if let Some(RequestedRange { start, end }) = request.range.filter(|_| file.serving.has_ranges) {
            let end = end.unwrap_or(length).min(length);
            head.span = BodySpan::Range(start..end);
            if start >= length {
                head.span = BodySpan::Range(0..0);
                let empty_file = if length == 0 { Some(head) } else { None };
                let cause = CauseKind::Status(416).into();
                return Self::without_body(416, ReplyKind::RangeUnsatisfiable { cause, empty_file });
            }
            status = 206;
            body = bytes.slice(start as usize..end as usize);
        }
        if file.serving.has_digest && body.len() == bytes.len() {
            head.offered = format!("crc32:{:08x}", crc32fast::hash(bytes)).parse().ok();
        }
        Self { status, kind: ReplyKind::Content(head), body }
    }
}

fn version(request: &WebRequest<'_>, file: &WebFile, now: SystemTime) -> Version {
    // Mirrors do not agree on their tags.
    let tag = format!("\"{}-{}-{}\"", request.host, request.file, file.versions.len());
    let etag = match file.serving.etag {
        EntityTag::Strong => Some(tag),
        EntityTag::Weak => Some(format!("W/{tag}")),
        EntityTag::Absent => None,
    };
    let mut version = Version { etag, ..Version::default() };
    if file.serving.has_length {
        version.length = Some(file.current().bytes.len() as u64);
    }
    if file.serving.has_date {
        version.modified = Some(seconds(file.current().modified));
        version.just_modified = version.modified == Some(seconds(now));
    }
    version
}
