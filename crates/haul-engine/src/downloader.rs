//! The connections and limits that all jobs of one program share, and their settings.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use haul_core::address::Host;
use haul_core::fetch::MOST_RETRIES;
use haul_core::host::{HostOptions, HostPatience};
use haul_net::site::{options_for_host, options_for_site};
use haul_net::{ClientCert, ConnectOptions, ConnectionLimits, FixedAddresses, IpVersion, Site, Transport};

use crate::dispatcher::{Dispatcher, DispatcherOptions};
use crate::error::Error;
use crate::job::builder::JobBuilder;
use crate::job::settings::Destination;
use crate::keyed::{Route, RouteOptions};
use crate::platform::disk::FileSystem;
use crate::platform::executor::Executor;
use crate::platform::file_limit::{FileShares, share_out_files};
use crate::platform::os_disk::OsFileSystem;
use crate::platform::os_executor;
use crate::shared::Shared;
use crate::sink::interface::Sink;
use crate::sink::memory::MemorySink;
use crate::sink::pipe::PipeSink;
use crate::throttle::Throttle;

/// Many routes may be open at once, so each gets few descriptors beside those of its requests.
const ROUTE_CONNECTIONS: ConnectionLimits = ConnectionLimits { max_idle: 32, max_lookups: 8, max_hung_lookups: 0 };
/// On another platform the number of threads must not depend on this machine. With two, their work interleaves.
const THREADS_ON_OTHER_PLATFORMS: usize = 2;

/// The defaults for a list with many dead hosts. The timeout is img2dataset's.
const DEAD_HOSTS_TIMEOUT: Duration = Duration::from_secs(10);
const DEAD_HOSTS_RETRIES: u32 = 2;
/// With that timeout, this lets 400 items a second run into it.
const DEAD_HOSTS_SPARE_REQUESTS: u32 = 4096;

/// Runs jobs. They share its connections and its limits, so a host is treated as politely by many jobs as by one.
///
/// It has threads of its own, and is cheap to clone.
#[derive(Clone)]
pub struct Downloader(Arc<Shared>);

/// The settings of a [`Downloader`].
#[derive(Clone)]
#[must_use]
pub struct Builder {
    jobs: u32,
    /// How many stalled requests may be in flight beyond `jobs`, if dead hosts are expected.
    spare_requests: Option<u32>,
    patience: HostPatience,
    per_host: u32,
    rate: Option<f64>,
    retries: u32,
    timeout: Duration,
    max_time: Option<Duration>,
    min_speed: Option<u64>,
    limit_rate: Option<u64>,
    /// Another downloader's throttle, which takes the place of `limit_rate`.
    shared_throttle: Option<Arc<Throttle>>,
    connect: ConnectOptions,
    sites: Vec<Site>,
}

