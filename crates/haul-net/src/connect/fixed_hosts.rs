//! Hosts whose addresses the user has given, and which are not looked up.

use std::collections::HashMap;
use std::net::IpAddr;

use url::Host;

use super::options::FixedAddresses;
use crate::error::SettingError;

const ANY_HOST: &str = "*";

/// Addresses by host and port. A host is spelled as in a parsed URL: in lower case and in Punycode.
pub(super) struct FixedHosts(HashMap<(String, u16), Vec<IpAddr>>);

impl FixedHosts {
    pub(super) fn new(entries: &[FixedAddresses]) -> Result<Self, SettingError> {
        let mut hosts = HashMap::new();
        for entry in entries {
            let host = Host::parse(&entry.host)
                .map_err(|_| SettingError(format!("cannot give `{}` an address: it is no host's name", entry.host)))?;
            hosts.insert((host.to_string(), entry.port), entry.addresses.clone());
        }
        Ok(Self(hosts))
    }

    pub(super) fn get(&self, host: &Host<&str>, port: u16) -> Option<&[IpAddr]> {
        let own = self.0.get(&(host.to_string(), port));
        own.or_else(|| self.0.get(&(ANY_HOST.into(), port))).map(Vec::as_slice)
    }
}
