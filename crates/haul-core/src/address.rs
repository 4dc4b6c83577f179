//! URLs that haul can fetch: which host they count against, what identifies them, and how to show them.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use url::{Position, Url};

use crate::cause::{Cause, CauseKind};
use crate::text::excerpt;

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

/// An `http` or `https` URL. It displays without its secrets.
#[derive(Clone)]
pub struct Address {
    url: Url,
    host: Host,
    /// The path and query to send, if `url` spells the query otherwise than it was written.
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
    /// Reads a URL as a list gives it.
    pub fn parse(text: &str) -> Result<Self, Cause> {
        let bad = |why: String| Cause::new(CauseKind::BadRow, why);
        if text.len() > LONGEST_URL {
            return Err(bad(format!("the URL is longer than {} KiB", LONGEST_URL / 1024)));
        }
        match Url::parse(text) {
            Ok(url) => Self::from_url(url, text).map_err(bad),
            Err(_) if text.trim().is_empty() => Err(bad("the row has no URL".into())),
            Err(url::ParseError::RelativeUrlWithoutBase) => {
                Err(bad("not a URL: it must start with http:// or https://".into()))
            }
            Err(error) => Err(bad(format!("not a URL: {error}"))),
        }
    }

    /// `written` is the text that `url` was read from.
    fn from_url(mut url: Url, written: &str) -> Result<Self, String> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(format!("only http and https URLs can be fetched, not {}:", excerpt(url.scheme())));
        }
        url.set_fragment(None);
        let host = if url.username().is_empty() && url.password().is_none() {
            url[..Position::AfterPort].into()
        } else {
            format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort]).into()
        };
        let written_target = written_target(&url, written);
        Ok(Self { url, host: Host(host), written_target })
    }

    /// Resolves the value of a `Location` header against this URL (RFC 9110, section 10.2.2).
    pub fn follow(&self, location: &[u8]) -> Result<Self, Cause> {
        let location = percent_encode(location, CONTROLS).to_string();
        let joined = self.url.join(&location).map_err(|error| error.to_string());
        let target = joined.and_then(|url| Self::from_url(url, &location));
        target.map_err(|why| Cause::new(CauseKind::BadReply, format!("the redirect leads nowhere: {why}")))
    }

    /// The URL as it is requested, secrets included.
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

    /// Whether requests to this URL are encrypted.
    pub fn is_encrypted(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// Whether the URL holds a user or a password.
    pub fn has_login(&self) -> bool {
        !self.url.username().is_empty() || self.url.password().is_some()
    }

    /// Whether this URL is at the same server as `plain`, but over `https`: the same name, and either the same port or
    /// the usual port of each scheme.
    pub fn is_upgrade_of(&self, plain: &Self) -> bool {
        self.is_encrypted() && !plain.is_encrypted() && self.host.authority() == plain.host.authority()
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
        f.write_str(&redact_for_log(self.url.as_str()))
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

fn key_of(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(key, _)| key)
}

fn is_any(key: &str, names: &[&str]) -> bool {
    names.iter().any(|name| key.eq_ignore_ascii_case(name))
}

/// Query keys whose values grant access.
fn is_secret(key: &str) -> bool {
    const KEYS: &[&str] = &[
        "sig",
        "signature",
        "token",
        "access_token",
        "auth_token",
        "private_token",
        "jwt",
        "hmac",
        "apikey",
        "api_key",
        "api-key",
        "password",
        "secret",
        "client_secret",
        "x-amz-signature",
        "x-amz-security-token",
        "x-amz-credential",
        "x-goog-signature",
        "x-goog-credential",
    ];
    is_any(key, KEYS)
}

/// Query keys that belong to a signature: those of S3, Google Cloud Storage, CloudFront and Azure.
fn is_grant(key: &str) -> bool {
    const KEYS: &[&str] = &[
        "expires",
        "expiry",
        "exp",
        "policy",
        "key-pair-id",
        "awsaccesskeyid",
        "googleaccessid",
        "se",
        "st",
        "sp",
        "sv",
        "sr",
        "spr",
        "skoid",
        "sktid",
        "skt",
        "ske",
        "sks",
        "skv",
    ];
    let starts = |prefix: &str| key.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix));
    is_secret(key) || is_any(key, KEYS) || starts("x-amz-") || starts("x-goog-")
}

/// Query keys that look as if they belong to a signature of any scheme.
fn may_be_grant(key: &str) -> bool {
    const WORDS: &[&str] = &[
        "exp", "sig", "token", "hash", "md5", "auth", "hmac", "time", "until", "valid", "nonce", "verify", "secure",
        "hdn",
    ];
    let lower_case = key.to_ascii_lowercase();
    is_grant(key) || is_any(key, &["e", "st", "ts"]) || WORDS.iter().any(|word| lower_case.contains(word))
}

