//! Opens a control connection and logs in.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use haul_core::address::{Address, Scheme};
use haul_core::cause::{Cause, CauseKind};
use haul_core::request::RequestError;
use rustls::ClientConfig;
use rustls::client::ClientSessionMemoryCache;

use super::control::{Command, Control};
use super::quirks::Quirks;
use super::reply::{NEEDS_PASSWORD, Reply};
use crate::access::Login;
use crate::connect::{Dialer, Peer, ServerConnection, SocketClaim};

/// RFC 1635. The password is by custom a mail address, and this one is nobody's (RFC 2606).
const ANONYMOUS_USER: &str = "anonymous";
const ANONYMOUS_PASSWORD: &str = "haul@example.com";
/// rustls's cache keeps nothing if it is made much smaller.
const TLS_SESSIONS: usize = 32;
/// A server that has answered the first of several commands has lost the others if it is silent for this long. Chosen,
/// not measured.
const PIPELINED_REPLY_WAIT: Duration = Duration::from_secs(2);

/// Whether, and from when, a connection is encrypted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encryption {
    None,
    /// From `AUTH TLS` on (RFC 4217).
    Explicit,
    /// From its first byte.
    Implicit,
}

impl Encryption {
    pub(super) fn of(address: &Address, requires_tls: bool) -> Self {
        match address.scheme() {
            Scheme::Ftps => Self::Implicit,
            _ if requires_tls => Self::Explicit,
            _ => Self::None,
        }
    }
}

/// How far a server lets commands run ahead of their replies. RFC 959 has a client wait for each reply, but RFC 1123,
/// section 4.1.2.10, has servers expect several commands in one read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pipelining {
    Never,
    BetweenTransfers,
    /// It reads the next command only when a transfer is over. Other servers would abort the transfer for an `EPSV`.
    BehindTransfers,
}

/// A control connection that is ready for transfers, and what its data connections need.
pub(super) struct LoggedIn {
    pub(super) control: Control,
    pub(super) peer: Peer,
    /// With this connection's TLS sessions alone. Servers know a data connection by its resuming one of them.
    pub(super) tls: Option<Arc<ClientConfig>>,
    /// The folder that paths start from, if the server says which it is.
    pub(super) home: Option<Vec<u8>>,
    pub(super) pipelining: Pipelining,
    _claim: SocketClaim,
}

pub(super) async fn log_in(
    dialer: &Dialer,
    address: &Address,
    encryption: Encryption,
    login: Option<&Login>,
    quirks: &Quirks,
) -> Result<LoggedIn, RequestError> {
    let [user, password] = login_commands(login)?;
    let tls = match encryption {
        Encryption::None => None,
        _ => Some(dialer.tls_config(Arc::new(ClientSessionMemoryCache::new(TLS_SESSIONS)))?),
    };
    let ServerConnection { socket, peer, claim } = dialer.connect_to_server(address).await?;
    let mut control = Control::new(socket, address.host().clone());
    if encryption != Encryption::Implicit {
        await_greeting(&mut control).await?;
    }
    if encryption == Encryption::Explicit {
        ask_for_tls(&mut control).await?;
    }
    if let Some(config) = &tls {
        control = control.start_tls(|socket| dialer.start_tls(address, socket, config.clone())).await?;
    }
    if encryption == Encryption::Implicit {
        await_greeting(&mut control).await?;
    }

    let mut reply = control.ask(user).await?;
    if reply.code == NEEDS_PASSWORD {
        reply = control.ask(password).await?;
    }
    if !reply.is_success() {
        let what = if login.is_some() { "the login" } else { "an anonymous login" };
        return Err(turned_away(what, &reply));
    }

    let mut connection = LoggedIn { control, peer, tls, home: None, pipelining: Pipelining::Never, _claim: claim };
    connection.set_up(encryption, quirks).await?;
    Ok(connection)
}

fn login_commands(login: Option<&Login>) -> Result<[Command; 2], Cause> {
    let user = login.map_or(ANONYMOUS_USER, |login| &login.user);
    let default_password = if user == ANONYMOUS_USER { ANONYMOUS_PASSWORD } else { "" };
    let password = login.and_then(|login| login.password.as_deref()).unwrap_or(default_password);
    let commands = [Command::with("USER", user), Command::with("PASS", password)];
    if commands.iter().any(Command::breaks_line) {
        return Err(Cause::new(CauseKind::Login, "FTP cannot send a user or password that has a line break"));
    }
    Ok(commands)
}

