//! One SSH connection that is logged in and has an SFTP channel. Many files can be read over it at once.

use std::sync::Arc;

use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use parking_lot::Mutex;
use russh::client::Msg;
use russh::{ChannelMsg, ChannelWriteHalf};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;

use super::channel::{Channel, Reply, connection_closed};
use super::keys::LocalSetup;
use super::login::log_in;
use super::packet::{Limits, Request};
use super::read_ahead::ReadAhead;
use super::ssh::{SocketGuard, Ssh, SshError, handshake};
use crate::access::Login;
use crate::connect::{Dialer, SocketClaim};

/// Every server must serve a read of this size (draft-ietf-secsh-filexfer-02, section 3).
pub(super) const SMALL_READ: u64 = 32 << 10;
/// The largest power of two that OpenSSH serves. Two such reads fill one of the engine's buffers.
const LARGE_READ: u64 = 128 << 10;
/// As many as a host gets requests by default, so that one login serves them all.
const MOST_OPEN_FILES: u64 = 32;
const MOST_PACKETS_IN_ONE_WRITE: usize = 256;

pub(super) struct Connection {
    pub(super) channel: Arc<Channel>,
    pub(super) read_ahead: Mutex<ReadAhead>,
    pub(super) largest_read: u64,
    pub(super) most_open_files: usize,
    /// Dropping it ends the task that sends the channel's packets.
    _sender: JoinSet<()>,
    _socket: SocketGuard,
    _claim: SocketClaim,
}

impl Connection {
    pub(super) async fn open(
        dialer: &Dialer,
        setup: &Arc<LocalSetup>,
        address: &Address,
        login: &Login,
    ) -> Result<Self, Cause> {
        let known = setup.known_host(address).await?;
        let dialed = dialer.connect_to_server(address).await?;
        let (channel, packets) = Channel::new();
        let (mut ssh, socket) = handshake(dialed.socket, known, channel.clone()).await?;
        log_in(&mut ssh, &channel, login, setup).await?;

        // The version is awaited before the server can send anything.
        let version = channel.send(Request::Init);
        let writer = start_subsystem(&mut ssh).await.map_err(|cause| channel.end_cause().unwrap_or(cause))?;
        let mut sender = JoinSet::new();
        sender.spawn(send_packets(ssh, writer, packets));
        let limits = match version.await? {
            Reply::Version { has_limits: true } => match channel.send(Request::Limits).await? {
                Reply::Limits(limits) => limits,
                _ => Limits::default(),
            },
            Reply::Version { has_limits: false } => Limits::default(),
            other => return Err(other.into_cause()),
        };
        tracing::debug!(host = address.host().as_str(), "opened an SFTP connection");
        Ok(Self {
            channel,
            read_ahead: Mutex::new(ReadAhead::new()),
            largest_read: limits.read_length.unwrap_or(SMALL_READ).clamp(SMALL_READ, LARGE_READ),
            most_open_files: limits.open_handles.unwrap_or(MOST_OPEN_FILES).min(MOST_OPEN_FILES) as usize,
            _sender: sender,
            _socket: socket,
            _claim: dialed.claim,
        })
    }
}

async fn start_subsystem(ssh: &mut Ssh) -> Result<ChannelWriteHalf<Msg>, Cause> {
    let no_sftp = || Cause::new(CauseKind::Login, "the server takes the login, but offers it no SFTP");
    let to_cause = |error| match error {
        russh::Error::ChannelOpenFailure(_) => no_sftp(),
        error => SshError::from(error).0,
    };
    // The reader is dropped at the end, so that russh queues no copy of the data that its handler gets.
    let (mut reader, writer) = ssh.channel_open_session().await.map_err(to_cause)?.split();
    writer.request_subsystem(true, "sftp").await.map_err(to_cause)?;
    loop {
        match reader.wait().await {
            Some(ChannelMsg::Success) => return Ok(writer),
            Some(ChannelMsg::Failure) => return Err(no_sftp()),
            Some(_) => {}
            None => return Err(connection_closed()),
        }
    }
}

/// Sends the packets that are ready in one write. russh ends the connection when `_ssh` is dropped.
async fn send_packets(_ssh: Ssh, writer: ChannelWriteHalf<Msg>, mut packets: UnboundedReceiver<Vec<u8>>) {
    let mut ready = Vec::new();
    while packets.recv_many(&mut ready, MOST_PACKETS_IN_ONE_WRITE).await > 0 {
        if writer.data_bytes(ready.concat()).await.is_err() {
            return;
        }
        ready.clear();
    }
}
