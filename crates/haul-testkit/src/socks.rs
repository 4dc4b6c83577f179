//! A SOCKS5 proxy (RFC 1928) that connects to this machine alone.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

const VERSION: u8 = 5;
const NO_LOGIN: u8 = 0;
const BY_IPV4: u8 = 1;
const BY_NAME: u8 = 3;
const SUCCEEDED: [u8; 10] = [VERSION, 0, 0, BY_IPV4, 0, 0, 0, 0, 0, 0];

/// A proxy on loopback, for which every name stands for 127.0.0.1.
pub struct Socks {
    address: SocketAddr,
    connections: Arc<AtomicUsize>,
    _runtime: Runtime,
}

impl Socks {
    /// Listens until it is dropped.
    pub fn start() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let connections = Arc::new(AtomicUsize::new(0));
        let counted = connections.clone();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                counted.fetch_add(1, SeqCst);
                tokio::spawn(relay(client));
            }
        });
        Self { address, connections, _runtime: runtime }
    }

    /// Its URL, with which it looks names up itself.
    pub fn url(&self) -> String {
        format!("socks5h://{}", self.address)
    }

    /// How many connections it has been asked for.
    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }
}

/// Reads past a length and that many bytes.
async fn skip_counted(client: &mut TcpStream) -> io::Result<()> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await.map(drop)
}

async fn relay(mut client: TcpStream) -> io::Result<()> {
    assert_eq!(client.read_u8().await?, VERSION);
    skip_counted(&mut client).await?;
    client.write_all(&[VERSION, NO_LOGIN]).await?;

    let [_version, _command, _reserved, address_type] = client.read_u32().await?.to_be_bytes();
    let ip = if address_type == BY_NAME {
        skip_counted(&mut client).await?;
        Ipv4Addr::LOCALHOST
    } else {
        assert_eq!(address_type, BY_IPV4);
        Ipv4Addr::from(client.read_u32().await?)
    };
    assert!(ip.is_loopback());
    let mut server = TcpStream::connect((ip, client.read_u16().await?)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    client.write_all(&SUCCEEDED).await?;
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}