/// All that a downloader takes from the world.
pub struct Platform {
    /// The clock and the threads.
    pub executor: Arc<dyn Executor>,
    /// Where folders are.
    pub file_system: Arc<dyn FileSystem>,
    /// The network.
    pub transport: Arc<dyn Transport>,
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
            spare_requests: None,
            patience: HostPatience::Full,
            per_host: 32,
            rate: None,
            retries: 5,
            timeout: Duration::from_secs(30),
            max_time: None,
            min_speed: None,
            limit_rate: None,
            shared_throttle: None,
            connect: ConnectOptions::default(),
            sites: Vec::new(),
        }
    }

    /// Sets up a job that saves into `folder`, which is made if it is missing.
    pub fn job(&self, folder: impl AsRef<Path>) -> JobBuilder {
        JobBuilder::new(self.0.clone(), Destination::Folder(folder_path(folder.as_ref())))
    }

    /// Sets up a job that writes its items to `output`, one after another, and keeps no ledger.
    ///
    /// Ranges are fetched side by side and written in order. Bytes cannot be taken back, so a file that changes on the
    /// way or has the wrong checksum fails after some of it was written, and the job ends with that item.
    pub fn stream(&self, output: impl std::io::Write + Send + 'static) -> JobBuilder {
        self.job_into(Arc::new(PipeSink::new(Box::new(output))))
    }

    /// Sets up a job that fetches into memory. Each file's bytes come with its [`Event::Done`](crate::Event::Done),
    /// whole and checked. A repeated row is fetched again.
    ///
    /// Memory is bounded by the pace at which the [events](JobBuilder::events) are read, but for the size of a single
    /// file: set [`max_size`](JobBuilder::max_size) for servers that you do not trust.
    pub fn fetch(&self) -> JobBuilder {
        self.job_into(Arc::new(MemorySink))
    }

    /// Sets up a job that saves into a sink of the program's own. It keeps no ledger, so a later run knows only what
    /// the sink [tells](Sink::inspect) it.
    pub fn job_into(&self, sink: Arc<dyn Sink>) -> JobBuilder {
        JobBuilder::new(self.0.clone(), Destination::Sink(sink))
    }

    /// Sets up a job into a folder that many workers write to. It keeps no ledger. Its parts and its journal are
    /// `.haul/parts-OWNER-*`, which the caller removes once it has recorded the job's results.
    #[doc(hidden)]
    pub fn shared_job(&self, folder: impl AsRef<Path>, owner: &str) -> JobBuilder {
        JobBuilder::new(
            self.0.clone(),
            Destination::SharedFolder { path: folder_path(folder.as_ref()), owner: owner.into() },
        )
    }

    /// A way for keyed items to connect otherwise than the downloader does. Its hosts' limits still hold for them.
    #[doc(hidden)]
    pub fn route(&self, options: &RouteOptions) -> Result<Route, Error> {
        let usual = &self.0.connect;
        let connect = ConnectOptions {
            proxy: options.proxy.clone().or(usual.proxy.clone()),
            no_proxy: options.no_proxy.clone(),
            insecure: options.insecure || usual.insecure,
            ..usual.clone()
        };
        let transport = haul_net::transport(&connect, ROUTE_CONNECTIONS);
        transport.map(Route).map_err(|error| Error::Setting(error.to_string()))
    }

    /// The clock and the threads that its jobs use.
    #[doc(hidden)]
    pub fn executor(&self) -> &Arc<dyn Executor> {
        &self.0.dispatcher.executor
    }

    /// Whether it was built to [expect dead hosts](Builder::expect_dead_hosts).
    #[doc(hidden)]
    pub fn expects_dead_hosts(&self) -> bool {
        self.0.spare_requests.is_some()
    }

    /// Whether a host is bringing nothing: all its requests have stalled, or it keeps failing.
    #[doc(hidden)]
    pub fn is_stalled(&self, host: &Host) -> bool {
        self.0.dispatcher.is_stalled(host)
    }

    /// The file system that its jobs use.
    #[doc(hidden)]
    pub fn file_system(&self) -> &Arc<dyn FileSystem> {
        &self.0.file_system
    }
}

fn folder_path(folder: &Path) -> PathBuf {
    if folder.as_os_str().is_empty() { ".".into() } else { folder.into() }
}

impl Builder {
    /// Sets the defaults for a list in which many hosts are dead: a shorter timeout and fewer retries, and trickles fail.
    /// Silent hosts are given up sooner, and requests that have stalled leave the limit on requests at once. Settings
    /// that are made afterwards win.
    #[doc(hidden)]
    pub fn expect_dead_hosts(self) -> Self {
        Self {
            spare_requests: Some(DEAD_HOSTS_SPARE_REQUESTS),
            patience: HostPatience::Brief { silent_retries: 0 },
            retries: DEAD_HOSTS_RETRIES,
            timeout: DEAD_HOSTS_TIMEOUT,
            ..self
        }
    }

    /// The most requests at once, over all hosts. The default is 256.
    pub fn jobs(self, jobs: u32) -> Self {
        Self { jobs, spare_requests: self.spare_requests.map(|_| 0), ..self }
    }

    /// The most requests at once to one host. The default is 32. haul works out how far below it to stay.
    pub fn per_host(self, per_host: u32) -> Self {
        Self { per_host, ..self }
    }

    /// The most requests a second to one host. By default there is no limit but the one that haul learns.
    pub fn rate(self, a_second: f64) -> Self {
        Self { rate: Some(a_second), ..self }
    }

