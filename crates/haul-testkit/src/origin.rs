//! An HTTP/1.1 server on loopback whose every reply a test decides.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::{Authority, KIB, Reply, Request};

/// Room for all of haul's connections at once, so that none is dropped and retried.
const BACKLOG: i32 = 1024;
/// Bounds the memory that a reply of any length takes.
const LARGEST_WRITE: usize = 256 * KIB;
/// A reply at a set rate is written in small and frequent pieces, so that it looks like a steady stream.
const PACED_WRITES_A_SECOND: usize = 50;
const LARGEST_PACED_WRITE: usize = 64 * KIB;

type Handler = Box<dyn Fn(&Request) -> Reply + Send + Sync>;

/// An [`Origin`] that has not started.
#[must_use]
pub struct OriginBuilder {
    handler: Handler,
    hosts: usize,
    ip: IpAddr,
    tls: Option<Arc<ServerConfig>>,
}

/// A running server. Each of its hosts is a port of its own.
pub struct Origin {
    state: Arc<OriginState>,
    addresses: Vec<SocketAddr>,
}

struct OriginState {
    handler: Handler,
    tls: Option<Arc<ServerConfig>>,
    log: Mutex<Vec<(Request, u16)>>,
    requests: AtomicUsize,
    connections: AtomicUsize,
    sent: AtomicUsize,
    active: Vec<AtomicUsize>,
    is_stopped: AtomicBool,
}

impl OriginBuilder {
    /// Listens as this many hosts.
    pub fn hosts(self, hosts: usize) -> Self {
        Self { hosts, ..self }
    }

    /// Listens on `::1`.
    pub fn on_ipv6(self) -> Self {
        Self { ip: Ipv6Addr::LOCALHOST.into(), ..self }
    }

    /// Speaks TLS.
    pub fn secured_by(self, authority: &Authority) -> Self {
        Self { tls: Some(authority.server("http/1.1")), ..self }
    }

    /// Starts listening.
    pub fn start(self) -> Origin {
        let state = Arc::new(OriginState {
            handler: self.handler,
            tls: self.tls,
            log: Mutex::default(),
            requests: 0.into(),
            connections: 0.into(),
            sent: 0.into(),
            active: (0..self.hosts).map(|_| 0.into()).collect(),
            is_stopped: false.into(),
        });
        let listen = |host| {
            let listener = TcpListener::bind((self.ip, 0)).unwrap();
            let state = state.clone();
            rustix::net::listen(&listener, BACKLOG).unwrap();
            let address = listener.local_addr().unwrap();
            thread::spawn(move || {
                for stream in listener.incoming().flatten().take_while(|_| !state.is_stopped.load(SeqCst)) {
                    let state = state.clone();
                    thread::spawn(move || state.accept(stream, host));
                }
            });
            address
        };
        Origin { addresses: (0..self.hosts).map(listen).collect(), state }
    }
}

impl Origin {
    /// An origin that answers as `handler` says.
    pub fn answering(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> OriginBuilder {
        OriginBuilder { handler: Box::new(handler), hosts: 1, ip: Ipv4Addr::LOCALHOST.into(), tls: None }
    }

    /// A good server with one file at every path.
    pub fn serving(bytes: &[u8]) -> OriginBuilder {
        let bytes = Bytes::copy_from_slice(bytes);
        Self::answering(move |request| Reply::file(request, bytes.clone()))
    }

    /// The URL of `target` at the first host.
    pub fn url(&self, target: &str) -> String {
        self.url_at(0, target)
    }

    /// The URL of `target` at one of the hosts.
    pub fn url_at(&self, host: usize, target: &str) -> String {
        format!("{}://{}{target}", if self.state.tls.is_some() { "https" } else { "http" }, self.addresses[host])
    }

    /// The port of the first host.
    pub fn port(&self) -> u16 {
        self.addresses[0].port()
    }

    /// The requests so far.
    pub fn log(&self) -> Vec<Request> {
        self.state.log.lock().iter().map(|entry| entry.0.clone()).collect()
    }

    /// How many requests there have been.
    pub fn requests(&self) -> usize {
        self.state.requests.load(SeqCst)
    }

    /// How many replies had this status.
    pub fn count(&self, status: u16) -> usize {
        self.state.log.lock().iter().filter(|entry| entry.1 == status).count()
    }

    /// The bytes of bodies sent so far.
    pub fn sent(&self) -> usize {
        self.state.sent.load(SeqCst)
    }

    /// The most requests that one host has had at once.
    pub fn peak(&self) -> usize {
        self.state.log.lock().iter().map(|entry| entry.0.active).max().unwrap_or_default()
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        self.state.is_stopped.store(true, SeqCst);
        // A connection wakes each listener, which then sees the flag.
        for address in &self.addresses {
            let _ = TcpStream::connect(address);
        }
    }
}

/// A request's place among the active ones. It is given up before the last bytes leave, since the client may send its
/// next request as soon as it has them.
struct ActiveRequest<'a>(&'a AtomicUsize);

