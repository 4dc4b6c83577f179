//! Which proxy a URL goes through, and the tunnel through it.

use haul_core::address::{Address, Scheme, redact};
use haul_core::cause::{Cause, CauseKind};
use http::HeaderValue;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio_socks::TargetAddr;
use tokio_socks::tcp::Socks5Stream;
use url::Url;

use super::no_proxy::NoProxy;
use super::socket::Socket;
use crate::access::basic_auth;
use crate::error::root_cause;

/// The most that is read of a proxy's answer to CONNECT. Chosen, not measured.
const LONGEST_HEAD: u64 = 32 << 10;
/// Room for the usual answer in one read.
const USUAL_HEAD: usize = 1024;

#[derive(Clone)]
pub(super) struct Proxy {
    pub(super) url: Url,
    /// A user and a password.
    login: Option<(String, String)>,
}

/// The proxy for each scheme, and the hosts that go around them.
pub(super) struct Proxies {
    for_http: Option<Proxy>,
    for_https: Option<Proxy>,
    /// A variable that cannot be used fails only the URLs that need it, since other programs may read it otherwise.
    for_ftp: Result<Option<Proxy>, String>,
    for_sftp: Result<Option<Proxy>, String>,
    no_proxy: NoProxy,
}

impl Default for Proxies {
    fn default() -> Self {
        Self::for_all(None)
    }
}

/// An environment variable that is set and not blank, in lower or else in upper case: its name and its value.
fn variable(name: &str) -> Option<(String, String)> {
    for name in [name.to_owned(), name.to_ascii_uppercase()] {
        if let Ok(value) = std::env::var(&name)
            && !value.trim().is_empty()
        {
            return Some((name, value));
        }
    }
    None
}

fn proxy_from_variable(name: &str) -> Result<Option<Proxy>, String> {
    let Some((name, url)) = variable(name).or_else(|| variable("all_proxy")) else { return Ok(None) };
    let proxy = Proxy::parse(&url).map_err(|why| format!("{name}: {why}"))?;
    Ok(Some(proxy))
}

impl Proxies {
    /// `given` for all URLs, none if that is empty, and without it what the usual variables say.
    pub(super) fn new(given: Option<&str>) -> Result<Self, String> {
        match given {
            None => Self::from_environment(),
            Some("") => Ok(Self::default()),
            Some(url) => Ok(Self::for_all(Some(Proxy::parse(url)?))),
        }
    }

    /// The same proxies for all but the `hosts` of this list, if there is one.
    pub(super) fn except(self, hosts: Option<&str>) -> Self {
        match hosts {
            None => self,
            Some(hosts) if NoProxy::names_every_host(hosts) => Self::default(),
            Some(hosts) => Self { no_proxy: NoProxy::parse(hosts), ..self },
        }
    }

    fn for_all(proxy: Option<Proxy>) -> Self {
        Self {
            for_http: proxy.clone(),
            for_https: proxy.clone(),
            for_ftp: Ok(proxy.clone()),
            for_sftp: Ok(proxy),
            no_proxy: NoProxy::default(),
        }
    }

    fn from_environment() -> Result<Self, String> {
        let no_proxy = variable("no_proxy").map(|(_, hosts)| hosts).unwrap_or_default();
        if NoProxy::names_every_host(&no_proxy) {
            return Ok(Self::default());
        }
        Ok(Self {
            for_http: proxy_from_variable("http_proxy")?,
            for_https: proxy_from_variable("https_proxy")?,
            for_ftp: proxy_from_variable("ftp_proxy"),
            for_sftp: proxy_from_variable("all_proxy"),
            no_proxy: NoProxy::parse(&no_proxy),
        })
    }

    pub(super) fn of(&self, address: &Address) -> Result<Option<&Proxy>, Cause> {
        let proxy = match address.scheme() {
            Scheme::Http => Ok(&self.for_http),
            Scheme::Https | Scheme::S3 => Ok(&self.for_https),
            Scheme::Ftp | Scheme::Ftps => self.for_ftp.as_ref(),
            Scheme::Sftp => self.for_sftp.as_ref(),
        };
        if matches!(proxy, Ok(None)) || self.no_proxy.names(address) {
            return Ok(None);
        }
        proxy.map(Option::as_ref).map_err(|why| Cause::new(CauseKind::Unreachable, why.as_str()))
    }
}

