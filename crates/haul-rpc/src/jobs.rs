//! The engine's jobs: one for each folder that is in use, with its events on their way to the queue.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use haul_core::name::STATE_FOLDER;
use haul_engine::internals::{Route, RouteOptions};
use haul_engine::{Downloader, Error, Event, Events, Handle, ItemId, Job, JobBuilder, Monitor};
use tokio::sync::mpsc::UnboundedSender;

use crate::download::JobId;

/// Hex digits of a folder's hash in the name of its ledger. They are part of a stored format.
const LEDGER_HASH_DIGITS: usize = 16;
/// Past this many, the routes that are kept for further downloads are dropped.
const MOST_ROUTES: usize = 16;

/// Gives a job the headers and logins that the daemon was started with.
pub(crate) type Authorize = Arc<dyn Fn(JobBuilder) -> JobBuilder + Send + Sync>;

/// What a job has to tell.
pub(crate) enum JobNews {
    Events(JobId, Vec<Event>),
    Ended(JobId, Error),
    /// All jobs have been told to stop. There may be none.
    Stopping,
}

struct OpenJob {
    id: JobId,
    root: PathBuf,
    handle: Handle,
    monitor: Monitor,
}

pub(crate) struct Jobs {
    downloader: Downloader,
    authorize: Authorize,
    state: PathBuf,
    news: UnboundedSender<JobNews>,
    open: Vec<OpenJob>,
    opened: JobId,
    routes: HashMap<RouteOptions, Route>,
}

async fn forward(id: JobId, job: Job, mut events: Events, news: UnboundedSender<JobNews>) {
    while let Some(first) = events.recv().await {
        let batch = std::iter::once(first).chain(std::iter::from_fn(|| events.try_recv())).collect();
        let _ = news.send(JobNews::Events(id, batch));
    }
    // A panic in the engine comes out here, and must fail the job's downloads and not leave them active.
    let error = match tokio::spawn(job.into_future()).await {
        Ok(result) => result.err().unwrap_or(Error::Cancelled),
        Err(panic) => Error::Sink(panic.into()),
    };
    let _ = news.send(JobNews::Ended(id, error));
}

impl Jobs {
    pub(crate) fn new(
        downloader: Downloader,
        authorize: Authorize,
        state: &Path,
        news: UnboundedSender<JobNews>,
    ) -> Self {
        Self { downloader, authorize, state: state.into(), news, open: Vec::new(), opened: 0, routes: HashMap::new() }
    }

    fn ledger_of(&self, root: &Path) -> PathBuf {
        let hash = blake3::hash(root.as_os_str().as_encoded_bytes()).to_hex();
        self.state.join(format!("ledger-{}", &hash[..LEDGER_HASH_DIGITS]))
    }

    /// Whether an earlier daemon has had a job in this folder.
    pub(crate) fn has_ledger(&self, root: &Path) -> bool {
        self.ledger_of(root).exists()
    }

    /// The job of a folder, which is opened if need be. It must be called on the runtime.
    pub(crate) fn open(&mut self, root: &Path) -> Result<(JobId, &Handle), Error> {
        let position = match self.open.iter().position(|job| job.root == root) {
            Some(position) => position,
            None => {
                let builder = self.downloader.job(root).state(self.ledger_of(root)).names_from_redirects(true).keyed();
                let mut builder = (self.authorize)(builder);
                let events = builder.events();
                let job = builder.open()?;
                self.opened += 1;
                let id = self.opened;
                self.open.push(OpenJob { id, root: root.into(), handle: job.handle(), monitor: job.monitor() });
                tokio::spawn(forward(id, job, events, self.news.clone()));
                self.open.len() - 1
            }
        };
        let job = &self.open[position];
        Ok((job.id, &job.handle))
    }

    pub(crate) fn route(&mut self, options: RouteOptions) -> Result<Option<Route>, Error> {
        if options == RouteOptions::default() {
            return Ok(None);
        }
        if let Some(route) = self.routes.get(&options) {
            return Ok(Some(route.clone()));
        }
        if self.routes.len() >= MOST_ROUTES {
            self.close_routes();
        }
        let route = self.downloader.route(&options)?;
        self.routes.insert(options, route.clone());
        Ok(Some(route))
    }

    /// Closes the connections of each route once no download is using it.
    pub(crate) fn close_routes(&mut self) {
        self.routes.clear();
    }

    pub(crate) fn cancel(&self, job: JobId, item: ItemId) {
        if let Some(job) = self.open.iter().find(|open| open.id == job) {
            job.handle.cancel(item);
        }
    }

    /// Drops what any job has of some downloads. Each may have been in several folders.
    pub(crate) fn forget(&self, keys: &[String]) {
        for job in self.open.iter().filter(|_| !keys.is_empty()) {
            job.handle.forget(keys.into());
        }
    }

    pub(crate) fn release_name(&self, key: &str) {
        for job in &self.open {
            job.handle.release_name(key.into());
        }
    }

    /// Whether somebody has deleted the folder in which a job has its parts.
    pub(crate) fn has_lost_folder(&self) -> bool {
        self.open.iter().any(|job| matches!(job.root.join(STATE_FOLDER).try_exists(), Ok(false)))
    }

    pub(crate) fn stop_all(&self) {
        for job in &self.open {
            job.monitor.cancel();
        }
        let _ = self.news.send(JobNews::Stopping);
    }

    pub(crate) fn handle_ended(&mut self, job: JobId) {
        self.open.retain(|open| open.id != job);
    }

    pub(crate) fn are_all_closed(&self) -> bool {
        self.open.is_empty()
    }
}
