//! A loopback relay that stands for a long way to an FTP server, for its data connections too.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::KIB;

/// A connection has this many pieces on their way in each direction, as if that were its window.
const PIECES: usize = 64;
const PIECE: usize = 16 * KIB;
/// A relay's data port is closed if nobody connects to it within this time.
const DATA_PORT_WAIT: Duration = Duration::from_secs(30);

/// Passes unencrypted FTP on to a port. As with TCP's handshake, a server hears of a connection one and a half round
/// trips after the client has begun it, and nothing that the client sends comes sooner.
pub struct FtpRelay {
    port: u16,
    _runtime: Runtime,
}

/// What a server sends on a connection.
#[derive(Clone, Copy)]
enum Traffic {
    Replies,
    Bytes,
}

impl FtpRelay {
    /// Starts a relay to `port` on loopback.
    pub fn start(port: u16, round_trip: Duration) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let own_port = listener.local_addr().unwrap().port();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                spawn_relay(client, port, round_trip, Traffic::Replies);
            }
        });
        Self { port: own_port, _runtime: runtime }
    }

    /// The URL of `path`, which starts with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("ftp://127.0.0.1:{}{path}", self.port)
    }
}

/// One direction of a connection: pieces, and when each arrives. Its end takes as long to arrive as they do.
struct Link {
    sender: mpsc::Sender<(Instant, Vec<u8>)>,
    delay: Duration,
    /// Nothing leaves before this time.
    open_from: Instant,
}

impl Link {
    fn new(delay: Duration, open_from: Instant) -> (Self, mpsc::Receiver<(Instant, Vec<u8>)>) {
        let (sender, receiver) = mpsc::channel(PIECES);
        (Self { sender, delay, open_from }, receiver)
    }

    async fn send(&self, piece: Vec<u8>) -> io::Result<()> {
        let due = Instant::now().max(self.open_from) + self.delay;
        self.sender.send((due, piece)).await.map_err(io::Error::other)
    }

    async fn pass_bytes(self, mut from: OwnedReadHalf) -> io::Result<()> {
        let mut buffer = vec![0; PIECE];
        while let Ok(count @ 1..) = from.read(&mut buffer).await {
            self.send(buffer[..count].to_vec()).await?;
        }
        self.send(Vec::new()).await
    }

    /// Passes replies on, with a port of the relay's in place of each data port.
    async fn pass_replies(self, from: OwnedReadHalf) -> io::Result<()> {
        let mut lines = BufReader::new(from).lines();
        while let Ok(Some(mut line)) = lines.next_line().await {
            let numbers = Vec::from_iter(line.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<u16>));
            match numbers[..] {
                [229, port] => line = format!("229 Passive (|||{}|)", open_data_port(port, 2 * self.delay).await?),
                [227, _, _, _, _, high, low] => {
                    let [high, low] = open_data_port(high << 8 | low, 2 * self.delay).await?.to_be_bytes();
                    line = format!("227 Passive (127,0,0,1,{high},{low})");
                }
                _ => {}
            }
            self.send(format!("{line}\r\n").into()).await?;
        }
        self.send(Vec::new()).await
    }
}

async fn open_data_port(port: u16, round_trip: Duration) -> io::Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let own_port = listener.local_addr()?.port();
    tokio::spawn(async move {
        if let Ok(Ok((client, _))) = tokio::time::timeout(DATA_PORT_WAIT, listener.accept()).await {
            spawn_relay(client, port, round_trip, Traffic::Bytes);
        }
    });
    Ok(own_port)
}

fn spawn_relay(client: TcpStream, port: u16, round_trip: Duration, traffic: Traffic) {
    let connected = Instant::now() + round_trip;
    let (up, to_server) = Link::new(round_trip / 2, connected);
    let (down, to_client) = Link::new(round_trip / 2, connected);
    let (from_client, client) = client.into_split();
    tokio::spawn(up.pass_bytes(from_client));
    tokio::spawn(deliver(to_client, client));
    tokio::spawn(async move {
        sleep_until(connected + round_trip / 2).await;
        let (from_server, server) = TcpStream::connect(("127.0.0.1", port)).await?.into_split();
        tokio::spawn(deliver(to_server, server));
        match traffic {
            Traffic::Replies => down.pass_replies(from_server).await,
            Traffic::Bytes => down.pass_bytes(from_server).await,
        }
    });
}

async fn deliver(mut pieces: mpsc::Receiver<(Instant, Vec<u8>)>, mut to: OwnedWriteHalf) -> io::Result<()> {
    to.as_ref().set_nodelay(true)?;
    while let Some((due, piece)) = pieces.recv().await {
        sleep_until(due).await;
        to.write_all(&piece).await?;
    }
    Ok(())
}