async fn await_greeting(control: &mut Control) -> Result<(), RequestError> {
    let greeting = control.answer().await?;
    if greeting.is_success() { Ok(()) } else { Err(turned_away("the connection", &greeting)) }
}

async fn ask_for_tls(control: &mut Control) -> Result<(), RequestError> {
    let reply = control.ask(Command::new("AUTH TLS")).await?;
    if reply.is_final_refusal() {
        return Err(no_tls("does not offer TLS", &reply));
    }
    if reply.is_success() { Ok(()) } else { Err(turned_away("TLS", &reply)) }
}

/// Like a bad certificate, this holds for all of the server's files.
fn no_tls(what: &str, reply: &Reply) -> RequestError {
    Cause::new(CauseKind::Certificate, format!("the server {what}: {reply}")).into()
}

fn turned_away(what: &str, reply: &Reply) -> RequestError {
    let is_lasting = reply.is_final_refusal() || reply.is_intermediate();
    let kind = if is_lasting && !reply.says_server_is_full() { CauseKind::Login } else { CauseKind::Busy };
    Cause::new(kind, format!("the server refuses {what}: {reply}")).into()
}

impl LoggedIn {
    /// Sends what every connection needs before its first transfer, and learns from that how commands may be sent.
    async fn set_up(&mut self, encryption: Encryption, quirks: &Quirks) -> Result<(), RequestError> {
        // IIS spells names in the system's code page unless it is asked for UTF-8. Other servers ignore or refuse that.
        let mut commands = Vec::from(["TYPE I", "OPTS UTF8 ON", "PWD"].map(Command::new));
        if encryption != Encryption::None {
            commands.extend(["PBSZ 0", "PROT P"].map(Command::new));
        }
        let replies = if quirks.loses_pipelined_commands.load(Relaxed) {
            self.ask_all(commands).await?
        } else {
            self.try_pipelining(commands, quirks).await?
        };
        let [binary, _utf8, folder, protection @ ..] = &replies[..] else { unreachable!("each command has a reply") };
        // In any other type a server changes line ends.
        if !binary.is_success() {
            return Err(turned_away("binary transfers", binary));
        }
        if let [_buffer_size, private] = protection {
            // With implicit TLS, data connections are encrypted unasked, and older servers lack the command.
            let is_implied = encryption == Encryption::Implicit && private.is_unknown_command();
            if !private.is_success() && !is_implied {
                return Err(no_tls("does not encrypt its data connections", private));
            }
        }
        self.home = folder.path();
        Ok(())
    }

    /// Asks `commands` in one write, to see whether all are answered.
    async fn try_pipelining(
        &mut self,
        mut commands: Vec<Command>,
        quirks: &Quirks,
    ) -> Result<Vec<Reply>, RequestError> {
        // vsftpd's greeting is often replaced, but its status always names it.
        commands.push(Command::new("STAT"));
        self.control.send(&commands).await?;
        let mut replies = vec![self.control.answer().await?];
        while replies.len() < commands.len() {
            let Ok(Ok(reply)) = tokio::time::timeout(PIPELINED_REPLY_WAIT, self.control.answer()).await else {
                quirks.loses_pipelined_commands.store(true, Relaxed);
                let cause = Cause::new(CauseKind::Broken, "the server takes only one command at a time");
                return Err(RequestError { unprocessed: true, ..cause.into() });
            };
            replies.push(reply);
        }
        let is_vsftpd = replies.pop().is_some_and(|status| status.says_any(&["vsftpd"]));
        self.pipelining = if is_vsftpd { Pipelining::BehindTransfers } else { Pipelining::BetweenTransfers };
        Ok(replies)
    }

    /// Asks commands that start no transfer, in one round trip if the server allows that.
    pub(super) async fn ask_all(&mut self, commands: Vec<Command>) -> Result<Vec<Reply>, RequestError> {
        if self.pipelining != Pipelining::Never {
            self.control.send(&commands).await?;
            return self.answers(commands.len()).await;
        }
        let mut replies = Vec::new();
        for command in commands {
            replies.push(self.control.ask(command).await?);
        }
        Ok(replies)
    }

    /// The answers to the oldest `count` unanswered commands.
    pub(super) async fn answers(&mut self, count: usize) -> Result<Vec<Reply>, RequestError> {
        let mut replies = Vec::new();
        for _ in 0..count {
            replies.push(self.control.answer().await?);
        }
        Ok(replies)
    }
}
