//! What the requests and the workers of one process share.

use std::path::PathBuf;
use std::sync::Arc;

use haul_books::{Lookups, Service};
use haul_datasets::{Fetcher, Store};
use haul_db::{Database, Tx};
use haul_queue::{Latch, Notifier, Queue};

use crate::metrics::Metrics;
use crate::store::JobId;

pub(crate) type Warn = Arc<dyn Fn(String) + Send + Sync>;

pub(crate) struct App {
    pub(crate) database: Database,
    pub(crate) queue: Arc<dyn Queue>,
    pub(crate) lookups: Lookups,
    pub(crate) metrics: Metrics,
    pub(crate) stop: Latch,
    pub(crate) warn: Warn,
    /// Announces that this process has added, paused, resumed, cancelled or deleted a job, or ended a chunk.
    /// Only polling the database shows what other processes do.
    pub(crate) work_changed: Notifier,
    /// Announces any change that this process makes to a job's status.
    pub(crate) progress_changed: Notifier,
}

/// What download jobs need.
pub(crate) struct Files {
    pub(crate) output: Store,
    pub(crate) fetcher: Fetcher,
    /// A local folder for ledgers and for files on their way.
    pub(crate) scratch: PathBuf,
    /// The most bytes that one user may keep.
    pub(crate) quota: u64,
}

impl Files {
    pub(crate) fn of(&self, job: JobId) -> Store {
        self.output.subfolder(&job.to_string())
    }
}

impl App {
    pub(crate) fn new(
        database: Database,
        queue: Arc<dyn Queue>,
        services: Vec<Box<dyn Service>>,
        stop: Latch,
        warn: Warn,
    ) -> Self {
        Self {
            lookups: Lookups::new(database.clone(), services),
            database,
            queue,
            metrics: Metrics::new(),
            stop,
            warn,
            work_changed: Notifier::default(),
            progress_changed: Notifier::default(),
        }
    }

    /// The look-up services, in the order in which they are tried.
    pub(crate) fn services(&self) -> &[Box<dyn Service>] {
        self.lookups.services()
    }

    /// Writes a change to which work there is to do, and announces it.
    pub(crate) fn change<T>(&self, work: impl Fn(&mut Tx) -> haul_db::Result<T>) -> haul_db::Result<T> {
        let result = self.write_progress(work)?;
        self.work_changed.notify();
        Ok(result)
    }

    /// Writes the progress of a job, and announces it to those who follow the job.
    pub(crate) fn write_progress<T>(&self, work: impl Fn(&mut Tx) -> haul_db::Result<T>) -> haul_db::Result<T> {
        let result = self.database.write(work)?;
        self.progress_changed.notify();
        Ok(result)
    }
}

/// Waits for a latch in async code.
pub(crate) async fn until_set(latch: &Latch) {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let _subscription = latch.on_set(move || _ = sender.send(()));
    let _ = receiver.await;
}
