//! Joins the settings file with the flags, which win, into a downloader and the settings of its jobs.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use haul_engine::{Builder, Downloader, JobBuilder, Site};
use haul_fleet::Fetcher;
use haul_os::paths::{HOME_VARIABLE, SETTINGS_PLACE};
use serde::Deserialize;

use crate::flags::{GetFlags, NetworkFlags, values};
use crate::header_file::read_headers;
use crate::variables;

/// A value that may be written as a number or as text with a unit.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a number, or text such as \"10M\"")]
enum NumberOrText {
    Number(f64),
    Text(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct ConfigFile {
    /// Whether `${NAME}` stands for a variable in the settings that may hold a secret.
    expand_env: bool,
    jobs: Option<u32>,
    per_host: Option<u32>,
    rate: Option<NumberOrText>,
    limit_rate: Option<NumberOrText>,
    retries: Option<u32>,
    timeout: Option<NumberOrText>,
    max_time: Option<NumberOrText>,
    min_speed: Option<NumberOrText>,
    user_agent: Option<String>,
    netrc: bool,
    cookies: Option<PathBuf>,
    proxy: Option<String>,
    cacert: Option<PathBuf>,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
    ssh_key: Option<PathBuf>,
    known_hosts: Option<PathBuf>,
    host: BTreeMap<String, HostSection>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct HostSection {
    per_host: Option<u32>,
    rate: Option<NumberOrText>,
    headers: Vec<String>,
    user: Option<String>,
}

impl ConfigFile {
    /// The value of a setting that may hold a secret.
    fn secret(&self, text: &str) -> Result<String, String> {
        if self.expand_env { variables::expand(text) } else { Ok(text.into()) }
    }

    /// The proxy that a flag gives, or else that of this file, which is at `path`.
    fn proxy(&self, flag: Option<&str>, path: &Path) -> Result<Option<String>> {
        if let Some(proxy) = flag {
            return Ok(Some(proxy.into()));
        }
        let proxy = self.proxy.as_deref().map(|proxy| self.secret(proxy)).transpose();
        proxy.map_err(|why| anyhow!("{}: proxy: {why}", path.display()))
    }
}

/// A downloader, with the headers and credentials that its jobs get.
#[derive(Clone)]
pub(crate) struct DownloadClient {
    pub(crate) downloader: Downloader,
    /// The flags, with the file's limits and user agent where the flags give none.
    pub(crate) limits: NetworkFlags,
    /// Those of `-H`. They are read once, since their file may be a pipe.
    headers: Vec<(String, String)>,
    login: Option<(String, String)>,
    netrc: Option<PathBuf>,
    cookies: Option<PathBuf>,
}

/// A path from an environment variable, unless that is unset or empty.
fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A file in the user's home folder.
fn in_home(name: &str) -> Option<PathBuf> {
    Some(variable(HOME_VARIABLE)?.join(name))
}

/// haul's folder in the one that `xdg_variable` names, or else in the system's usual place.
pub(crate) fn own_folder(xdg_variable: &str, (usual_variable, below): (&str, &str)) -> Option<PathBuf> {
    let base = variable(xdg_variable).or_else(|| Some(variable(usual_variable)?.join(below)))?;
    Some(base.join("haul"))
}

/// The settings in the `named` file, or else in the usual one, and the path that they came from.
fn load(named: Option<&Path>) -> Result<(ConfigFile, PathBuf)> {
    let usual = || Some(own_folder("XDG_CONFIG_HOME", SETTINGS_PLACE)?.join("config.toml"));
    let Some(path) = named.map(Path::to_owned).or_else(usual) else { return Ok(Default::default()) };
    let text = match std::fs::read_to_string(&path) {
        Ok(text) => text,
        Err(error) if named.is_none() && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Default::default());
        }
        Err(error) => bail!("cannot read {}: {error}", path.display()),
    };
    match toml::from_str(&text) {
        Ok(file) => Ok((file, path)),
        // The parser's whole message would show the line, and with it any password.
        Err(error) => {
            let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            bail!("{}:{line}: {}", path.display(), without_value(error.message()))
        }
    }
}

/// Leaves the value out of a message such as `invalid type: string "…", expected u32`.
fn without_value(message: &str) -> String {
    match message.split_once(", expected") {
        Some((found, wanted)) if found.starts_with("invalid") => format!("expected{wanted}"),
        _ => message.into(),
    }
}

/// Resolves a path that the settings file at `settings` gives.
fn path_in_settings(settings: &Path, path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), variable(HOME_VARIABLE)) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => settings.parent().unwrap_or(settings).join(path),
    }
}

