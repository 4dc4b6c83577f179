//! Opens connections for any protocol: DNS, the address guard, proxies and TLS.

mod budget;
mod dial;
mod dns;
mod fixed_hosts;
mod idle;
mod interface;
mod no_proxy;
mod options;
mod proxy;
mod socket;
mod tls;
mod trust;

pub(crate) use budget::{SocketBudget, SocketClaim};
pub(crate) use dial::{Dialer, Peer, ServerConnection};
pub(crate) use idle::{IDLE_TIMEOUT, IdlePool};
pub use options::{
    AddressGuard, ClientCert, ConnectOptions, ConnectionLimits, FixedAddresses, IpVersion, S3Options, SshOptions,
};
pub(crate) use proxy::login_refused as proxy_login_refused;
pub(crate) use socket::{AlpnOffer, Dialed, ForwardProxy, HttpVersion, Socket};
