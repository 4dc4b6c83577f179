//! What a job adds to the requests of all its items.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cookie_store::CookieStore;
use haul_core::address::Host;
use http::HeaderMap;
use http::header::AUTHORIZATION;

use super::cookies::parse_cookies;
use super::digest::DigestChallenge;
use super::headers::{basic_auth, parse_header};
use super::host_map::HostMap;
use super::login_gate::LoginGates;
use super::netrc::Netrc;
use super::session::Session;
use crate::error::SettingError;
use crate::site::{self, Site};

/// The settings of a [`JobAccess`].
#[derive(Clone, Default)]
pub struct AccessOptions {
    /// Names and values of headers for the listed hosts.
    pub headers: Vec<(String, String)>,
    /// A user and a password for the listed hosts.
    pub login: Option<(String, String)>,
    /// A `.netrc` file.
    pub netrc: Option<PathBuf>,
    /// A `cookies.txt` file in Netscape's format.
    pub cookies: Option<PathBuf>,
}

/// A job's headers, logins and cookies, checked and ready to send.
#[derive(Default)]
pub struct JobAccess {
    /// For the listed hosts.
    pub(crate) headers: HeaderMap,
    pub(crate) netrc: Netrc,
    pub(crate) cookies: Option<CookieStore>,
    /// The latest challenge of each host that wants Digest logins.
    pub(crate) challenges: HostMap<DigestChallenge>,
    pub(super) sessions: HostMap<Session>,
    pub(crate) login_gates: LoginGates,
    sites: Vec<Site>,
    /// The headers of each of `sites`.
    site_headers: Vec<HeaderMap>,
}

impl JobAccess {
    /// Checks the headers, and reads the files that `options` names.
    pub fn new(options: &AccessOptions, sites: &[Site]) -> Result<Self, SettingError> {
        let headers = header_map(&options.headers, options.login.as_ref())?;
        let mut access = Self { headers, sites: sites.to_vec(), ..Self::default() };
        for site in sites {
            access.site_headers.push(header_map(&site.headers, site.login.as_ref())?);
        }
        if let Some(file) = &options.netrc {
            access.netrc = Netrc::parse(&read_text(file)?);
        }
        if let Some(file) = &options.cookies {
            let cookies = parse_cookies(&read_text(file)?, SystemTime::now());
            access.cookies = Some(cookies.map_err(|why| unusable(file, why))?);
        }
        Ok(access)
    }

    /// The headers of the site that `host` belongs to.
    pub(crate) fn site_headers(&self, host: &Host) -> Option<&HeaderMap> {
        site::closest(&self.sites, host).map(|index| &self.site_headers[index])
    }
}

fn header_map(headers: &[(String, String)], login: Option<&(String, String)>) -> Result<HeaderMap, SettingError> {
    let mut map: HeaderMap = headers.iter().map(|(name, value)| parse_header(name, value)).collect::<Result<_, _>>()?;
    if let Some((user, password)) = login {
        map.entry(AUTHORIZATION).or_insert(basic_auth(user.as_bytes(), password.as_bytes()));
    }
    Ok(map)
}

fn read_text(file: &Path) -> Result<String, SettingError> {
    let bytes = std::fs::read(file).map_err(|error| unusable(file, error))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn unusable(file: &Path, why: impl std::fmt::Display) -> SettingError {
    SettingError(format!("cannot use {}: {why}", file.display()))
}
