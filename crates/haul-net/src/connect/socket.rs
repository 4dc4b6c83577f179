//! An open connection, and what was agreed on while opening it.

use http::HeaderValue;
use tokio::io::{AsyncRead, AsyncWrite};

pub(crate) trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

/// A TCP connection, with any layers of TLS and proxies on it.
pub(crate) type Socket = Box<dyn ByteStream>;

/// The protocols to offer in a TLS handshake (RFC 7301).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AlpnOffer {
    Http1,
    Http2OrHttp1,
}

/// The protocol that a server chose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HttpVersion {
    Http1,
    Http2,
}

/// A proxy that takes requests for whole URLs, in place of opening a tunnel.
pub(crate) struct ForwardProxy {
    pub(crate) authorization: Option<HeaderValue>,
}

/// A connection that has just been opened.
pub(crate) struct Dialed {
    pub(crate) socket: Socket,
    /// None without TLS, or if the server chose nothing.
    pub(crate) version: Option<HttpVersion>,
    /// Set if the socket leads to such a proxy, and not to the host.
    pub(crate) forward_proxy: Option<ForwardProxy>,
}
