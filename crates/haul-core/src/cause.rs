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
    /// The reply breaks the rules of its protocol, or redirects without end.
    BadReply,
    /// The file kept changing on the server.
    Changed,
    /// The file does not hash to its checksum, or has another size than its list says.
    Checksum,
    /// Something that haul did not write has the file's name.
    Exists,
    /// The file is larger than allowed.
    TooLarge,
    /// The host's address is one that the downloader was told to stay away from.
    Barred,
    /// The work on the item was given up or called off, for a reason that has nothing to do with its URL.
    Abandoned,
    /// Something that is plainly not the file came in its place, such as a sign-in page.
    WrongContent,
    /// The download took longer than allowed, or fell below the least speed.
    TooSlow,
    /// The file was saved, but the command that was to be run for it has failed.
    Command,
    /// An FTP or SFTP server does not have the file.
    NotFound,
    /// An FTP or SFTP server refuses the file for good.
    Denied,
    /// The server refuses the login, or there is none to give.
    Login,
    /// An FTP or SFTP server has too many connections.
    Busy,
    /// An FTP or SFTP server reports a fault that may pass.
    ServerFault,
    /// An SSH server's key is unknown, or has changed.
    HostKey,
    /// A picture was wanted, and the file is none, or is cut short or damaged.
    NotImage,
    /// The picture is too small, or too odd in shape.
    Filtered,
    /// The site asks that the picture be kept out of training sets or indexes.
    OptedOut,
}

impl CauseKind {
    /// A short word for the kind, as reports and JSON give it: `checksum`, `http_404`.
    pub fn code(self) -> String {
        match self {
            Self::Status(status) => format!("http_{status}"),
            kind => kind.names().code.to_owned(),
        }
    }

    /// The kind that [`code`](Self::code) stands for.
    pub fn from_code(code: &str) -> Option<Self> {
        match code.strip_prefix("http_") {
            Some(status) => status.parse().ok().map(Self::Status),
            None => NAMES.iter().find(|names| names.code == code).map(|names| names.kind),
        }
    }

    /// The codes of all kinds but the statuses.
    #[doc(hidden)]
    pub fn named_codes() -> impl Iterator<Item = &'static str> {
        NAMES.iter().map(|names| names.code)
    }

    fn names(self) -> &'static KindNames {
        NAMES.iter().find(|names| names.kind == self).expect("every kind but a status has names")
    }
}

struct KindNames {
    kind: CauseKind,
    /// For programs. Ledgers store it.
    code: &'static str,
    /// For people.
    shown: &'static str,
}

const NAMES: &[KindNames] = &[
    KindNames { kind: CauseKind::BadRow, code: "bad_row", shown: "bad row" },
    KindNames { kind: CauseKind::BadName, code: "bad_name", shown: "bad or repeated name" },
    KindNames { kind: CauseKind::Unreachable, code: "unreachable", shown: "host not reached" },
    KindNames { kind: CauseKind::Certificate, code: "certificate", shown: "certificate not trusted" },
    KindNames { kind: CauseKind::Broken, code: "broken", shown: "connection broke" },
    KindNames { kind: CauseKind::Silent, code: "timeout", shown: "timed out" },
    KindNames { kind: CauseKind::BadReply, code: "bad_reply", shown: "unusable reply" },
    KindNames { kind: CauseKind::Changed, code: "changed", shown: "file kept changing" },
    KindNames { kind: CauseKind::Checksum, code: "checksum", shown: "wrong checksum" },
    KindNames { kind: CauseKind::Exists, code: "exists", shown: "name already in use on disk" },
    KindNames { kind: CauseKind::TooLarge, code: "too_large", shown: "file too large" },
    KindNames { kind: CauseKind::Barred, code: "barred", shown: "address not allowed" },
    KindNames { kind: CauseKind::Abandoned, code: "abandoned", shown: "given up" },
    KindNames { kind: CauseKind::WrongContent, code: "wrong_content", shown: "something else in place of the file" },
    KindNames { kind: CauseKind::TooSlow, code: "too_slow", shown: "too slow" },
    KindNames { kind: CauseKind::Command, code: "command", shown: "command failed" },
    KindNames { kind: CauseKind::NotFound, code: "not_found", shown: "file not found" },
    KindNames { kind: CauseKind::Denied, code: "denied", shown: "access denied" },
    KindNames { kind: CauseKind::Login, code: "login", shown: "login refused" },
    KindNames { kind: CauseKind::Busy, code: "busy", shown: "server too busy" },
    KindNames { kind: CauseKind::ServerFault, code: "server_fault", shown: "fault on the server" },
    KindNames { kind: CauseKind::HostKey, code: "host_key", shown: "host key not trusted" },
    KindNames { kind: CauseKind::NotImage, code: "not_image", shown: "not a whole picture" },
    KindNames { kind: CauseKind::Filtered, code: "filtered", shown: "picture filtered out" },
    KindNames { kind: CauseKind::OptedOut, code: "opted_out", shown: "opted out" },
];

impl fmt::Display for CauseKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Status(status) => match StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason()) {
                Some(reason) => write!(f, "{status} {reason}"),
                None => write!(f, "HTTP status {status}"),
            },
            kind => f.write_str(kind.names().shown),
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
        for kind in NAMES.iter().map(|names| names.kind).chain([CauseKind::Status(618)]) {
            assert_eq!(CauseKind::from_code(&kind.code()), Some(kind));
        }
    }

    #[test]
    fn statuses_are_told_with_their_standard_reason() {
        assert_eq!(Cause::from(CauseKind::Status(404)).to_string(), "404 Not Found");
        assert_eq!(Cause::from(CauseKind::Status(618)).to_string(), "HTTP status 618");
    }
}
