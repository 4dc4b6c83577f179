//! The threads that take an import's batches to the services.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread;

use haul_db::{Database, Result};
use haul_queue::{Disposition, Latch, Notifier};
use parking_lot::Mutex;
use tracing::debug;

use super::backlog::Backlog;
use crate::isbn::Isbn;
use crate::lookups::{Batch, CONCURRENT_BATCHES, Lookups};
use crate::route::{self, LookupStep, Route};
use crate::services::Service;

/// What an import shares with its threads.
pub(super) struct ImportWorkers {
    database: Database,
    pub(super) lookups: Lookups,
    pub(super) backlog: Mutex<Backlog>,
    /// Announces a change to the backlog, to a service's state, to `failure` or to `stop`.
    pub(super) changes: Notifier,
    pub(super) stop: Latch,
    /// The error or panic that has ended a thread, and so left its batch unfinished.
    failure: Mutex<Option<thread::Result<Result<()>>>>,
}

impl ImportWorkers {
    pub(super) fn new(database: Database, services: Vec<Box<dyn Service>>, backlog: Backlog) -> Self {
        Self {
            lookups: Lookups::new(database.clone(), services),
            database,
            backlog: Mutex::new(backlog),
            changes: Notifier::default(),
            stop: Latch::default(),
            failure: Mutex::default(),
        }
    }

    /// Passes on the error or the panic that has ended a thread, if any has.
    pub(super) fn check(&self) -> Result<()> {
        match self.failure.lock().take() {
            Some(Ok(result)) => result,
            Some(Err(panic)) => resume_unwind(panic),
            None => Ok(()),
        }
    }

    /// The threads are never joined, so that a request in flight does not delay a stop.
    pub(super) fn start(self: &Arc<Self>) {
        let changes = self.changes.clone();
        self.stop.on_set(move || changes.notify()).detach();
        for position in 0..self.lookups.services().len() {
            for _ in 0..CONCURRENT_BATCHES {
                let workers = self.clone();
                thread::spawn(move || {
                    let service = &*workers.lookups.services()[position];
                    let result = catch_unwind(AssertUnwindSafe(|| workers.serve(service)));
                    if !matches!(result, Ok(Ok(()))) {
                        *workers.failure.lock() = Some(result);
                        workers.changes.notify();
                    }
                });
            }
        }
    }

    /// Moves those of `isbns` that still wait on to their next steps.
    pub(super) fn advance(&self, isbns: &[Isbn]) -> Result<()> {
        let waiting = self.backlog.lock().routes(isbns);
        self.reroute(&waiting)
    }

    /// Gives each ISBN the step that the catalogue has for it on this route.
    pub(super) fn reroute(&self, routes: &[(Isbn, Route)]) -> Result<()> {
        let steps: Vec<LookupStep> = self.database.read(|tx| route::next_steps(tx, self.lookups.services(), routes))?;
        let mut backlog = self.backlog.lock();
        // After a stop the rows are being written out, and must stay as they were counted.
        if !self.stop.is_set() {
            for (&(isbn, _), step) in routes.iter().zip(steps) {
                backlog.set_step(isbn, step);
            }
        }
        drop(backlog);
        self.changes.notify();
        Ok(())
    }

    fn serve(&self, service: &dyn Service) -> Result<()> {
        loop {
            let changed = self.changes.listen();
            if self.stop.is_set() {
                return Ok(());
            }
            let isbns = self.backlog.lock().take_batch(service.key(), service.limits().batch);
            if isbns.is_empty() {
                changed.wait();
            } else {
                self.finish_batch(Batch { service: service.key().into(), isbns, deferrals: 0 })?;
            }
        }
    }

    fn finish_batch(&self, mut batch: Batch) -> Result<()> {
        while let Some(attempt) = self.lookups.ask(&batch, &self.stop) {
            let recorded = self.database.write(|tx| attempt.record(tx))?;
            let Disposition::RetryAfter(delay) = recorded.disposition else { return self.advance(&batch.isbns) };
            self.advance(&recorded.answered)?;
            batch.isbns.retain(|isbn| !recorded.answered.contains(isbn));
            batch.deferrals = recorded.deferrals;
            debug!(service = batch.service, ?delay, "will retry a batch");
            if self.stop.wait_timeout(delay) {
                break;
            }
        }
        Ok(())
    }
}
