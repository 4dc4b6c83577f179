//! Opens a connection to a URL's host, through any proxy, and with TLS where the URL asks for it.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryFutureExt};
use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use rustls::ClientConfig;
use rustls::client::ClientSessionStore;
use tokio::net::TcpStream;
use tokio_socks::TargetAddr;
use url::Host;

use super::budget::{SocketBudget, SocketClaim};
use super::dns::Resolver;
use super::fixed_hosts::FixedHosts;
use super::interface::Interface;
use super::options::{AddressGuard, ConnectOptions, ConnectionLimits, IpVersion};
use super::proxy::{Proxies, Proxy};
use super::socket::{AlpnOffer, Dialed, ForwardProxy, Socket};
use super::tls::{self, Tls};
use crate::error::{SettingError, root_cause};

/// How long one address has before the next is tried beside it (RFC 8305, section 5).
const HEAD_START: Duration = Duration::from_millis(250);
/// The engine's budget of open files allows a request this many sockets while it connects.
const MAX_ATTEMPTS_AT_ONCE: usize = 2;
/// RFC 1928, section 3.
const SOCKS_PORT: u16 = 1080;

pub(crate) struct Dialer {
    resolver: Resolver,
    fixed_hosts: FixedHosts,
    ip_version: Option<IpVersion>,
    interface: Interface,
    tls: Tls,
    proxies: Proxies,
    guard: Option<AddressGuard>,
    budget: SocketBudget,
}

/// A new connection to an FTP or SSH server, on which nothing has been said.
pub(crate) struct ServerConnection {
    pub(crate) socket: Socket,
    pub(crate) peer: Peer,
    /// To be kept for as long as the socket.
    pub(crate) claim: SocketClaim,
}

/// The machine that a connection has reached, of the several that its name may stand for, and the way there.
#[derive(Clone)]
pub(crate) struct Peer {
    /// A name only if the proxy looks it up.
    host: Host,
    proxy: Option<Proxy>,
}

fn host_of(ip: IpAddr) -> Host {
    match ip {
        IpAddr::V4(ip) => Host::Ipv4(ip),
        IpAddr::V6(ip) => Host::Ipv6(ip),
    }
}

impl Dialer {
    /// Reads the certificate files and the proxy variables.
    pub(crate) fn new(options: &ConnectOptions, limits: ConnectionLimits) -> Result<Self, SettingError> {
        let proxies = if options.guard.is_some() {
            Proxies::default()
        } else {
            Proxies::new(options.proxy.as_deref()).map_err(SettingError)?.except(options.no_proxy.as_deref())
        };
        let interface = Interface::new(options.interface.as_deref())?;
        if let (Some(wanted), Some(local)) = (options.ip_version, interface.ip_version())
            && wanted != local
        {
            return Err(SettingError(format!("an {} address cannot connect over {}", local.name(), wanted.name())));
        }
        Ok(Self {
            resolver: Resolver::new(limits),
            fixed_hosts: FixedHosts::new(&options.fixed_addresses)?,
            ip_version: options.ip_version,
            interface,
            tls: Tls::new(options)?,
            proxies,
            guard: options.guard.clone(),
            budget: SocketBudget::new(limits.max_idle),
        })
    }

    pub(crate) fn budget(&self) -> &SocketBudget {
        &self.budget
    }

    pub(crate) fn queued_lookups(&self) -> usize {
        self.resolver.queued_lookups()
    }

    /// Connects to a URL's host and port, without TLS. An HTTP proxy is asked for a tunnel.
    pub(crate) async fn connect_to_server(&self, address: &Address) -> Result<ServerConnection, Cause> {
        let claim = self.budget.claim();
        let port = address.port();
        let Some(proxy) = self.proxies.of(address)? else {
            let (socket, ip) = self.connect(&address.server(), port).await?;
            return Ok(ServerConnection { socket, peer: Peer { host: host_of(ip), proxy: None }, claim });
        };
        let host = self.host_for_proxy(proxy, &address.server(), port).await?;
        let socket = self.connect_through(proxy, &host, port).await?;
        Ok(ServerConnection { socket, peer: Peer { host, proxy: Some(proxy.clone()) }, claim })
    }

