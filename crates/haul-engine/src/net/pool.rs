//! Connections that are kept for the next request, within a bound over all hosts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use haul_core::address::Host;

use super::dial::Protocol;
use super::{http1, http2};

const REMEMBERED_HOSTS: usize = 4096;
const KEPT_FOR: Duration = Duration::from_secs(20);

/// A connection that is ready for one request.
pub(super) enum Link {
    One(Box<http1::Link>),
    Two(http2::Seat),
}

#[derive(Default)]
struct Kept {
    idle: Vec<(Instant, Box<http1::Link>)>,
    shared: Vec<(Instant, Arc<http2::Link>)>,
    /// Held while a connection is opened to a host that is known to speak HTTP/2.
    dialing: Option<Arc<tokio::sync::Mutex<()>>>,
}

pub(super) struct Pool {
    hosts: HashMap<Host, Kept>,
    /// The protocol that a host is held to, if any.
    protocols: HashMap<Host, Protocol>,
    count: usize,
    most: usize,
}

impl Pool {
    pub(super) fn new(most: usize) -> Self {
        Self { hosts: HashMap::new(), protocols: HashMap::new(), count: 0, most }
    }

    pub(super) fn take(&mut self, host: &Host, alone: bool) -> Option<Link> {
        let kept = self.hosts.get_mut(host)?;
        if let Some((_, link)) = kept.idle.pop() {
            self.count -= 1;
            return Some(Link::One(link));
        }
        self.count -= kept.shared.extract_if(.., |(_, link)| !link.is_usable()).count();
        kept.shared.iter().find_map(|(_, link)| link.seat(alone)).map(Link::Two)
    }

    pub(super) fn protocol(&self, host: &Host) -> Option<Protocol> {
        self.protocols.get(host).copied()
    }

    pub(super) fn hold_to(&mut self, host: &Host, protocol: Protocol) {
        if self.protocols.len() >= REMEMBERED_HOSTS {
            self.protocols.clear();
        }
        self.protocols.insert(host.clone(), protocol);
        if let Some(kept) = self.hosts.get_mut(host).filter(|_| protocol == Protocol::One) {
            self.count -= std::mem::take(&mut kept.shared).len();
            kept.dialing = None;
        }
    }

    pub(super) fn dialing_turn(&self, host: &Host) -> Option<Arc<tokio::sync::Mutex<()>>> {
        self.hosts.get(host)?.dialing.clone()
    }

    pub(super) fn keep(&mut self, host: &Host, link: Box<http1::Link>, now: Instant) {
        self.room_at(host, now).idle.push((now, link));
    }

    pub(super) fn share(&mut self, host: &Host, link: Arc<http2::Link>, now: Instant) {
        let kept = self.room_at(host, now);
        kept.shared.push((now, link));
        kept.dialing.get_or_insert_default();
    }

    /// Counts one more connection for `host`, closing the older quarter of all if the pool is full.
    fn room_at(&mut self, host: &Host, now: Instant) -> &mut Kept {
        if self.count >= self.most {
            self.note_use(now);
            let ages = |kept: &Kept| {
                kept.idle.iter().map(|idle| idle.0).chain(kept.shared.iter().map(|shared| shared.0)).collect::<Vec<_>>()
            };
            let mut used: Vec<Instant> = self.hosts.values().flat_map(ages).collect();
            let quarter = used.len() / 4;
            if !used.is_empty() {
                self.close_up_to(*used.select_nth_unstable(quarter).1);
            }
        }
        self.count += 1;
        self.hosts.entry(host.clone()).or_default()
    }

    pub(super) fn close_stale(&mut self, now: Instant) {
        self.note_use(now);
        if let Some(limit) = now.checked_sub(KEPT_FOR) {
            self.close_up_to(limit);
        }
    }

    fn note_use(&mut self, now: Instant) {
        let shared = self.hosts.values_mut().flat_map(|kept| &mut kept.shared);
        shared.filter(|(_, link)| link.is_in_use()).for_each(|(used, _)| *used = now);
    }

    fn close_up_to(&mut self, limit: Instant) {
        self.count = 0;
        self.hosts.retain(|_, kept| {
            kept.idle.retain(|(used, _)| *used > limit);
            kept.shared.retain(|(used, link)| *used > limit && link.is_usable());
            self.count += kept.idle.len() + kept.shared.len();
            !kept.idle.is_empty() || !kept.shared.is_empty()
        });
    }
}
