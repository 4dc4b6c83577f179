//! One HTTP/2 connection, shared by a few requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use h2::{Reason, RecvStream};
use haul_core::cause::{Cause, CauseKind};
use haul_core::request::{ConnectionUse, RequestError};
use http::header::HOST;
use http::response::Parts;
use http::{Request, Response};
use tokio::task::JoinHandle;

use super::request::HttpRequest;
use crate::connect::Socket;
use crate::error::{broken, unsendable};

/// Streams share their connection's speed, so a busy host gets several connections. Chosen, not measured.
const MAX_STREAMS: u32 = 8;
/// What a server may send ahead, which is also what one connection can make haul hold in memory. Chosen, not measured.
const FLOW_WINDOW: u32 = 2 << 20;
/// Larger than the protocol's 16 KiB, so that a big body takes fewer frames. Chosen, not measured.
const LARGEST_FRAME: u32 = 256 << 10;
/// Bounds what a server's headers can make haul hold in memory. Chosen, not measured.
const LARGEST_HEAD: u32 = 256 << 10;

pub(super) struct Http2Connection {
    sender: SendRequest<Bytes>,
    driver: JoinHandle<()>,
    /// How many of [`MAX_STREAMS`] are reserved.
    reserved: AtomicU32,
    /// Whether it gets no more requests.
    is_retired: AtomicBool,
}

/// One request's share of a connection. Dropping it unfinished retires the connection, which may be what was slow or
/// silent.
pub(super) struct StreamSlot {
    connection: Arc<Http2Connection>,
    /// The streams that it reserves: one, or all of them for an exclusive request.
    streams: u32,
    /// Whether the connection was opened for an earlier request.
    is_reused: bool,
    is_finished: bool,
}

pub(super) struct Http2Body {
    stream: RecvStream,
    slot: StreamSlot,
}

/// Why a request over HTTP/2 got no reply.
#[derive(Debug)]
pub(super) struct Http2Error {
    pub(super) error: RequestError,
    /// Whether the server asks for it to be sent over HTTP/1.1 (RFC 9113, section 7).
    pub(super) requires_http1: bool,
}

/// Words an error, so that a fault of the server's HTTP/2 shows as one.
fn failure(error: &h2::Error) -> RequestError {
    match error.reason() {
        None | Some(Reason::NO_ERROR) => broken(error),
        Some(reason) => {
            let message = format!("the connection broke: HTTP/2 error {reason:?}");
            Cause::new(CauseKind::Broken, message).into()
        }
    }
}

fn streams_for(usage: ConnectionUse) -> u32 {
    match usage {
        ConnectionUse::Shared => 1,
        ConnectionUse::Exclusive => MAX_STREAMS,
    }
}

impl Http2Connection {
    pub(super) async fn open(socket: Socket) -> Result<Self, RequestError> {
        let mut builder = Builder::new();
        builder
            .enable_push(false)
            .initial_window_size(FLOW_WINDOW)
            .initial_connection_window_size(FLOW_WINDOW)
            .max_frame_size(LARGEST_FRAME)
            .max_header_list_size(LARGEST_HEAD);
        let (sender, connection) = builder.handshake(socket).await.map_err(|error| broken(&error))?;
        let driver = tokio::spawn(async {
            // The connection's errors reach its streams.
            let _ = connection.await;
        });
        Ok(Self { sender, driver, reserved: AtomicU32::new(0), is_retired: AtomicBool::new(false) })
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.is_retired.load(Relaxed) && !self.driver.is_finished()
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.reserved.load(Relaxed) > 0
    }

    /// The slot of the request that the connection was opened for.
    pub(super) fn first_slot(self: &Arc<Self>, usage: ConnectionUse) -> StreamSlot {
        let streams = streams_for(usage);
        self.reserved.fetch_add(streams, Relaxed);
        StreamSlot { connection: self.clone(), streams, is_reused: false, is_finished: false }
    }

    /// A slot for a later request, if one is free. The pool's lock keeps two callers from taking the same one.
    pub(super) fn free_slot(self: &Arc<Self>, usage: ConnectionUse) -> Option<StreamSlot> {
        if self.reserved.load(Relaxed) + streams_for(usage) > MAX_STREAMS || !self.is_usable() {
            return None;
        }
        let mut slot = self.first_slot(usage);
        slot.is_reused = true;
        Some(slot)
    }
}

