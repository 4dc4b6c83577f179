//! Asks a service about a chunk's ISBNs, inside the limits that all servers share.

use std::cell::Cell;
use std::time::Duration;

use haul_books::{Answer, LookupResult, RateLimiter, Service, Unavailable};
use haul_queue::{Disposition, Lease};
use parking_lot::FairMutex;

use crate::app::App;
use crate::error::Result;
use crate::store::catalogue;
use crate::store::chunks::LeasedChunk;
use crate::store::services::{self, Turn};

/// A chunk waits out a pause as short as this in its place in the line, and a longer one on the queue.
const SHORT_PAUSE: Duration = Duration::from_secs(2);
/// A chunk comes back this soon at the latest, in case its job has been paused or deleted meanwhile.
const LONGEST_ABSENCE: Duration = Duration::from_secs(60);
/// A chunk that was put off stays away this much longer than the pause, so that others are tried first.
const STEP_BACK: Duration = Duration::from_secs(2);
/// A service other than the first is not waited for past this many setbacks of a chunk, which take a quarter of an
/// hour. A key that has expired would otherwise hold every import just short of its end.
const MOST_SETBACKS: u64 = 20;

pub(super) struct Lookups {
    /// For each service, the line in which this process's chunks wait for a request.
    lines: Vec<FairMutex<()>>,
}

struct SharedGate<'a> {
    app: &'a App,
    service: &'a dyn Service,
    line: &'a FairMutex<()>,
    lease: &'a Lease,
    /// Whether it was the gate, and not the service, that put the look-up off.
    was_shut: Cell<bool>,
    setbacks: u64,
}

impl RateLimiter for SharedGate<'_> {
    fn pass(&self) -> std::result::Result<(), Unavailable> {
        let _turn = self.line.lock();
        let shut = |later: Unavailable| {
            self.was_shut.set(true);
            Err(later)
        };
        while self.lease.is_held() {
            match self.app.database.write(|tx| services::take_turn(tx, self.service.key(), self.service.limits())) {
                Ok(Turn::Now) => {
                    self.app.metrics.service_requests.get_or_create(&[("service", self.service.key())]).inc();
                    return Ok(());
                }
                Ok(Turn::After(wait)) => std::thread::sleep(wait),
                Ok(Turn::Paused(Unavailable { wait: Some(wait), .. })) if wait <= SHORT_PAUSE => {
                    std::thread::sleep(wait.min(SHORT_PAUSE / 8))
                }
                Ok(Turn::Paused(later)) => return shut(later),
                Err(error) => return shut(Unavailable { reason: error.to_string(), wait: Some(SHORT_PAUSE) }),
            }
        }
        shut(Unavailable { reason: "was not asked".into(), wait: None })
    }

    fn setbacks(&self) -> u64 {
        self.setbacks
    }
}

impl Lookups {
    pub(super) fn new(app: &App) -> Self {
        Self { lines: app.services.iter().map(|_| FairMutex::default()).collect() }
    }

    pub(super) fn work(&self, app: &App, chunk: &LeasedChunk, lease: &Lease) -> Result<Disposition> {
        let known = app.services.iter().zip(&self.lines).find(|(service, _)| service.key() == chunk.service);
        let mut isbns = app.database.read(|tx| chunk.wanted(tx))?;
        let (Some((service, line)), count @ 1..) = (known, isbns.len()) else { return Ok(Disposition::Done) };
        // Where they are asked for one by one, the one that fails must not always come first.
        isbns.rotate_left(chunk.setbacks as usize % count);
        let (key, gate) = (
            service.key(),
            SharedGate { app, service: &**service, line, lease, was_shut: false.into(), setbacks: chunk.setbacks },
        );
        let LookupResult { answers, later } = service.look_up(&isbns, &gate);
        for (_, answer) in &answers {
            let answer = match answer {
                Answer::Found(_) => "found",
                Answer::Missing => "missing",
                Answer::Unanswerable => "failed",
            };
            app.metrics.answers.get_or_create(&[("service", key), ("answer", answer)]).inc();
        }
        if later.is_some() && !gate.was_shut.get() {
            app.metrics.setbacks.get_or_create(&[("service", key)]).inc();
        }

        let record = |tx: &mut haul_db::Tx, isbn, answer: &Answer| {
            catalogue::record(tx, &app.services, key, isbn, answer).and_then(|()| chunk.release(tx, isbn))
        };
        let first_setback = Cell::new(None);
        let wait = app.database.write(|tx| {
            if !chunk.is_current(tx)? {
                return Ok(Some(Duration::ZERO));
            }
            if !answers.is_empty() {
                answers.iter().try_for_each(|(isbn, answer)| record(tx, *isbn, answer))?;
                services::note_answer(tx, key)?;
            }
            let Some(later) = &later else { return Ok(None) };
            if gate.was_shut.get() {
                return Ok(Some(later.wait.unwrap_or_default().min(LONGEST_ABSENCE)));
            }
            let (wait, was_answering) = services::set_back(tx, key, later)?;
            first_setback.set(was_answering.then(|| format!("{} {}", service.name(), later.reason)));
            if wait <= LONGEST_ABSENCE && chunk.count_setback(tx)? >= MOST_SETBACKS && key != app.services[0].key() {
                chunk.wanted(tx)?.into_iter().try_for_each(|isbn| record(tx, isbn, &Answer::Unanswerable))?;
                return Ok(None);
            }
            Ok(Some(wait.min(LONGEST_ABSENCE) + STEP_BACK))
        })?;
        first_setback.take().into_iter().for_each(|what| (app.warn)(format!("{what}; its look-ups wait")));
        Ok(wait.map_or(Disposition::Done, Disposition::RetryAfter))
    }
}
