//! A request for a file: its version, its bytes, and the proof that they are all of one version.
//!
//! A fetch takes a range for done when its last byte has come. So the last piece is held back until the server has
//! said that the transfer is complete, and has given the same version as before it.

use std::io;
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use bytes::Bytes;
use haul_core::cause::{Cause, CauseKind};
use haul_core::request::{BodySpan, ContentHead, FetchRequest, ReplyKind, RequestError};
use haul_core::text::grouped;
use haul_core::version::Version;

use super::control::Command;
use super::data::DataConnection;
use super::login::Pipelining;
use super::reply::Reply;
use super::session::{Session, TransferStart};
use crate::error::broken;
use crate::remote_file::{check_unchanged, has_become_shorter, is_a_folder};
use crate::transport::{BoxFuture, ReplyBody, TransportReply};

/// Up to this size, the commands that follow a transfer may be sent with it. A server answers them once it has written
/// the file to its socket, which for a larger file would save little. Chosen, not measured.
const SMALL_FILE: u64 = 256 << 10;

/// Asks for the file at `path`, which is relative to the login's folder unless it starts with a slash.
pub(super) async fn open(
    mut session: Box<Session>,
    request: &FetchRequest,
    path: &[u8],
) -> Result<TransportReply, RequestError> {
    if request.address.is_folder() {
        return Ok(session.release_with(ReplyKind::Refused(is_a_folder().into())));
    }
    let (socket, version) = if let Some(saved) = &request.saved_version {
        let replies = session.connection.ask_all(version_commands(path)).await;
        let version = version_in(&replies.map_err(|error| session.excuse(error))?);
        // A redirect may lead to another file than it did last time.
        if saved.is_current(&Version { file: request.address.file_name().map(str::to_owned), ..version.clone() }) {
            return Ok(session.release_with(ReplyKind::NotModified));
        }
        (session.connect_data(Vec::new()).await?.0, version)
    } else {
        let (socket, replies) = session.connect_data(version_commands(path)).await?;
        (socket, version_in(&replies))
    };

    let mut span = BodySpan::Whole;
    if let (Some(range), Some(length)) = (request.range, version.length) {
        if range.start > 0 && range.start >= length {
            let cause = has_become_shorter();
            return Ok(session.release_with(ReplyKind::RangeUnsatisfiable { cause, empty_file: None }));
        }
        if length > 0 && (range.start == 0 || restart_at(&mut session, range.start).await?) {
            span = BodySpan::Range(range.start..range.end.map_or(length, |end| end.min(length)));
        }
    }
    let head = ContentHead { version, span, ..ContentHead::default() };

    let mut transfer = Transfer::new(session, request, path, &head);
    let mut commands = vec![Command::on_path("RETR", path)];
    commands.extend(transfer.take_early_commands());
    let data = match transfer.session.start_transfer(socket, &commands).await? {
        TransferStart::Sending(data) => data,
        TransferStart::Refused(reply) => return Err(transfer.refused(&reply, &head).await),
    };
    // A server refuses a data connection's TLS only after it has agreed to send. And an empty file has no piece to hold
    // back. So the head waits for the first piece.
    let mut body = Box::new(FileBody { first_piece: None, state: BodyState::Reading(Box::new(transfer), data) });
    match std::future::poll_fn(|context| body.poll_piece(context)).await {
        Err(error) if error.unprocessed || head.version.length == Some(0) => return Err(error),
        first_piece => body.first_piece = Some(first_piece),
    }
    Ok(TransportReply { head: ReplyKind::Content(head).into(), body })
}

fn version_commands(path: &[u8]) -> Vec<Command> {
    vec![Command::on_path("SIZE", path), Command::on_path("MDTM", path)]
}

/// The version in the answers to [`version_commands`]. A server may refuse either, and still send the file.
fn version_in(replies: &[Reply]) -> Version {
    Version::of_file(replies[0].size(), replies[1].date(), SystemTime::now())
}

/// Has the next command's transfer start at `offset`, and returns whether the server can do that.
async fn restart_at(session: &mut Session, offset: u64) -> Result<bool, RequestError> {
    let reply = session.connection.control.ask(Command::with("REST", offset.to_string())).await?;
    if !reply.is_intermediate() && !reply.is_final_refusal() {
        return Err(reply.refusal().into());
    }
    Ok(reply.is_intermediate())
}