/// Hides the login and any signature or token in text that was meant as a URL, valid or not.
pub fn redact(url: &str) -> String {
    let is_secret_key = |key: &str| is_secret(key) || key.eq_ignore_ascii_case("key");
    redact_where(url, |pair| pair.split_once('=').is_some_and(|(key, _)| is_secret_key(key)))
}

/// Hides the login, and the values that their keys show to be signatures, tokens or passwords of any scheme. The rest
/// stays, so that a report still tells its files apart.
pub fn redact_for_report(url: &str) -> String {
    const KEYS: &[&str] =
        &["auth", "authorization", "pass", "passwd", "pwd", "sid", "ticket", "hdnts", "hdnea", "sign"];
    const ENDINGS: &[&str] = &[
        "sig",
        "signature",
        "token",
        "secret",
        "password",
        "key",
        "keyid",
        "accessid",
        "session",
        "sessionid",
        "sessid",
    ];
    let is_secret_key = |key: &str| {
        let letters = key.to_ascii_lowercase().replace(['-', '_'], "");
        is_secret(key) || is_any(key, KEYS) || ENDINGS.iter().any(|ending| letters.ends_with(ending))
    };
    redact_where(url, |pair| pair.split_once('=').is_some_and(|(key, _)| is_secret_key(key)))
}

/// Hides what [`redact_for_report`] does in each URL of a list's cell, or all of it if its heading names a secret.
pub fn redact_cell(heading: &str, cell: &str) -> String {
    const DELIMITERS: [char; 8] = [' ', '\t', '\r', '\n', '"', '<', '>', '|'];
    if is_secret(heading) && !cell.is_empty() {
        return "***".into();
    }
    let mut redacted = String::new();
    for piece in cell.split_inclusive(DELIMITERS) {
        let word = piece.trim_end_matches(DELIMITERS);
        let Some((scheme, rest)) = word.split_once("://") else {
            redacted += piece;
            continue;
        };
        redacted += scheme;
        // Several URLs may be joined by a character that URLs can hold too, and one may be in the query of another.
        for url in redact_for_report(rest).split("://") {
            redacted += "://";
            redacted += &redact_for_report(url);
        }
        redacted += &piece[word.len()..];
    }
    redacted
}

/// Hides more than [`redact`]: every value of the query that could be a secret of a scheme that haul does not know.
/// Logs get pasted into bug reports, and nobody needs to fetch a URL from one.
pub fn redact_for_log(url: &str) -> String {
    /// Random tokens have at least 64 bits, which is this many letters of base64.
    const SHORTEST_TOKEN: usize = 11;
    const WORDS: &[&str] = &["key", "pass", "pwd", "secret", "session", "sid", "cred", "code", "ticket"];
    redact_where(url, |pair| {
        let (key, value) = pair.split_once('=').unwrap_or(("", pair));
        let key = key.to_ascii_lowercase();
        value.len() >= SHORTEST_TOKEN || may_be_grant(&key) || WORDS.iter().any(|word| key.contains(word))
    })
}

fn redact_where(url: &str, is_hidden: impl Fn(&str) -> bool) -> String {
    let Some((front, query)) = url.split_once('?') else { return redact_login(url) };
    let redact_pair = |pair: &str| match pair.split_once('=') {
        _ if !is_hidden(pair) => pair.to_owned(),
        Some((key, _)) => format!("{key}=***"),
        None => "***".into(),
    };
    let pairs: Vec<String> = query.split('&').map(redact_pair).collect();
    format!("{}?{}", redact_login(front), pairs.join("&"))
}

