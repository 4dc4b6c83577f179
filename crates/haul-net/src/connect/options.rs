//! The settings of connections.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

/// Says whether a connection may be opened to an address.
pub type AddressGuard = Arc<dyn Fn(SocketAddr) -> bool + Send + Sync>;

/// How hosts are reached, and which of them are trusted.
#[derive(Clone, Default)]
pub struct ConnectOptions {
    /// The proxy for every request, or with `""` none. Without it, `http_proxy` and its kin decide.
    pub proxy: Option<String>,
    /// The hosts that are reached without a proxy, in place of those that `no_proxy` names.
    pub no_proxy: Option<String>,
    /// PEM files of certificates to trust beside the system's.
    pub ca_files: Vec<PathBuf>,
    /// Whether any certificate is accepted.
    pub insecure: bool,
    /// What to show to servers that ask for a client certificate.
    pub client_cert: Option<ClientCert>,
    /// The files for SFTP's logins and host keys.
    pub ssh: SshOptions,
    /// Whether HTTP/2 is never offered.
    pub http1_only: bool,
    /// Whether `ftp://` must be encrypted, with `AUTH TLS`.
    pub ftp_tls: bool,
    /// How buckets are read.
    pub s3: S3Options,
    /// Addresses that take the place of look-ups. Of several for one host and port, the last counts.
    pub fixed_addresses: Vec<FixedAddresses>,
    /// The only version of IP to connect with.
    pub ip_version: Option<IpVersion>,
    /// The name of a network interface, or a local address, that connections start from.
    pub interface: Option<String>,
    /// Asked about each resolved address. With a guard no proxy is used, since a proxy would resolve the name again.
    pub guard: Option<AddressGuard>,
}

impl ConnectOptions {
    /// Whether a URL may be fetched with this machine's own SSH keys, agent and AWS settings. A guard means that the
    /// URLs are other people's, so with one it may not.
    pub fn lends_credentials(&self) -> bool {
        self.guard.is_none()
    }
}

/// Where a host is, whatever DNS says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FixedAddresses {
    /// The host as a URL has it, or `*` for every host that has no entry of its own.
    pub host: String,
    /// The port for which this holds.
    pub port: u16,
    /// The addresses, best first.
    pub addresses: Vec<IpAddr>,
}

/// How `s3://` URLs are fetched.
#[derive(Clone, Default)]
pub struct S3Options {
    /// Whether requests go unsigned even if there are credentials.
    pub no_sign_request: bool,
    /// The variables to read in place of the process's.
    pub variables: Option<HashMap<String, String>>,
}

/// A version of IP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IpVersion {
    /// IPv4.
    V4,
    /// IPv6.
    V6,
}

impl IpVersion {
    pub(super) fn of(address: IpAddr) -> Self {
        if address.to_canonical().is_ipv4() { Self::V4 } else { Self::V6 }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        }
    }
}

/// The PEM files of a client certificate. They may be the same file.
#[derive(Clone)]
pub struct ClientCert {
    /// The certificate and its chain.
    pub cert: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

/// Files that take the place of those in `~/.ssh`.
#[derive(Clone, Default)]
pub struct SshOptions {
    /// Private keys, which are tried before an agent's.
    pub keys: Vec<PathBuf>,
    /// The user's `known_hosts`. The system's counts beside it.
    pub known_hosts: Option<PathBuf>,
}

/// What a transport may hold beside its requests in flight.
#[derive(Clone, Copy, Debug)]
pub struct ConnectionLimits {
    /// The most unused connections that are kept, over all hosts.
    pub max_idle: usize,
    /// The most DNS look-ups at once.
    pub max_lookups: usize,
    /// How many more may go on after they have hung.
    pub max_hung_lookups: usize,
}
