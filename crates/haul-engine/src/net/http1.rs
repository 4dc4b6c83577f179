//! One HTTP/1.1 connection.
//!
//! The task that sends a request also drives its connection. That saves a hand-off for each piece of a body, and a
//! dropped reply closes its socket at once, so a server never counts a connection that haul has given up.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use haul_core::retry::Failure;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Request};
use http_body_util::Empty;
use hyper::body::{Body as _, Incoming};
use hyper::client::conn::http1::{Builder, Connection, SendRequest};
use hyper_util::rt::TokioIo;

use super::dial::Io;
use super::{broken, root_cause, unsendable};

/// It bounds the head of a reply too. Larger reads are no faster, and leave the allocator with 20 MiB more.
const LARGEST_READ: usize = 128 << 10;

pub(super) struct Link {
    sender: SendRequest<Empty<Bytes>>,
    connection: Option<Connection<TokioIo<Io>, Empty<Bytes>>>,
    forwarding: Option<Forwarding>,
}

/// The mark of a connection to a proxy that takes whole URLs, with the login for it.
pub(super) struct Forwarding(pub(super) Option<HeaderValue>);

pub(super) struct Body {
    link: Box<Link>,
    incoming: Incoming,
    is_over: bool,
}

impl Link {
    pub(super) async fn open(io: Io, forwarding: Option<Forwarding>) -> Result<Box<Self>, Failure> {
        let mut builder = Builder::new();
        builder
            .title_case_headers(true)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .max_buf_size(LARGEST_READ);
        let (sender, connection) = builder.handshake(TokioIo::new(io)).await.map_err(|error| broken(&error))?;
        Ok(Box::new(Self { sender, connection: Some(connection), forwarding }))
    }

    /// Moves the connection on. Its errors reach the request or the body that it was serving.
    fn drive(&mut self, context: &mut Context<'_>) {
        self.connection.take_if(|connection| Pin::new(connection).poll(context).is_ready());
    }

    pub(super) async fn get(
        mut self: Box<Self>,
        address: &Address,
        mut headers: HeaderMap,
        is_reused: bool,
    ) -> Result<(Parts, Body), Failure> {
        let mut request = Request::new(Empty::new());
        let target = match &self.forwarding {
            Some(Forwarding(login)) => {
                headers.extend(login.clone().map(|login| (PROXY_AUTHORIZATION, login)));
                format!("{}{}", address.host().as_str(), address.target()).parse()
            }
            None => address.target().parse(),
        };
        *request.uri_mut() = target.map_err(unsendable)?;
        if let Ok(host) = HeaderValue::from_str(address.host().authority()) {
            headers.entry(HOST).or_insert(host);
        }
        *request.headers_mut() = headers;

        let exchange = async {
            poll_fn(|context| {
                self.drive(context);
                self.sender.poll_ready(context)
            })
            .await?;
            let mut reply = pin!(self.sender.send_request(request));
            // Requests then leave in bursts, which costs this side and the server less than one between each two replies.
            tokio::task::yield_now().await;
            poll_fn(|context| {
                self.drive(context);
                reply.as_mut().poll(context)
            })
            .await
        };
        match exchange.await {
            Ok(reply) => {
                let (head, incoming) = reply.into_parts();
                Ok((head, Body { link: self, incoming, is_over: false }))
            }
            Err(error) if error.is_parse() => {
                Err(Cause::new(CauseKind::BadReply, format!("the reply is not HTTP: {}", root_cause(&error))).into())
            }
            // A server may close a kept connection just as a request sets out (RFC 9112, section 9.3.1).
            Err(error) => Err(Failure { unprocessed: is_reused, ..broken(&error) }),
        }
    }
}

impl Body {
    pub(super) async fn piece(&mut self) -> Result<Option<Bytes>, Failure> {
        poll_fn(|context| {
            while !self.incoming.is_end_stream() {
                let mut frame = Pin::new(&mut self.incoming).poll_frame(context);
                if frame.is_pending() {
                    self.link.drive(context);
                    frame = Pin::new(&mut self.incoming).poll_frame(context);
                }
                match ready!(frame).transpose().map_err(|error| broken(&error))?.map(|frame| frame.into_data()) {
                    Some(Ok(data)) => return Poll::Ready(Ok(Some(data))),
                    Some(Err(_trailers)) => {}
                    None => break,
                }
            }
            self.is_over = true;
            Poll::Ready(Ok(None))
        })
        .await
    }

    pub(super) fn into_link(self) -> Option<Box<Link>> {
        (self.is_over && self.link.connection.is_some()).then_some(self.link)
    }
}
