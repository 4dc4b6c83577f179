//! Joins the settings file with the flags, which win, into a downloader and the settings of its jobs.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use haul_books::ConnectOptions;
use haul_engine::{Downloader, JobBuilder, Site};
use haul_fleet::Fetcher;
use serde::Deserialize;

use crate::flags::{LookupFlags, NetworkFlags, values};

/// A value that may be written as a number or as text with a unit.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a number, or text such as \"10M\"")]
enum Amount {
    Number(f64),
    Text(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    jobs: Option<u32>,
    per_host: Option<u32>,
    rate: Option<Amount>,
    limit_rate: Option<Amount>,
    retries: Option<u32>,
    timeout: Option<Amount>,
    user_agent: Option<String>,
    netrc: bool,
    cookies: Option<PathBuf>,
    proxy: Option<String>,
    cacert: Option<PathBuf>,
    host: BTreeMap<String, Host>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Host {
    per_host: Option<u32>,
    rate: Option<Amount>,
    headers: Vec<String>,
    user: Option<String>,
}

/// A downloader, and how its jobs get access.
#[derive(Clone)]
pub(crate) struct DownloadClient {
    pub(crate) downloader: Downloader,
    /// The flags, with what the file says where they are silent on the limits and the user agent.
    pub(crate) limits: NetworkFlags,
    headers: Vec<(String, String)>,
    login: Option<(String, String)>,
    netrc: Option<PathBuf>,
    cookies: Option<PathBuf>,
}

pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The settings in the `named` file, or else in the usual one, and the path that they came from.
fn load(named: Option<&Path>) -> Result<(File, PathBuf)> {
    let usual = || {
        Some(variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")))?.join("haul/config.toml"))
    };
    let Some(path) = named.map(Path::to_owned).or_else(usual) else {
        return Ok(Default::default());
    };
    let text = match std::fs::read_to_string(&path) {
        Err(error) if named.is_none() && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Default::default());
        }
        text => text.map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?,
    };
    // The parser's own message would show the line, and with it any password.
    let file = toml::from_str(&text).map_err(|error| {
        let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        let message = error.message().split_once(", expected").filter(|(found, _)| found.starts_with("invalid"));
        anyhow!(
            "{}:{line}: {}",
            path.display(),
            message.map_or(error.message().into(), |(_, wanted)| format!("expected{wanted}"))
        )
    })?;
    Ok((file, path))
}

/// Resolves a path that the settings file at `settings` gives.
fn path_in_settings(settings: &Path, path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), variable("HOME")) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => settings.parent().unwrap_or(settings).join(path),
    }
}

/// The proxy and the certificates for looking books up.
pub(crate) fn lookup_connections(flags: &LookupFlags) -> Result<ConnectOptions> {
    let (file, path) = if flags.no_config { Default::default() } else { load(flags.config.as_deref())? };
    let mut ca_files = flags.cacert.clone();
    ca_files.extend(file.cacert.map(|cacert| path_in_settings(&path, cacert)));
    Ok(ConnectOptions { proxy: flags.proxy.clone().or(file.proxy), ca_files, guard: None })
}

fn read<T>(amount: &Option<Amount>, parse: fn(&str) -> Result<T, String>, place: (&Path, &str)) -> Result<Option<T>> {
    let value = amount.as_ref().map(|amount| match amount {
        Amount::Number(number) => parse(&number.to_string()),
        Amount::Text(text) => parse(text),
    });
    value.transpose().map_err(|why| anyhow!("{}: {}: {why}", place.0.display(), place.1))
}

