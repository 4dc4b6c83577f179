//! Look-ups through the system's resolver: cached, merged and bounded.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::error::root_cause;

/// The system's resolver does not tell an answer's lifetime.
const KEPT_FOR: Duration = Duration::from_secs(60);
const MOST_KEPT: usize = 4096;

type Answer = Result<Arc<[IpAddr]>, String>;
type Lookup = Shared<BoxFuture<'static, Answer>>;

pub(super) struct Resolver {
    lookups: Mutex<HashMap<String, (Instant, Lookup)>>,
    turns: Arc<Semaphore>,
}

impl Resolver {
    pub(super) fn new(most_at_once: usize) -> Self {
        Self { lookups: Mutex::default(), turns: Arc::new(Semaphore::new(most_at_once)) }
    }

    pub(super) async fn resolve(&self, name: &str) -> Answer {
        self.lookup(name, Instant::now()).await
    }

    fn lookup(&self, name: &str, now: Instant) -> Lookup {
        let mut lookups = self.lookups.lock();
        // A failure is shared by those who waited for it, but not kept: retries are paced elsewhere.
        let is_good =
            |(since, lookup): &&(Instant, Shared<_>)| now - *since < KEPT_FOR && !matches!(lookup.peek(), Some(Err(_)));
        if let Some((_, lookup)) = lookups.get(name).filter(is_good) {
            return lookup.clone();
        }
        if lookups.len() >= MOST_KEPT {
            lookups.clear();
        }
        // A task of its own, so that a request that gives up holds no turn.
        let lookup = tokio::spawn(ask_system(name.to_owned(), self.turns.clone()));
        let lookup = lookup.map(|answer| answer.unwrap_or_else(|error| Err(error.to_string()))).boxed().shared();
        lookups.insert(name.to_owned(), (now, lookup.clone()));
        lookup
    }
}

async fn ask_system(name: String, turns: Arc<Semaphore>) -> Answer {
    let _turn = turns.acquire().await;
    let found = tokio::task::spawn_blocking(move || (name.as_str(), 0).to_socket_addrs()).await;
    match found.map_err(|error| error.to_string())? {
        Ok(addresses) => Ok(addresses.map(|address| address.ip()).collect()),
        Err(error) => Err(root_cause(&error).replace("failed to lookup address information: ", "")),
    }
}