/// One `RETR`, and what it is to bring.
struct Transfer {
    session: Box<Session>,
    path: Vec<u8>,
    /// The file's version before the transfer.
    version: Version,
    /// How many bytes are wanted, if the length is known.
    wanted: Option<u64>,
    /// Whether those are the file's last.
    is_to_the_end: bool,
    received: u64,
    /// Whether the session's next request is likely to need a data connection. In an update few do.
    expects_another: bool,
    /// Whether the [closing commands](Self::closing_commands) were sent with `RETR`.
    has_asked_early: bool,
}

impl Transfer {
    fn new(session: Box<Session>, request: &FetchRequest, path: &[u8], head: &ContentHead) -> Self {
        let length = head.version.length;
        let (wanted, is_to_the_end) = match &head.span {
            BodySpan::Range(range) => (Some(range.end - range.start), Some(range.end) == length),
            _ => (length, true),
        };
        Self {
            session,
            path: path.to_vec(),
            version: head.version.clone(),
            wanted,
            is_to_the_end,
            received: 0,
            expects_another: request.saved_version.is_none(),
            has_asked_early: false,
        }
    }

    /// What is asked after the transfer: the next data port, and the file's version again. The port comes first, since a
    /// firewall looks for it at the start of a packet.
    fn closing_commands(&self) -> Vec<Command> {
        let port_command = self.session.next_port_command().filter(|_| self.expects_another);
        port_command.into_iter().chain(version_commands(&self.path)).collect()
    }

    /// The closing commands, if they may be sent with `RETR`. That saves a small file one round trip.
    fn take_early_commands(&mut self) -> Vec<Command> {
        let is_small = self.version.length.is_some_and(|length| length <= SMALL_FILE);
        self.has_asked_early = is_small && self.session.connection.pipelining == Pipelining::BehindTransfers;
        if self.has_asked_early { self.closing_commands() } else { Vec::new() }
    }

    /// Asks the closing commands, and returns the file's version.
    async fn version_after(&mut self) -> Result<Version, RequestError> {
        let commands = self.closing_commands();
        let replies = if self.has_asked_early {
            self.session.connection.answers(commands.len()).await?
        } else {
            self.session.connection.ask_all(commands).await?
        };
        self.session.note_next_port(&replies);
        Ok(version_in(&replies[replies.len() - 2..]))
    }

    /// Why the server has refused `RETR` with `reply`. It has one code for missing files, forbidden ones and folders.
    async fn refused(mut self, reply: &Reply, head: &ContentHead) -> RequestError {
        let cause = reply.refusal();
        // The server may keep the offset of `REST` for the next file (RFC 3659, section 5.3), so the session ends here.
        if !head.is_from_start() || (self.has_asked_early && self.version_after().await.is_err()) {
            return cause.into();
        }
        if !matches!(cause.kind(), CauseKind::NotFound | CauseKind::Denied) {
            self.session.release();
            return cause.into();
        }
        let Ok(entered) = self.session.connection.control.ask(Command::on_path("CWD", &self.path)).await else {
            return cause.into();
        };
        if entered.is_success() {
            self.session.release_at_home().await;
            return is_a_folder().into();
        }
        self.session.release();
        if self.version.length.is_some() {
            Cause::new(CauseKind::Denied, reply.to_string()).into()
        } else {
            cause.into()
        }
    }

    /// Keeps the session, and fails if the file is no longer the version that it was before the transfer.
    async fn check_version(mut self) -> Result<(), RequestError> {
        // Some servers hang up after a file, or remove it. Neither shows a change.
        let Ok(after) = self.version_after().await else { return Ok(()) };
        self.session.release();
        Ok(check_unchanged(&self.version, &after)?)
    }

    /// Ends a transfer of which no more is wanted.
    async fn stop(mut self, data: DataConnection) -> Result<(), RequestError> {
        match self.session.abort_transfer(data).await {
            Some(_) => self.check_version().await,
            None => Ok(()),
        }
    }