impl Drop for ActiveRequest<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl OriginState {
    fn accept(&self, stream: TcpStream, host: usize) -> io::Result<()> {
        stream.set_nodelay(true)?;
        match &self.tls {
            Some(config) => self.serve(
                StreamOwned::new(ServerConnection::new(config.clone()).map_err(io::Error::other)?, stream),
                host,
            ),
            None => self.serve(stream, host),
        }
    }

    fn serve(&self, stream: impl Read + Write, host: usize) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        let connection = self.connections.fetch_add(1, SeqCst);
        loop {
            let head: Vec<String> =
                stream.by_ref().lines().map_while(|line| line.ok().filter(|line| !line.is_empty())).collect();
            let [method, target, _] = head.iter().take(1).flat_map(|line| line.split(' ')).collect::<Vec<_>>()[..]
            else {
                return Ok(());
            };
            let headers = head[1..].iter().filter_map(|line| line.split_once(':'));
            let mut request = Request {
                method: method.into(),
                target: target.into(),
                headers: headers.map(|(name, value)| (name.to_ascii_lowercase(), value.trim().into())).collect(),
                body: Vec::new(),
                host,
                nth: self.requests.fetch_add(1, SeqCst),
                connection,
                active: self.active[host].fetch_add(1, SeqCst) + 1,
                sent: self.sent.load(SeqCst),
                at: Instant::now(),
            };
            let active = ActiveRequest(&self.active[host]);
            request.body =
                vec![0; request.header("content-length").and_then(|length| length.parse().ok()).unwrap_or_default()];
            stream.read_exact(&mut request.body)?;
            let reply = (self.handler)(&request);
            self.log.lock().push((request, reply.status));
            self.send(&mut stream, &reply, active)?;
        }
    }

    fn send(
        &self,
        stream: &mut BufReader<impl Read + Write>,
        reply: &Reply,
        active: ActiveRequest<'_>,
    ) -> io::Result<()> {
        thread::sleep(reply.delay);
        let length = reply.range.end - reply.range.start;
        let framing =
            if reply.is_chunked { "Transfer-Encoding: chunked".into() } else { format!("Content-Length: {length}") };
        let headers: String = reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut out = format!("HTTP/1.1 {} Test\r\n{headers}{framing}\r\n\r\n", reply.status).into_bytes();
        let allowed = [reply.cut_after, reply.hang_after]
            .into_iter()
            .flatten()
            .fold(length, |most, limit| most.min(limit as u64));
        let step = reply.rate.map_or(LARGEST_WRITE, |rate| (rate / PACED_WRITES_A_SECOND).clamp(1, LARGEST_PACED_WRITE))
            as u64;
        let began = Instant::now();
        let mut active = Some(active);
        let mut done = 0;
        loop {
            let piece = reply.body.slice(reply.range.start + done..reply.range.start + allowed.min(done + step));
            done += piece.len() as u64;
            if reply.is_chunked && !piece.is_empty() {
                out.extend([format!("{:x}\r\n", piece.len()).as_bytes(), &piece, b"\r\n"].concat());
            } else {
                out.extend_from_slice(&piece);
            }
            if reply.is_chunked && done == length {
                out.extend(b"0\r\n\r\n");
            }
            if let Some(rate) = reply.rate {
                thread::sleep(Duration::from_secs_f64(done as f64 / rate as f64).saturating_sub(began.elapsed()));
            }
            if done == length {
                drop(active.take());
            }
            self.sent.fetch_add(piece.len(), SeqCst);
            stream.get_mut().write_all(&out).and_then(|()| stream.get_mut().flush())?;
            out.clear();
            if done == length {
                return Ok(());
            }
            if done == allowed {
                // A client that has given up closes the connection, which ends this read.
                if reply.hang_after.is_some() {
                    let _ = stream.fill_buf();
                }
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
        }
    }
}
