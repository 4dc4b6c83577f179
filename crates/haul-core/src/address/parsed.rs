//! A URL that haul can fetch, and the host that it counts against.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use url::{Position, Url};

use super::path;
use super::query::{is_any, is_grant, is_secret, key_of, may_be_grant};
use super::redact::redact_for_log;
use super::scheme::{SCHEMES_IN_WORDS, Scheme};
use crate::cause::{Cause, CauseKind};
use crate::text::{excerpt, printable};

/// The longest URL accepted, in bytes. Servers commonly stop at 8 KiB.
pub const LONGEST_URL: usize = 32 * 1024;
/// More after a dot than this is taken for part of an id, and not for an extension. Chosen, not measured.
const LONGEST_EXTENSION: usize = 12;
/// Extensions of programs that serve other files.
const SCRIPT_EXTENSIONS: &[&str] = &["php", "asp", "aspx", "ashx", "jsp", "cgi", "do", "pl"];
/// What a request line cannot hold in its query, beside bytes outside ASCII.
const UNSENDABLE_IN_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>');

/// A scheme, host and port: the unit of politeness, of connections and of trust (RFC 6454).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Host(Arc<str>);

impl Host {
    /// The host as `scheme://name[:port]`.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The host without its scheme.
    pub fn authority(&self) -> &str {
        self.0.split_once("://").map_or(&self.0, |(_, authority)| authority)
    }
}

/// A URL of any [`Scheme`]. It displays without its secrets.
#[derive(Clone)]
pub struct Address {
    url: Url,
    scheme: Scheme,
    host: Host,
    /// The path and query as they were written, if `url` spells them otherwise. An object's key is always here.
    written_target: Option<Box<str>>,
}

/// Two spellings of one URL are equal.
impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        self.url == other.url
    }
}

impl Eq for Address {}

impl Address {
    /// Reads a URL as a list gives it. All that follows the bucket of an `s3://` URL is the key, as the AWS command
    /// line reads it.
    pub fn parse(text: &str) -> Result<Self, Cause> {
        let bad = |why: String| Cause::new(CauseKind::BadRow, why);
        if text.len() > LONGEST_URL {
            return Err(bad(format!("the URL is longer than {} KiB", LONGEST_URL / 1024)));
        }
        if Scheme::of(text.trim_start()) == Some(Scheme::S3) {
            let rest = &text.trim_start()["s3://".len()..];
            let (bucket, key) = rest.split_once('/').unwrap_or((rest.trim_end(), ""));
            return Self::of_object(bucket, key).map_err(bad);
        }
        match Url::parse(text) {
            Ok(url) => Self::from_url(url, text).map_err(bad),
            Err(_) if text.trim().is_empty() => Err(bad("the row has no URL".into())),
            Err(url::ParseError::RelativeUrlWithoutBase) => {
                Err(bad(format!("not a URL: it must start with {SCHEMES_IN_WORDS}")))
            }
            Err(error) => Err(bad(format!("not a URL: {error}"))),
        }
    }

