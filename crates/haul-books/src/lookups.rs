//! Asks a service about a batch of ISBNs within its rate limit, records the answers, and decides on the retry.
//! A search by title goes through the same limit.

use std::time::Duration;

use haul_db::{Database, Result, Tx};
use haul_queue::{Disposition, Latch};
use parking_lot::FairMutex;
use tracing::debug;

use crate::catalogue;
use crate::isbn::Isbn;
use crate::limiter::DatabaseLimiter;
use crate::progress::roughly;
use crate::rate_limit;
use crate::search::{Candidate, SearchError, TitleQuery};
use crate::services::{Answer, LookupResult, Service};

/// The batches that one service has in flight. A slow service needs several to reach its rate. Chosen, not measured.
pub const CONCURRENT_BATCHES: u64 = 4;
/// A batch is retried this soon at the latest, in case it is no longer wanted. Chosen, not measured.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
/// A batch that the service deferred may be the cause, so it waits this much longer than the pause and the others go
/// first. It is two of the longest gaps between requests.
const EXTRA_RETRY_DELAY: Duration = Duration::from_secs(2);
/// A service other than the first is passed over once it has deferred a batch this often, which takes about a quarter
/// of an hour. Otherwise a key that has expired would hold every import just short of its end.
const MAX_DEFERRALS: u64 = 20;

/// ISBNs for one service, no more than it takes at once.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The service's key.
    pub service: String,
    /// The ISBNs that it has not answered yet.
    pub isbns: Vec<Isbn>,
    /// How often the service has deferred this batch.
    pub deferrals: u64,
}

/// The look-up services, and the database that has their rate limits and the catalogue.
pub struct Lookups {
    database: Database,
    services: Vec<Box<dyn Service>>,
    /// One for each service. This process's requests queue for it, first come first served.
    admission_locks: Vec<FairMutex<()>>,
}

/// What one try at a batch brought. It is lost unless it is [recorded](Self::record).
pub struct BatchAttempt<'a> {
    batch: &'a Batch,
    service: &'a dyn Service,
    is_first_service: bool,
    reply: LookupResult,
    requests: u64,
    /// Whether it was haul's own rate limit or a stop, and not the service, that deferred the rest of the batch.
    was_held_back: bool,
}

/// What recording a [`BatchAttempt`] has changed.
#[derive(Debug)]
pub struct RecordedAttempt {
    /// The ISBNs about which the catalogue has news, so that they have a [next step](crate::route::next_steps).
    pub answered: Vec<Isbn>,
    /// Whether the batch is done, or when to retry the rest of it.
    pub disposition: Disposition,
    /// The new value of [`Batch::deferrals`].
    pub deferrals: u64,
    /// What is wrong with the service, if it was answering until now.
    pub new_outage: Option<String>,
}

/// What a search by title brought.
#[derive(Debug)]
pub struct SearchAttempt {
    /// The key of the service that was asked.
    pub service: &'static str,
    /// The requests that it took.
    pub requests: u64,
    /// The few editions that fit best, best first.
    pub candidates: std::result::Result<Vec<Candidate>, SearchError>,
}

impl Lookups {
    /// The services are tried in the order given. There must be at least one.
    pub fn new(database: Database, services: Vec<Box<dyn Service>>) -> Self {
        // Without this, a service that has just been started has only its default canary.
        match database.read(|tx| catalogue::any_found_by(tx, services[0].key())) {
            Ok(Some(isbn)) => services[0].remember_found(isbn),
            Ok(None) => {}
            Err(error) => debug!(%error, "cannot read a canary from the catalogue"),
        }
        let admission_locks = services.iter().map(|_| FairMutex::default()).collect();
        Self { database, services, admission_locks }
    }

    /// The services, in the order in which they are tried.
    pub fn services(&self) -> &[Box<dyn Service>] {
        &self.services
    }

    /// Asks the batch's service, and sends no further request once `cancel` is set. None if there is nothing to ask:
    /// the batch is empty, or its service is not set up.
    pub fn ask<'a>(&'a self, batch: &'a Batch, cancel: &Latch) -> Option<BatchAttempt<'a>> {
        let position = self.services.iter().position(|service| service.key() == batch.service)?;
        if batch.isbns.is_empty() {
            return None;
        }
        let service = &*self.services[position];
        let limiter =
            DatabaseLimiter::new(&self.database, service, &self.admission_locks[position], cancel, batch.deferrals);
        // Where ISBNs are asked for one by one, the one that fails must not always come first.
        let mut isbns = batch.isbns.clone();
        isbns.rotate_left(batch.deferrals as usize % batch.isbns.len());
        let reply = service.look_up(&isbns, &limiter);
        let deferred = reply.later.as_ref().map(|deferral| &*deferral.reason);
        debug!(
            service = service.key(),
            asked = isbns.len(),
            answered = reply.answers.len(),
            deferred,
            "looked up a batch"
        );
        Some(BatchAttempt {
            batch,
            service,
            is_first_service: position == 0,
            reply,
            requests: limiter.requests(),
            was_held_back: limiter.has_refused(),
        })
    }