    /// Connects to another port of a machine that has been reached before.
    pub(crate) async fn connect_to_peer(&self, peer: &Peer, port: u16) -> Result<Socket, Cause> {
        let ip = match (&peer.proxy, &peer.host) {
            (Some(proxy), host) => return self.connect_through(proxy, host, port).await,
            (None, &Host::Ipv4(ip)) => ip.into(),
            (None, &Host::Ipv6(ip)) => ip.into(),
            (None, Host::Domain(_)) => unreachable!("a peer without a proxy is an address"),
        };
        let (socket, _) = self.connect_to_any(&peer.host, vec![ip], port).await?;
        Ok(socket)
    }

    /// The settings of TLS for a protocol other than HTTP, which resume only the sessions in `sessions`.
    pub(crate) fn tls_config(&self, sessions: Arc<dyn ClientSessionStore>) -> Result<Arc<ClientConfig>, Cause> {
        self.tls.config_with_sessions(sessions)
    }

    /// Starts TLS on a connection to the host of `address`.
    pub(crate) async fn start_tls(
        &self,
        address: &Address,
        socket: Socket,
        config: Arc<ClientConfig>,
    ) -> Result<Socket, Cause> {
        let stream = tls::connect(&address.server(), socket, config, "ftp://, with --ftp-tls").await?;
        Ok(Box::new(stream))
    }

    /// Opens a connection for HTTP.
    pub(crate) async fn dial(&self, address: &Address, offer: AlpnOffer) -> Result<Dialed, Cause> {
        let host = address.server();
        let port = address.port();
        let mut forward_proxy = None;
        let socket = match self.proxies.of(address)? {
            None => self.connect(&host, port).await?.0,
            Some(proxy) if proxy.is_socks() || address.is_encrypted() => {
                let target = self.host_for_proxy(proxy, &host, port).await?;
                self.connect_through(proxy, &target, port).await?
            }
            Some(proxy) => {
                forward_proxy = Some(ForwardProxy { authorization: proxy.authorization() });
                self.connect_to_proxy(proxy).await?
            }
        };
        if address.is_encrypted() {
            return self.tls.handshake(&host, socket, offer).await;
        }
        Ok(Dialed { socket, version: None, forward_proxy })
    }

    async fn connect_through(&self, proxy: &Proxy, host: &Host, port: u16) -> Result<Socket, Cause> {
        let socket = self.connect_to_proxy(proxy).await?;
        if !proxy.is_socks() {
            return proxy.tunnel(socket, &format!("{host}:{port}")).await;
        }
        let target = match host {
            Host::Domain(name) => TargetAddr::Domain(name.as_str().into(), port),
            &Host::Ipv4(ip) => TargetAddr::Ip((ip, port).into()),
            &Host::Ipv6(ip) => TargetAddr::Ip((ip, port).into()),
        };
        proxy.socks(socket, target).await
    }

    /// The name or address to ask a proxy for.
    async fn host_for_proxy(&self, proxy: &Proxy, host: &Host<&str>, port: u16) -> Result<Host, Cause> {
        let is_looked_up_by_proxy = proxy.url.scheme() == "socks5h" && matches!(host, Host::Domain(_));
        if is_looked_up_by_proxy || !proxy.is_socks() {
            return Ok(host.to_owned());
        }
        // IPv4 comes first, since only one address can be tried.
        match self.addresses(host, port, self.ip_version).await?.into_iter().min_by_key(IpAddr::is_ipv6) {
            Some(ip) => Ok(host_of(ip)),
            None => Err(Cause::new(CauseKind::Unreachable, "the name has no address")),
        }
    }

    async fn connect_to_proxy(&self, proxy: &Proxy) -> Result<Socket, Cause> {
        let host = proxy.url.host().unwrap_or(Host::Domain(""));
        let port = proxy.url.port_or_known_default().unwrap_or(SOCKS_PORT);
        let name_the_proxy = |cause: Cause| Cause::new(cause.kind(), format!("the proxy {host}:{port}: {cause}"));
        let (socket, _) = self.connect(&host, port).await.map_err(name_the_proxy)?;
        if proxy.url.scheme() != "https" {
            return Ok(socket);
        }
        let dialed = self.tls.handshake(&host, socket, AlpnOffer::Http1).await.map_err(name_the_proxy)?;
        Ok(dialed.socket)
    }