fn unreachable(why: impl std::fmt::Display) -> Cause {
    Cause::new(CauseKind::Unreachable, format!("the proxy cannot connect: {why}"))
}

pub(crate) fn login_refused() -> Cause {
    Cause::new(CauseKind::Status(407), "the proxy refuses the login; write it as http://USER:PASSWORD@HOST:PORT")
}

impl Proxy {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let with_scheme = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
        let url = match Url::parse(&with_scheme) {
            Ok(url) if url.has_host() && matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h") => url,
            _ => {
                let shown = redact(text.rsplit('@').next().unwrap_or_default());
                let advice = "write it as http://, https://, socks5:// or socks5h://HOST:PORT";
                return Err(format!("cannot use the proxy {shown}: {advice}"));
            }
        };
        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let login = match url.username() {
            "" => None,
            user => Some((decoded(user), decoded(url.password().unwrap_or_default()))),
        };
        Ok(Self { url, login })
    }

    pub(super) fn is_socks(&self) -> bool {
        self.url.scheme().starts_with("socks")
    }

    /// The value of `Proxy-Authorization`.
    pub(super) fn authorization(&self) -> Option<HeaderValue> {
        self.login.as_ref().map(|(user, password)| basic_auth(user.as_bytes(), password.as_bytes()))
    }

    pub(super) async fn socks(&self, socket: Socket, target: TargetAddr<'_>) -> Result<Socket, Cause> {
        use tokio_socks::Error::{AuthorizationRequired, NoAcceptableAuthMethods, PasswordAuthFailure};
        let stream = match &self.login {
            Some((user, password)) => {
                Socks5Stream::connect_with_password_and_socket(socket, target, user, password).await
            }
            None => Socks5Stream::connect_with_socket(socket, target).await,
        };
        stream.map(Socks5Stream::into_inner).map_err(|error| match error {
            AuthorizationRequired | NoAcceptableAuthMethods | PasswordAuthFailure(_) => login_refused(),
            error => unreachable(root_cause(&error)),
        })
    }

    /// Asks for a tunnel to `authority` (RFC 9110, section 9.3.6).
    pub(super) async fn tunnel(&self, mut socket: Socket, authority: &str) -> Result<Socket, Cause> {
        let mut request = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n").into_bytes();
        if let Some(authorization) = self.authorization() {
            request.extend([b"Proxy-Authorization: ", authorization.as_bytes(), b"\r\n"].concat());
        }
        request.extend(b"\r\n");
        let broke = |error: std::io::Error| unreachable(root_cause(&error));
        socket.write_all(&request).await.map_err(broke)?;
        socket.flush().await.map_err(broke)?;
        // FTP and SSH servers speak first, so their greeting may come in one piece with the head.
        let mut socket = BufReader::with_capacity(USUAL_HEAD, socket);
        let mut answer = (&mut socket).take(LONGEST_HEAD);
        let mut head = Vec::new();
        while !head.ends_with(b"\n\n") && !head.ends_with(b"\n\r\n") {
            if answer.read_until(b'\n', &mut head).await.map_err(broke)? == 0 {
                return Err(unreachable("it gave no answer"));
            }
        }
        let status = String::from_utf8_lossy(&head).split_whitespace().nth(1).and_then(|status| status.parse().ok());
        tracing::trace!(%authority, status, "asked the proxy for a tunnel");
        match status {
            Some(200..300) => Ok(Box::new(socket)),
            Some(407) => Err(login_refused()),
            Some(status @ 400..500) => {
                Err(Cause::new(CauseKind::Status(status), format!("the proxy answers {}", CauseKind::Status(status))))
            }
            Some(status) => Err(unreachable(CauseKind::Status(status))),
            None => Err(unreachable("its answer is not HTTP")),
        }
    }
}
