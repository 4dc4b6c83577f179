//! One HTTP/1.1 connection.
//!
//! The task that sends a request also drives its connection. That saves a hand-off for each piece of a body, and a
//! dropped reply closes its socket at once, so a server never counts a connection that haul has given up.

use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use haul_core::cause::{Cause, CauseKind};
use haul_core::request::RequestError;
use http::header::{CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION, TRANSFER_ENCODING};
use http::response::Parts;
use http::{HeaderValue, Request, Response};
use http_body_util::Full;
use hyper::body::{Body as _, Incoming};
use hyper::client::conn::http1::{Builder, Connection, SendRequest};
use hyper_util::rt::TokioIo;

use super::http10::RelabellingSocket;
use super::request::HttpRequest;
use crate::connect::{ForwardProxy, Socket};
use crate::error::{broken, root_cause, unsendable};

/// It bounds the head of a reply too. Larger reads are no faster, and leave the allocator with 20 MiB more.
const LARGEST_READ: usize = 128 << 10;
/// Some CDNs and sites with many cookies send hundreds, and hyper's own limit is 100. Chosen, not measured.
const MAX_HEADERS: usize = 2000;

pub(super) struct Http1Connection {
    sender: SendRequest<Full<Bytes>>,
    /// None once the connection has closed.
    driver: Option<Connection<TokioIo<RelabellingSocket>, Full<Bytes>>>,
    /// The error that closed the connection while it served no request, such as a TLS alert.
    idle_error: Option<hyper::Error>,
    forward_proxy: Option<ForwardProxy>,
    /// Whether it has served a request before.
    is_reused: bool,
}

pub(super) struct Http1Body {
    connection: Box<Http1Connection>,
    incoming: Incoming,
    /// Whether nothing but the connection's end marks the body's.
    is_close_delimited: bool,
    is_at_end: bool,
}

impl Http1Connection {
    pub(super) async fn open(socket: Socket, forward_proxy: Option<ForwardProxy>) -> Result<Box<Self>, RequestError> {
        let mut builder = Builder::new();
        builder
            .title_case_headers(true)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .max_headers(MAX_HEADERS)
            .max_buf_size(LARGEST_READ);
        let socket = TokioIo::new(RelabellingSocket::new(socket));
        let (sender, driver) = builder.handshake(socket).await.map_err(|error| broken(&error))?;
        Ok(Box::new(Self { sender, driver: Some(driver), idle_error: None, forward_proxy, is_reused: false }))
    }

    /// Moves the connection on. Its errors reach the request or the body that it was serving.
    fn drive(&mut self, context: &mut Context<'_>) {
        if let Some(driver) = &mut self.driver
            && let Poll::Ready(ended) = Pin::new(driver).poll(context)
        {
            self.idle_error = ended.err();
            self.driver = None;
        }
    }

    /// Whether an idle connection is still open, as far as is known without waiting.
    pub(super) fn is_open(&mut self) -> bool {
        self.drive(&mut Context::from_waker(Waker::noop()));
        self.driver.is_some()
    }

    pub(super) async fn send(
        mut self: Box<Self>,
        request: HttpRequest<'_>,
    ) -> Result<(Parts, Http1Body), RequestError> {
        let request = self.encode(request)?;
        match self.exchange(request).await {
            Ok(reply) => {
                self.is_reused = true;
                let (head, incoming) = reply.into_parts();
                let is_close_delimited =
                    !head.headers.contains_key(CONTENT_LENGTH) && !head.headers.contains_key(TRANSFER_ENCODING);
                Ok((head, Http1Body { connection: self, incoming, is_close_delimited, is_at_end: false }))
            }
            Err(error) if error.is_parse() => Err(unreadable_head(&error).into()),
            // A server may close a kept connection just as a request sets out (RFC 9112, section 9.3.1).
            Err(error) => {
                let error = self.idle_error.take().filter(|_| error.is_closed()).unwrap_or(error);
                Err(RequestError { unprocessed: self.is_reused, ..broken(&error) })
            }
        }
    }

    fn encode(&self, request: HttpRequest<'_>) -> Result<Request<Full<Bytes>>, RequestError> {
        let HttpRequest { method, address, mut headers, body, .. } = request;
        let target = match &self.forward_proxy {
            Some(proxy) => {
                if let Some(authorization) = &proxy.authorization {
                    headers.insert(PROXY_AUTHORIZATION, authorization.clone());
                }
                format!("{}{}", address.host().as_str(), address.target()).parse()
            }
            None => address.target().parse(),
        };
        if let Ok(host) = HeaderValue::from_str(address.host().authority()) {
            headers.entry(HOST).or_insert(host);
        }
        let mut encoded = Request::new(Full::new(body));
        *encoded.method_mut() = method;
        *encoded.uri_mut() = target.map_err(unsendable)?;
        *encoded.headers_mut() = headers;
        Ok(encoded)
    }

    async fn exchange(&mut self, request: Request<Full<Bytes>>) -> hyper::Result<Response<Incoming>> {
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
    }
}

fn unreadable_head(error: &hyper::Error) -> Cause {
    let why = root_cause(error);
    // hyper has a method for this only with its server feature.
    let message = if why.ends_with("too large") {
        format!("the reply has more than {MAX_HEADERS} headers, or more than {} KiB of them", LARGEST_READ >> 10)
    } else {
        format!("the reply is not HTTP: {why}")
    };
    Cause::new(CauseKind::BadReply, message)
}

impl Http1Body {
    pub(super) fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, RequestError>> {
        while !self.incoming.is_end_stream() {
            let mut frame = Pin::new(&mut self.incoming).poll_frame(context);
            if frame.is_pending() {
                self.connection.drive(context);
                frame = Pin::new(&mut self.incoming).poll_frame(context);
            }
            let Some(frame) = ready!(frame) else { break };
            // A frame that is not data holds trailers, which haul has no use for.
            if let Ok(data) = frame.map_err(|error| self.failure(&error))?.into_data() {
                return Poll::Ready(Ok(Some(data)));
            }
        }
        self.is_at_end = true;
        Poll::Ready(Ok(None))
    }

    fn failure(&self, error: &hyper::Error) -> RequestError {
        // This is how rustls reports a connection that was closed without close_notify (RFC 9112, section 9.8).
        let io_error = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        if self.is_close_delimited && io_error.is_some_and(|error| error.kind() == io::ErrorKind::UnexpectedEof) {
            return RequestError::unconfirmed_end();
        }
        broken(error)
    }

    /// The connection, if it can take another request.
    pub(super) fn into_connection(self) -> Option<Box<Http1Connection>> {
        let is_reusable = self.is_at_end && self.connection.driver.is_some();
        is_reusable.then_some(self.connection)
    }
}
