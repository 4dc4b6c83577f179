//! The look-up services, one module each, and what they have in common.

mod amazon;
mod google;
mod open_library;
mod web;

use std::time::Duration;

pub use amazon::{Amazon, AmazonKeys};
pub use google::GoogleBooks;
pub use open_library::OpenLibrary;

use crate::{Book, Isbn};

/// How much a service may be asked.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The least time from one request to the next.
    pub gap: Duration,
    /// The most requests in a day.
    pub daily: Option<u64>,
    /// The most ISBNs in one look-up.
    pub batch: usize,
}

/// Keeps the requests to one service inside its limits.
pub trait Gate {
    /// Blocks until one request may go, or says why none will for a while.
    fn pass(&self) -> Result<(), Later>;

    /// How often in a row these ISBNs have been put off.
    fn setbacks(&self) -> u64 {
        0
    }
}

/// A service has not answered, and may later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Later {
    /// What follows the service's name in a sentence for people: `is busy`.
    pub reason: String,
    /// How long to leave the service alone, if that is known.
    pub wait: Option<Duration>,
}

impl Later {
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
pub struct Outcome {
    /// The ISBNs that were answered.
    pub answers: Vec<(Isbn, Answer)>,
    /// Why the others were not.
    pub later: Option<Later>,
}

impl Outcome {
    fn gathered(work: impl FnOnce(&mut Vec<(Isbn, Answer)>) -> Result<(), Later>) -> Self {
        let mut answers = Vec::new();
        let later = work(&mut answers).err();
        Self { answers, later }
    }
}

/// A place to look books up.
pub trait Service: Send + Sync {
    /// What it is called in databases and metrics.
    fn key(&self) -> &'static str;
    /// What people call it.
    fn name(&self) -> &'static str;
    /// Its limits.
    fn limits(&self) -> Limits;
    /// Asks about no more than a batch of ISBNs. Each request passes `gate` first.
    fn look_up(&self, isbns: &[Isbn], gate: &dyn Gate) -> Outcome;
}
