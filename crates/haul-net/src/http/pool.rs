//! Connections that are kept for the next request, within a bound over all hosts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use haul_core::address::Host;
use haul_core::request::ConnectionUse;

use super::http1::Http1Connection;
use super::http2::{Http2Connection, StreamSlot};
use crate::connect::{IDLE_TIMEOUT, SocketBudget};

/// Pinned versions are forgotten once there are this many, which bounds memory. Chosen, not measured.
const MAX_PINNED_HOSTS: usize = 4096;

/// A connection that is ready for one request.
pub(super) enum ReadyConnection {
    Http1(Box<Http1Connection>),
    Http2(StreamSlot),
}

/// Why a host is asked in one version of HTTP only.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum VersionPin {
    /// HTTP/1.1 is faster for its files, if the host speaks it.
    Http1Preferred,
    /// The host has refused a request over HTTP/2.
    Http1Required,
    /// The host does not speak HTTP/1.1.
    Http2Only,
}

struct Pooled<C> {
    connection: C,
    last_used: Instant,
}

#[derive(Default)]
struct HostConnections {
    idle: Vec<Pooled<Box<Http1Connection>>>,
    shared: Vec<Pooled<Arc<Http2Connection>>>,
    /// Held while a connection is opened to a host that is known to speak HTTP/2.
    dial_lock: Option<Arc<tokio::sync::Mutex<()>>>,
}

pub(super) struct ConnectionPool {
    hosts: HashMap<Host, HostConnections>,
    /// The hosts that are asked in one version of HTTP only.
    pinned: HashMap<Host, VersionPin>,
    count: usize,
    budget: SocketBudget,
}

impl ConnectionPool {
    pub(super) fn new(budget: SocketBudget) -> Self {
        Self { hosts: HashMap::new(), pinned: HashMap::new(), count: 0, budget }
    }

    pub(super) fn take(&mut self, host: &Host, usage: ConnectionUse) -> Option<ReadyConnection> {
        let connections = self.hosts.get_mut(host)?;
        if let Some(idle) = connections.idle.pop() {
            self.count -= 1;
            return Some(ReadyConnection::Http1(idle.connection));
        }
        let before = connections.shared.len();
        connections.shared.retain(|shared| shared.connection.is_usable());
        self.count -= before - connections.shared.len();
        let slot = connections.shared.iter().find_map(|shared| shared.connection.free_slot(usage))?;
        Some(ReadyConnection::Http2(slot))
    }

    /// Drops the idle HTTP/1.1 connections that the host has closed. Nothing watches those while they are idle.
    pub(super) fn drop_closed(&mut self, host: &Host) {
        if let Some(connections) = self.hosts.get_mut(host) {
            let before = connections.idle.len();
            connections.idle.retain_mut(|idle| idle.connection.is_open());
            self.count -= before - connections.idle.len();
        }
    }

    pub(super) fn pinned_version(&self, host: &Host) -> Option<VersionPin> {
        self.pinned.get(host).copied()
    }

    pub(super) fn pin_version(&mut self, host: &Host, version: VersionPin) {
        if self.pinned.len() >= MAX_PINNED_HOSTS {
            self.pinned.clear();
        }
        self.pinned.insert(host.clone(), version);
        if version != VersionPin::Http2Only
            && let Some(connections) = self.hosts.get_mut(host)
        {
            self.count -= connections.shared.len();
            connections.shared.clear();
            connections.dial_lock = None;
        }
    }

    pub(super) fn dial_lock(&self, host: &Host) -> Option<Arc<tokio::sync::Mutex<()>>> {
        self.hosts.get(host)?.dial_lock.clone()
    }

    pub(super) fn keep(&mut self, host: &Host, connection: Box<Http1Connection>, now: Instant) {
        self.make_room(host, now).idle.push(Pooled { connection, last_used: now });
    }

    pub(super) fn share(&mut self, host: &Host, connection: Arc<Http2Connection>, now: Instant) {
        let connections = self.make_room(host, now);
        connections.shared.push(Pooled { connection, last_used: now });
        connections.dial_lock.get_or_insert_default();
    }

    /// Counts one more connection for `host`.
    fn make_room(&mut self, host: &Host, now: Instant) -> &mut HostConnections {
        if self.count >= self.budget.unclaimed() {
            self.close_oldest_quarter(now);
        }
        self.count += 1;
        self.hosts.entry(host.clone()).or_default()
    }

    /// Closing many at once keeps this scan rare.
    fn close_oldest_quarter(&mut self, now: Instant) {
        self.note_use(now);
        let mut times = Vec::new();
        for connections in self.hosts.values() {
            times.extend(connections.idle.iter().map(|idle| idle.last_used));
            times.extend(connections.shared.iter().map(|shared| shared.last_used));
        }
        if !times.is_empty() {
            let quarter = times.len() / 4;
            let (_, &mut limit, _) = times.select_nth_unstable(quarter);
            self.close_unused_since(limit);
        }
    }

    pub(super) fn close_stale(&mut self, now: Instant) {
        self.note_use(now);
        if let Some(limit) = now.checked_sub(IDLE_TIMEOUT) {
            self.close_unused_since(limit);
        }
        // Other protocols may have claimed sockets since a connection was last kept.
        if self.count > self.budget.unclaimed() {
            self.close_oldest_quarter(now);
        }
    }

    /// An HTTP/2 connection stays in the pool while it is used, so its time of last use is brought up to date here.
    fn note_use(&mut self, now: Instant) {
        for shared in self.hosts.values_mut().flat_map(|connections| &mut connections.shared) {
            if shared.connection.is_in_use() {
                shared.last_used = now;
            }
        }
    }

    fn close_unused_since(&mut self, limit: Instant) {
        self.count = 0;
        self.hosts.retain(|_, connections| {
            connections.idle.retain(|idle| idle.last_used > limit);
            connections.shared.retain(|shared| shared.last_used > limit && shared.connection.is_usable());
            let left = connections.idle.len() + connections.shared.len();
            self.count += left;
            left > 0
        });
    }
}