    /// How often an item is tried again after a transient failure, counted since it last made progress. The default is 5.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = retries.min(MOST_RETRIES);
        if let HostPatience::Brief { silent_retries } = &mut self.patience {
            *silent_retries = self.retries;
        }
        self
    }

    /// How long a server may be silent. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long one file's download may take, without its waits for a turn or a retry. A slower one fails with
    /// [`CauseKind::TooSlow`](crate::CauseKind::TooSlow). By default there is no limit.
    pub fn max_time(self, max_time: Duration) -> Self {
        Self { max_time: Some(max_time), ..self }
    }

    /// The fewest bytes a second that one file's download must bring. One that stays below it for ten seconds moves to
    /// a mirror, or fails with [`CauseKind::TooSlow`](crate::CauseKind::TooSlow). By default there is no limit.
    pub fn min_speed(self, bytes_a_second: u64) -> Self {
        Self { min_speed: Some(bytes_a_second), ..self }
    }

    /// The most bytes a second, over all connections.
    pub fn limit_rate(self, bytes_a_second: u64) -> Self {
        Self { limit_rate: Some(bytes_a_second), ..self }
    }

    /// Counts this downloader's bytes against the [`limit_rate`](Self::limit_rate) of `other`, if that has one.
    #[doc(hidden)]
    pub fn share_limit_rate(self, other: &Downloader) -> Self {
        Self { shared_throttle: other.0.dispatcher.throttle.clone(), ..self }
    }

    /// Sends every request through an `http://`, `https://`, `socks5://` or `socks5h://` proxy, or with `""` through
    /// none. By default `http_proxy`, `https_proxy`, `ftp_proxy`, `all_proxy` and `no_proxy` decide, in either letter case.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.connect.proxy = Some(url.into());
        self
    }

    /// Connects only to the addresses that `is_allowed` accepts, as a program must that fetches other people's URLs.
    ///
    /// It is asked about each resolved address, after a redirect too. An item that has no allowed address fails with
    /// [`CauseKind::Barred`](crate::CauseKind::Barred). No proxy is used, since a proxy would resolve the name again.
    /// Nor are this machine's SSH keys, SSH agent and AWS settings: `sftp://` needs a password, and `s3://` a public
    /// bucket.
    pub fn guard(mut self, is_allowed: impl Fn(SocketAddr) -> bool + Send + Sync + 'static) -> Self {
        self.connect.guard = Some(Arc::new(is_allowed));
        self
    }

    /// Connects to `addresses` for `host` at `port`, without a look-up. The host `*` stands for all others.
    ///
    /// Certificates are still checked against the host's name, and a [guard](Self::guard) is still asked. A proxy that
    /// looks names up itself is not told of the addresses.
    pub fn resolve(mut self, host: impl Into<String>, port: u16, addresses: impl IntoIterator<Item = IpAddr>) -> Self {
        let addresses = addresses.into_iter().collect();
        self.connect.fixed_addresses.push(FixedAddresses { host: host.into(), port, addresses });
        self
    }

    /// Connects only to IPv4 addresses.
    pub fn ipv4_only(mut self) -> Self {
        self.connect.ip_version = Some(IpVersion::V4);
        self
    }

    /// Connects only to IPv6 addresses.
    pub fn ipv6_only(mut self) -> Self {
        self.connect.ip_version = Some(IpVersion::V6);
        self
    }

    /// Connects from a local address or, on Linux, from the network interface with this name.
    pub fn interface(mut self, name_or_address: impl Into<String>) -> Self {
        self.connect.interface = Some(name_or_address.into());
        self
    }

    /// Gives some hosts settings of their own.
    pub fn site(mut self, site: Site) -> Self {
        self.sites.push(site);
        self
    }

    /// Trusts the certificates in a PEM file, beside the system's.
    pub fn cacert(mut self, file: impl Into<PathBuf>) -> Self {
        self.connect.ca_files.push(file.into());
        self
    }

    /// Accepts any certificate, so that anyone on the way can read and change what is sent.
    pub fn insecure(mut self, insecure: bool) -> Self {
        self.connect.insecure = insecure;
        self
    }

    /// Shows a client certificate to servers that ask for one. Both files are PEM, and may be the same file.
    pub fn client_cert(mut self, cert: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.connect.client_cert = Some(ClientCert { cert: cert.into(), key: key.into() });
        self
    }

    /// Reads `s3://` URLs without AWS credentials, even if there are some.
    pub fn no_sign_request(mut self, no_sign_request: bool) -> Self {
        self.connect.s3.no_sign_request = no_sign_request;
        self
    }

    /// Logs in to SFTP servers with this private key, in place of the usual ones in `~/.ssh`. May be repeated.
    pub fn ssh_key(mut self, file: impl Into<PathBuf>) -> Self {
        self.connect.ssh.keys.push(file.into());
        self
    }

    /// Takes the host keys of SFTP servers from this file, in place of `~/.ssh/known_hosts`.
    pub fn known_hosts(mut self, file: impl Into<PathBuf>) -> Self {
        self.connect.ssh.known_hosts = Some(file.into());
        self
    }

    /// Never uses HTTP/2.
    pub fn http1_only(mut self, http1_only: bool) -> Self {
        self.connect.http1_only = http1_only;
        self
    }

    /// Encrypts `ftp://` with `AUTH TLS`. A server that does not offer that gets no login and no request.
    pub fn ftp_tls(mut self, ftp_tls: bool) -> Self {
        self.connect.ftp_tls = ftp_tls;
        self
    }

    /// Starts the downloader. This raises the process's soft limit on open files as far as it needs and may.
    pub fn build(mut self) -> Result<Downloader, Error> {
        self.check_limits()?;
        let FileShares { requests, spare_requests, connections } = share_out_files(self.jobs, self.spare_requests);
        self.jobs = requests;
        self.spare_requests = self.spare_requests.map(|_| spare_requests);
        let transport =
            haul_net::transport(&self.connect, connections).map_err(|error| Error::Setting(error.to_string()))?;
        self.build_with_transport(transport)
    }

    /// Starts a downloader that has a network of the caller's making.
    #[doc(hidden)]
    pub fn build_with_transport(self, transport: Arc<dyn Transport>) -> Result<Downloader, Error> {
        let (executor, threads) = os_executor::start().map_err(Error::System)?;
        let platform = Platform { executor: Arc::new(executor), file_system: Arc::new(OsFileSystem), transport };
        let shared = self.start(platform, os_executor::disk_threads(), os_executor::writer_threads());
        Ok(Downloader(Arc::new(Shared { _threads: Some(threads), ..shared })))
    }

    /// Starts a downloader that has a clock, a disk and a network of the caller's making.
    #[doc(hidden)]
    pub fn build_on(self, platform: Platform) -> Result<Downloader, Error> {
        self.check_limits()?;
        Ok(Downloader(Arc::new(self.start(platform, THREADS_ON_OTHER_PLATFORMS, THREADS_ON_OTHER_PLATFORMS))))
    }

    fn check_limits(&self) -> Result<(), Error> {
        let is_zero = |host: HostOptions| {
            host.max_requests == 0 || host.max_rate.is_some_and(|rate| rate.is_nan() || rate <= 0.0)
        };
        if self.all_host_options().any(is_zero)
            || self.jobs == 0
            || self.limit_rate == Some(0)
            || self.timeout.is_zero()
            || self.max_time == Some(Duration::ZERO)
        {
            return Err(Error::Setting("the limits on requests, the rate and the times must be above zero".into()));
        }
        Ok(())
    }

    fn start(self, platform: Platform, disk_threads: usize, writer_threads: usize) -> Shared {
        let own_throttle = || Some(Arc::new(Throttle::new(platform.executor.now(), self.limit_rate?)));
        let throttle = self.shared_throttle.clone().or_else(own_throttle);
        let options =
            DispatcherOptions { max_requests: self.jobs, spare_requests: self.spare_requests, throttle, disk_threads };
        let defaults = self.default_host_options();
        let sites = self.sites.clone();
        let host_options = move |host: &_| options_for_host(&sites, host, defaults);
        Shared {
            dispatcher: Dispatcher::start(platform.executor, platform.transport, options, host_options),
            file_system: platform.file_system,
            max_requests: self.jobs,
            spare_requests: self.spare_requests,
            max_requests_per_host: self.all_host_options().map(|host| host.max_requests).fold(0, u32::max),
            retries: self.retries,
            timeout: self.timeout,
            max_time: self.max_time,
            min_speed: self.min_speed,
            writer_threads,
            sites: self.sites,
            connect: self.connect,
            _threads: None,
        }
    }

    fn default_host_options(&self) -> HostOptions {
        HostOptions { max_requests: self.per_host, max_rate: self.rate, retries: self.retries, patience: self.patience }
    }

    fn all_host_options(&self) -> impl Iterator<Item = HostOptions> {
        let defaults = self.default_host_options();
        self.sites.iter().map(move |site| options_for_site(site, defaults)).chain([defaults])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn downloaders_that_share_a_rate_limit_wait_for_each_others_bytes() {
        let builder = || Downloader::builder().limit_rate(1000);
        let first = builder().build().unwrap();
        let second = builder().share_limit_rate(&first).build().unwrap();
        let now = first.executor().now();
        let resume_at = |downloader: &Downloader| downloader.0.dispatcher.throttle.as_ref()?.handle_bytes(now, 1000);
        let first_resumes_at = resume_at(&first).unwrap();
        assert_eq!(resume_at(&second), Some(first_resumes_at + Duration::from_secs(1)));
    }
}
