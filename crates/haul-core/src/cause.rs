//! Why an item failed.

use std::fmt;

use http::StatusCode;

/// What sort of failure a [`Cause`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CauseKind {
    /// The row could not be used: no URL, a bad one, or a bad checksum.
    BadRow,
    /// The name leaves the folder, or another URL has it.
    BadName,
    /// The server answered with this HTTP status.
    Status(u16),
    /// The host could not be found or connected to.
    Unreachable,
    /// The server's certificate is not trusted.
    Certificate,
    /// The connection broke.
    Broken,
    /// The server fell silent.
    Silent,
    /// The reply breaks the rules of HTTP, or redirects without end.
    BadReply,
    /// The file kept changing on the server.
    Changed,
    /// The file does not hash to its checksum.
    Checksum,
    /// Something that haul did not write has the file's name.
    Exists,
    /// The file is larger than allowed.
    TooLarge,
    /// The host's address is one that the downloader was told to stay away from.
    Barred,
    /// The work on the item was given up or called off, for a reason that has nothing to do with its URL.
    Abandoned,
}

impl CauseKind {
    /// A short word for the kind, as reports and JSON give it: `checksum`, `http_404`.
    pub fn code(self) -> String {
        match self {
            Self::Status(status) => format!("http_{status}"),
            kind => NAMES.iter().find(|name| name.0 == kind).map_or("", |name| name.1).to_owned(),
        }
    }

    /// The kind that [`code`](Self::code) stands for.
    pub fn from_code(code: &str) -> Option<Self> {
        match code.strip_prefix("http_") {
            Some(status) => status.parse().ok().map(Self::Status),
            None => NAMES.iter().find(|name| name.1 == code).map(|name| name.0),
        }
    }
}

const NAMES: &[(CauseKind, &str, &str)] = &[
    (CauseKind::BadRow, "bad_row", "bad row"),
    (CauseKind::BadName, "bad_name", "bad or repeated name"),
    (CauseKind::Unreachable, "unreachable", "host not reached"),
    (CauseKind::Certificate, "certificate", "certificate not trusted"),
    (CauseKind::Broken, "broken", "connection broke"),
    (CauseKind::Silent, "timeout", "timed out"),
    (CauseKind::BadReply, "bad_reply", "unusable reply"),
    (CauseKind::Changed, "changed", "file kept changing"),
    (CauseKind::Checksum, "checksum", "wrong checksum"),
    (CauseKind::Exists, "exists", "name already in use on disk"),
    (CauseKind::TooLarge, "too_large", "file too large"),
    (CauseKind::Barred, "barred", "address not allowed"),
    (CauseKind::Abandoned, "abandoned", "given up"),
];

impl fmt::Display for CauseKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Status(status) => match StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason()) {
                Some(reason) => write!(f, "{status} {reason}"),
                None => write!(f, "HTTP status {status}"),
            },
            kind => f.write_str(NAMES.iter().find(|name| name.0 == kind).map_or("", |name| name.2)),
        }
    }
}

/// Why an item failed: a kind for programs and a sentence for people.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Cause {
    kind: CauseKind,
    message: Box<str>,
}

impl Cause {
    /// A cause of `kind`, told as `message`.
    pub fn new(kind: CauseKind, message: impl Into<Box<str>>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> CauseKind {
        self.kind
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }
}

impl From<CauseKind> for Cause {
    fn from(kind: CauseKind) -> Self {
        Self::new(kind, kind.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_read_back() {
        for kind in NAMES.iter().map(|name| name.0).chain([CauseKind::Status(618)]) {
            assert_eq!(CauseKind::from_code(&kind.code()), Some(kind));
        }
    }

    #[test]
    fn statuses_are_told_with_their_standard_reason() {
        assert_eq!(Cause::from(CauseKind::Status(404)).to_string(), "404 Not Found");
        assert_eq!(Cause::from(CauseKind::Status(618)).to_string(), "HTTP status 618");
    }
}