    /// The addresses to try for a host, of the given version alone if there is one.
    async fn addresses(&self, host: &Host<&str>, port: u16, version: Option<IpVersion>) -> Result<Vec<IpAddr>, Cause> {
        let mut addresses = match self.fixed_hosts.get(host, port) {
            Some(fixed) => {
                tracing::debug!(%host, port, addresses = ?fixed, "using the given addresses in place of a look-up");
                fixed.to_vec()
            }
            None => self.resolve(host).await?,
        };
        let Some(version) = version else { return Ok(addresses) };
        addresses.retain(|&address| IpVersion::of(address) == version);
        if addresses.is_empty() {
            return Err(Cause::new(CauseKind::Unreachable, format!("{host} has no {} address", version.name())));
        }
        Ok(addresses)
    }

    async fn resolve(&self, host: &Host<&str>) -> Result<Vec<IpAddr>, Cause> {
        match *host {
            Host::Ipv4(ip) => Ok(vec![ip.into()]),
            Host::Ipv6(ip) => Ok(vec![ip.into()]),
            Host::Domain(name) => match self.resolver.resolve(name).await {
                Ok(addresses) => Ok(interleave_families(&addresses)),
                Err(why) => Err(Cause::new(CauseKind::Unreachable, format!("cannot find {name}: {why}"))),
            },
        }
    }

    async fn connect(&self, host: &Host<&str>, port: u16) -> Result<(Socket, IpAddr), Cause> {
        let addresses = self.addresses(host, port, self.ip_version.or(self.interface.ip_version())).await?;
        self.connect_to_any(&host.to_owned(), addresses, port).await
    }

    /// Every connection is opened here, so that none gets past the guard.
    async fn connect_to_any(
        &self,
        host: &Host,
        mut addresses: Vec<IpAddr>,
        port: u16,
    ) -> Result<(Socket, IpAddr), Cause> {
        if let Some(is_allowed) = &self.guard {
            addresses.retain(|&ip| is_allowed(SocketAddr::new(ip, port)));
            if addresses.is_empty() {
                return Err(Cause::new(CauseKind::Barred, format!("{host} is on a network that is not allowed")));
            }
        }
        let unreachable =
            |error: io::Error| Cause::new(CauseKind::Unreachable, format!("cannot connect: {}", root_cause(&error)));
        let (stream, ip) = first_to_connect(&self.interface, addresses, port).await.map_err(unreachable)?;
        stream.set_nodelay(true).map_err(unreachable)?;
        Ok((Box::new(stream), ip))
    }
}

/// Alternates IPv6 and IPv4, the system's favourite first, so that one broken family costs little
/// (RFC 8305, section 4).
fn interleave_families(addresses: &[IpAddr]) -> Vec<IpAddr> {
    let mut seen_v4 = 0;
    let mut seen_v6 = 0;
    let mut ranked = Vec::new();
    for &address in addresses {
        let seen = if address.is_ipv6() { &mut seen_v6 } else { &mut seen_v4 };
        *seen += 1;
        ranked.push((*seen, address));
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, address)| address).collect()
}

async fn first_to_connect(interface: &Interface, addresses: Vec<IpAddr>, port: u16) -> io::Result<(TcpStream, IpAddr)> {
    let mut untried = addresses.into_iter().map(|ip| SocketAddr::new(ip, port));
    let mut attempts = FuturesUnordered::new();
    let mut last_error = io::Error::other("the name has no address");
    loop {
        if let Some(address) = untried.next() {
            attempts.push(interface.connect(address).map_ok(move |stream| (stream, address.ip())));
        }
        let can_add_attempt = untried.len() > 0 && attempts.len() < MAX_ATTEMPTS_AT_ONCE;
        let ended = if can_add_attempt {
            let Ok(ended) = tokio::time::timeout(HEAD_START, attempts.next()).await else { continue };
            ended
        } else {
            attempts.next().await
        };
        match ended {
            Some(Ok(connected)) => return Ok(connected),
            Some(Err(error)) => last_error = error,
            None => return Err(last_error),
        }
    }
}