/// `url` has no query.
fn redact_login(url: &str) -> String {
    let start = url.find("://").map_or(0, |at| at + "://".len());
    let (scheme, rest) = url.split_at(start);
    let authority = rest.split('/').next().unwrap_or_default();
    // What cannot be a host and a port may be the start of a login whose password has a slash.
    let has_bad_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let may_hold_login = if has_bad_port && !authority.contains(['@', ']']) { rest } else { authority };
    match may_hold_login.rfind('@') {
        Some(at) => format!("{scheme}***{}", &rest[at..]),
        None => url.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> Address {
        Address::parse(text).unwrap()
    }

    #[test]
    fn a_host_is_its_scheme_name_and_port() {
        assert_eq!(address("HTTP://Example.org:80/a").host().as_str(), "http://example.org");
        assert_eq!(address("https://u:p@[::1]:8443/a").host().as_str(), "https://[::1]:8443");
    }

    #[test]
    fn escapes_go_out_unchanged() {
        let target = address("http://a/x/y").follow(b"../b%2Fc%7e d\xe9?q=%2b+%3D#top").unwrap();
        assert_eq!(target.target(), "/b%2Fc%7e%20d%E9?q=%2b+%3D");
    }

    #[test]
    fn a_query_goes_out_as_it_was_written() {
        let punctuation = ('!'..='~').filter(|letter| !"#\"<>".contains(*letter));
        let target = format!("/f?{}%27%7e", String::from_iter(punctuation));
        assert_eq!(address(&format!(" http://a{target}#it's?\n")).target(), target);
        assert_eq!(address("http://a/old?x='").follow(target.as_bytes()).unwrap().target(), target);
        assert_eq!(address("http://u:p@a/é?q='é <").as_sent(), "http://u:p@a/%C3%A9?q='%C3%A9%20%3C");
    }

    #[test]
    fn an_apostrophe_is_escaped_in_the_identity_that_ledgers_store() {
        assert_eq!(address("http://a/f?q=it's").identity(), "http://a/f?q=it%27s");
        assert_eq!(address("http://a/f?q=it's&sig=1").identity_unnamed(), "http://a/f?q=it%27s");
        assert_eq!(address("http://a/f?q=it's"), address("http://a/f?q=it%27s"));
    }

    #[test]
    fn an_upgrade_keeps_the_name_and_the_port() {
        let is_upgrade = |from, to| address(to).is_upgrade_of(&address(from));
        assert!(is_upgrade("http://u:p@a:80/f", "https://a/g"));
        assert!(is_upgrade("http://a:8080/", "https://a:8080/"));
        assert!(!is_upgrade("http://a/", "https://a:8443/"));
        assert!(!is_upgrade("http://a:8080/", "https://a/"));
        assert!(!is_upgrade("http://a/", "https://www.a/"));
        assert!(!is_upgrade("https://a/", "http://a/"));
    }

    #[test]
    fn other_schemes_are_refused() {
        assert!(Address::parse("ftp://a/b").unwrap_err().to_string().contains("not ftp:"));
        assert!(Address::parse("example.org/b").unwrap_err().to_string().contains("must start with http"));
        assert!(address("http://a/").follow(b"file:///etc/passwd").is_err());
    }

    #[test]
    fn a_fresh_signature_keeps_the_identity_and_a_page_number_does_not() {
        let identity = |text| address(text).identity().into_owned();
        assert_eq!(identity("http://a/f?v=2&X-Amz-Date=1&X-Amz-Signature=ab"), "http://a/f?v=2");
        assert_eq!(identity("http://user:pw@a/f?sig=1&se=2"), "http://a/f");
        assert_eq!(identity("http://a/f?page=2&st=1"), "http://a/f?page=2&st=1");
    }

    #[test]
    fn secrets_are_not_shown() {
        assert_eq!(redact("https://me:p@ss@a/b@c?x=1&Token=t"), "https://***@a/b@c?x=1&Token=***");
        assert_eq!(redact("http://me:pa/ss@a/b"), "http://***@a/b");
        assert_eq!(redact("http://a:80/@me"), "http://a:80/@me");
        assert_eq!(redact("not a url"), "not a url");
    }

    #[test]
    fn a_report_hides_secrets_and_keeps_what_names_the_file() {
        let url = "http://u:p@a/f?export=download&id=0123456789abcdef&AWSAccessKeyId=a&__token__=b&X-Oss-Signature=c";
        let expected =
            "http://***@a/f?export=download&id=0123456789abcdef&AWSAccessKeyId=***&__token__=***&X-Oss-Signature=***";
        assert_eq!(redact_for_report(url), expected);
        let cell = r#"ann@a.org: ["http://a/?sig=1","ftp://u:p@b/x;ftp://u:p@b/y"] why?key=no"#;
        let expected = r#"ann@a.org: ["http://a/?sig=***","ftp://***@b/x;ftp://***@b/y"] why?key=no"#;
        assert_eq!(redact_cell("note", cell), expected);
        assert_eq!([redact_cell("Token", "t"), redact_cell("key", "0001")], ["***", "0001"]);
    }

    #[test]
    fn a_log_hides_what_could_be_a_secret_of_any_scheme() {
        let address =
            Address::parse("http://u:p@a.test/f?id=17&auth=x&PHPSESSID=y&k=0123456789abcdef&0123456789abcdef");
        assert_eq!(address.unwrap().to_string(), "http://***@a.test/f?id=17&auth=***&PHPSESSID=***&k=***&***");
    }
}
