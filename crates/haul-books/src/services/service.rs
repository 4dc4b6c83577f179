//! What a look-up service provides, and what its answers mean.

use std::time::Duration;

use crate::book::Book;
use crate::isbn::Isbn;
use crate::search::{Candidate, TitleQuery};

/// A place to look books up.
pub trait Service: Send + Sync {
    /// What it is called in databases and metrics.
    fn key(&self) -> &'static str;
    /// What people call it.
    fn name(&self) -> &'static str;
    /// Its rate limits.
    fn limits(&self) -> ServiceLimits;
    /// Asks about no more than a batch of ISBNs. Each request waits for `limiter` first.
    fn look_up(&self, isbns: &[Isbn], limiter: &dyn RateLimiter) -> LookupResult;
    /// Tells it of a book that it has given in an earlier run, by which it can test whether it is answering.
    fn remember_found(&self, _isbn: Isbn) {}
    /// The few editions that fit a title best. The request waits for `limiter` first.
    fn search(&self, _query: &TitleQuery, _limiter: &dyn RateLimiter) -> Result<Vec<Candidate>, Unavailable> {
        Err(Unavailable::because("cannot be searched by title"))
    }
}

/// How much a service may be asked.
#[derive(Clone, Copy, Debug)]
pub struct ServiceLimits {
    /// The least time from one request to the next.
    pub gap: Duration,
    /// The most requests in a day.
    pub daily: Option<u64>,
    /// The most ISBNs in one look-up.
    pub batch: usize,
}

/// Keeps the requests to one service inside its limits.
pub trait RateLimiter {
    /// Blocks until one request may go, or says why none will for a while.
    fn pass(&self) -> Result<(), Unavailable>;

    /// How often in a row the look-up of these ISBNs has been deferred.
    fn deferrals(&self) -> u64 {
        0
    }
}

/// A service has not answered, and may later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unavailable {
    /// What follows the service's name in a sentence for people: `is busy`.
    pub reason: String,
    /// How long to leave the service alone, if that is known.
    pub wait: Option<Duration>,
}

impl Unavailable {
    /// The reason of a service that has too many requests.
    pub(crate) const BUSY: &str = "is busy";

    /// Whether the service wants fewer requests of any kind, as opposed to having failed on this one.
    pub(crate) fn asks_for_a_pause(&self) -> bool {
        self.wait.is_some() || self.reason == Self::BUSY
    }

    pub(crate) fn because(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), wait: None }
    }
}

/// What a service says about one ISBN.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It knows the book.
    Found(Book),
    /// It has clearly said that it does not.
    Missing,
    /// It fails on this ISBN, while it answers about others.
    Unanswerable,
}

/// How far a look-up came.
#[derive(Debug, Default)]
pub struct LookupResult {
    /// The ISBNs that were answered.
    pub answers: Vec<(Isbn, Answer)>,
    /// Why the others were not, and must be asked about later.
    pub later: Option<Unavailable>,
}

impl LookupResult {
    /// Keeps the answers that `look_up` has gathered, even if it then stops early.
    pub(super) fn gather(look_up: impl FnOnce(&mut Vec<(Isbn, Answer)>) -> Result<(), Unavailable>) -> Self {
        let mut answers = Vec::new();
        let later = look_up(&mut answers).err();
        Self { answers, later }
    }
}
