//! Which proxy a URL goes through, and the tunnel through it.

use haul_core::address::{Address, redact};
use haul_core::cause::{Cause, CauseKind};
use http::HeaderValue;
use hyper_util::client::proxy::matcher::Matcher;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_socks::TargetAddr;
use tokio_socks::tcp::Socks5Stream;
use url::Url;

use super::socket::Socket;
use crate::access::basic_auth;
use crate::error::root_cause;

const LONGEST_HEAD: usize = 32 << 10;

#[derive(Clone)]
pub(super) struct Proxy {
    pub(super) url: Url,
    login: Option<(String, String)>,
}

/// The proxies for `http` and `https` URLs, and the hosts that go around them.
#[derive(Default)]
pub(super) struct Proxies {
    by_scheme: [Option<Proxy>; 2],
    exceptions: Option<Matcher>,
}

fn variable(name: &str) -> Option<(String, String)> {
    let read =
        |name: String| std::env::var(&name).ok().filter(|value| !value.trim().is_empty()).map(|value| (name, value));
    read(name.into()).or_else(|| read(name.to_ascii_uppercase()))
}

impl Proxies {
    /// `given` for all URLs, none if that is empty, and without it what the usual variables say.
    pub(super) fn new(given: Option<&str>) -> Result<Self, String> {
        let no_proxy = variable("no_proxy").map(|variable| variable.1).unwrap_or_default();
        let is_off = given.is_none() && no_proxy.split(',').any(|host| host.trim() == "*");
        let proxy = |name| match given {
            Some("") => Ok(None),
            Some(url) => Proxy::parse(url).map(Some),
            None if is_off => Ok(None),
            None => variable(name)
                .or_else(|| variable("all_proxy"))
                .map(|(name, url)| Proxy::parse(&url).map_err(|why| format!("{name}: {why}")))
                .transpose(),
        };
        // The matcher is asked only whether a host is an exception. A proxy that the user names has none.
        let exceptions = given.is_none().then(|| Matcher::builder().all("http://proxy.invalid").no(no_proxy).build());
        Ok(Self { by_scheme: [proxy("http_proxy")?, proxy("https_proxy")?], exceptions })
    }

    pub(super) fn of(&self, address: &Address) -> Option<&Proxy> {
        let proxy = self.by_scheme[usize::from(address.url().scheme() == "https")].as_ref()?;
        let is_exception =
            |matcher: &Matcher| address.host().as_str().parse().is_ok_and(|host| matcher.intercept(&host).is_none());
        (!self.exceptions.as_ref().is_some_and(is_exception)).then_some(proxy)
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
        let url = Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") });
        let url =
            url.ok().filter(|url| url.has_host() && matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h"));
        let shown = redact(&text[text.rfind('@').map_or(0, |at| at + 1)..]);
        let url = url.ok_or_else(|| {
            format!("cannot use the proxy {shown}: write it as http://, https://, socks5:// or socks5h://HOST:PORT")
        })?;
        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let login = (!url.username().is_empty())
            .then(|| (decoded(url.username()), decoded(url.password().unwrap_or_default())));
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
        let login =
            self.authorization().and_then(|login| Some(format!("Proxy-Authorization: {}\r\n", login.to_str().ok()?)));
        let request = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{}\r\n", login.unwrap_or_default());
        let broke = |error: std::io::Error| unreachable(root_cause(&error));
        socket.write_all(request.as_bytes()).await.map_err(broke)?;
        socket.flush().await.map_err(broke)?;
        // In TLS the client speaks first, so nothing follows the head.
        let mut head = Vec::with_capacity(1024);
        while !head.windows(2).any(|pair| pair == b"\n\n") && !head.windows(3).any(|three| three == b"\n\r\n") {
            if socket.read_buf(&mut head).await.map_err(broke)? == 0 || head.len() > LONGEST_HEAD {
                return Err(unreachable("it gave no answer"));
            }
        }
        match String::from_utf8_lossy(&head).split_whitespace().nth(1).and_then(|status| status.parse().ok()) {
            Some(200..300) => Ok(socket),
            Some(407) => Err(login_refused()),
            Some(status @ 400..500) => {
                Err(Cause::new(CauseKind::Status(status), format!("the proxy answers {}", CauseKind::Status(status))))
            }
            Some(status) => Err(unreachable(CauseKind::Status(status))),
            None => Err(unreachable("its answer is not HTTP")),
        }
    }
}