    /// Searches the first service for a book by its title and an author, who may be blank. This waits for its turn
    /// among the look-ups, unless `cancel` is set. Nothing is recorded but a pause that the service asks for.
    pub fn search(&self, title: &str, author: &str, cancel: &Latch) -> SearchAttempt {
        let service = &*self.services[0];
        let limiter = DatabaseLimiter::new(&self.database, service, &self.admission_locks[0], cancel, 0);
        let candidates = self.first_candidates(service, &TitleQuery::narrowest_first(title, author), &limiter);
        SearchAttempt { service: service.key(), requests: limiter.requests(), candidates }
    }

    fn first_candidates(
        &self,
        service: &dyn Service,
        queries: &[TitleQuery],
        limiter: &DatabaseLimiter,
    ) -> std::result::Result<Vec<Candidate>, SearchError> {
        if queries.is_empty() {
            return Err(SearchError::NoTitle);
        }
        for query in queries {
            let mut deferral = match service.search(query, limiter) {
                Ok(candidates) if candidates.is_empty() => continue,
                Ok(candidates) => return Ok(candidates),
                Err(deferral) => deferral,
            };
            // A search that only fails must not hold up the look-ups, which another part of the service answers.
            if deferral.asks_for_a_pause() && !limiter.has_refused() {
                let pause = self.database.write(|tx| rate_limit::back_off(tx, service.key(), &deferral))?;
                deferral.wait = Some(pause.remaining);
            }
            let when = deferral.wait.map_or("later".into(), |wait| format!("in {}", roughly(wait.as_secs() + 1)));
            return Err(SearchError::Unavailable(format!("{} {}. Try again {when}.", service.name(), deferral.reason)));
        }
        Ok(Vec::new())
    }
}

impl BatchAttempt<'_> {
    /// The key of the service that was asked.
    pub fn service(&self) -> &'static str {
        self.service.key()
    }

    /// The requests that it took.
    pub fn requests(&self) -> u64 {
        self.requests
    }

    /// What the service answered.
    pub fn answers(&self) -> &[(Isbn, Answer)] {
        &self.reply.answers
    }

    /// Whether the service was busy or failed before it had answered everything.
    pub fn was_deferred_by_service(&self) -> bool {
        self.reply.later.is_some() && !self.was_held_back
    }

    /// Puts the answers into the catalogue, and backs off from a service that deferred the rest.
    pub fn record(&self, tx: &mut Tx) -> Result<RecordedAttempt> {
        let service = self.service.key();
        let mut recorded = RecordedAttempt {
            answered: Vec::new(),
            disposition: Disposition::Done,
            deferrals: self.batch.deferrals,
            new_outage: None,
        };
        for (isbn, answer) in self.answers() {
            catalogue::record(tx, service, *isbn, answer)?;
            recorded.answered.push(*isbn);
        }
        if !recorded.answered.is_empty() {
            rate_limit::reset_backoff(tx, service)?;
        }
        let Some(deferral) = &self.reply.later else { return Ok(recorded) };
        if self.was_held_back {
            recorded.disposition = Disposition::RetryAfter(deferral.wait.unwrap_or_default().min(MAX_RETRY_DELAY));
            return Ok(recorded);
        }

        let pause = rate_limit::back_off(tx, service, deferral)?;
        if pause.is_new_outage {
            recorded.new_outage = Some(format!("{} {}", self.service.name(), deferral.reason));
        }
        // A long pause, such as for a daily limit, has a known end. It is waited for, and does not count.
        if pause.remaining > MAX_RETRY_DELAY {
            recorded.disposition = Disposition::RetryAfter(MAX_RETRY_DELAY + EXTRA_RETRY_DELAY);
            return Ok(recorded);
        }
        recorded.deferrals += 1;
        if recorded.deferrals < MAX_DEFERRALS || self.is_first_service {
            recorded.disposition = Disposition::RetryAfter(pause.remaining + EXTRA_RETRY_DELAY);
            return Ok(recorded);
        }
        for isbn in &self.batch.isbns {
            if !recorded.answered.contains(isbn) {
                catalogue::record(tx, service, *isbn, &Answer::Unanswerable)?;
                recorded.answered.push(*isbn);
            }
        }
        Ok(recorded)
    }
}
