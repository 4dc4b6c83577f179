//! Lets requests through to a service at the rate that the database allows.

use std::cell::Cell;
use std::time::Duration;

use haul_db::Database;
use haul_queue::Latch;
use parking_lot::FairMutex;
use tracing::debug;

use crate::rate_limit::{self, RateDecision};
use crate::services::{RateLimiter, Service, Unavailable};

/// A request waits out a pause as short as this, and is refused for a longer one. Chosen, not measured.
const SHORT_PAUSE: Duration = Duration::from_secs(2);

/// The limiter of one batch or search, which counts its requests.
pub(crate) struct DatabaseLimiter<'a> {
    database: &'a Database,
    service: &'a dyn Service,
    lock: &'a FairMutex<()>,
    cancel: &'a Latch,
    deferrals: u64,
    requests: Cell<u64>,
    has_refused: Cell<bool>,
}

impl<'a> DatabaseLimiter<'a> {
    /// This process's requests to `service` queue for `lock`. None is let through once `cancel` is set.
    pub(crate) fn new(
        database: &'a Database,
        service: &'a dyn Service,
        lock: &'a FairMutex<()>,
        cancel: &'a Latch,
        deferrals: u64,
    ) -> Self {
        Self { database, service, lock, cancel, deferrals, requests: Cell::new(0), has_refused: Cell::new(false) }
    }

    /// The requests that it has let through.
    pub(crate) fn requests(&self) -> u64 {
        self.requests.get()
    }

    /// Whether it has held a request back.
    pub(crate) fn has_refused(&self) -> bool {
        self.has_refused.get()
    }

    fn wait_for_admission(&self) -> Result<(), Unavailable> {
        let service = self.service.key();
        let limits = self.service.limits();
        let _first_in_queue = self.lock.lock();
        while !self.cancel.is_set() {
            let wait = match self.database.write(|tx| rate_limit::admit(tx, service, limits)) {
                Ok(RateDecision::Granted) => return Ok(()),
                Ok(RateDecision::TooSoon(wait)) => wait,
                Ok(RateDecision::Paused(Unavailable { wait: Some(wait), .. })) if wait <= SHORT_PAUSE => wait,
                Ok(RateDecision::Paused(deferral)) => return Err(deferral),
                Err(error) => return Err(Unavailable { reason: error.to_string(), wait: Some(SHORT_PAUSE) }),
            };
            debug!(service, ?wait, "waiting for the rate limit");
            self.cancel.wait_timeout(wait);
        }
        Err(Unavailable { reason: "was not asked".into(), wait: None })
    }
}

impl RateLimiter for DatabaseLimiter<'_> {
    fn pass(&self) -> Result<(), Unavailable> {
        let admission = self.wait_for_admission();
        match admission {
            Ok(()) => self.requests.set(self.requests.get() + 1),
            Err(_) => self.has_refused.set(true),
        }
        admission
    }

    fn deferrals(&self) -> u64 {
        self.deferrals
    }
}
