//! A server whose replies a test writes byte for byte, for what [`Origin`](crate::Origin) cannot say.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned, version};

use crate::SelfSigned;

/// The server's side of TLS.
#[derive(Default)]
pub struct RawTls {
    /// Whether it speaks TLS 1.2, and not 1.3.
    pub is_version_12: bool,
    /// The client certificate, in PEM form, that it demands.
    pub client: Option<String>,
    /// If it offers HTTP/2: the error code with which it resets every stream (RFC 9113, section 7).
    pub http2_error: Option<u32>,
}

/// A running server. It closes each connection after one reply, and never sends TLS's `close_notify`.
pub struct RawOrigin {
    address: SocketAddr,
    state: Arc<RawState>,
}

struct RawState {
    replies: Vec<Vec<u8>>,
    tls: Option<Arc<ServerConfig>>,
    http2_error: Option<u32>,
    requests: AtomicUsize,
    is_stopped: AtomicBool,
}

fn server_config(identity: &SelfSigned, tls: &RawTls) -> ServerConfig {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let key = provider.key_provider.load_private_key(PrivateKeyDer::try_from(identity.key.clone()).unwrap()).unwrap();
    let certified = CertifiedKey::new(vec![identity.certificate.clone().into()], key);
    let clients = match &tls.client {
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let version = if tls.is_version_12 { &version::TLS12 } else { &version::TLS13 };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[version])
        .unwrap()
        .with_client_cert_verifier(clients)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
    if tls.http2_error.is_some() {
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    }
    config
}

impl RawOrigin {
    /// Sends `replies` in turn, and the last one to all further requests.
    pub fn plain(replies: &[&[u8]]) -> Self {
        Self::start(replies, None, None)
    }

    /// The same over TLS.
    pub fn secured(replies: &[&[u8]], identity: &SelfSigned, tls: &RawTls) -> Self {
        Self::start(replies, Some(Arc::new(server_config(identity, tls))), tls.http2_error)
    }

    fn start(replies: &[&[u8]], tls: Option<Arc<ServerConfig>>, http2_error: Option<u32>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let replies = replies.iter().map(|reply| reply.to_vec()).collect();
        let state = Arc::new(RawState { replies, tls, http2_error, requests: 0.into(), is_stopped: false.into() });
        let server = state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !server.is_stopped.load(SeqCst)) {
                let server = server.clone();
                thread::spawn(move || server.accept(stream));
            }
        });
        Self { address, state }
    }

    /// The URL of `target`.
    pub fn url(&self, target: &str) -> String {
        format!("{}://{}{target}", if self.state.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// How many requests have come over HTTP/1.1.
    pub fn requests(&self) -> usize {
        self.state.requests.load(SeqCst)
    }
}

impl Drop for RawOrigin {
    fn drop(&mut self) {
        self.state.is_stopped.store(true, SeqCst);
        // A connection wakes the listener, which then sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

impl RawState {
    fn accept(&self, mut stream: TcpStream) -> io::Result<()> {
        let Some(config) = &self.tls else { return self.answer(stream) };
        let mut session = ServerConnection::new(config.clone()).map_err(io::Error::other)?;
        if session.complete_io(&mut stream).is_err() {
            // Closing a socket with unread bytes would reset it, and the client might miss the alert.
            return io::copy(&mut stream, &mut io::sink()).map(drop);
        }
        let is_http2 = session.alpn_protocol() == Some(b"h2");
        let secured = StreamOwned::new(session, stream);
        match self.http2_error {
            Some(code) if is_http2 => reset_streams(secured, code),
            _ => self.answer(secured),
        }
    }

    fn answer(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        let head_lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).count();
        if head_lines == 0 {
            return Ok(());
        }
        let nth = self.requests.fetch_add(1, SeqCst).min(self.replies.len() - 1);
        stream.get_mut().write_all(&self.replies[nth])?;
        stream.get_mut().flush()
    }
}

/// Speaks just enough HTTP/2 to reset every stream (RFC 9113, sections 3.4, 4.1 and 6.4).
fn reset_streams(mut stream: impl Read + Write, code: u32) -> io::Result<()> {
    const PREFACE_LENGTH: usize = 24;
    const HEADERS: u8 = 1;
    const RST_STREAM: u8 = 3;
    const SETTINGS: u8 = 4;
    stream.read_exact(&mut [0; PREFACE_LENGTH])?;
    stream.write_all(&[0, 0, 0, SETTINGS, 0, 0, 0, 0, 0])?;
    loop {
        let mut head = [0; 9];
        stream.read_exact(&mut head)?;
        let [high, middle, low, kind, _flags, stream_id @ ..] = head;
        stream.read_exact(&mut vec![0; u32::from_be_bytes([0, high, middle, low]) as usize])?;
        if kind == HEADERS {
            stream.write_all(&[&[0, 0, 4, RST_STREAM, 0][..], &stream_id, &code.to_be_bytes()].concat())?;
            stream.flush()?;
        }
    }
}
