//! Starting the daemon, and running it until it is stopped.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use haul_core::name::STATE_FOLDER;
use haul_engine::{Downloader, JobBuilder};
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::oneshot;

use crate::error::{Error, Warn};
use crate::folders::Folders;
use crate::jobs::{JobNews, Jobs};
use crate::origins::{AllowedOrigin, OriginRules};
use crate::queue::Queue;
use crate::rpc::Service;
use crate::store::{Store, create_state_folder};
use crate::web::{PATH, Web, router};

/// The daemon's records are in this subfolder of `.haul`, unless the user names another place.
const USUAL_STATE: &str = "daemon";
/// How long the last answers get to reach their clients.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

/// What a [`Daemon`] is started with.
pub struct DaemonSettings {
    /// Where downloads go, unless they name a folder.
    pub folder: PathBuf,
    /// Other folders that they may name.
    pub allowed_folders: Vec<PathBuf>,
    /// Where the queue and the ledgers are kept, if not in the folder's `.haul`.
    pub state: Option<PathBuf>,
    /// An address and a port.
    pub listen: String,
    /// What each call must bring.
    pub secret: Option<String>,
    /// The origins whose pages may call.
    pub allowed_origins: Vec<AllowedOrigin>,
    /// Session files of aria2 whose downloads are taken over.
    pub sessions: Vec<PathBuf>,
    /// Makes the requests.
    pub downloader: Downloader,
    /// What its settings come to as aria2's options, where those differ from the defaults. They are only shown.
    pub downloader_options: Vec<(&'static str, String)>,
    /// Gives each job the headers and logins that all downloads have.
    pub authorize: Arc<dyn Fn(JobBuilder) -> JobBuilder + Send + Sync>,
    /// Takes things that the daemon's owner should know.
    pub warn: Arc<dyn Fn(String) + Send + Sync>,
}

/// A daemon that is listening, and has taken its downloads up again.
pub struct Daemon {
    /// Where clients reach it.
    pub url: String,
    /// How many downloads are active, waiting or paused.
    pub unfinished: usize,
    /// How many of them have just come from session files.
    pub imported: u64,
    listener: TcpListener,
    web: Web,
    news: UnboundedReceiver<JobNews>,
    runtime: Runtime,
}

/// Stops a daemon from another thread.
pub struct Stopper(Arc<Service>);

impl Stopper {
    /// Has the daemon save its place and end. This returns at once.
    pub fn stop(&self) {
        self.0.queue.lock().stop();
    }
}

fn listen(settings: &DaemonSettings) -> Result<TcpListener, Error> {
    let given = &settings.listen;
    let cannot_listen = |why: String| Error::Setting(format!("cannot listen on {given}: {why}"));
    let resolved = given.to_socket_addrs().map_err(|error| cannot_listen(format!("{error}; write it as ADDRESS:PORT")));
    let addresses: Vec<SocketAddr> = resolved?.collect();
    if settings.secret.is_none() && addresses.iter().any(|address| !address.ip().is_loopback()) {
        return Err(cannot_listen("other machines could reach it there, so set HAUL_RPC_SECRET".into()));
    }
    let listener = TcpListener::bind(&addresses[..]).map_err(|error| cannot_listen(error.to_string()))?;
    listener.set_nonblocking(true).map_err(Error::System)?;
    Ok(listener)
}

impl Daemon {
    /// Listens, reads the queue and starts its downloads. No call is answered before [`run`](Self::run).
    pub fn start(settings: DaemonSettings) -> Result<Self, Error> {
        let listener = listen(&settings)?;
        let DaemonSettings { folder, secret, allowed_origins, warn, .. } = settings;
        if secret.is_none() && allowed_origins.iter().any(AllowedOrigin::is_open_to_all) {
            warn(
                "with this --allow-origin and no HAUL_RPC_SECRET, any web page that you visit can add downloads".into(),
            );
        }
        let state =
            create_state_folder(&settings.state.unwrap_or_else(|| folder.join(STATE_FOLDER).join(USUAL_STATE)))?;
        let folders = Folders::new(&folder, &settings.allowed_folders, state)?;
        let store = Store::open(folders.state())?;

        // One thread answers calls and reads events. The engine has its own.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::System)?;
        let on_runtime = runtime.enter();
        let (news_sender, news) = unbounded_channel();
        let jobs = Jobs::new(settings.downloader, settings.authorize, folders.state(), news_sender);
        let mut queue = Queue::open(store, folders, jobs, warn.clone())?;
        let mut imported = 0;
        for session in &settings.sessions {
            imported += crate::session::import(&mut queue, session, &warn)?;
        }
        let unfinished = queue.downloads.active.len() + queue.downloads.queued.len();
        queue.resume_active();
        queue.commit()?;
        drop(on_runtime);

        let url = format!("http://{}{PATH}", listener.local_addr().map_err(Error::System)?);
        let web = Web {
            origins: OriginRules { allowed: allowed_origins, has_secret: secret.is_some() },
            service: Arc::new(Service::new(queue, secret.as_deref(), settings.downloader_options, warn.clone())),
            warn,
            refusals: 0.into(),
        };
        Ok(Self { url, unfinished, imported, listener, web, news, runtime })
    }

    /// A way to stop it, as a client's `shutdown` does.
    pub fn stopper(&self) -> Stopper {
        Stopper(self.web.service.clone())
    }

    /// Answers calls until it has been stopped, and the engine has saved its place.
    pub fn run(self) -> Result<(), Error> {
        let Self { listener, web, news, runtime, .. } = self;
        let service = web.service.clone();
        let warn = web.warn.clone();
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).map_err(Error::System)?;
            // Notifications are small, and must not wait for the client to acknowledge the one before.
            let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
            let (stop_serving, has_stopped) = oneshot::channel::<()>();
            let serving = axum::serve(listener, router(web)).with_graceful_shutdown(async { drop(has_stopped.await) });
            let serving = tokio::spawn(serving.into_future());
            follow_jobs(&service, news, &warn).await;
            drop(stop_serving);
            let _ = tokio::time::timeout(SHUTDOWN_GRACE, serving).await;
            let mut queue = service.queue.lock();
            queue.commit().and_then(|()| queue.sync())
        })
    }
}

async fn follow_jobs(service: &Service, mut news: UnboundedReceiver<JobNews>, warn: &Warn) {
    let mut was_stored = true;
    while let Some(first) = news.recv().await {
        let mut queue = service.queue.lock();
        queue.handle_news(first);
        while let Ok(next) = news.try_recv() {
            queue.handle_news(next);
        }
        let stored = queue.commit();
        if let Err(error) = &stored
            && was_stored
        {
            warn(error.to_string());
        }
        was_stored = stored.is_ok();
        if queue.has_stopped() {
            return;
        }
    }
}
