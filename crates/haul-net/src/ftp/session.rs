//! A logged-in connection that serves one request after another, and the steps of a transfer on it.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use haul_core::address::{Address, Host};
use haul_core::cause::{Cause, CauseKind};
use haul_core::request::{ReplyKind, RequestError};

use super::control::Command;
use super::data::DataConnection;
use super::login::{LoggedIn, Pipelining};
use super::quirks::{PassiveCommand, Quirks};
use super::reply::{DATA_TLS_REFUSED, FILE_BUSY, NO_DATA_CONNECTION, NOT_LOGGED_IN, Reply};
use crate::access::Login;
use crate::connect::{Dialer, IdlePool, Peer, Socket};
use crate::transport::TransportReply;

/// How long a data port that was asked for ahead is used. Servers wait half a minute or more for its connection.
const PORT_FRESH_FOR: Duration = Duration::from_secs(5);
/// A firewall that knows only `PASV` drops the connections that `EPSV` leads to. This is how long the first has.
/// Chosen, not measured.
const FIRST_EPSV_WAIT: Duration = Duration::from_secs(4);
/// How long a server has to answer after its data connection was closed early. Chosen, not measured.
const ABORT_WAIT: Duration = Duration::from_secs(4);

/// Who a session is logged in as, and where. No login is an anonymous one.
pub(super) type Account = (Host, Option<Login>);
pub(super) type SessionPool = IdlePool<Account, Box<Session>>;

/// What a session belongs to.
pub(super) struct SessionContext {
    pub(super) dialer: Arc<Dialer>,
    pub(super) pool: Weak<SessionPool>,
    pub(super) account: Account,
    /// Any URL on the server, for the name that its certificate must have.
    pub(super) server: Address,
    pub(super) quirks: Arc<Quirks>,
}

/// Dropping a session closes it, as is right in any state but the one between two requests.
pub(super) struct Session {
    pub(super) connection: LoggedIn,
    pub(super) context: SessionContext,
    /// The port for the next data connection, and when the server named it.
    next_port: Option<(u16, Instant)>,
    /// Whether it has served an earlier request.
    is_reused: bool,
}

/// What came of a command that starts a transfer.
pub(super) enum TransferStart {
    Sending(DataConnection),
    Refused(Reply),
}

impl Session {
    pub(super) fn new(connection: LoggedIn, context: SessionContext) -> Box<Self> {
        Box::new(Self { connection, context, next_port: None, is_reused: false })
    }

    /// Keeps the session for another request.
    pub(super) fn release(mut self: Box<Self>) {
        self.is_reused = true;
        if let Some(pool) = self.context.pool.upgrade() {
            pool.keep(self.context.account.clone(), self);
        }
    }

    /// Ends a request that needs no transfer.
    pub(super) fn release_with(self: Box<Self>, kind: ReplyKind) -> TransportReply {
        self.release();
        TransportReply::without_body(kind)
    }

    /// Makes a failure before a transfer cost no attempt if it may only mean that the server has closed an idle session.
    pub(super) fn excuse(&self, error: RequestError) -> RequestError {
        let is_closed = matches!(error.cause.kind(), CauseKind::Broken | CauseKind::Busy);
        RequestError { unprocessed: self.is_reused && is_closed, ..error }
    }

    /// The error for a refusal that may only mean that the server has forgotten the login or the TLS session.
    pub(super) fn lapse(&self, reply: &Reply) -> Option<RequestError> {
        let is_about_tls = matches!(reply.code, DATA_TLS_REFUSED | NO_DATA_CONNECTION | FILE_BUSY);
        let may_have_lapsed = reply.code == NOT_LOGGED_IN || (is_about_tls && self.connection.tls.is_some());
        (self.is_reused && may_have_lapsed).then(|| RequestError { unprocessed: true, ..reply.refusal().into() })
    }

    /// The command that asks for the next request's data port, if sending it with others costs no round trip.
    pub(super) fn next_port_command(&self) -> Option<Command> {
        let command = self.context.quirks.passive_command.get()?;
        (self.connection.pipelining != Pipelining::Never).then(|| Command::new(command.verb()))
    }

    /// Takes the answer to a [`next_port_command`](Self::next_port_command), and ignores any other.
    pub(super) fn note_next_port(&mut self, replies: &[Reply]) {
        self.next_port = replies.iter().find_map(Reply::data_port).map(|port| (port, Instant::now()));
    }

