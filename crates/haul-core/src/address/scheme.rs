//! The protocols that a URL may name.

/// The schemes as a message lists them.
pub const SCHEMES_IN_WORDS: &str = "http://, https://, ftp://, ftps://, sftp:// or s3://";

/// A protocol that haul speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    /// HTTP in the clear.
    Http,
    /// HTTP over TLS.
    Https,
    /// FTP, which may turn to TLS once it is connected.
    Ftp,
    /// FTP over TLS from the first byte.
    Ftps,
    /// SSH's file transfer protocol.
    Sftp,
    /// An object in a bucket.
    S3,
}

impl Scheme {
    const ALL: [Self; 6] = [Self::Http, Self::Https, Self::Ftp, Self::Ftps, Self::Sftp, Self::S3];

    /// The scheme that `text` starts with, in any letter case and with its `://`.
    pub fn of(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|scheme| {
            let Some((name, rest)) = text.split_at_checked(scheme.name().len()) else { return false };
            name.eq_ignore_ascii_case(scheme.name()) && rest.starts_with("://")
        })
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|scheme| scheme.name() == name)
    }

    /// Its name in a URL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Ftp => "ftp",
            Self::Ftps => "ftps",
            Self::Sftp => "sftp",
            Self::S3 => "s3",
        }
    }

    /// The port of a URL that names none.
    pub fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https | Self::S3 => 443,
            Self::Ftp => 21,
            Self::Ftps => 990,
            Self::Sftp => 22,
        }
    }

    /// Whether it is `http` or `https`.
    pub fn is_http(self) -> bool {
        matches!(self, Self::Http | Self::Https)
    }

    /// Whether aborting a request closes a connection that has had to log in.
    pub(crate) fn loses_login_with_request(self) -> bool {
        matches!(self, Self::Ftp | Self::Ftps)
    }

    /// Whether it is `ftp` or `ftps`.
    pub fn is_ftp(self) -> bool {
        matches!(self, Self::Ftp | Self::Ftps)
    }
}
