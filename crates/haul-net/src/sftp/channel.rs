//! Matches the replies on one SFTP channel with their requests, of which any number may be in flight.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use haul_core::cause::{Cause, CauseKind};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::packet::{self, Framer, Request, VERSION_ID};

pub(super) type Reply = packet::Reply<Handle>;

pub(super) struct Channel {
    outbox: mpsc::UnboundedSender<Vec<u8>>,
    state: Mutex<State>,
}

struct State {
    next_id: u32,
    waiting: HashMap<u32, Waiter>,
    /// When the server last sent anything, or else when the wait for it began.
    heard_at: Instant,
    /// Why the channel has ended.
    end: Option<Cause>,
}

struct Waiter {
    sender: oneshot::Sender<Result<Reply, Cause>>,
    longest_reply: usize,
}

/// The reply to a request that has been sent. It is an error if the channel ends first.
pub(super) struct PendingReply(oneshot::Receiver<Result<Reply, Cause>>);

/// An open file or folder on the server. Dropping it closes that, also if nobody waits for it any more when it comes.
pub(super) struct Handle {
    pub(super) bytes: Bytes,
    channel: Arc<Channel>,
}

pub(super) fn connection_closed() -> Cause {
    Cause::new(CauseKind::Broken, "the server closed the SSH connection")
}

impl Channel {
    /// A channel, and the packets that it wants sent.
    pub(super) fn new() -> (Arc<Self>, mpsc::UnboundedReceiver<Vec<u8>>) {
        let (outbox, packets) = mpsc::unbounded_channel();
        let state = State { next_id: VERSION_ID, waiting: HashMap::new(), heard_at: Instant::now(), end: None };
        (Arc::new(Self { outbox, state: Mutex::new(state) }), packets)
    }

    /// Sends a request now, whether or not its reply is awaited. The first must be [`Request::Init`].
    pub(super) fn send(&self, request: Request<'_>) -> PendingReply {
        let (sender, receiver) = oneshot::channel();
        let mut state = self.state.lock();
        if let Some(cause) = &state.end {
            let _ = sender.send(Err(cause.clone()));
            return PendingReply(receiver);
        }
        if state.waiting.is_empty() {
            state.heard_at = Instant::now();
        }
        let id = self.enqueue(&mut state, request);
        state.waiting.insert(id, Waiter { sender, longest_reply: request.longest_reply() });
        PendingReply(receiver)
    }

    fn enqueue(&self, state: &mut State, request: Request<'_>) -> u32 {
        let id = state.next_id;
        state.next_id = id.wrapping_add(1);
        // If nothing takes packets any more, the channel is about to be ended.
        let _ = self.outbox.send(request.encode(id));
        id
    }

    /// Hands out the replies that `data` completes.
    pub(super) fn receive(self: &Arc<Self>, framer: &mut Framer, mut data: &[u8]) -> Result<(), Cause> {
        self.state.lock().heard_at = Instant::now();
        while let Some(packet) = framer.next(&mut data)? {
            let length = packet.len();
            let (id, reply) = packet::decode(packet, |bytes| Handle { bytes, channel: self.clone() })
                .ok_or_else(|| Cause::new(CauseKind::BadReply, "the server sends a malformed SFTP packet"))?;
            // The lock must be free again before a handle is dropped.
            let waiter = self.state.lock().waiting.remove(&id);
            let Some(waiter) = waiter else { continue };
            let too_long = || Cause::new(CauseKind::BadReply, "the server sends more bytes than it was asked for");
            let _ = waiter.sender.send(if length > waiter.longest_reply { Err(too_long()) } else { Ok(reply) });
        }
        Ok(())
    }

    /// Fails every request, now and later. The first cause that is given counts.
    pub(super) fn end(&self, cause: Cause) {
        let mut state = self.state.lock();
        let cause = state.end.get_or_insert(cause).clone();
        for (_, waiter) in state.waiting.drain() {
            let _ = waiter.sender.send(Err(cause.clone()));
        }
    }

    pub(super) fn end_cause(&self) -> Option<Cause> {
        self.state.lock().end.clone()
    }

    /// How long the server has been silent, if it owes a reply.
    pub(super) fn silence(&self) -> Option<Duration> {
        let state = self.state.lock();
        (!state.waiting.is_empty()).then(|| state.heard_at.elapsed())
    }
}

impl Future for PendingReply {
    type Output = Result<Reply, Cause>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|reply| reply.unwrap_or_else(|_| Err(connection_closed())))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.channel.enqueue(&mut self.channel.state.lock(), Request::Close { handle: &self.bytes });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_that_nobody_waits_for_is_closed() {
        let (channel, mut packets) = Channel::new();
        drop(channel.send(Request::Open { path: b"f" }));
        packets.try_recv().unwrap();
        channel.receive(&mut Framer::default(), b"\0\0\0\x0a\x66\0\0\0\0\0\0\0\x01h").unwrap();
        assert_eq!(packets.try_recv().unwrap(), Request::Close { handle: b"h" }.encode(1));
        assert_eq!(channel.silence(), None);
    }

    #[tokio::test]
    async fn a_reply_far_longer_than_its_read_is_not_kept() {
        let (channel, _packets) = Channel::new();
        let pending = channel.send(Request::Read { handle: b"h", offset: 0, length: 1 });
        // A packet of 64 KiB, with one byte of data and then padding.
        let mut packet = b"\0\x01\0\0\x67\0\0\0\0\0\0\0\x01d".to_vec();
        packet.resize(size_of::<u32>() + (64 << 10), 0);
        channel.receive(&mut Framer::default(), &packet).unwrap();
        assert!(pending.await.is_err_and(|cause| cause.kind() == CauseKind::BadReply));
    }
}
