//! The SSH handshake: the algorithms on offer, the check of the host's key, and what is done with the server's messages.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use haul_core::cause::{Cause, CauseKind};
use russh::client::{self, DisconnectReason, Session};
use russh::keys::PublicKeyOrCertificate;
use russh::{ChannelId, Disconnect, Preferred, SshId, cipher, kex};
use tokio::io::{AsyncRead, AsyncWrite, BufReader, ReadBuf};
use tokio::sync::oneshot;

use super::channel::{Channel, connection_closed};
use super::known_hosts::KnownHost;
use super::packet::{Framer, server_words};
use super::read_ahead::LARGEST_WINDOW;
use crate::connect::Socket;

/// AES-GCM comes first, since processors have instructions for it and it needs no separate MAC.
const CIPHERS: &[cipher::Name] = &[
    cipher::AES_128_GCM,
    cipher::AES_256_GCM,
    cipher::CHACHA20_POLY1305,
    cipher::AES_128_CTR,
    cipher::AES_192_CTR,
    cipher::AES_256_CTR,
];
/// Beside russh's own choice. OpenSSH offers them too, and servers in FIPS mode may have no others.
const MORE_KEY_EXCHANGES: &[kex::Name] =
    &[kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521, kex::DH_G16_SHA512];
/// SSH's own flow control must never be the limit, and russh refills its window only when half is used.
const CHANNEL_WINDOW: u32 = 4 * LARGEST_WINDOW as u32;
/// The most that russh takes.
const LARGEST_PACKET: u32 = 65_535;
/// Unbuffered, russh makes two system calls for each packet.
const READ_BUFFER: usize = 128 << 10;

pub(super) type Ssh = client::Handle<Handler>;

/// Dropping it closes the socket. russh runs a connection in a task of its own, which would wait for a silent server for
/// ever.
pub(super) struct SocketGuard {
    _dropped: oneshot::Sender<()>,
}

/// Agrees on keys with a server whose host key is known. What it sends from then on goes to `channel`.
pub(super) async fn handshake(
    socket: Socket,
    known: KnownHost,
    channel: Arc<Channel>,
) -> Result<(Ssh, SocketGuard), Cause> {
    let (sender, guard) = oneshot::channel();
    let socket = BufReader::with_capacity(READ_BUFFER, GuardedSocket { socket, guard: Some(guard) });
    let config = Arc::new(config(&known));
    match client::connect_stream(config, socket, Handler { known, channel, framer: Framer::default() }).await {
        Ok(ssh) => Ok((ssh, SocketGuard { _dropped: sender })),
        // This is how sshd turns away connections beyond its `MaxStartups`.
        Err(SshError(cause)) if cause.kind() == CauseKind::Broken => {
            Err(Cause::new(CauseKind::Busy, "the server closed the connection during SSH's handshake"))
        }
        Err(SshError(cause)) => Err(cause),
    }
}

fn config(known: &KnownHost) -> client::Config {
    let host_keys = known.in_order_of_trust(&Preferred::DEFAULT.key);
    let mut config = client::Config::default();
    config.client_id = SshId::Standard(concat!("SSH-2.0-haul_", env!("CARGO_PKG_VERSION")).into());
    config.window_size = CHANNEL_WINDOW;
    config.maximum_packet_size = LARGEST_PACKET;
    config.preferred.cipher = CIPHERS.into();
    config.preferred.kex.to_mut().extend(MORE_KEY_EXCHANGES);
    if known.has_authority() {
        config.preferred.host_key_certificates = host_keys.clone().into();
    }
    config.preferred.key = host_keys.into();
    config
}

#[derive(Debug)]
pub(super) struct SshError(pub(super) Cause);

impl From<russh::Error> for SshError {
    fn from(error: russh::Error) -> Self {
        use russh::Error;
        Self(match error {
            Error::IO(_) | Error::Disconnect | Error::HUP | Error::SendError | Error::RecvError => connection_closed(),
            Error::Version => Cause::new(CauseKind::BadReply, "the server does not speak SSH 2"),
            Error::NoCommonAlgo { theirs, .. } => {
                let offer = server_words(theirs.join(", ").as_bytes());
                Cause::new(
                    CauseKind::BadReply,
                    format!("the server offers only SSH algorithms that haul lacks: {offer}"),
                )
            }
            error => Cause::new(CauseKind::BadReply, format!("SSH: {}", server_words(error.to_string().as_bytes()))),
        })
    }
}

/// A connection has one channel, so all of its data is SFTP.
pub(super) struct Handler {
    known: KnownHost,
    channel: Arc<Channel>,
    framer: Framer,
}

impl client::Handler for Handler {
    type Error = SshError;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, SshError> {
        self.known.check(key).map_err(SshError)?;
        Ok(true)
    }

    async fn data(&mut self, _: ChannelId, data: &[u8], _: &mut Session) -> Result<(), SshError> {
        self.channel.receive(&mut self.framer, data).map_err(SshError)
    }

    async fn channel_close(&mut self, _: ChannelId, _: &mut Session) -> Result<(), SshError> {
        self.channel.end(Cause::new(CauseKind::Broken, "the server ended the SFTP session"));
        Ok(())
    }

    async fn disconnected(&mut self, reason: DisconnectReason<SshError>) -> Result<(), SshError> {
        self.channel.end(match reason {
            DisconnectReason::ReceivedDisconnect(notice) => {
                let is_busy = matches!(notice.reason_code, Disconnect::TooManyConnections);
                let kind = if is_busy { CauseKind::Busy } else { CauseKind::Broken };
                Cause::new(kind, format!("{}: {}", connection_closed(), server_words(notice.message.as_bytes())))
            }
            DisconnectReason::Error(SshError(cause)) => cause,
        });
        Ok(())
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        self.channel.end(connection_closed());
    }
}

struct GuardedSocket {
    socket: Socket,
    /// None once the guard has been dropped.
    guard: Option<oneshot::Receiver<()>>,
}

impl GuardedSocket {
    fn check_guard(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        self.guard.take_if(|guard| Pin::new(guard).poll(context).is_ready());
        if self.guard.is_some() { Ok(()) } else { Err(io::ErrorKind::ConnectionAborted.into()) }
    }
}

impl AsyncRead for GuardedSocket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.check_guard(context)?;
        Pin::new(&mut self.socket).poll_read(context, into)
    }
}

impl AsyncWrite for GuardedSocket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.check_guard(context)?;
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.check_guard(context)?;
        Pin::new(&mut self.socket).poll_flush(context)
    }

    /// Dropping the socket closes it. An error here would keep russh from telling why the connection ended.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
