//! The connections and limits that all jobs of one program share.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use haul_core::host::HostOptions;
use haul_core::schedule::Scheduler;
use haul_net::site::{options_for_host, options_for_site};
use haul_net::{AddressGuard, ConnectOptions, ConnectionLimits};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Runtime;

use crate::drive::{Dispatcher, Throttle};
use crate::setup::Destination;
use crate::{Error, JobBuilder, Site};

/// Descriptors for the ledger, the lists, look-ups and the rest of the program.
const SPARE_FILES: u64 = 32;
/// A request holds a socket, and either its file or a second socket while it connects. A third is for idle ones.
const FILES_PER_REQUEST: u64 = 3;

/// Runs jobs. They share its connections and its limits, so a host is treated as politely by many jobs as by one.
///
/// It has threads of its own, and is cheap to clone.
#[derive(Clone)]
pub struct Downloader(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    runtime: Option<Runtime>,
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) slots: u32,
    pub(crate) settings: Builder,
}

/// The settings of a [`Downloader`].
#[derive(Clone)]
#[must_use]
pub struct Builder {
    jobs: u32,
    per_host: u32,
    rate: Option<f64>,
    pub(crate) retries: u32,
    pub(crate) timeout: Duration,
    limit_rate: Option<u64>,
    certificates: Vec<PathBuf>,
    proxy: Option<String>,
    guard: Option<AddressGuard>,
    pub(crate) sites: Vec<Site>,
}

impl Downloader {
    /// A downloader with the default settings.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// The default settings, to be changed.
    pub fn builder() -> Builder {
        Builder {
            jobs: 256,
            per_host: 32,
            rate: None,
            retries: 5,
            timeout: Duration::from_secs(30),
            limit_rate: None,
            certificates: Vec::new(),
            proxy: None,
            guard: None,
            sites: Vec::new(),
        }
    }

    /// Sets up a job that saves into `folder`, which is made if it is missing.
    pub fn job(&self, folder: impl AsRef<Path>) -> JobBuilder {
        JobBuilder::new(self.clone(), Destination::Folder(folder.as_ref().into()))
    }

    /// Sets up a job that writes its items to `output`, one after another, and keeps no ledger.
    ///
    /// Ranges are fetched side by side and written in order. Bytes cannot be taken back, so a file that changes on the
    /// way or has the wrong checksum fails after some of it was written, and the job ends with that item.
    pub fn stream(&self, output: impl std::io::Write + Send + 'static) -> JobBuilder {
        JobBuilder::new(self.clone(), Destination::Stream(Box::new(output)))
    }
}

impl Builder {
    /// The most requests at once, over all hosts. The default is 256.
    pub fn jobs(self, jobs: u32) -> Self {
        Self { jobs, ..self }
    }

    /// The most requests at once to one host. The default is 32. haul works out how far below it to stay.
    pub fn per_host(self, per_host: u32) -> Self {
        Self { per_host, ..self }
    }

    /// The most requests a second to one host. By default there is no limit but the one that haul learns.
    pub fn rate(self, a_second: f64) -> Self {
        Self { rate: Some(a_second), ..self }
    }

    /// How often an item is tried again after a passing failure, counted since it last made progress. The default is 5.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries: retries.min(1_000_000), ..self }
    }

    /// How long a server may be silent. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The most bytes a second, over all connections.
    pub fn limit_rate(self, bytes_a_second: u64) -> Self {
        Self { limit_rate: Some(bytes_a_second), ..self }
    }

    /// Sends every request through an `http://`, `https://`, `socks5://` or `socks5h://` proxy, or with `""` through
    /// none. By default `http_proxy`, `https_proxy`, `all_proxy` and `no_proxy` decide, in either letter case.
    pub fn proxy(self, url: impl Into<String>) -> Self {
        Self { proxy: Some(url.into()), ..self }
    }

    /// Connects only to the addresses that `is_allowed` accepts, as a program must that fetches other people's URLs.
    ///
    /// It is asked about each resolved address, after a redirect too. An item that has no allowed address fails with
    /// [`CauseKind::Barred`](crate::CauseKind::Barred). No proxy is used, since a proxy would resolve the name again.
    pub fn guard(self, is_allowed: impl Fn(SocketAddr) -> bool + Send + Sync + 'static) -> Self {
        Self { guard: Some(Arc::new(is_allowed)), ..self }
    }

    /// Gives some hosts settings of their own.
    pub fn site(mut self, site: Site) -> Self {
        self.sites.push(site);
        self
    }

    /// Trusts the certificates in a PEM file, beside the system's.
    pub fn cacert(mut self, file: impl Into<PathBuf>) -> Self {
        self.certificates.push(file.into());
        self
    }

    /// Starts the downloader. This raises the process's soft limit on open files as far as it needs and may.
    pub fn build(self) -> Result<Downloader, Error> {
        let is_void = |host: HostOptions| {
            host.max_requests == 0 || host.max_rate.is_some_and(|rate| rate.is_nan() || rate <= 0.0)
        };
        let has_void_limit = self.all_host_options().any(is_void);
        if has_void_limit || self.jobs == 0 || self.limit_rate == Some(0) || self.timeout.is_zero() {
            return Err(Error::Setting("the limits on requests, the rate and the time-out must be above zero".into()));
        }
        let files = raise_file_limit(u64::from(self.jobs) * FILES_PER_REQUEST + 1024).saturating_sub(SPARE_FILES);
        let slots = (files / FILES_PER_REQUEST).clamp(1, self.jobs.into());
        let idle = files.saturating_sub(2 * slots).clamp(1, (2 * slots).max(512));

        let options = ConnectOptions {
            proxy: self.proxy.clone(),
            ca_files: self.certificates.clone(),
            guard: self.guard.clone(),
        };
        let limits = ConnectionLimits { max_idle: idle as usize, max_lookups: (slots as usize / 4).clamp(2, 64) };
        let client = haul_net::transport(&options, limits).map_err(|error| Error::Setting(error.to_string()))?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads((cores() / 2).clamp(2, 8).min(cores()))
            .thread_name("haul-net")
            .enable_all()
            .build()
            .map_err(Error::System)?;
        let settings = self.clone();
        let scheduler =
            Scheduler::new(slots as u32, move |host| options_for_host(&settings.sites, host, settings.host_options()));
        let throttle = self.limit_rate.map(Throttle::new);
        let dispatcher = Dispatcher::start(runtime.handle().clone(), client, scheduler, throttle, cores().min(8));
        Ok(Downloader(Arc::new(Shared { runtime: Some(runtime), dispatcher, slots: slots as u32, settings: self })))
    }

    fn host_options(&self) -> HostOptions {
        HostOptions { max_requests: self.per_host, max_rate: self.rate, retries: self.retries }
    }

    pub(crate) fn all_host_options(&self) -> impl Iterator<Item = HostOptions> {
        self.sites.iter().map(|site| options_for_site(site, self.host_options())).chain([self.host_options()])
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A look-up cannot be broken off and is not worth waiting for. This is also allowed inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Returns the limit that holds afterwards.
fn raise_file_limit(wanted: u64) -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let (current, wanted) = (current.unwrap_or(u64::MAX), wanted.min(maximum.unwrap_or(u64::MAX)));
    if wanted > current && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok() {
        wanted
    } else {
        current
    }
}
