//! A loopback relay that stands for a long way to a server.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant};

use crate::KIB;

/// A connection has this many pieces of up to 64 KiB on their way, as if that were its window.
const PIECES: usize = 16;

/// Passes connections on to a port, with a delay on each round trip and one more for connecting.
pub struct Relay {
    address: SocketAddr,
    is_stopped: Arc<AtomicBool>,
    is_cut: Arc<AtomicBool>,
}

impl Relay {
    /// Starts a relay to `port` on loopback.
    pub fn start(port: u16, round_trip: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay =
            Self { address: listener.local_addr().unwrap(), is_stopped: Arc::default(), is_cut: Arc::default() };
        let is_stopped = relay.is_stopped.clone();
        let is_cut = relay.is_cut.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !is_stopped.load(SeqCst)) {
                let is_cut = is_cut.clone();
                thread::spawn(move || {
                    thread::sleep(round_trip);
                    let server = TcpStream::connect(("127.0.0.1", port))?;
                    pass(client.try_clone()?, server.try_clone()?, round_trip / 2, is_cut.clone())?;
                    pass(server, client, round_trip / 2, is_cut)
                });
            }
        });
        relay
    }

    /// From now on, a connection is closed as soon as anything is sent on it.
    pub fn cut(&self) {
        self.is_cut.store(true, SeqCst);
    }

    /// Ends a [cut](Self::cut).
    pub fn restore(&self) {
        self.is_cut.store(false, SeqCst);
    }

    /// The port to connect to.
    pub fn port(&self) -> u16 {
        self.address.port()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.is_stopped.store(true, SeqCst);
        drop(TcpStream::connect(self.address));
    }
}

fn pass(mut from: TcpStream, mut to: TcpStream, delay: Duration, is_cut: Arc<AtomicBool>) -> std::io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, on_the_way) = sync_channel(PIECES);
    thread::spawn(move || {
        let mut buffer = vec![0; 64 * KIB];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if is_cut.load(SeqCst) || sender.send((Instant::now() + delay, buffer[..count].to_vec())).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        let _ = on_the_way.into_iter().try_for_each(|(due, piece)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&piece)
        });
        to.shutdown(Shutdown::Both)
    });
    Ok(())
}
