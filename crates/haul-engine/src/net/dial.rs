//! Opens a connection to a URL's host, with TLS where the URL asks for it.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use haul_core::address::Address;
use haul_core::cause::{Cause, CauseKind};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_socks::TargetAddr;
use url::Host;

use super::dns::Resolver;
use super::http1::Forwarding;
use super::proxy::{Proxies, Proxy};
use super::root_cause;
use super::tls::Trust;

/// How long one address has before the next is tried beside it (RFC 8305, section 5).
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub(super) type Io = Box<dyn Duplex>;

/// What was agreed on in the TLS handshake.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    One,
    Two,
}

pub(super) struct Stream {
    pub(super) io: Io,
    pub(super) protocol: Option<Protocol>,
    pub(super) forwarding: Option<Forwarding>,
}

/// Says whether a connection may be opened to an address.
pub(crate) type Guard = Arc<dyn Fn(SocketAddr) -> bool + Send + Sync>;

pub(crate) struct Dialer {
    resolver: Resolver,
    trust: Trust,
    proxies: Proxies,
    guard: Option<Guard>,
}

impl Dialer {
    /// A dialer that runs at most `most_lookups` look-ups at once.
    pub(crate) fn new(trust: Trust, proxies: Proxies, guard: Option<Guard>, most_lookups: usize) -> Self {
        Self { resolver: Resolver::new(most_lookups), trust, proxies, guard }
    }

    pub(super) async fn dial(&self, address: &Address, offer_http2: bool) -> Result<Stream, Cause> {
        let url = address.url();
        let (Some(host), Some(port)) = (url.host(), url.port_or_known_default()) else {
            return Err(Cause::new(CauseKind::BadRow, "the URL has no host"));
        };
        let (is_secure, mut forwarding) = (url.scheme() == "https", None);
        let io: Io = match self.proxies.of(address) {
            None => Box::new(self.connect(&host, port).await?),
            Some(proxy) if proxy.is_socks() => {
                // With socks5h the proxy looks the name up.
                let target = match (&host, proxy.url.scheme()) {
                    (Host::Domain(name), "socks5h") => TargetAddr::Domain((*name).into(), port),
                    _ => match self.resolve(&host).await?.into_iter().min_by_key(IpAddr::is_ipv6) {
                        Some(ip) => TargetAddr::Ip((ip, port).into()),
                        None => return Err(Cause::new(CauseKind::Unreachable, "the name has no address")),
                    },
                };
                proxy.socks(self.reach(proxy).await?, target).await?
            }
            Some(proxy) if is_secure => proxy.tunnel(self.reach(proxy).await?, &format!("{host}:{port}")).await?,
            Some(proxy) => {
                forwarding = Some(Forwarding(proxy.authorization()));
                self.reach(proxy).await?
            }
        };
        if is_secure {
            self.trust.secure(&host, io, offer_http2).await
        } else {
            Ok(Stream { io, protocol: None, forwarding })
        }
    }

    async fn reach(&self, proxy: &Proxy) -> Result<Io, Cause> {
        let (host, port) =
            (proxy.url.host().unwrap_or(Host::Domain("")), proxy.url.port_or_known_default().unwrap_or(1080));
        let reach = async {
            let io = Box::new(self.connect(&host, port).await?);
            Ok(if proxy.url.scheme() == "https" { self.trust.secure(&host, io, false).await?.io } else { io })
        };
        reach.await.map_err(|cause: Cause| Cause::new(cause.kind(), format!("the proxy {host}:{port}: {cause}")))
    }

    async fn resolve(&self, host: &Host<&str>) -> Result<Vec<IpAddr>, Cause> {
        match *host {
            Host::Ipv4(ip) => Ok(vec![ip.into()]),
            Host::Ipv6(ip) => Ok(vec![ip.into()]),
            Host::Domain(name) => match self.resolver.resolve(name).await {
                Ok(addresses) => Ok(alternating(&addresses)),
                Err(why) => Err(Cause::new(CauseKind::Unreachable, format!("cannot find {name}: {why}"))),
            },
        }
    }

    async fn connect(&self, host: &Host<&str>, port: u16) -> Result<TcpStream, Cause> {
        let mut addresses = self.resolve(host).await?;
        if let Some(guard) = &self.guard {
            addresses.retain(|&ip| guard(SocketAddr::new(ip, port)));
            if addresses.is_empty() {
                return Err(Cause::new(CauseKind::Barred, format!("{host} is on a network that is not allowed")));
            }
        }
        let connected = first_to_connect(addresses, port).await;
        let stream = connected.and_then(|stream| stream.set_nodelay(true).map(|()| stream));
        stream.map_err(|error| Cause::new(CauseKind::Unreachable, format!("cannot connect: {}", root_cause(&error))))
    }
}

/// Puts IPv6 and IPv4 in turns, the system's favourite first, so that one broken family costs little.
fn alternating(addresses: &[IpAddr]) -> Vec<IpAddr> {
    let mut seen = [0, 0];
    let mut ranked: Vec<(u32, IpAddr)> = Vec::new();
    for &address in addresses {
        let rank = &mut seen[usize::from(address.is_ipv6())];
        *rank += 1;
        ranked.push((*rank, address));
    }
    ranked.sort_by_key(|entry| entry.0);
    ranked.into_iter().map(|entry| entry.1).collect()
}

async fn first_to_connect(addresses: Vec<IpAddr>, port: u16) -> io::Result<TcpStream> {
    let mut untried = addresses.into_iter().map(|ip| SocketAddr::new(ip, port));
    let mut attempts = FuturesUnordered::new();
    let mut failure = io::Error::other("the name has no address");
    loop {
        attempts.extend(untried.next().map(TcpStream::connect));
        // Two at once at most, which is what the budget of open files allows for.
        let may_add = untried.len() > 0 && attempts.len() < 2;
        let result = match may_add {
            true => tokio::time::timeout(HEAD_START, attempts.next()).await,
            false => Ok(attempts.next().await),
        };
        match result {
            Ok(Some(Ok(stream))) => return Ok(stream),
            Ok(Some(Err(error))) => failure = error,
            Ok(None) => return Err(failure),
            Err(_head_start_over) => {}
        }
    }
}
