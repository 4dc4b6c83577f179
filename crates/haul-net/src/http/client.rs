//! Sends a request on a pooled or a new connection, in whichever version of HTTP the host speaks.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use haul_core::address::{Address, Host};
use haul_core::cause::Cause;
use haul_core::request::{ConnectionUse, RequestError};
use http::StatusCode;
use http::response::Parts;
use parking_lot::Mutex;

use super::http1::{Http1Body, Http1Connection};
use super::http2::{Http2Body, Http2Connection};
use super::log;
use super::pool::{ConnectionPool, ReadyConnection, VersionPin};
use super::request::HttpRequest;
use crate::connect::{AlpnOffer, Dialed, Dialer, HttpVersion, proxy_login_refused};

pub(super) struct HttpClient {
    dialer: Arc<Dialer>,
    pool: Mutex<ConnectionPool>,
}

/// The body of a reply. Dropping it closes its connection.
pub(super) enum HttpBody {
    Http1(Http1Body),
    Http2(Http2Body),
}

impl HttpClient {
    pub(super) fn new(dialer: Arc<Dialer>) -> Self {
        Self { pool: Mutex::new(ConnectionPool::new(dialer.budget().clone())), dialer }
    }

    pub(super) async fn send(&self, request: HttpRequest<'_>) -> Result<(Parts, HttpBody), RequestError> {
        log::request(&request);
        let address = request.address;
        let pooled = self.pool.lock().take(address.host(), request.connection);
        let connection = match pooled {
            Some(connection) => connection,
            // Boxed, because a handshake's state is large and most requests need none.
            None => Box::pin(self.connect(address, request.connection)).await?,
        };
        let (head, body) = match connection {
            ReadyConnection::Http1(connection) => {
                let (head, body) = connection.send(request).await?;
                (head, HttpBody::Http1(body))
            }
            ReadyConnection::Http2(slot) => match slot.send(request).await {
                Ok((head, body)) => (head, HttpBody::Http2(body)),
                Err(failed) => {
                    if failed.requires_http1 {
                        tracing::debug!(host = %address.host().authority(), "moving to HTTP/1.1, as the host requires");
                        self.pool.lock().pin_version(address.host(), VersionPin::Http1Required);
                    }
                    return Err(failed.error);
                }
            },
        };
        log::reply(address, &head);
        if head.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            return Err(proxy_login_refused().into());
        }
        Ok((head, body))
    }

    async fn connect(&self, address: &Address, usage: ConnectionUse) -> Result<ReadyConnection, RequestError> {
        let host = address.host();
        // Requests that can share an HTTP/2 connection wait for the one that is being opened.
        let dial_lock = if usage == ConnectionUse::Shared { self.pool.lock().dial_lock(host) } else { None };
        let mut _dialing = None;
        if let Some(dial_lock) = dial_lock {
            _dialing = Some(dial_lock.lock_owned().await);
            if let Some(connection) = self.pool.lock().take(host, usage) {
                return Ok(connection);
            }
        }
        let dialed = self.dial(address).await?;
        if dialed.version != Some(HttpVersion::Http2) {
            return Ok(ReadyConnection::Http1(Http1Connection::new(dialed.socket, dialed.forward_proxy)));
        }
        let connection = Arc::new(Http2Connection::open(dialed.socket).await?);
        let slot = connection.first_slot(usage);
        self.pool.lock().share(host, connection, Instant::now());
        Ok(ReadyConnection::Http2(slot))
    }

    async fn dial(&self, address: &Address) -> Result<Dialed, Cause> {
        let pin = self.pool.lock().pinned_version(address.host());
        match pin {
            None | Some(VersionPin::Http2Only) => self.dialer.dial(address, AlpnOffer::Http2OrHttp1).await,
            Some(VersionPin::Http1Required) => self.dialer.dial(address, AlpnOffer::Http1).await,
            Some(VersionPin::Http1Preferred) => self.dial_preferring_http1(address).await,
        }
    }

    async fn dial_preferring_http1(&self, address: &Address) -> Result<Dialed, Cause> {
        if let Ok(dialed) = self.dialer.dial(address, AlpnOffer::Http1).await
            && dialed.version == Some(HttpVersion::Http1)
        {
            return Ok(dialed);
        }
        // The host may speak nothing but HTTP/2.
        let dialed = self.dialer.dial(address, AlpnOffer::Http2OrHttp1).await?;
        self.pool.lock().pin_version(address.host(), VersionPin::Http2Only);
        Ok(dialed)
    }

    /// Keeps a body's connection for another request, if it is fit for one.
    pub(super) fn recycle(&self, host: &Host, body: HttpBody) {
        match body {
            HttpBody::Http1(body) => {
                if let Some(connection) = body.into_connection() {
                    self.pool.lock().keep(host, connection, Instant::now());
                }
            }
            HttpBody::Http2(body) => body.finish(),
        }
    }

    /// Has `host` asked over HTTP/1.1 from now on. Returns false if it is known not to speak that.
    pub(super) fn prefer_http1(&self, host: &Host) -> bool {
        let mut pool = self.pool.lock();
        let pin = pool.pinned_version(host).unwrap_or(VersionPin::Http1Preferred);
        pool.pin_version(host, pin);
        pin != VersionPin::Http2Only
    }

    pub(super) fn drop_closed_connections(&self, host: &Host) {
        self.pool.lock().drop_closed(host);
    }

    pub(super) fn close_idle(&self, now: Instant) {
        self.pool.lock().close_stale(now);
    }
}

impl HttpBody {
    /// The next piece, or none at the body's proper end.
    pub(super) fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, RequestError>> {
        match self {
            Self::Http1(body) => body.poll_piece(context),
            Self::Http2(body) => body.poll_piece(context),
        }
    }

    pub(super) async fn piece(&mut self) -> Result<Option<Bytes>, RequestError> {
        std::future::poll_fn(|context| self.poll_piece(context)).await
    }
}
