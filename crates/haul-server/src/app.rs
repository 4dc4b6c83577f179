//! What the requests and the workers of one process share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use haul_books::Service;
use haul_db::{Database, Tx};
use haul_fleet::{Fetcher, Output};
use haul_queue::{Latch, Queue};
use parking_lot::{Condvar, Mutex};

use crate::error::Result;
use crate::metrics::Metrics;
use crate::store::JobId;

pub(crate) type Warn = Arc<dyn Fn(String) + Send + Sync>;

pub(crate) struct App {
    pub(crate) database: Database,
    pub(crate) queue: Arc<dyn Queue>,
    /// In the order in which they are tried.
    pub(crate) services: Vec<Box<dyn Service>>,
    pub(crate) metrics: Metrics,
    pub(crate) stop: Latch,
    pub(crate) warn: Warn,
    has_news: Mutex<bool>,
    news: Condvar,
}

/// What download jobs need.
pub(crate) struct Files {
    pub(crate) output: Output,
    pub(crate) fetcher: Fetcher,
    /// A local folder for ledgers and for files on their way.
    pub(crate) scratch: PathBuf,
    /// The most bytes that one user may keep.
    pub(crate) quota: u64,
}

impl Files {
    pub(crate) fn of(&self, job: JobId) -> Output {
        self.output.inner(&job.to_string())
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
            database,
            queue,
            services,
            metrics: Metrics::new(),
            stop,
            warn,
            has_news: Mutex::new(true),
            news: Condvar::new(),
        }
    }

    /// Makes a change after which there may be work to put on the queue.
    pub(crate) fn change<T>(&self, work: impl FnOnce(&mut Tx) -> haul_db::Result<T>) -> Result<T> {
        let result = self.database.write(work)?;
        *self.has_news.lock() = true;
        self.news.notify_all();
        Ok(result)
    }

    /// Waits for such a change, but no longer than `most`, since other servers make them too.
    pub(crate) fn await_change(&self, most: Duration) {
        let mut has_news = self.has_news.lock();
        self.news.wait_while_for(&mut has_news, |has_news| !*has_news, most);
        *has_news = false;
    }
}