/// The proxy and the certificates for looking books up.
#[cfg(feature = "server")]
pub(crate) fn lookup_connections(flags: &crate::flags::LookupFlags) -> Result<haul_books::ConnectOptions> {
    let (file, path) = if flags.no_config { Default::default() } else { load(flags.config.as_deref())? };
    let proxy = file.proxy(flags.proxy.as_deref(), &path)?;
    let mut ca_files = flags.cacert.clone();
    ca_files.extend(file.cacert.map(|cacert| path_in_settings(&path, cacert)));
    Ok(haul_books::ConnectOptions { proxy, ca_files, ..Default::default() })
}

/// Reads the setting `key` of the file at `path` as its flag would be read.
fn parse_setting<T>(
    path: &Path,
    key: &str,
    value: &Option<NumberOrText>,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    let parsed = match value {
        Some(NumberOrText::Number(number)) => parse(&number.to_string()),
        Some(NumberOrText::Text(text)) => parse(text),
        None => return Ok(None),
    };
    parsed.map(Some).map_err(|why| anyhow!("{}: {key}: {why}", path.display()))
}

/// A flag is a ceiling for every host, also for one that the file allows more.
fn site(pattern: &str, host: &HostSection, flags: &NetworkFlags, file: &ConfigFile, path: &Path) -> Result<Site> {
    let at_host = |why: &str| anyhow!("{}: host {pattern}: {why}", path.display());
    if pattern.contains('/') {
        return Err(at_host("write a host's name, such as example.org, and no URL"));
    }
    let mut site = Site::new(pattern);
    if let Some(per_host) = host.per_host {
        site = site.per_host(per_host.min(flags.per_host.unwrap_or(u32::MAX)));
    }
    if let Some(rate) = parse_setting(path, "rate", &host.rate, values::rate)? {
        site = site.rate(rate.min(flags.rate.unwrap_or(f64::MAX)));
    }
    for header in &host.headers {
        let header = file.secret(header).map_err(|why| at_host(&why))?;
        let (name, value) = values::header(&header).map_err(at_host)?;
        site = site.header(name, value);
    }
    if let Some(login) = &host.user {
        let login = file.secret(login).map_err(|why| at_host(&why))?;
        let (user, password) = values::login(&login).map_err(at_host)?;
        site = site.login(user, password);
    }
    Ok(site)
}

fn login(flags: &NetworkFlags) -> Result<Option<(String, String)>> {
    let Some(login) = &flags.user else { return Ok(None) };
    let (user, password) = values::login(login).map_err(|why| anyhow!("--user: {why}"))?;
    Ok(Some((user.trim().to_owned(), password.to_owned())))
}

/// A netrc file that a flag asks for must be there. One that the settings ask for need not.
fn netrc(flags: &NetworkFlags, file: &ConfigFile) -> Option<PathBuf> {
    if flags.netrc_file.is_some() {
        return flags.netrc_file.clone();
    }
    let usual = variable("NETRC").or_else(|| in_home(".netrc"))?;
    (flags.netrc || (file.netrc && usual.exists())).then_some(usual)
}

impl DownloadClient {
    pub(crate) fn new(flags: &NetworkFlags) -> Result<Self> {
        Self::build(flags, read_headers(&flags.headers)?, Downloader::builder())
    }

    /// The client for the items of a download, among whose hosts many are dead if they are pictures.
    pub(crate) fn for_items(flags: &GetFlags) -> Result<Self> {
        Self::new(&NetworkFlags { expects_dead_hosts: flags.picture_options()?.is_some(), ..flags.network.clone() })
    }

    /// A client with other flags and the same headers, whose bytes count against this one's `--limit-rate`.
    pub(crate) fn sibling(&self, flags: &NetworkFlags) -> Result<Self> {
        Self::build(flags, self.headers.clone(), Downloader::builder().share_limit_rate(&self.downloader))
    }

