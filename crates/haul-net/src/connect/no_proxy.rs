//! The hosts that the `no_proxy` variable names.

use haul_core::address::Address;
use hyper_util::client::proxy::matcher::Matcher;

/// Names with their subdomains, addresses and networks, each for one port or for all.
#[derive(Default)]
pub(super) struct NoProxy(Vec<NoProxyEntry>);

struct NoProxyEntry {
    /// Intercepts every host but the entry's.
    others: Matcher,
    port: Option<u16>,
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' ', '\t']).map(str::trim).filter(|entry| !entry.is_empty())
}

impl NoProxy {
    pub(super) fn names_every_host(list: &str) -> bool {
        entries(list).any(|entry| entry == "*")
    }

    pub(super) fn parse(list: &str) -> Self {
        Self(entries(list).map(NoProxyEntry::parse).collect())
    }

    pub(super) fn names(&self, address: &Address) -> bool {
        // The matcher knows no other scheme.
        let Ok(host) = format!("http://{}", address.host().authority()).parse() else { return false };
        let port = Some(address.port());
        self.0
            .iter()
            .any(|entry| (entry.port.is_none() || entry.port == port) && entry.others.intercept(&host).is_none())
    }
}

impl NoProxyEntry {
    fn parse(entry: &str) -> Self {
        let (host, port) = match entry.rsplit_once(':').map(|(host, port)| (host, port.parse())) {
            // An IPv6 address has a port only after brackets.
            Some((host, Ok(port))) if !host.contains(':') || host.ends_with(']') => (host, Some(port)),
            _ => (entry, None),
        };
        let host = host.strip_prefix("*.").unwrap_or(host).trim_matches(['[', ']']);
        // The matcher is asked only whether a host is an exception, so its own proxy is never used.
        Self { others: Matcher::builder().all("http://proxy.invalid").no(host).build(), port }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_names_its_own_hosts_and_port_only() {
        let cases = [
            ("a.test:8080", "http://b.a.test:8080/", "http://a.test/"),
            ("a.test:443", "https://a.test/", "http://a.test/"),
            ("*.A.test", "http://b.a.test:81/", "http://ba.test/"),
            ("*.a.test:81", "http://a.test:81/", "http://b.a.test:82/"),
            ("x.test .a.test", "http://b.a.test/", "http://a.test.example/"),
            ("127.0.0.1:81,", "http://127.0.0.1:81/", "http://127.0.0.1:82/"),
            ("127.0.0.0/30", "http://127.0.0.2:81/", "http://127.0.0.4/"),
            ("a.test:22", "sftp://a.test/", "ftp://a.test/"),
            ("a.test", "ftp://a.test/", "ftp://b.test/"),
            ("::1", "http://[::1]:81/", "http://[::2]:1/"),
            ("[::1]", "http://[::1]:81/", "http://[::2]/"),
            ("[::1]:81", "http://[::1]:81/", "http://[::1]/"),
        ];
        for (list, named, other) in cases {
            let names = |url| NoProxy::parse(list).names(&Address::parse(url).unwrap());
            assert_eq!([names(named), names(other)], [true, false], "{list}");
        }
    }
}