    /// Ends a transfer whose data connection has given `read`: the last wanted bytes, its end, or an error.
    async fn end(mut self, mut data: DataConnection, mut read: io::Result<Option<Bytes>>) -> NextPiece {
        let mut last_piece = None;
        if let (Ok(Some(piece)), Some(wanted)) = (&mut read, self.wanted) {
            last_piece = Some(piece.split_to((wanted - self.received) as usize));
            self.received = wanted;
            if !self.is_to_the_end {
                return self.stop(data).await.map(|()| last_piece);
            }
            if piece.is_empty() {
                read = data.piece().await;
            }
        }
        match read {
            Ok(None) => self.complete(data).await.map(|()| last_piece),
            Ok(Some(_)) => {
                self.stop(data).await?;
                Err(Cause::new(CauseKind::BadReply, "the server sends more bytes than it says").into())
            }
            Err(error) => match self.session.abort_transfer(data).await {
                Some(reply) if !reply.is_success() => Err(self.failed(&reply)),
                _ => Err(broken(&error)),
            },
        }
    }

    /// Ends a transfer whose data connection the server has closed.
    async fn complete(mut self, data: DataConnection) -> Result<(), RequestError> {
        let lacks_close_notify = data.lacks_close_notify;
        let reply = self.session.end_transfer(data).await?;
        if !reply.is_success() {
            return Err(self.failed(&reply));
        }
        let Self { wanted, received, .. } = self;
        self.check_version().await?;
        match wanted {
            Some(wanted) if received < wanted => {
                let message = format!("the server sent {} of {} bytes", grouped(received), grouped(wanted));
                Err(Cause::new(CauseKind::Broken, message).into())
            }
            None if lacks_close_notify => Err(RequestError::unconfirmed_end()),
            _ => Ok(()),
        }
    }

    fn failed(&self, reply: &Reply) -> RequestError {
        let lapse = self.session.lapse(reply).filter(|_| self.received == 0);
        lapse.unwrap_or_else(|| Cause::new(CauseKind::ServerFault, format!("the transfer failed: {reply}")).into())
    }
}

/// A piece of the file, none at its end, or why there is no more.
type NextPiece = Result<Option<Bytes>, RequestError>;

enum BodyState {
    Reading(Box<Transfer>, DataConnection),
    Ending(BoxFuture<'static, NextPiece>),
    Ended,
}

struct FileBody {
    first_piece: Option<NextPiece>,
    state: BodyState,
}

impl FileBody {
    /// Ends the body, and returns its transfer if that is still running.
    fn take_transfer(&mut self) -> Option<(Box<Transfer>, DataConnection)> {
        match std::mem::replace(&mut self.state, BodyState::Ended) {
            BodyState::Reading(transfer, data) => Some((transfer, data)),
            _ => None,
        }
    }
}

impl ReplyBody for FileBody {
    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<NextPiece> {
        if let Some(piece) = self.first_piece.take() {
            return Poll::Ready(piece);
        }
        if let BodyState::Reading(transfer, data) = &mut self.state {
            let read = ready!(data.poll_piece(context));
            if let Ok(Some(piece)) = &read
                && transfer.wanted.is_none_or(|wanted| transfer.received + (piece.len() as u64) < wanted)
            {
                transfer.received += piece.len() as u64;
                return Poll::Ready(Ok(Some(piece.clone())));
            }
            if let Some((transfer, data)) = self.take_transfer() {
                self.state = BodyState::Ending(Box::pin(transfer.end(data, read)));
            }
        }
        let BodyState::Ending(ending) = &mut self.state else { return Poll::Ready(Ok(None)) };
        let last_piece = ready!(ending.as_mut().poll(context));
        self.state = BodyState::Ended;
        Poll::Ready(last_piece)
    }

    fn cut_short(&mut self) -> BoxFuture<'static, Result<(), RequestError>> {
        let running = self.take_transfer();
        Box::pin(async move {
            let Some((transfer, data)) = running else { return Ok(()) };
            transfer.stop(data).await
        })
    }

    fn discard(mut self: Box<Self>) -> BoxFuture<'static, ()> {
        let stopping = self.cut_short();
        // Stopping keeps the login. Whether the unwanted file has changed does not matter.
        Box::pin(async move { drop(stopping.await) })
    }
}
