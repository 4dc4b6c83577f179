//! One connection, and the reply that is being read from it.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes, BytesMut};
use haul_core::request::RequestError;
use http::StatusCode;
use http::response::Parts;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::encode::encode;
use super::framing::{BodyStep, Framing};
use super::head::{self, ParsedHead};
use crate::connect::{ForwardProxy, Socket};
use crate::error::broken;
use crate::http::request::HttpRequest;

/// A connection reads up to this much at first, and twice as much whenever a read has filled its buffer.
const FIRST_READ: usize = 16 << 10;
/// Larger reads are no faster, and leave the allocator with 20 MiB more.
const LARGEST_READ: usize = 128 << 10;

pub(in crate::http) struct Http1Connection {
    socket: Socket,
    /// What has been read and not taken. Its memory is used again once the pieces that were taken are dropped.
    input: BytesMut,
    read_size: usize,
    /// The last request, kept for its memory.
    output: Vec<u8>,
    forward_proxy: Option<ForwardProxy>,
    /// Whether it has served a request before.
    is_reused: bool,
}

pub(in crate::http) struct Http1Body {
    connection: Box<Http1Connection>,
    framing: Framing,
    keeps_alive: bool,
}

fn closed(when: &str) -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, format!("the server closed it {when}"))
}

impl Http1Connection {
    pub(in crate::http) fn new(socket: Socket, forward_proxy: Option<ForwardProxy>) -> Box<Self> {
        let input = BytesMut::new();
        Box::new(Self { socket, input, read_size: FIRST_READ, output: Vec::new(), forward_proxy, is_reused: false })
    }

    /// Adds to `input`, and returns how many bytes. Zero means that the server has closed the connection.
    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        // The start of a line may be waiting for its end, and must not make the buffer grow.
        self.input.reserve(self.read_size.saturating_sub(self.input.len()).max(FIRST_READ / 2));
        let count = ready!(pin!(self.socket.read_buf(&mut self.input)).poll(context))?;
        if self.input.len() >= self.read_size {
            self.read_size = LARGEST_READ.min(2 * self.read_size);
        }
        Poll::Ready(Ok(count))
    }

    /// Whether an idle connection can take a request, as far as is known without waiting. If the server has sent
    /// anything meanwhile, that is its goodbye.
    pub(in crate::http) fn is_open(&mut self) -> bool {
        self.input.is_empty() && self.poll_read(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    pub(in crate::http) async fn send(
        mut self: Box<Self>,
        request: HttpRequest<'_>,
    ) -> Result<(Parts, Http1Body), RequestError> {
        self.output.clear();
        encode(&request, self.forward_proxy.as_ref(), &mut self.output)?;
        drop(request);
        // Requests then leave in bursts, which costs this side and the server less than one between each two replies.
        tokio::task::yield_now().await;
        if self.is_reused && !self.is_open() {
            return Err(self.unanswered(&closed("while it was idle")));
        }
        // If the server has closed the connection, then what it said before, such as a TLS alert, tells why.
        let _ = self.write_request().await;
        let head = self.read_final_head().await?;
        self.is_reused = true;
        let framing = head::framing(&head)?;
        let keeps_alive = head::keeps_alive(&head);
        Ok((head, Http1Body { connection: self, framing, keeps_alive }))
    }

    async fn write_request(&mut self) -> io::Result<()> {
        self.socket.write_all(&self.output).await?;
        self.socket.flush().await
    }

    /// A server may close a kept connection just as a request sets out (RFC 9112, section 9.3.1).
    fn unanswered(&self, error: &io::Error) -> RequestError {
        RequestError { unprocessed: self.is_reused, ..broken(error) }
    }

    /// Reads past interim replies, such as 103 Early Hints.
    async fn read_final_head(&mut self) -> Result<Parts, RequestError> {
        let mut skipped = 0;
        loop {
            let searched = self.input.len();
            match poll_fn(|context| self.poll_read(context)).await {
                Ok(0) => return Err(self.unanswered(&closed("before it had replied"))),
                Ok(_) => {}
                Err(error) => return Err(self.unanswered(&error)),
            }
            // Parsing starts from the top each time, so a head that trickles in is parsed only once for each line.
            let is_worth_parsing = searched == 0 || self.input[searched..].contains(&b'\n');
            while is_worth_parsing && let Some(ParsedHead { head, length }) = head::parse(&self.input)? {
                self.input.advance(length);
                if !head.status.is_informational() || head.status == StatusCode::SWITCHING_PROTOCOLS {
                    return Ok(head);
                }
                skipped += length;
            }
            head::check_length(skipped + self.input.len())?;
        }
    }
}

impl Http1Body {
    pub(in crate::http) fn poll_piece(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, RequestError>> {
        loop {
            match self.framing.step(&mut self.connection.input).map_err(|error| broken(&error))? {
                BodyStep::Piece(piece) => return Poll::Ready(Ok(Some(piece))),
                BodyStep::End => return Poll::Ready(Ok(None)),
                BodyStep::NeedsInput => {}
            }
            match ready!(self.connection.poll_read(context)) {
                Ok(1..) => {}
                Ok(0) => self.handle_close(None)?,
                Err(error) => self.handle_close(Some(error))?,
            }
        }
    }

    /// Ends the body if the end of the connection is where it should end.
    fn handle_close(&mut self, error: Option<io::Error>) -> Result<(), RequestError> {
        self.keeps_alive = false;
        match (self.framing, error) {
            (framing, _) if framing.has_all_data() => {}
            (Framing::UntilClose, None) => {}
            // This is how rustls reports a connection that was closed without close_notify (RFC 9112, section 9.8).
            (Framing::UntilClose, Some(error)) if error.kind() == ErrorKind::UnexpectedEof => {
                return Err(RequestError::unconfirmed_end());
            }
            (_, error) => return Err(broken(&error.unwrap_or_else(|| closed("before the end of the reply")))),
        }
        self.framing = Framing::Length(0);
        Ok(())
    }

    /// The connection, if it can take another request.
    pub(in crate::http) fn into_connection(self) -> Option<Box<Http1Connection>> {
        let is_reusable = self.keeps_alive && self.framing == Framing::Length(0) && self.connection.input.is_empty();
        is_reusable.then_some(self.connection)
    }
}
