//! The flags that choose the addresses at both ends of a connection.

use std::net::IpAddr;

use clap::Args;
use haul_engine::Builder;
use haul_net::FixedAddresses;

#[derive(Args, Clone)]
pub(crate) struct RouteFlags {
    /// Connect to this address for a host and port, as in example.org:443:192.0.2.7. May be repeated
    #[arg(long, value_name = "HOST:PORT:ADDRESS", value_parser = fixed_addresses, help_heading = "Access")]
    resolve: Vec<FixedAddresses>,
    /// Connect only over IPv4
    #[arg(short = '4', long, overrides_with = "ipv6", help_heading = "Access")]
    ipv4: bool,
    /// Connect only over IPv6
    #[arg(short = '6', long, help_heading = "Access")]
    ipv6: bool,
    /// Connect from this network interface, or this local address
    #[arg(long, value_name = "NAME", help_heading = "Access")]
    interface: Option<String>,
}

impl RouteFlags {
    pub(crate) fn is_given(&self) -> bool {
        !self.resolve.is_empty() || self.ipv4 || self.ipv6 || self.interface.is_some()
    }

    pub(crate) fn apply(&self, mut builder: Builder) -> Builder {
        for fixed in &self.resolve {
            builder = builder.resolve(&fixed.host, fixed.port, fixed.addresses.iter().copied());
        }
        if self.ipv4 {
            builder = builder.ipv4_only();
        }
        if self.ipv6 {
            builder = builder.ipv6_only();
        }
        if let Some(interface) = &self.interface {
            builder = builder.interface(interface);
        }
        builder
    }
}

/// Reads curl's `[+]HOST:PORT:ADDRESS[,ADDRESS]...`. Its `+` lets an entry expire, which none does here.
fn fixed_addresses(text: &str) -> Result<FixedAddresses, String> {
    const FORM: &str = "write HOST:PORT:ADDRESS, as in example.org:443:192.0.2.7";
    let text = text.strip_prefix('+').unwrap_or(text);
    let host_end = if text.starts_with('[') { text.find("]:").map(|bracket| bracket + 1) } else { text.find(':') };
    let (host, rest) = text.split_at(host_end.filter(|&end| end > 0).ok_or(FORM)?);
    let (port, addresses) = rest[1..].split_once(':').ok_or(FORM)?;
    let port = port.parse().map_err(|_| FORM)?;
    let parse_address = |address: &str| {
        let address = address.trim().trim_matches(['[', ']']);
        address.parse::<IpAddr>().map_err(|_| format!("`{address}` is not an IP address"))
    };
    let addresses = addresses.split(',').map(parse_address).collect::<Result<_, _>>()?;
    Ok(FixedAddresses { host: host.into(), port, addresses })
}