impl Drop for Http2Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl StreamSlot {
    pub(super) async fn send(self, request: HttpRequest<'_>) -> Result<(Parts, Http2Body), Http2Error> {
        let HttpRequest { method, address, mut headers, body, .. } = request;
        let host = headers.remove(HOST);
        let authority = host.as_ref().and_then(|host| host.to_str().ok()).unwrap_or(address.host().authority());
        let mut head = Request::new(());
        *head.method_mut() = method;
        let uri = format!("https://{authority}{}", address.target()).try_into();
        *head.uri_mut() = uri.map_err(|error| Http2Error { error: unsendable(error), requires_http1: false })?;
        *head.headers_mut() = headers;

        match self.exchange(head, body).await {
            Ok(reply) => {
                let (head, stream) = reply.into_parts();
                Ok((head, Http2Body { stream, slot: self }))
            }
            Err(error) => {
                // Streams past a GOAWAY's last one, and refused ones, were never processed (RFC 9113, section 8.7).
                let was_refused = error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM);
                let was_closed_while_idle = self.is_reused && !error.is_reset();
                let requires_http1 = error.reason() == Some(Reason::HTTP_1_1_REQUIRED);
                let unprocessed = was_refused || was_closed_while_idle || requires_http1;
                Err(Http2Error { error: RequestError { unprocessed, ..failure(&error) }, requires_http1 })
            }
        }
    }

    async fn exchange(&self, head: Request<()>, body: Bytes) -> Result<Response<RecvStream>, h2::Error> {
        let mut sender = self.connection.sender.clone().ready().await?;
        let (reply, mut stream) = sender.send_request(head, body.is_empty())?;
        if !body.is_empty() {
            let is_last = true;
            stream.send_data(body, is_last)?;
        }
        reply.await
    }
}

impl Drop for StreamSlot {
    fn drop(&mut self) {
        if !self.is_finished {
            self.connection.is_retired.store(true, Relaxed);
        }
        self.connection.reserved.fetch_sub(self.streams, Relaxed);
    }
}

impl Http2Body {
    pub(super) fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, RequestError>> {
        let Some(data) = ready!(self.stream.poll_data(context)) else { return Poll::Ready(Ok(None)) };
        let data = data.map_err(|error| failure(&error))?;
        self.stream.flow_control().release_capacity(data.len()).map_err(|error| broken(&error))?;
        Poll::Ready(Ok(Some(data)))
    }

    /// Ends the stream, read to its end or not, and leaves the connection to others.
    pub(super) fn finish(mut self) {
        self.slot.is_finished = true;
    }
}

#[cfg(test)]
mod tests {
    use haul_core::address::Address;
    use http::{HeaderMap, Method};

    use super::*;

    #[tokio::test]
    async fn a_post_carries_its_body() {
        let (client_side, server_side) = tokio::io::duplex(4096);
        let server = tokio::spawn(async {
            let mut connection = h2::server::handshake(server_side).await.unwrap();
            let (request, mut respond) = connection.accept().await.unwrap().unwrap();
            tokio::spawn(async move { connection.accept().await.map(drop) });
            assert_eq!(request.method(), Method::POST);
            let mut body = request.into_body();
            let mut received = Vec::new();
            while let Some(data) = body.data().await {
                received.extend(data.unwrap());
            }
            respond.send_response(Response::new(()), true).unwrap();
            received
        });

        let connection = Arc::new(Http2Connection::open(Box::new(client_side)).await.unwrap());
        let request = HttpRequest {
            method: Method::POST,
            address: &Address::parse("https://a.test/").unwrap(),
            headers: HeaderMap::new(),
            body: Bytes::from_static(b"one"),
            connection: ConnectionUse::Shared,
        };
        let (head, _body) = connection.first_slot(ConnectionUse::Shared).send(request).await.unwrap();
        assert_eq!(head.status, 200);
        assert_eq!(server.await.unwrap(), b"one");
    }
}
