//! Which addresses the server fetches from on its users' behalf: those of the public internet, and those it is told.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

/// The blocks that IANA's special-purpose registries do not mark as globally reachable, multicast, and the address at
/// which Azure's machines reach their host.
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
     192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
     ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 3fff::/20"
        .split_whitespace()
        .map(|block| block.parse().expect("the blocks are well formed"))
        .collect()
});

/// The IPv4 address that an IPv6 one leads to: mapped (RFC 4291), by NAT64 (RFC 6052) or by 6to4 (RFC 3056).
fn embedded_ipv4(ip: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = ip else { return ip };
    match v6.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into()
        }
        _ => ip,
    }
}

pub(crate) fn is_allowed(ip: IpAddr, allowed: &[IpNet]) -> bool {
    let ip = embedded_ipv4(ip);
    allowed.iter().any(|block| block.contains(&ip)) || !SPECIAL.iter().any(|block| block.contains(&ip))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_are_allowed_however_they_are_wrapped() {
        let barred = "0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.1 127.255.0.9 169.254.169.254 172.31.255.255 192.168.1.1
                      224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1
                      2002:7f00:1:: 2001::1 fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        for ip in barred.split_whitespace() {
            assert!(!is_allowed(ip.parse().unwrap(), &[]), "{ip}");
        }
        for ip in "1.2.3.4 172.32.0.1 100.128.0.1 2a00::1 ::ffff:1.2.3.4 64:ff9b::102:304".split(' ') {
            assert!(is_allowed(ip.parse().unwrap(), &[]), "{ip}");
        }
    }

    #[test]
    fn an_allowed_network_opens_no_other() {
        let allowed = ["10.1.0.0/16".parse().unwrap()];
        let answers = ["10.1.2.3", "::ffff:10.1.2.3", "10.2.0.1", "127.0.0.1"]
            .map(|ip| is_allowed(ip.parse().unwrap(), &allowed));
        assert_eq!(answers, [true, true, false, false]);
    }
}
