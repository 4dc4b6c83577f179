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

/// The system's resolver does not tell an answer's lifetime. Browsers assume a minute too.
const CACHED_FOR: Duration = Duration::from_secs(60);
/// The cache is emptied at this size, which bounds memory. Chosen, not measured.
const MAX_CACHED: usize = 4096;

type DnsAnswer = Result<Arc<[IpAddr]>, String>;
/// A look-up that several requests can wait for, and that keeps its answer.
type SharedAnswer = Shared<BoxFuture<'static, DnsAnswer>>;

struct CachedName {
    asked_at: Instant,
    answer: SharedAnswer,
}

impl CachedName {
    /// A failure is shared by those who waited for it, but not kept, since retries are paced elsewhere.
    fn is_usable(&self, now: Instant) -> bool {
        let has_failed = matches!(self.answer.peek(), Some(Err(_)));
        !has_failed && now - self.asked_at < CACHED_FOR
    }
}

pub(super) struct Resolver {
    cache: Mutex<HashMap<String, CachedName>>,
    permits: Arc<Semaphore>,
}

impl Resolver {
    pub(super) fn new(max_at_once: usize) -> Self {
        Self { cache: Mutex::default(), permits: Arc::new(Semaphore::new(max_at_once)) }
    }

    pub(super) async fn resolve(&self, name: &str) -> DnsAnswer {
        self.cached_or_started(name, Instant::now()).await
    }

    fn cached_or_started(&self, name: &str, now: Instant) -> SharedAnswer {
        let mut cache = self.cache.lock();
        if let Some(cached) = cache.get(name)
            && cached.is_usable(now)
        {
            return cached.answer.clone();
        }
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        // A task of its own, so that the permit is given back even if every request that waits for it is aborted.
        let task = tokio::spawn(ask_system(name.to_owned(), self.permits.clone()));
        let answer = task.map(|joined| joined.unwrap_or_else(|error| Err(error.to_string()))).boxed().shared();
        cache.insert(name.to_owned(), CachedName { asked_at: now, answer: answer.clone() });
        answer
    }
}

async fn ask_system(name: String, permits: Arc<Semaphore>) -> DnsAnswer {
    let _permit = permits.acquire().await;
    let found = tokio::task::spawn_blocking(move || (name.as_str(), 0).to_socket_addrs()).await;
    match found.map_err(|error| error.to_string())? {
        Ok(addresses) => Ok(addresses.map(|address| address.ip()).collect()),
        Err(error) => Err(root_cause(&error).replace("failed to lookup address information: ", "")),
    }
}
