//! Sends one request and yields its reply. Nothing here retries, follows a redirect, decodes a body or times out.

mod dial;
mod dns;
mod http1;
mod http2;
mod pool;
mod proxy;
mod tls;

use std::sync::Arc;
use std::time::Instant;

use base64::Engine;
use bytes::Bytes;
use dial::Protocol;
pub(crate) use dial::{Dialer, Guard};
use haul_core::address::{Address, Host};
use haul_core::cause::{Cause, CauseKind};
use haul_core::retry::Failure;
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use pool::{Link, Pool};
pub(crate) use proxy::Proxies;
pub(crate) use tls::Trust;

pub(crate) struct Client {
    dialer: Dialer,
    pool: Mutex<Pool>,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    body: Body,
}

enum Body {
    One(http1::Body),
    Two(http2::Body),
}

impl Client {
    /// A client that keeps at most `most_idle` unused connections.
    pub(crate) fn new(dialer: Dialer, most_idle: usize) -> Self {
        Self { dialer, pool: Mutex::new(Pool::new(most_idle)) }
    }

    /// Sends a GET, on a connection of its own if `alone`.
    pub(crate) async fn get(&self, address: &Address, headers: HeaderMap, alone: bool) -> Result<Reply, Failure> {
        let kept = self.pool.lock().take(address.host(), alone);
        let (link, is_reused) = match kept {
            Some(link) => (link, true),
            // Boxed, because a handshake's state is large and most requests need none.
            None => Box::pin(self.connect(address, alone)).await?,
        };
        let (head, body) = match link {
            Link::One(link) => {
                link.get(address, headers, is_reused).await.map(|(head, body)| (head, Body::One(body)))?
            }
            Link::Two(seat) => {
                seat.get(address, headers, is_reused).await.map(|(head, body)| (head, Body::Two(body)))?
            }
        };
        if head.status == http::StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            return Err(proxy::login_refused().into());
        }
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
    }

    async fn connect(&self, address: &Address, alone: bool) -> Result<(Link, bool), Failure> {
        // Requests that can share an HTTP/2 connection wait for the one that is being opened.
        let turn = self.pool.lock().dialing_turn(address.host()).filter(|_| !alone);
        let _turn = match turn {
            Some(turn) => {
                let turn = turn.lock_owned().await;
                if let Some(link) = self.pool.lock().take(address.host(), alone) {
                    return Ok((link, true));
                }
                Some(turn)
            }
            None => None,
        };
        let is_held_to_one = self.pool.lock().protocol(address.host()) == Some(Protocol::One);
        let mut stream = self.dialer.dial(address, !is_held_to_one).await;
        if is_held_to_one && !stream.as_ref().is_ok_and(|stream| stream.protocol == Some(Protocol::One)) {
            // The host may speak nothing but HTTP/2.
            drop(stream);
            stream = self.dialer.dial(address, true).await;
            if stream.is_ok() {
                self.pool.lock().hold_to(address.host(), Protocol::Two);
            }
        }
        let stream = stream?;
        if stream.protocol != Some(Protocol::Two) {
            return Ok((Link::One(http1::Link::open(stream.io, stream.forwarding).await?), false));
        }
        let link = Arc::new(http2::Link::open(stream.io).await?);
        let seat = link.first_seat(alone);
        self.pool.lock().share(address.host(), link, Instant::now());
        Ok((Link::Two(seat), false))
    }

    /// Keeps a reply's connection for another request, if it is fit for one. A reply that is dropped closes it.
    pub(crate) fn recycle(&self, host: &Host, reply: Reply) {
        match reply.body {
            Body::One(body) => {
                if let Some(link) = body.into_link() {
                    self.pool.lock().keep(host, link, Instant::now());
                }
            }
            Body::Two(body) => body.leave(),
        }
    }

    /// Has `host` asked over HTTP/1.1 from now on, and returns false if it is known not to speak that.
    pub(crate) fn leave_http2(&self, host: &Host) -> bool {
        let mut pool = self.pool.lock();
        let may_leave = pool.protocol(host) != Some(Protocol::Two);
        if may_leave {
            pool.hold_to(host, Protocol::One);
        }
        may_leave
    }

    /// Closes the connections that have been idle for long.
    pub(crate) fn tidy(&self, now: Instant) {
        self.pool.lock().close_stale(now);
    }
}

impl Reply {
    pub(crate) fn is_http2(&self) -> bool {
        matches!(self.body, Body::Two(_))
    }

    /// The next piece of the body, or none at its proper end.
    pub(crate) async fn piece(&mut self) -> Result<Option<Bytes>, Failure> {
        match &mut self.body {
            Body::One(body) => body.piece().await,
            Body::Two(body) => body.piece().await,
        }
    }
}

/// Basic credentials (RFC 7617).
pub(crate) fn basic(user: &[u8], password: &[u8]) -> HeaderValue {
    let login = base64::engine::general_purpose::STANDARD.encode([user, password].join(&b':'));
    let mut value = HeaderValue::try_from(format!("Basic {login}")).expect("base64 is valid in a header");
    value.set_sensitive(true);
    value
}

/// The innermost error says the most: "Connection reset by peer", and not "error reading a body".
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string();
    let root =
        root.split(" (os error").next().unwrap_or_default().split(": https://docs.rs").next().unwrap_or_default();
    let mut letters = root.chars();
    let is_word = root.chars().nth(1).is_some_and(char::is_lowercase);
    letters
        .next()
        .map(|first| if is_word { first.to_ascii_lowercase() } else { first })
        .into_iter()
        .chain(letters)
        .collect()
}

fn broken(error: &(dyn std::error::Error + 'static)) -> Failure {
    Cause::new(CauseKind::Broken, format!("the connection broke: {}", root_cause(error))).into()
}

fn unsendable(error: http::uri::InvalidUri) -> Failure {
    Cause::new(CauseKind::BadRow, format!("the URL cannot be sent: {error}")).into()
}
