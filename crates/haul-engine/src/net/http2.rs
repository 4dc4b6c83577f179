//! One HTTP/2 connection, shared by a few requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use h2::{Reason, RecvStream};
use haul_core::address::Address;
use haul_core::retry::Failure;
use http::header::HOST;
use http::response::Parts;
use http::{HeaderMap, Request};
use tokio::task::JoinHandle;

use super::dial::Io;
use super::{broken, unsendable};

/// Streams share their connection's speed, so a busy host gets several connections.
const SEATS: u32 = 8;
/// What a server may send ahead, which is also what one connection can make haul hold in memory.
const WINDOW: u32 = 2 << 20;

pub(super) struct Link {
    sender: SendRequest<Bytes>,
    driver: JoinHandle<()>,
    taken: AtomicU32,
    is_retired: AtomicBool,
}

/// One request's share of a [`Link`]. Dropping it unfinished retires the link, which may be what was slow or silent.
pub(super) struct Seat {
    link: Arc<Link>,
    weight: u32,
    is_finished: bool,
}

pub(super) struct Body {
    stream: RecvStream,
    seat: Seat,
}

impl Link {
    pub(super) async fn open(io: Io) -> Result<Self, Failure> {
        let mut builder = Builder::new();
        builder
            .enable_push(false)
            .initial_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .max_frame_size(256 << 10)
            .max_header_list_size(256 << 10);
        let (sender, connection) = builder.handshake(io).await.map_err(|error| broken(&error))?;
        // The connection's errors reach its streams.
        let driver = tokio::spawn(async { drop(connection.await) });
        Ok(Self { sender, driver, taken: 0.into(), is_retired: false.into() })
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.is_retired.load(Relaxed) && !self.driver.is_finished()
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.taken.load(Relaxed) > 0
    }

    /// A seat, if one is free. The pool's lock keeps two callers from taking the same one.
    pub(super) fn seat(self: &Arc<Self>, alone: bool) -> Option<Seat> {
        let is_free = if alone { !self.is_in_use() } else { self.taken.load(Relaxed) < SEATS };
        (is_free && self.is_usable()).then(|| self.first_seat(alone))
    }

    pub(super) fn first_seat(self: &Arc<Self>, alone: bool) -> Seat {
        let weight = if alone { SEATS } else { 1 };
        self.taken.fetch_add(weight, Relaxed);
        Seat { link: self.clone(), weight, is_finished: false }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Seat {
    pub(super) async fn get(
        self,
        address: &Address,
        mut headers: HeaderMap,
        is_reused: bool,
    ) -> Result<(Parts, Body), Failure> {
        let host = headers.remove(HOST);
        let authority = host.as_ref().and_then(|host| host.to_str().ok()).unwrap_or(address.host().authority());
        let mut request = Request::new(());
        *request.uri_mut() = format!("https://{authority}{}", address.target()).try_into().map_err(unsendable)?;
        *request.headers_mut() = headers;

        let exchange = async { self.link.sender.clone().ready().await?.send_request(request, true)?.0.await };
        match exchange.await {
            Ok(reply) => {
                let (head, stream) = reply.into_parts();
                Ok((head, Body { stream, seat: self }))
            }
            // Streams past a GOAWAY's last one, and refused ones, were never processed (RFC 9113, section 8.7).
            Err(error) => {
                let was_refused = error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM);
                Err(Failure { unprocessed: was_refused || is_reused && !error.is_reset(), ..broken(&error) })
            }
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.link.is_retired.fetch_or(!self.is_finished, Relaxed);
        self.link.taken.fetch_sub(self.weight, Relaxed);
    }
}

impl Body {
    pub(super) async fn piece(&mut self) -> Result<Option<Bytes>, Failure> {
        let Some(data) = self.stream.data().await.transpose().map_err(|error| broken(&error))? else { return Ok(None) };
        self.stream.flow_control().release_capacity(data.len()).map_err(|error| broken(&error))?;
        Ok(Some(data))
    }

    /// Ends the stream, read to its end or not, and leaves the connection to others.
    pub(super) fn leave(mut self) {
        self.seat.is_finished = true;
    }
}
