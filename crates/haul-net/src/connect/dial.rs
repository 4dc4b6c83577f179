//! Opens a connection to a URL's host, through any proxy, and with TLS where the URL asks for it.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use tokio::net::TcpStream;
use tokio_socks::TargetAddr;
use url::Host;

use super::dns::Resolver;
use super::fixed_hosts::FixedHosts;
use super::interface::Interface;
use super::options::{AddressGuard, ConnectOptions, IpVersion};
use super::proxy::{Proxies, Proxy};
use super::socket::{AlpnOffer, Dialed, ForwardProxy, Socket};
use super::tls::Tls;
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
}

impl Dialer {
    /// Reads the certificate files and the proxy variables.
    pub(crate) fn new(options: &ConnectOptions, max_lookups: usize) -> Result<Self, SettingError> {
        let proxies = if options.guard.is_some() {
            Proxies::default()
        } else {
            Proxies::new(options.proxy.as_deref()).map_err(SettingError)?
        };
        let interface = Interface::new(options.interface.as_deref())?;
        if let (Some(wanted), Some(local)) = (options.ip_version, interface.ip_version())
            && wanted != local
        {
            return Err(SettingError(format!("an {} address cannot connect over {}", local.name(), wanted.name())));
        }
        Ok(Self {
            resolver: Resolver::new(max_lookups),
            fixed_hosts: FixedHosts::new(&options.fixed_addresses)?,
            ip_version: options.ip_version,
            interface,
            tls: Tls::new(options)?,
            proxies,
            guard: options.guard.clone(),
        })
    }

    pub(crate) async fn dial(&self, address: &Address, offer: AlpnOffer) -> Result<Dialed, Cause> {
        let no_host = || Cause::new(CauseKind::BadRow, "the URL has no host");
        let host = address.url().host().ok_or_else(no_host)?;
        let port = address.url().port_or_known_default().ok_or_else(no_host)?;
        let mut forward_proxy = None;
        let socket = match self.proxies.of(address) {
            None => self.connect(&host, port).await?,
            Some(proxy) if proxy.is_socks() => {
                let target = self.socks_target(proxy, &host, port).await?;
                proxy.socks(self.connect_to_proxy(proxy).await?, target).await?
            }
            Some(proxy) if address.is_encrypted() => {
                proxy.tunnel(self.connect_to_proxy(proxy).await?, &format!("{host}:{port}")).await?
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

    async fn socks_target<'a>(&self, proxy: &Proxy, host: &Host<&'a str>, port: u16) -> Result<TargetAddr<'a>, Cause> {
        // With socks5h the proxy looks the name up.
        if let Host::Domain(name) = *host
            && proxy.url.scheme() == "socks5h"
        {
            return Ok(TargetAddr::Domain(name.into(), port));
        }
        // IPv4 comes first, since only one address can be tried.
        match self.addresses(host, port, self.ip_version).await?.into_iter().min_by_key(IpAddr::is_ipv6) {
            Some(ip) => Ok(TargetAddr::Ip(SocketAddr::new(ip, port))),
            None => Err(Cause::new(CauseKind::Unreachable, "the name has no address")),
        }
    }

    async fn connect_to_proxy(&self, proxy: &Proxy) -> Result<Socket, Cause> {
        let host = proxy.url.host().unwrap_or(Host::Domain(""));
        let port = proxy.url.port_or_known_default().unwrap_or(SOCKS_PORT);
        let name_the_proxy = |cause: Cause| Cause::new(cause.kind(), format!("the proxy {host}:{port}: {cause}"));
        let socket = self.connect(&host, port).await.map_err(name_the_proxy)?;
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

    async fn connect(&self, host: &Host<&str>, port: u16) -> Result<Socket, Cause> {
        let mut addresses = self.addresses(host, port, self.ip_version.or(self.interface.ip_version())).await?;
        if let Some(is_allowed) = &self.guard {
            addresses.retain(|&ip| is_allowed(SocketAddr::new(ip, port)));
            if addresses.is_empty() {
                return Err(Cause::new(CauseKind::Barred, format!("{host} is on a network that is not allowed")));
            }
        }
        let unreachable =
            |error: io::Error| Cause::new(CauseKind::Unreachable, format!("cannot connect: {}", root_cause(&error)));
        let stream = first_to_connect(&self.interface, addresses, port).await.map_err(unreachable)?;
        stream.set_nodelay(true).map_err(unreachable)?;
        Ok(Box::new(stream))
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

async fn first_to_connect(interface: &Interface, addresses: Vec<IpAddr>, port: u16) -> io::Result<TcpStream> {
    let mut untried = addresses.into_iter().map(|ip| SocketAddr::new(ip, port));
    let mut attempts = FuturesUnordered::new();
    let mut last_error = io::Error::other("the name has no address");
    loop {
        if let Some(address) = untried.next() {
            attempts.push(interface.connect(address));
        }
        let can_add_attempt = untried.len() > 0 && attempts.len() < MAX_ATTEMPTS_AT_ONCE;
        let ended = if can_add_attempt {
            let Ok(ended) = tokio::time::timeout(HEAD_START, attempts.next()).await else { continue };
            ended
        } else {
            attempts.next().await
        };
        match ended {
            Some(Ok(stream)) => return Ok(stream),
            Some(Err(error)) => last_error = error,
            None => return Err(last_error),
        }
    }
}