    fn build(flags: &NetworkFlags, headers: Vec<(String, String)>, builder: Builder) -> Result<Self> {
        let (file, path) = if flags.no_config { Default::default() } else { load(flags.config.as_deref())? };
        let limits = NetworkFlags {
            jobs: flags.jobs.or(file.jobs),
            per_host: flags.per_host.or(file.per_host),
            retries: flags.retries.or(file.retries),
            rate: flags.rate.or(parse_setting(&path, "rate", &file.rate, values::rate)?),
            timeout: flags.timeout.or(parse_setting(&path, "timeout", &file.timeout, values::time)?),
            max_time: flags.max_time.or(parse_setting(&path, "max-time", &file.max_time, values::time)?),
            min_speed: flags.min_speed.or(parse_setting(&path, "min-speed", &file.min_speed, values::speed)?),
            user_agent: flags.user_agent.clone().or(file.user_agent.clone()),
            ..flags.clone()
        };
        let limit_rate = flags.limit_rate.or(parse_setting(&path, "limit-rate", &file.limit_rate, values::speed)?);

        let mut builder = flags.route.apply(builder).insecure(flags.insecure).http1_only(flags.http1_only);
        builder = builder.ftp_tls(flags.ftp_tls);
        builder = builder.no_sign_request(flags.no_sign_request);
        if flags.expects_dead_hosts {
            builder = builder.expect_dead_hosts();
        }
        if let Some(jobs) = limits.jobs {
            builder = builder.jobs(jobs);
        }
        if let Some(per_host) = limits.per_host {
            builder = builder.per_host(per_host);
        }
        if let Some(retries) = limits.retries {
            builder = builder.retries(retries);
        }
        if let Some(rate) = limits.rate {
            builder = builder.rate(rate);
        }
        if let Some(timeout) = limits.timeout {
            builder = builder.timeout(timeout);
        }
        if let Some(max_time) = limits.max_time {
            builder = builder.max_time(max_time);
        }
        if let Some(min_speed) = limits.min_speed {
            builder = builder.min_speed(min_speed);
        }
        if let Some(limit_rate) = limit_rate {
            builder = builder.limit_rate(limit_rate);
        }
        if let Some(proxy) = file.proxy(flags.proxy.as_deref(), &path)? {
            builder = builder.proxy(proxy);
        }
        for cacert in &flags.cacert {
            builder = builder.cacert(cacert);
        }
        if let Some(cacert) = file.cacert.clone() {
            builder = builder.cacert(path_in_settings(&path, cacert));
        }
        if let Some(cert) = &flags.cert {
            builder = builder.client_cert(cert, flags.key.as_ref().unwrap_or(cert));
        } else if let Some(cert) = file.cert.clone() {
            let key = file.key.clone().unwrap_or_else(|| cert.clone());
            builder = builder.client_cert(path_in_settings(&path, cert), path_in_settings(&path, key));
        } else if file.key.is_some() {
            bail!("{}: key needs cert", path.display());
        }
        for key in &flags.ssh_key {
            builder = builder.ssh_key(key);
        }
        if let Some(key) = file.ssh_key.clone().filter(|_| flags.ssh_key.is_empty()) {
            builder = builder.ssh_key(path_in_settings(&path, key));
        }
        let known_hosts = file.known_hosts.clone().map(|known_hosts| path_in_settings(&path, known_hosts));
        if let Some(known_hosts) = flags.known_hosts.clone().or(known_hosts) {
            builder = builder.known_hosts(known_hosts);
        }
        for (pattern, host) in &file.host {
            builder = builder.site(site(pattern, host, flags, &file, &path)?);
        }

        Ok(Self {
            headers,
            downloader: builder.build()?,
            limits,
            login: login(flags)?,
            netrc: netrc(flags, &file),
            cookies: flags.cookies.clone().or(file.cookies.map(|cookies| path_in_settings(&path, cookies))),
        })
    }

    pub(crate) fn into_fetcher(self) -> Fetcher {
        Fetcher { downloader: self.downloader.clone(), authorize: Arc::new(move |job| self.authorize(job)) }
    }

    /// Gives a job the user's headers and credentials.
    pub(crate) fn authorize(&self, mut job: JobBuilder) -> JobBuilder {
        for (name, value) in &self.headers {
            job = job.header(name, value);
        }
        if let Some(agent) = &self.limits.user_agent
            && !self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("user-agent"))
        {
            job = job.header("user-agent", agent);
        }
        if let Some((user, password)) = &self.login {
            job = job.login(user, password);
        }
        if let Some(netrc) = &self.netrc {
            job = job.netrc(netrc);
        }
        if let Some(cookies) = &self.cookies {
            job = job.cookies(cookies);
        }
        job
    }
}
