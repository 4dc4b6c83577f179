//! The settings of connections.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

/// Says whether a connection may be opened to an address.
pub type AddressGuard = Arc<dyn Fn(SocketAddr) -> bool + Send + Sync>;

/// How hosts are reached, and which of them are trusted.
#[derive(Clone, Default)]
pub struct ConnectOptions {
    /// The proxy for every request, or with `""` none. Without it, `http_proxy` and its kin decide.
    pub proxy: Option<String>,
    /// PEM files of certificates to trust beside the system's.
    pub ca_files: Vec<PathBuf>,
    /// Whether any certificate is accepted.
    pub insecure: bool,
    /// What to show to servers that ask for a client certificate.
    pub client_cert: Option<ClientCert>,
    /// Whether HTTP/2 is never offered.
    pub http1_only: bool,
    /// Asked about each resolved address. With a guard no proxy is used, since a proxy would resolve the name again.
    pub guard: Option<AddressGuard>,
}

/// The PEM files of a client certificate. They may be the same file.
#[derive(Clone)]
pub struct ClientCert {
    /// The certificate and its chain.
    pub cert: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

/// What a transport may hold beside its requests in flight.
#[derive(Clone, Copy, Debug)]
pub struct ConnectionLimits {
    /// The most unused connections that are kept, over all hosts.
    pub max_idle: usize,
    /// The most DNS look-ups at once.
    pub max_lookups: usize,
}