    /// `written` is the text that `url` was read from.
    fn from_url(mut url: Url, written: &str) -> Result<Self, String> {
        let Some(scheme) = Scheme::named(url.scheme()).filter(|&scheme| scheme != Scheme::S3) else {
            return Err(format!("a URL must start with {SCHEMES_IN_WORDS}, not {}:", excerpt(url.scheme())));
        };
        url.set_fragment(None);
        if !scheme.is_http() {
            path::normalize(&mut url, scheme)?;
        }
        let host = if url.username().is_empty() && url.password().is_none() {
            url[..Position::AfterPort].into()
        } else {
            format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort]).into()
        };
        let written_target = written_target(&url, written);
        Ok(Self { url, scheme, host: Host(host), written_target })
    }

    fn of_object(bucket: &str, key: &str) -> Result<Self, String> {
        let url = path::object_url(bucket, key)?;
        let host = Host(url[..Position::BeforePath].into());
        Ok(Self { url, scheme: Scheme::S3, host, written_target: Some(format!("/{key}").into()) })
    }

    /// Resolves the value of a `Location` header against this URL (RFC 9110, section 10.2.2).
    pub fn follow(&self, location: &[u8]) -> Result<Self, Cause> {
        let location = percent_encode(location, CONTROLS).to_string();
        let joined = self.url.join(&location).map_err(|error| error.to_string());
        let target = joined.and_then(|url| match Scheme::named(url.scheme()) {
            // These sign in with the user's own keys, which are not a server's to direct.
            Some(scheme @ (Scheme::Sftp | Scheme::S3)) => Err(format!("haul follows none to {}://", scheme.name())),
            _ => Self::from_url(url, &location),
        });
        target.map_err(|why| Cause::new(CauseKind::BadReply, format!("the redirect leads nowhere: {why}")))
    }

    /// This URL with a slash at the end of its path.
    #[must_use]
    pub fn as_folder(&self) -> Self {
        let mut folder = self.clone();
        if self.is_folder() {
            return folder;
        }
        folder.url.set_path(&format!("{}/", self.url.path()));
        folder.written_target = self.written_target.as_deref().map(|written| match written.split_once('?') {
            Some((path, query)) if self.scheme.is_http() => format!("{path}/?{query}").into(),
            _ => format!("{written}/").into(),
        });
        folder
    }

    /// The URL as it is requested, secrets included. [`parse`](Self::parse) reads it back.
    pub fn as_sent(&self) -> String {
        format!("{}{}", &self.url[..Position::BeforePath], self.target())
    }

    /// The parsed URL in its normal form, secrets included.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The host that requests to this URL count against.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The protocol that it is fetched with.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The name or address to connect to.
    pub fn server(&self) -> url::Host<&str> {
        match self.url.host().unwrap_or(url::Host::Domain("")) {
            // The URL Standard reads no IPv4 address after a scheme that it does not know.
            url::Host::Domain(name) => name.parse().map_or(url::Host::Domain(name), url::Host::Ipv4),
            address => address,
        }
    }

    /// The port to connect to.
    pub fn port(&self) -> u16 {
        self.url.port().unwrap_or(self.scheme.default_port())
    }

    /// The path as its server spells it, after a slash.
    pub fn path_bytes(&self) -> Cow<'_, [u8]> {
        match self.scheme {
            Scheme::S3 => self.target().as_bytes().into(),
            _ => percent_decode_str(self.url.path()).into(),
        }
    }

    /// The URL's path, without the `/~` by which SFTP means the login's folder. A saved folder called `~` would invite
    /// `rm -r ~`.
    pub fn path_below_home(&self) -> &str {
        let path = self.url.path();
        match path.strip_prefix("/~") {
            Some(below) if self.scheme == Scheme::Sftp && (below.is_empty() || below.starts_with('/')) => below,
            _ => path,
        }
    }

    /// The bucket and the key of an `s3://` URL.
    pub fn bucket_and_key(&self) -> Option<(&str, &str)> {
        if self.scheme != Scheme::S3 {
            return None;
        }
        Some((self.host.authority(), self.target().strip_prefix('/')?))
    }

    /// Whether the path ends in a slash.
    pub fn is_folder(&self) -> bool {
        self.url.path().ends_with('/')
    }

    /// Whether the scheme promises that requests are encrypted.
    pub fn is_encrypted(&self) -> bool {
        !matches!(self.scheme, Scheme::Http | Scheme::Ftp)
    }

    /// Whether the URL holds a user or a password.
    pub fn has_login(&self) -> bool {
        !self.url.username().is_empty() || self.url.password().is_some()
    }

    /// Whether this URL is at the same server as `plain`, but over `https`: the same name, and either the same port or
    /// the usual port of each scheme.
    pub fn is_upgrade_of(&self, plain: &Self) -> bool {
        self.scheme == Scheme::Https && plain.scheme == Scheme::Http && self.host.authority() == plain.host.authority()
    }

    /// The path and query, as they go on a request line. The query is as it was written, since it may be signed.
    pub fn target(&self) -> &str {
        self.written_target.as_deref().unwrap_or(&self.url[Position::BeforePath..Position::AfterQuery])
    }

    /// Whether the query carries a signature or token.
    pub fn is_signed(&self) -> bool {
        self.query_pairs().any(|pair| is_secret(key_of(pair)))
    }

    /// The query's `key=value` pairs, undecoded.
    fn query_pairs(&self) -> impl Iterator<Item = &str> {
        self.url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty())
    }

    /// The URL without the parts that only grant access, so that a freshly signed URL names the same file.
    pub fn identity(&self) -> Cow<'_, str> {
        let is_signed = self.is_signed();
        let has_login = !self.url.username().is_empty() || !self.url.as_str().starts_with(self.host.as_str());
        if !is_signed && !has_login {
            return Cow::Borrowed(self.url.as_str());
        }
        // On FTP and SFTP each user may have other files under the same path.
        if !self.scheme.is_http() {
            let user = &self.url[..Position::AfterUsername];
            return Cow::Owned(format!("{user}@{}", &self.url[Position::BeforeHost..]));
        }
        let kept: Vec<&str> = self.query_pairs().filter(|pair| !is_signed || !is_grant(key_of(pair))).collect();
        let mark = if kept.is_empty() { "" } else { "?" };
        Cow::Owned(format!("{}{}{mark}{}", self.host.as_str(), self.url.path(), kept.join("&")))
    }

    /// The last part of the path, if that has an extension and is no script's.
    pub fn file_name(&self) -> Option<&str> {
        let file = self.url.path().rsplit('/').next()?;
        let (_, extension) = file.rsplit_once('.')?;
        if extension.len() > LONGEST_EXTENSION || is_any(extension, SCRIPT_EXTENSIONS) {
            return None;
        }
        Some(file)
    }

    /// Whether the two URLs could be one that was signed twice, in a way that haul does not know.
    pub fn may_be_resigned(&self, other: &Self) -> bool {
        let is_lasting = |pair: &&str| !may_be_grant(key_of(pair));
        self.has_same_path(other) && self.query_pairs().filter(is_lasting).eq(other.query_pairs().filter(is_lasting))
    }

    /// The identity of a URL that must name its file by itself. In `/download?token=…` the token may be all
    /// that does.
    pub fn identity_unnamed(&self) -> Cow<'_, str> {
        let is_signature = |pair| is_any(key_of(pair), &["sig", "signature", "x-amz-signature", "x-goog-signature"]);
        if self.url.query().is_some() && self.file_name().is_none() && !self.query_pairs().any(is_signature) {
            return Cow::Borrowed(self.url.as_str());
        }
        self.identity()
    }

    /// Whether the two URLs differ in no more than their queries.
    pub fn has_same_path(&self, other: &Self) -> bool {
        self.host == other.host && self.url.path() == other.url.path()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scheme {
            Scheme::S3 => f.write_str(&printable(&self.as_sent())),
            _ => f.write_str(&redact_for_log(self.url.as_str())),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The path of `url` with the query of `written`, if that has an apostrophe. Of all that can be sent in a query, the URL
/// Standard escapes only this.
fn written_target(url: &Url, written: &str) -> Option<Box<str>> {
    if !url.query()?.contains("%27") {
        return None;
    }
    // The parser leaves these out too.
    let written = written.trim_matches(|letter| letter <= ' ').replace(['\t', '\r', '\n'], "");
    let before_fragment = written.split('#').next()?;
    let (_, query) = before_fragment.split_once('?')?;
    Some(format!("{}?{}", url.path(), percent_encode(query.as_bytes(), UNSENDABLE_IN_QUERY)).into())
}