/// A flag is a ceiling for every host, also for one that the file allows more.
fn site(pattern: &str, host: &Host, flags: &NetworkFlags, path: &Path) -> Result<Site> {
    let at_host = |why| anyhow!("{}: host {pattern}: {why}", path.display());
    if pattern.contains('/') {
        return Err(at_host("write a host's name, such as example.org, and no URL"));
    }
    let mut site = Site::new(pattern);
    if let Some(per_host) = host.per_host {
        site = site.per_host(per_host.min(flags.per_host.unwrap_or(u32::MAX)));
    }
    if let Some(rate) = read(&host.rate, values::rate, (path, "rate"))? {
        site = site.rate(rate.min(flags.rate.unwrap_or(f64::MAX)));
    }
    for header in &host.headers {
        let (name, value) = values::header(header).map_err(at_host)?;
        site = site.header(name, value);
    }
    if let Some(login) = &host.user {
        let (user, password) = values::login(login).map_err(at_host)?;
        site = site.login(user, password);
    }
    Ok(site)
}

impl DownloadClient {
    pub(crate) fn new(flags: &NetworkFlags) -> Result<Self> {
        let (file, path) = if flags.no_config { Default::default() } else { load(flags.config.as_deref())? };
        let beside = |other| path_in_settings(&path, other);
        fn set<B, T>(builder: B, value: Option<T>, setter: fn(B, T) -> B) -> B {
            value.into_iter().fold(builder, setter)
        }
        type Builder = haul_engine::Builder;
        let mut builder = Downloader::builder();
        let limits = NetworkFlags {
            jobs: flags.jobs.or(file.jobs),
            per_host: flags.per_host.or(file.per_host),
            retries: flags.retries.or(file.retries),
            rate: flags.rate.or(read(&file.rate, values::rate, (&path, "rate"))?),
            timeout: flags.timeout.or(read(&file.timeout, values::time, (&path, "timeout"))?),
            user_agent: flags.user_agent.clone().or(file.user_agent),
            ..flags.clone()
        };
        builder = set(builder, limits.jobs, Builder::jobs);
        builder = set(builder, limits.per_host, Builder::per_host);
        builder = set(builder, limits.retries, Builder::retries);
        builder = set(builder, limits.rate, Builder::rate);
        builder = set(builder, limits.timeout, Builder::timeout);
        builder = set(
            builder,
            flags.limit_rate.or(read(&file.limit_rate, values::speed, (&path, "limit-rate"))?),
            Builder::limit_rate,
        );
        builder = set(builder, flags.proxy.clone().or(file.proxy), Builder::proxy);
        builder = flags.cacert.iter().cloned().chain(file.cacert.map(beside)).fold(builder, Builder::cacert);
        for (pattern, host) in &file.host {
            builder = builder.site(site(pattern, host, flags, &path)?);
        }

        let owned = |(first, second): (&str, &str)| (first.trim().to_owned(), second.to_owned());
        let headers =
            flags.headers.iter().map(|header| values::header(header).map(owned).map_err(|why| anyhow!("-H: {why}")));
        let mut headers: Vec<_> = headers.collect::<Result<_>>()?;
        if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("user-agent")) {
            headers.extend(limits.user_agent.clone().map(|agent| ("user-agent".into(), agent)));
        }
        let usual_netrc = variable("NETRC").or_else(|| Some(variable("HOME")?.join(".netrc")));
        let usual_netrc = usual_netrc.filter(|netrc| flags.netrc || file.netrc && netrc.exists());
        Ok(Self {
            downloader: builder.build()?,
            limits,
            headers,
            login: flags
                .user
                .as_deref()
                .map(values::login)
                .transpose()
                .map_err(|why| anyhow!("--user: {why}"))?
                .map(owned),
            netrc: flags.netrc_file.clone().or(usual_netrc),
            cookies: flags.cookies.clone().or(file.cookies.map(beside)),
        })
    }

    pub(crate) fn into_fetcher(self) -> Fetcher {
        Fetcher { downloader: self.downloader.clone(), authorize: Arc::new(move |job| self.authorize(job)) }
    }

    /// Gives a job the user's headers and credentials.
    pub(crate) fn authorize(&self, mut job: JobBuilder) -> JobBuilder {
        job = self.headers.iter().fold(job, |job, (name, value)| job.header(name, value));
        job = self.login.iter().fold(job, |job, (user, password)| job.login(user, password));
        job = self.netrc.iter().fold(job, JobBuilder::netrc);
        self.cookies.iter().fold(job, JobBuilder::cookies)
    }
}
