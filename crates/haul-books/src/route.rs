//! Decides what comes next for an ISBN: it is found, it goes to a service, or it has failed at all of them.

use std::collections::{HashMap, HashSet};

use haul_db::{Result, Tx, Value};

use crate::isbn::Isbn;
use crate::services::Service;

const IN_DOUBT: &str = "A look-up service keeps failing on this ISBN, so it is not known whether it has the book.";

/// How far an ISBN has come through the services.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// The key of the service that is asked next.
    pub service: &'static str,
    /// Whether an earlier service failed on it, so that it cannot be called not found.
    pub is_in_doubt: bool,
}

impl Route {
    /// Where an ISBN begins. There must be a service.
    pub fn start(services: &[Box<dyn Service>]) -> Self {
        Self { service: services[0].key(), is_in_doubt: false }
    }
}

/// What comes next for an ISBN.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LookupStep {
    /// The catalogue has its book.
    Found,
    /// A service is to be asked.
    Ask(Route),
    /// No service has its book. This is the cause, as a sentence.
    Fail(String),
}

/// A service's answer that had no book.
struct Miss {
    service: String,
    /// Whether the service said that it does not know the book, rather than failing on it.
    is_clear: bool,
}

/// The next step of each ISBN, in the same order, by what the catalogue knows.
pub fn next_steps(tx: &mut Tx, services: &[Box<dyn Service>], waiting: &[(Isbn, Route)]) -> Result<Vec<LookupStep>> {
    let numbers = Vec::from_iter(waiting.iter().map(|(isbn, _)| Value::from(isbn.number())));
    let found = HashSet::<u64>::from_iter(tx.all_in("SELECT isbn FROM book WHERE isbn IN", &numbers)?);
    let mut misses = HashMap::<u64, Vec<Miss>>::new();
    let sql = "SELECT isbn, service, is_clear, expires_at FROM miss WHERE isbn IN";
    for (isbn, service, is_clear, expires_at) in tx.all_in::<(u64, String, bool, i64)>(sql, &numbers)? {
        if expires_at > tx.now() {
            misses.entry(isbn).or_default().push(Miss { service, is_clear });
        }
    }
    let next_step = |&(isbn, route): &(Isbn, Route)| {
        if found.contains(&isbn.number()) {
            return LookupStep::Found;
        }
        match misses.get(&isbn.number()) {
            Some(misses) => after_misses(services, route, misses),
            None => LookupStep::Ask(route),
        }
    };
    Ok(waiting.iter().map(next_step).collect())
}

/// Passes over the services that have missed the ISBN already.
fn after_misses(services: &[Box<dyn Service>], route: Route, misses: &[Miss]) -> LookupStep {
    let has_missed = |key: &str| misses.iter().any(|miss| miss.service == key);
    if !has_missed(route.service) {
        return LookupStep::Ask(route);
    }
    let is_in_doubt = route.is_in_doubt || misses.iter().any(|miss| !miss.is_clear);
    let mut remaining = services.iter().map(|service| service.key()).skip_while(|&key| key != route.service);
    if let Some(service) = remaining.find(|key| !has_missed(key)) {
        return LookupStep::Ask(Route { service, is_in_doubt });
    }
    if is_in_doubt {
        return LookupStep::Fail(IN_DOUBT.into());
    }
    let names = Vec::from_iter(services.iter().map(|service| service.name()));
    LookupStep::Fail(format!("Not found at {}.", names.join(" or ")))
}
