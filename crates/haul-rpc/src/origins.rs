//! Which web pages may use the daemon.
//!
//! Any page can have a browser send requests to loopback, so the daemon goes by what the browser says of their origin.

use std::str::FromStr;

use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN, REFERER};
use haul_core::text::excerpt;
use url::{Host, Position, Url};

/// The origin of a page that was opened from a file, and of any sandboxed frame.
const OPAQUE: &str = "null";
const ANY: &str = "*";
/// The user has installed what runs under these schemes. Firefox gives each installation an origin of its own.
const EXTENSION_SCHEMES: [&str; 3] = ["chrome-extension://", "moz-extension://", "safari-web-extension://"];

/// An origin whose pages may use the daemon: a URL's scheme, host and port, `null` for files, or `*` for all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowedOrigin(String);

impl FromStr for AllowedOrigin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == ANY || text == OPAQUE {
            return Ok(Self(text.into()));
        }
        match Url::parse(text) {
            Ok(url) if url.scheme() == "file" => Ok(Self(OPAQUE.into())),
            Ok(url) if url.has_host() => Ok(Self(origin_of(&url))),
            _ => Err("write an address such as http://localhost:8080, or null for a page in a file"),
        }
    }
}

impl AllowedOrigin {
    /// Whether every page can pass for it.
    pub(crate) fn is_open_to_all(&self) -> bool {
        self.0 == ANY || self.0 == OPAQUE
    }
}

fn origin_of(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort])
}

fn is_loopback(host: &str) -> bool {
    let Ok(url) = Url::parse(&format!("http://{host}")) else { return false };
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub(crate) struct OriginRules {
    pub(crate) allowed: Vec<AllowedOrigin>,
    pub(crate) has_secret: bool,
}

impl OriginRules {
    /// The error says why a request is refused.
    pub(crate) fn check(&self, headers: &HeaderMap) -> Result<(), String> {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or(OPAQUE));
        let host = header(HOST.as_str());
        // A page can point its own name at loopback, and then counts as the daemon's own origin.
        if !self.has_secret && host.is_some_and(|host| !is_loopback(host)) {
            return Err("Without HAUL_RPC_SECRET, the daemon answers only as localhost or 127.0.0.1.".into());
        }
        // A browser sends no origin with the GET of an image or a link, but says that it has come from a page.
        let referer = header(REFERER.as_str()).and_then(|referer| Url::parse(referer).ok());
        let is_from_page = matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"));
        let origin = match (header(ORIGIN.as_str()), referer) {
            (Some(origin), _) => origin.to_owned(),
            (None, Some(referer)) => origin_of(&referer),
            (None, None) if is_from_page => OPAQUE.into(),
            (None, None) => return Ok(()),
        };
        // Some browsers give the origin of a file to a WebSocket in this form.
        let origin = if origin == "file://" { OPAQUE } else { &origin };
        let is_own = origin.split_once("://").is_some_and(|(_, authority)| Some(authority) == host);
        let is_extension = EXTENSION_SCHEMES.iter().any(|scheme| origin.starts_with(scheme));
        if is_own || is_extension || self.allowed.iter().any(|allowed| allowed.0 == ANY || allowed.0 == origin) {
            return Ok(());
        }
        let origin = excerpt(origin);
        Err(format!("A page from {origin} may not use the daemon, unless that is started with --allow-origin {origin}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(allowed: &[&str], has_secret: bool, sent: &[(&'static str, &str)]) -> bool {
        let rules = OriginRules { allowed: allowed.iter().map(|origin| origin.parse().unwrap()).collect(), has_secret };
        let mut headers = HeaderMap::new();
        for (name, value) in [("host", "127.0.0.1:6800")].iter().chain(sent) {
            headers.insert(*name, value.parse().unwrap());
        }
        rules.check(&headers).is_ok()
    }

    #[test]
    fn programs_and_extensions_need_no_leave() {
        for sent in [&[][..], &[("origin", "http://127.0.0.1:6800")], &[("origin", "moz-extension://1-2")]] {
            assert!(passes(&[], false, sent), "{sent:?}");
        }
    }

    #[test]
    fn a_page_is_refused_however_it_shows() {
        let signs = [
            ("origin", "https://a.example"),
            ("origin", "http://127.0.0.1:8080"),
            ("origin", "null"),
            ("referer", "https://a.example/page"),
            ("sec-fetch-site", "cross-site"),
        ];
        for sign in signs {
            assert!(!passes(&["https://b.example"], true, &[sign]), "{sign:?}");
            assert!(passes(&["*"], true, &[sign]), "{sign:?}");
        }
    }

    #[test]
    fn an_origin_may_be_given_as_the_address_of_its_page() {
        assert!(passes(&["HTTPS://A.example:443/ariang/#!/"], false, &[("origin", "https://a.example")]));
        assert!(passes(&["file:///home/ariang.html"], true, &[("origin", "null")]));
        assert!("localhost:8080".parse::<AllowedOrigin>().is_err());
    }

    #[test]
    fn another_name_for_the_daemon_needs_a_secret() {
        let rebound = [("host", "a.example:6800"), ("origin", "http://a.example:6800")];
        assert!(!passes(&[], false, &rebound));
        assert!(passes(&[], true, &rebound));
        assert!(passes(&[], false, &[("host", "[::1]:6800")]));
    }
}
