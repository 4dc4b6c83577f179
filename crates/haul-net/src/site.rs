//! Settings for the hosts that match a pattern.

use haul_core::address::{Host, Scheme};
use haul_core::host::HostOptions;

/// Limits and credentials for some hosts, wherever a request to them comes from: a list, a mirror or a redirect.
#[derive(Clone)]
#[must_use]
pub struct Site {
    pattern: String,
    per_host: Option<u32>,
    rate: Option<f64>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) login: Option<(String, String)>,
}

impl Site {
    /// Settings for `example.org`, `example.org:8080` or `*.example.org`. The last form covers `example.org` too.
    pub fn new(pattern: &str) -> Self {
        Self { pattern: pattern.to_ascii_lowercase(), per_host: None, rate: None, headers: Vec::new(), login: None }
    }

    /// The most requests at once to one of these hosts.
    pub fn per_host(self, per_host: u32) -> Self {
        Self { per_host: Some(per_host), ..self }
    }

    /// The most requests a second to one of these hosts.
    pub fn rate(self, a_second: f64) -> Self {
        Self { rate: Some(a_second), ..self }
    }

    /// Sends a header to these hosts.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Signs in to these hosts with Basic or Digest authentication, or over FTP or SFTP.
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { login: Some((user.into(), password.into())), ..self }
    }

    /// How closely the pattern fits `host`, if it does.
    fn fit(&self, host: &Host) -> Option<PatternFit> {
        let (name, port) = name_and_port(host);
        let with_port = self.pattern.rsplit_once(':').filter(|(_, written)| written.parse() == Ok(port));
        let pattern = with_port.map_or(self.pattern.as_str(), |(name, _)| name);
        let length = self.pattern.len();
        if let Some(domain) = pattern.strip_prefix("*.") {
            let subdomain = name.strip_suffix(domain)?;
            let is_inside = subdomain.is_empty() || subdomain.ends_with('.');
            return is_inside.then_some(PatternFit::Wildcard { length });
        }
        (pattern == name).then_some(PatternFit::Exact { length })
    }
}

/// The greater fit is the closer: an exact name before a wildcard, and then the longer pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum PatternFit {
    Wildcard { length: usize },
    Exact { length: usize },
}

fn name_and_port(host: &Host) -> (&str, u16) {
    let authority = host.authority();
    // The colons of an IPv6 address are inside brackets, so no number follows them.
    match authority.rsplit_once(':').map(|(name, port)| (name, port.parse())) {
        Some((name, Ok(port))) => (name, port),
        _ => (authority, Scheme::of(host.as_str()).map_or(0, Scheme::default_port)),
    }
}

impl std::fmt::Debug for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Site").field("pattern", &self.pattern).finish_non_exhaustive()
    }
}

// These are functions, since every public method of `Site` is part of haul-engine's API.

/// The index of the site whose pattern fits `host` most closely.
pub(crate) fn closest(sites: &[Site], host: &Host) -> Option<usize> {
    let fits = sites.iter().enumerate().filter_map(|(index, site)| Some((site.fit(host)?, index)));
    fits.max().map(|(_, index)| index)
}

/// The limits of `host`: those of its site, and `defaults` for the rest.
pub fn options_for_host(sites: &[Site], host: &Host, defaults: HostOptions) -> HostOptions {
    closest(sites, host).map_or(defaults, |index| options_for_site(&sites[index], defaults))
}

/// The limits that `site` sets, and `defaults` for the rest.
pub fn options_for_site(site: &Site, defaults: HostOptions) -> HostOptions {
    HostOptions {
        max_requests: site.per_host.unwrap_or(defaults.max_requests),
        max_rate: site.rate.or(defaults.max_rate),
        ..defaults
    }
}

#[cfg(test)]
mod tests {
    use haul_core::address::Address;

    use super::*;

    #[test]
    fn a_pattern_fits_its_own_hosts_only() {
        let fit = |pattern, url| Site::new(pattern).fit(Address::parse(url).unwrap().host());
        assert!(fit("A.test", "http://a.test:81/").is_some() && fit("a.test:443", "https://a.test/").is_some());
        assert!(fit("*.a.test", "http://b.a.test/").is_some() && fit("[::1]", "http://[::1]/").is_some());
        assert_eq!(
            [
                fit("a.test:80", "http://a.test:81/"),
                fit("*.a.test", "http://ba.test/"),
                fit("a.test", "http://b.a.test/")
            ],
            [None; 3]
        );
        assert!(fit("b.a.test", "http://b.a.test/") > fit("*.b.a.test", "http://b.a.test/"));
    }
}
