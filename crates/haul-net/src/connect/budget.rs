//! The sockets that the transports may hold beside one for each request in flight.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Counts FTP's control connections and SSH's connections, idle or not. HTTP's idle connections get what is left.
#[derive(Clone)]
pub(crate) struct SocketBudget {
    capacity: usize,
    claimed: Arc<AtomicUsize>,
}

/// One socket's share of the budget, until it is dropped.
pub(crate) struct SocketClaim(Arc<AtomicUsize>);

impl SocketBudget {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, claimed: Arc::default() }
    }

    /// A claim is never refused. The pools make up for it by closing idle connections.
    pub(super) fn claim(&self) -> SocketClaim {
        self.claimed.fetch_add(1, Ordering::Relaxed);
        SocketClaim(self.claimed.clone())
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(crate) fn unclaimed(&self) -> usize {
        self.capacity.saturating_sub(self.claimed.load(Ordering::Relaxed))
    }
}

impl Drop for SocketClaim {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
