//! A data connection on which a file or a listing is coming.

use std::io;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::reply::Reply;
use crate::connect::Socket;

/// Reads start at this size and double while they fill it, so that a small file takes little memory.
const FIRST_READ: usize = 16 << 10;
const LARGEST_READ: usize = 256 << 10;

pub(super) struct DataConnection {
    socket: Socket,
    input: BytesMut,
    read_size: usize,
    /// Whether it has ended without TLS's `close_notify`, which many servers leave out.
    pub(super) lacks_close_notify: bool,
    /// The reply that ends the transfer, if the server has sent that with no preliminary one.
    early_reply: Option<Reply>,
}

impl DataConnection {
    /// `reply` is the first one to the command that started the transfer.
    pub(super) fn new(socket: Socket, reply: Reply) -> Self {
        let early_reply = reply.is_success().then_some(reply);
        Self { socket, input: BytesMut::new(), read_size: FIRST_READ, lacks_close_notify: false, early_reply }
    }

    /// The next bytes, or none once the server has closed the connection.
    pub(super) fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Option<Bytes>>> {
        self.input.reserve(self.read_size);
        let count = match ready!(pin!(self.socket.read_buf(&mut self.input)).poll(context)) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.lacks_close_notify = true;
                0
            }
            count => count?,
        };
        if count >= self.read_size {
            self.read_size = LARGEST_READ.min(2 * self.read_size);
        }
        Poll::Ready(Ok((count > 0).then(|| self.input.split().freeze())))
    }

    pub(super) async fn piece(&mut self) -> io::Result<Option<Bytes>> {
        std::future::poll_fn(|context| self.poll_piece(context)).await
    }

    /// Closes a connection that has been read to its end, and returns the transfer's last reply if that has come.
    pub(super) async fn close(mut self) -> Option<Reply> {
        // vsftpd waits for TLS's `close_notify`. Other servers have gone by now, which is no failure.
        let _ = self.socket.shutdown().await;
        self.early_reply
    }

    /// The same while the server may still be sending.
    pub(super) fn abort(self) -> Option<Reply> {
        self.early_reply
    }
}
