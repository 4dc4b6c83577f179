//! A server that speaks nothing but HTTP/2, and sends GOAWAY after a few requests on each connection.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use h2::server::SendResponse;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use crate::{Authority, Reply, Request};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A running HTTP/2 server. Its replies come whole and at once.
pub struct Http2Origin {
    address: SocketAddr,
    state: Arc<Http2State>,
    _runtime: Runtime,
}

struct Http2State {
    acceptor: TlsAcceptor,
    handler: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    requests_per_connection: usize,
    connections: AtomicUsize,
    requests: AtomicUsize,
}

impl Http2Origin {
    /// Starts a server that closes each connection gracefully after `requests_per_connection`.
    pub fn start(
        authority: &Authority,
        requests_per_connection: usize,
        handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let acceptor = authority.server("h2").into();
        let state = Arc::new(Http2State {
            acceptor,
            handler: Box::new(handler),
            requests_per_connection,
            connections: 0.into(),
            requests: 0.into(),
        });
        let server = state.clone();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(stream));
            }
        });
        Self { address, state, _runtime: runtime }
    }

    /// The URL of `target`.
    pub fn url(&self, target: &str) -> String {
        format!("https://{}{target}", self.address)
    }

    /// How many connections have been made.
    pub fn connections(&self) -> usize {
        self.state.connections.load(SeqCst)
    }
}

impl Http2State {
    async fn serve(self: Arc<Self>, stream: TcpStream) -> Result<(), BoxError> {
        stream.set_nodelay(true)?;
        let mut session = h2::server::handshake(self.acceptor.accept(stream).await?).await?;
        let connection = self.connections.fetch_add(1, SeqCst);
        let mut served = 0;
        while let Some((head, respond)) = session.accept().await.transpose()? {
            let request = Request {
                method: head.method().to_string(),
                target: head.uri().path_and_query().map(ToString::to_string).unwrap_or_default(),
                headers: head
                    .headers()
                    .iter()
                    .map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()))
                    .collect(),
                body: Vec::new(),
                host: 0,
                nth: self.requests.fetch_add(1, SeqCst),
                connection,
                active: 1,
                sent: 0,
                at: Instant::now(),
            };
            // A stream that the client has reset is no reason to end the others.
            let _ = send(respond, &(self.handler)(&request));
            served += 1;
            if served == self.requests_per_connection {
                session.graceful_shutdown();
            }
        }
        Ok(())
    }
}

fn send(mut respond: SendResponse<bytes::Bytes>, reply: &Reply) -> Result<(), BoxError> {
    let head =
        http::Response::builder().status(reply.status).header("content-length", reply.range.end - reply.range.start);
    let head = reply.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
    Ok(respond.send_response(head.body(())?, false)?.send_data(reply.body.slice(reply.range.clone()), true)?)
}
