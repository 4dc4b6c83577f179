//! Puts a server together from its settings, and runs it until it is told to stop.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use haul_books::Service;
use haul_datasets::{Fetcher, Store};
use haul_engine::Downloader;
use haul_queue::{Latch, Queue, SqsQueue, TableQueue};
use ipnet::IpNet;
use url::Url;

use crate::app::{App, Files, until_set};
use crate::error::{Error, Result};
use crate::store::accounts::{self, SecretKind};
use crate::store::location::{DataLocation, create_private_folder};
use crate::store::{chunks, imports, settings};
use crate::{guard, web, work};

/// How long replies that are under way get after a stop. Chosen, not measured.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);
/// The database has fewer connections than this, and each thread that has made a page keeps about 2 MiB.
const BLOCKING_THREADS: usize = 24;

/// What an operator chooses.
pub struct ServerSettings {
    /// Where its state is.
    pub location: DataLocation,
    /// The address to listen on.
    pub listen: String,
    /// Where people reach it, if that is elsewhere.
    pub public_url: Option<String>,
    /// The folder or bucket for download jobs, in place of a folder in the data folder.
    pub to: Option<String>,
    /// An SQS queue, in place of a table.
    pub queue: Option<String>,
    /// The look-up services, in the order in which they are tried.
    pub services: Vec<Box<dyn Service>>,
    /// The URLs that the operator has given for services, whose covers may be fetched wherever they are.
    pub service_urls: Vec<String>,
    /// The networks that downloads may come from, beside the public internet.
    pub allowed_networks: Vec<IpNet>,
    /// The most bytes that one user may keep.
    pub quota: u64,
    /// How download jobs fetch.
    pub downloader: haul_engine::Builder,
    /// Takes what the operator should know.
    pub warn: Arc<dyn Fn(String) + Send + Sync>,
}

/// A server that listens, and does not answer yet.
pub struct Server {
    /// Where people reach it.
    pub url: String,
    /// The link for making the first account, while there is none.
    pub setup_link: Option<String>,
    /// Whether any account has a password, without which nobody can sign in.
    pub has_passwords: bool,
    /// Set to stop it.
    pub stop: Latch,
    listener: TcpListener,
    app: Arc<App>,
    files: Arc<Files>,
    covers: Downloader,
}

fn public_url(given: Option<&str>, mut bound: SocketAddr) -> Result<String> {
    if bound.ip().is_unspecified() {
        bound.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
    }
    let Some(given) = given else { return Ok(format!("http://{bound}")) };
    let url = Url::parse(given).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/");
    let wrong =
        || Error::Refused("--public-url must be a site without a path, such as https://haul.example.org".into());
    url.map(|url| url.origin().ascii_serialization()).ok_or_else(wrong)
}

impl Server {
    /// Opens everything that the server needs, so that a wrong setting is told at once.
    pub fn start(settings: ServerSettings) -> Result<Self> {
        let ServerSettings { location, listen, services, allowed_networks: networks, quota, warn, .. } = settings;
        let listener = TcpListener::bind(&listen);
        let listener = listener.map_err(|error| {
            Error::Refused(format!("cannot listen on {listen}: {error}; choose another address with --listen"))
        })?;
        let url = public_url(settings.public_url.as_deref(), listener.local_addr()?)?;
        let database = location.open()?;
        let scratch = location.data.join("work");
        create_private_folder(&scratch)?;
        let queue: Arc<dyn Queue> = match &settings.queue {
            Some(url) => Arc::new(SqsQueue::open(url)?),
            None => Arc::new(TableQueue::open(database.clone())?),
        };
        if location.database.is_some() && settings.to.is_none() {
            warn("without --to, other servers on this database cannot reach the files of download jobs".into());
        }
        let output = settings.to.as_deref().map_or_else(|| Store::folder(&location.data.join("files")), Store::open)?;

        let service_urls = settings.service_urls.iter().filter_map(|url| Url::parse(url).ok());
        let trusted = Vec::from_iter(service_urls.flat_map(|url| url.socket_addrs(|| None)).flatten());
        let is_allowed = move |address: SocketAddr| guard::is_allowed(address.ip(), &networks);
        let downloader =
            settings.downloader.clone().guard(is_allowed.clone()).build().map_err(haul_datasets::Error::from)?;
        let covers = settings
            .downloader
            .jobs(work::covers::THREADS)
            .retries(work::covers::IMMEDIATE_RETRIES)
            .guard(move |address| trusted.contains(&address) || is_allowed(address));
        let fetcher = Fetcher { downloader, authorize: Arc::new(|job| job) };

        let setup = database.write(|tx| {
            settings::set_public_url(tx, &url)?;
            imports::reroute_from_removed_services(tx, &services)?;
            chunks::mark_all_unsent(tx)?;
            if accounts::any_exists(tx)? {
                return Ok(None);
            }
            accounts::issue(tx, SecretKind::Setup, None, "").map(Some)
        })?;
        let has_passwords = database.read(accounts::any_has_password)?;
        let stop = Latch::default();
        Ok(Self {
            setup_link: setup.map(|(_, secret)| format!("{url}/welcome/{secret}")),
            has_passwords,
            url,
            app: Arc::new(App::new(database, queue, services, stop.clone(), warn)),
            stop,
            listener,
            files: Arc::new(Files { output, fetcher, scratch, quota }),
            covers: covers.build().map_err(haul_datasets::Error::from)?,
        })
    }

    /// Answers and works until `stop` is set, and then hands its chunks back.
    pub fn run(self) -> Result<()> {
        let Self { url, stop, listener, app, files, covers, .. } = self;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("haul-web")
            .max_blocking_threads(BLOCKING_THREADS)
            .enable_all()
            .build()?;
        work::feeder::start(&app);
        work::covers::start(&app, &covers);
        work::searches::start(&app);
        work::housekeeping::start(&app, &files);
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let stopped = async move { until_set(&stop).await };
        let listener = axum::serve::ListenerExt::tap_io(listener, |stream| _ = stream.set_nodelay(true));
        let serving =
            axum::serve(listener, web::router(app.clone(), files.clone(), url)).with_graceful_shutdown(stopped);
        let serving = runtime.spawn(serving.into_future());
        let worked = work::chunks::run(&app, files);
        let _ = runtime.block_on(async { tokio::time::timeout(SHUTDOWN_GRACE, serving).await });
        runtime.shutdown_background();
        // A connection to PostgreSQL cannot be closed on a runtime's thread, where the last handle might otherwise go.
        std::mem::forget(app);
        worked
    }
}
