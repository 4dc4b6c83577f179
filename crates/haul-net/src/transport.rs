//! What a protocol must provide.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use futures_util::stream::{BoxStream, Stream, StreamExt};
use haul_core::request::{FetchRequest, ReplyHead, ReplyKind, RequestError};

use crate::access::{ItemAccess, JobAccess};

/// A future that a trait object can return.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Sends requests in one protocol.
pub trait Transport: Send + Sync {
    /// Sends `request` and waits for the head of its reply. Dropping the future aborts the request.
    ///
    /// A server's refusal is a reply. An error means that no reply came.
    fn open<'a>(
        &'a self,
        request: &'a FetchRequest,
        job: &'a JobAccess,
        item: &'a ItemAccess,
    ) -> BoxFuture<'a, Result<TransportReply, RequestError>>;

    /// Closes the connections that have been idle for long. Call it every second or so.
    fn close_idle(&self, _now: Instant) {}

    /// How many DNS look-ups wait for their turn.
    fn queued_lookups(&self) -> usize {
        0
    }
}

/// A reply whose head has come.
pub struct TransportReply {
    /// What the server said.
    pub head: ReplyHead,
    /// The bytes that follow.
    pub body: Box<dyn ReplyBody>,
}

impl TransportReply {
    /// A reply that is all head.
    pub(crate) fn without_body(kind: ReplyKind) -> Self {
        Self { head: kind.into(), body: Box::new(NoBody) }
    }

    /// A reply whose body needs no more than to be dropped, however much of it was read.
    pub(crate) fn streaming(
        head: ReplyHead,
        pieces: impl Stream<Item = Result<Bytes, RequestError>> + Send + 'static,
    ) -> Self {
        Self { head, body: Box::new(StreamBody(pieces.fuse().boxed())) }
    }
}

struct StreamBody(BoxStream<'static, Result<Bytes, RequestError>>);

impl ReplyBody for StreamBody {
    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, RequestError>> {
        self.0.poll_next_unpin(context).map(Option::transpose)
    }
}

struct NoBody;

impl ReplyBody for NoBody {
    fn poll_piece(&mut self, _: &mut Context<'_>) -> Poll<Result<Option<Bytes>, RequestError>> {
        Poll::Ready(Ok(None))
    }
}

/// The body of a reply. Dropping it closes its connection, as is right for one that was slow, silent or cut short.
pub trait ReplyBody: Send {
    /// The next piece, which may be empty, or none at the body's proper end.
    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, RequestError>>;

    /// Says that the last piece is the last that is wanted, though more would come. That piece counts only if this
    /// succeeds, so a transport may check here that the file has not changed. It may give no more pieces afterwards.
    fn cut_short(&mut self) -> BoxFuture<'static, Result<(), RequestError>> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// Ends a reply that has served its purpose, and keeps its connection for another request if that is possible.
    fn finish(self: Box<Self>) {}

    /// Ends a reply whose body is not wanted. It may read a little of it, briefly, to keep the connection.
    fn discard(self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(std::future::ready(()))
    }

    /// If the transport has a faster way to fetch a big file than this reply's: from how many missing bytes on it pays
    /// to ask again.
    fn reopen_threshold(&self) -> Option<u64> {
        None
    }

    /// Has further requests to this host go the faster way, and returns whether they can. If so, the caller cancels
    /// this request and calls [`finish`](Self::finish).
    fn prepare_reopen(&self) -> bool {
        false
    }
}

impl dyn ReplyBody + '_ {
    /// Waits for the next piece, as [`poll_piece`](ReplyBody::poll_piece) gives it. Dropping the future loses nothing.
    pub async fn piece(&mut self) -> Result<Option<Bytes>, RequestError> {
        std::future::poll_fn(|context| self.poll_piece(context)).await
    }
}
