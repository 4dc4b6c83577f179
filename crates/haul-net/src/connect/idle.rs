//! Signed-in connections that are kept for the next request.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::budget::SocketBudget;
use super::dial::Dialer;

/// How long an unused connection is kept. Chosen, not measured.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

/// Idle connections by a key, which must tell apart both hosts and logins.
pub(crate) struct IdlePool<K, C> {
    /// The oldest first. A busy host's connections are at the back, so a search is short.
    idle: Mutex<VecDeque<IdleConnection<K, C>>>,
    budget: SocketBudget,
}

struct IdleConnection<K, C> {
    key: K,
    connection: C,
    since: Instant,
}

impl<K: Eq, C> IdlePool<K, C> {
    pub(crate) fn new(dialer: &Dialer) -> Self {
        Self { idle: Mutex::default(), budget: dialer.budget().clone() }
    }

    /// The connection for `key` that was used last. If there is none, this makes room for a new one.
    pub(crate) fn take(&self, key: &K) -> Option<C> {
        let mut idle = self.idle.lock();
        let Some(index) = idle.iter().rposition(|idle| idle.key == *key) else {
            if self.budget.unclaimed() == 0 {
                idle.pop_front();
            }
            return None;
        };
        idle.remove(index).map(|idle| idle.connection)
    }

    /// The longest unused connection whose key is chosen.
    pub(crate) fn take_any(&self, is_chosen: impl Fn(&K) -> bool) -> Option<C> {
        let mut idle = self.idle.lock();
        let index = idle.iter().position(|idle| is_chosen(&idle.key))?;
        idle.remove(index).map(|idle| idle.connection)
    }

    pub(crate) fn keep(&self, key: K, connection: C) {
        let mut idle = self.idle.lock();
        // The other half is left to the other protocols.
        if idle.len() > self.budget.capacity() / 2 {
            idle.pop_front();
        }
        idle.push_back(IdleConnection { key, connection, since: Instant::now() });
    }

    pub(crate) fn close_stale(&self, now: Instant) {
        self.idle.lock().retain(|idle| now.saturating_duration_since(idle.since) < IDLE_TIMEOUT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_connections_stay_within_the_budget_and_their_time() {
        let budget = SocketBudget::new(4);
        let pool = IdlePool { idle: Mutex::default(), budget: budget.clone() };
        for host in ["a", "b", "c", "d"] {
            pool.keep(host, budget.claim());
        }
        assert!(pool.take(&"a").is_none());
        let _busy = [pool.take(&"d").unwrap(), budget.claim()];
        assert_eq!(budget.unclaimed(), 0);
        assert!(pool.take(&"e").is_none());
        assert_eq!(budget.unclaimed(), 1);
        pool.close_stale(Instant::now() + IDLE_TIMEOUT);
        assert_eq!(budget.unclaimed(), 2);
    }
}
