//! Chunked replies that call themselves HTTP/1.0.
//!
//! That version has no chunks, so hyper refuses such a reply. Old proxies and hand-written servers send them all the
//! same, and curl reads them.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::connect::Socket;

const OLD_VERSION: &[u8] = b"HTTP/1.0";
const NEW_VERSION: &[u8] = b"HTTP/1.1";
const TRANSFER_ENCODING: &[u8] = b"transfer-encoding:";

/// A socket that relabels such a reply as HTTP/1.1. It looks only at its first read, since these servers send the head
/// in one piece and close the connection after the body.
pub(super) struct RelabellingSocket {
    socket: Socket,
    has_read: bool,
}

impl RelabellingSocket {
    pub(super) fn new(socket: Socket) -> Self {
        Self { socket, has_read: false }
    }
}

fn relabel(reply: &mut [u8]) {
    if !reply.starts_with(OLD_VERSION) {
        return;
    }
    let mut head = reply.split(|&byte| byte == b'\n').take_while(|line| !line.trim_ascii().is_empty());
    if head.any(|line| line.to_ascii_lowercase().starts_with(TRANSFER_ENCODING)) {
        reply[..NEW_VERSION.len()].copy_from_slice(NEW_VERSION);
    }
}

impl AsyncRead for RelabellingSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        if !self.has_read {
            self.has_read = true;
            relabel(&mut buffer.filled_mut()[start..]);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for RelabellingSocket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
