//! Where each ISBN of one list stands, and which of them are still to be put into a batch.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use crate::isbn::Isbn;
use crate::list::BookRow;
use crate::progress::{self, ImportProgress, RATE_WINDOW};
use crate::route::{LookupStep, Route};

struct TrackedIsbn {
    step: LookupStep,
    /// The rows that have this ISBN.
    rows: u64,
}

pub(super) struct Backlog {
    /// Each ISBN once, in the list's order.
    order: Vec<Isbn>,
    isbns: HashMap<Isbn, TrackedIsbn>,
    /// For each service, the ISBNs that wait for it and are in no batch.
    unbatched: HashMap<&'static str, VecDeque<Isbn>>,
    /// For each service, the rows that wait for it, in a batch or not.
    waiting: HashMap<&'static str, u64>,
    total: u64,
    done: u64,
    started_at: Instant,
    /// When rows have ended lately, and how many.
    recent: VecDeque<(Instant, u64)>,
}

impl Backlog {
    /// Every ISBN waits at `start`. None goes into a batch before its first [`Backlog::set_step`].
    pub(super) fn new(rows: &[BookRow], start: Route) -> Self {
        let mut order = Vec::new();
        let mut isbns = HashMap::new();
        let mut waiting = 0;
        for &isbn in rows.iter().flat_map(|row| &row.isbn) {
            let tracked = isbns.entry(isbn).or_insert_with(|| {
                order.push(isbn);
                TrackedIsbn { step: LookupStep::Ask(start), rows: 0 }
            });
            tracked.rows += 1;
            waiting += 1;
        }
        Self {
            order,
            isbns,
            unbatched: HashMap::new(),
            waiting: HashMap::from([(start.service, waiting)]),
            total: rows.len() as u64,
            done: 0,
            started_at: Instant::now(),
            recent: VecDeque::new(),
        }
    }

    pub(super) fn isbns(&self) -> &[Isbn] {
        &self.order
    }

    pub(super) fn step(&self, isbn: Isbn) -> &LookupStep {
        &self.isbns[&isbn].step
    }

    /// Those of `isbns` that still wait, with their routes.
    pub(super) fn routes(&self, isbns: &[Isbn]) -> Vec<(Isbn, Route)> {
        let route = |&isbn: &Isbn| match self.isbns.get(&isbn)?.step {
            LookupStep::Ask(route) => Some((isbn, route)),
            _ => None,
        };
        isbns.iter().filter_map(route).collect()
    }

    /// Moves on an ISBN that is not waiting for a batch.
    pub(super) fn set_step(&mut self, isbn: Isbn, step: LookupStep) {
        let Some(tracked) = self.isbns.get_mut(&isbn) else { return };
        match tracked.step {
            LookupStep::Ask(route) => *self.waiting.entry(route.service).or_default() -= tracked.rows,
            LookupStep::Fail(_) => {}
            LookupStep::Found => return,
        }
        match step {
            LookupStep::Ask(route) => {
                *self.waiting.entry(route.service).or_default() += tracked.rows;
                self.unbatched.entry(route.service).or_default().push_back(isbn);
            }
            LookupStep::Found => self.done += tracked.rows,
            LookupStep::Fail(_) => {}
        }
        if !matches!(step, LookupStep::Ask(_)) {
            self.recent.push_back((Instant::now(), tracked.rows));
        }
        tracked.step = step;
    }

    /// Fails every ISBN that still waits.
    pub(super) fn fail_waiting(&mut self, cause: &str) {
        self.unbatched.clear();
        for (isbn, _) in self.routes(&self.order) {
            self.set_step(isbn, LookupStep::Fail(cause.into()));
        }
    }

    /// Takes up to `size` of the ISBNs that wait for `service`.
    pub(super) fn take_batch(&mut self, service: &'static str, size: usize) -> Vec<Isbn> {
        let unbatched = self.unbatched.entry(service).or_default();
        unbatched.drain(..size.min(unbatched.len())).collect()
    }

    pub(super) fn waits_for(&self, service: &str) -> bool {
        self.waiting.get(service).is_some_and(|&rows| rows > 0)
    }

    /// Starts measuring the rate. The rows that the catalogue has settled at once say nothing about the others.
    pub(super) fn start_clock(&mut self) {
        self.started_at = Instant::now();
        self.recent.clear();
    }

    pub(super) fn progress(&mut self) -> ImportProgress {
        while self.recent.front().is_some_and(|(ended_at, _)| ended_at.elapsed() > RATE_WINDOW) {
            self.recent.pop_front();
        }
        let waiting = self.waiting.values().sum();
        let recently_ended = self.recent.iter().map(|(_, rows)| rows).sum();
        ImportProgress {
            total: self.total,
            done: self.done,
            failed: self.total - self.done - waiting,
            waiting,
            eta_seconds: progress::eta_seconds(waiting, recently_ended, self.started_at.elapsed().min(RATE_WINDOW)),
            reason: None,
        }
    }
}