    /// Opens a data connection, and asks `meanwhile` during its handshake.
    pub(super) async fn connect_data(&mut self, meanwhile: Vec<Command>) -> Result<(Socket, Vec<Reply>), RequestError> {
        let known = self.context.quirks.passive_command.get().copied();
        let mut command = known.unwrap_or(PassiveCommand::Epsv);
        let port = match self.next_port.take() {
            Some((port, named)) if named.elapsed() < PORT_FRESH_FOR => Ok(port),
            _ => self.ask_for_port(command).await?,
        };

        let peer = self.connection.peer.clone();
        let connecting = async {
            let port = port?;
            let connecting = connect(&self.context.dialer, &peer, port);
            if known.is_some() {
                return connecting.await;
            }
            let silent = |_| Err(no_data_connection(port, &"it does not answer"));
            tokio::time::timeout(FIRST_EPSV_WAIT, connecting).await.unwrap_or_else(silent)
        };
        let (mut socket, replies) = tokio::join!(connecting, self.connection.ask_all(meanwhile));
        let replies = replies.map_err(|error| self.excuse(error))?;

        let may_need_pasv = |cause: &Cause| !matches!(cause.kind(), CauseKind::Barred | CauseKind::Busy);
        if command == PassiveCommand::Epsv
            && socket.as_ref().is_err_and(may_need_pasv)
            && let Ok(port) = self.ask_for_port(PassiveCommand::Pasv).await?
        {
            command = PassiveCommand::Pasv;
            socket = connect(&self.context.dialer, &peer, port).await;
        }
        let socket = socket?;
        self.context.quirks.passive_command.get_or_init(|| command);
        Ok((socket, replies))
    }

    /// The outer error ends the session, and the inner one is the server's refusal.
    async fn ask_for_port(&mut self, command: PassiveCommand) -> Result<Result<u16, Cause>, RequestError> {
        let reply = self.connection.control.ask(Command::new(command.verb())).await;
        let reply = reply.map_err(|error| self.excuse(error))?;
        if let Some(error) = self.lapse(&reply) {
            return Err(error);
        }
        let kind = match reply.code {
            // The server has run out of ports or sockets.
            NO_DATA_CONNECTION => CauseKind::Busy,
            _ if reply.is_final_refusal() => CauseKind::Denied,
            _ => reply.refusal().kind(),
        };
        Ok(reply.data_port().ok_or_else(|| Cause::new(kind, format!("the server offers no passive mode: {reply}"))))
    }

    /// Sends `commands`, of which the first starts a transfer on `socket`.
    pub(super) async fn start_transfer(
        &mut self,
        socket: Socket,
        commands: &[Command],
    ) -> Result<TransferStart, RequestError> {
        let control = &mut self.connection.control;
        control.send(commands).await?;
        let reply = control.reply_after(|_| false).await?;
        if !reply.is_preliminary() && !reply.is_success() {
            return self.lapse(&reply).map_or(Ok(TransferStart::Refused(reply)), Err);
        }
        // A handshake spends a ticket of TLS 1.3, and only one that is completed brings a new one. So it waits until
        // the server has agreed to send.
        let socket = match self.connection.tls.clone() {
            Some(config) => self.context.dialer.start_tls(&self.context.server, socket, config).await?,
            None => socket,
        };
        Ok(TransferStart::Sending(DataConnection::new(socket, reply)))
    }

    /// Ends a transfer whose data connection the server has closed, and returns the reply that says how it went.
    pub(super) async fn end_transfer(&mut self, data: DataConnection) -> Result<Reply, RequestError> {
        match data.close().await {
            Some(reply) => Ok(reply),
            None => self.connection.control.reply_after(Reply::is_preliminary).await,
        }
    }

    /// Stops a transfer by closing its data connection, since servers differ widely in what they make of `ABOR`.
    /// Returns the transfer's last reply. Without that the session is of no more use.
    pub(super) async fn abort_transfer(&mut self, data: DataConnection) -> Option<Reply> {
        if let Some(reply) = data.abort() {
            return Some(reply);
        }
        tokio::time::timeout(ABORT_WAIT, self.connection.control.reply_after(Reply::is_preliminary)).await.ok()?.ok()
    }

    /// Goes back to the folder that paths start from, and keeps the session if that works.
    pub(super) async fn release_at_home(mut self: Box<Self>) {
        let Some(home) = &self.connection.home else { return };
        let commands = self.next_port_command().into_iter().chain([Command::with("CWD", home.clone())]).collect();
        if let Ok(replies) = self.connection.ask_all(commands).await
            && replies.last().is_some_and(Reply::is_success)
        {
            self.note_next_port(&replies);
            self.release();
        }
    }

    /// Logs out, and waits until the server no longer counts the connection.
    pub(super) async fn quit(mut self: Box<Self>) {
        let control = &mut self.connection.control;
        let leave = async {
            control.ask(Command::new("QUIT")).await?;
            // This fails as the server closes the connection.
            control.answer().await
        };
        let _ = tokio::time::timeout(ABORT_WAIT, leave).await;
    }
}

async fn connect(dialer: &Dialer, peer: &Peer, port: u16) -> Result<Socket, Cause> {
    dialer.connect_to_peer(peer, port).await.map_err(|cause| match cause.kind() {
        CauseKind::Unreachable => no_data_connection(port, &cause),
        _ => cause,
    })
}

fn no_data_connection(port: u16, why: &dyn std::fmt::Display) -> Cause {
    Cause::new(CauseKind::Unreachable, format!("the data connection to port {port} fails, as behind a firewall: {why}"))
}
