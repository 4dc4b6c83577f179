//! The requests that wait for one host, and that host's limits.

use std::collections::VecDeque;
use std::time::Instant;

use super::load::Contact;
use crate::address::Host;
use crate::feedback::HostFeedback;
use crate::host::{HostDelay, HostLimit, HostOptions, HostPermit, RequestPurpose};

/// Among equally busy hosts, one stays first for this many requests, so that its connections stay in use. Chosen, not
/// measured.
const REQUESTS_PER_ROUND: u32 = 32;

/// A host's place among those that could start a request now. The least comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct HostRank {
    in_flight: u32,
    round: u64,
    pub(super) queue: usize,
    pub(super) contact: Contact,
}

pub(super) struct HostQueue<T> {
    pub(super) host: Host,
    pub(super) limit: HostLimit,
    pub(super) ready: VecDeque<T>,
    /// Requests for more connections, which start only when `ready` is empty.
    pub(super) extra: VecDeque<T>,
    /// How many of the scheduler's waiting retries are this host's.
    pub(super) retries: usize,
    /// How many of its requests in flight have stalled.
    pub(super) stalled: u32,
    /// Its entry among the scheduler's startable hosts.
    pub(super) rank: Option<HostRank>,
    /// Its entry among the scheduler's sleeping hosts.
    pub(super) wakes_at: Option<Instant>,
    pub(super) last_used: Instant,
    /// Its place in the round robin among equally busy hosts.
    round: u64,
    started_in_round: u32,
    /// Whether requests are taken from the back of `ready`, to probe a failing host.
    is_probing: bool,
}

impl<T> HostQueue<T> {
    pub(super) fn new(now: Instant, host: Host, options: HostOptions, round: u64) -> Self {
        Self {
            host,
            limit: HostLimit::new(options, now),
            ready: VecDeque::new(),
            extra: VecDeque::new(),
            retries: 0,
            stalled: 0,
            rank: None,
            wakes_at: None,
            last_used: now,
            round,
            started_in_round: 0,
            is_probing: false,
        }
    }

    pub(super) fn has_work(&self) -> bool {
        !self.ready.is_empty() || !self.extra.is_empty()
    }

    /// Whether the host is bringing nothing: all its requests have stalled, or it has none and keeps failing.
    pub(super) fn is_stalled(&self, now: Instant) -> bool {
        match self.limit.in_flight() {
            0 => matches!(self.limit.delay(now), Some(HostDelay::Failing(..))),
            in_flight => self.stalled == in_flight,
        }
    }

    /// What the request that comes next is for.
    pub(super) fn next_purpose(&self) -> RequestPurpose {
        if self.ready.is_empty() { RequestPurpose::Split } else { RequestPurpose::Item }
    }

    /// Whether forgetting the host would lose no request and break no pause.
    pub(super) fn is_idle(&self, now: Instant) -> bool {
        let is_busy = self.has_work() || self.retries > 0 || self.limit.in_flight() > 0;
        !is_busy && self.wakes_at.is_none() && !self.limit.is_waiting(now)
    }

    /// The rank that the host should have, if it could start a request now. `queue` is its own index.
    pub(super) fn current_rank(&self, queue: usize, contact: Contact) -> Option<HostRank> {
        let can_start = self.has_work() && self.wakes_at.is_none() && self.limit.has_room(self.next_purpose());
        can_start.then(|| HostRank { in_flight: self.limit.in_flight(), round: self.round, queue, contact })
    }

    /// Chooses the end of the queue to take from. A run of broken items looks like an outage, so the request that
    /// probes a failing host comes from the far end.
    pub(super) fn choose_end(&mut self) {
        let was_probing = self.is_probing;
        self.is_probing = self.limit.is_probing();
        // The probe was served, so the run of broken items must not come next again.
        if was_probing && !self.is_probing {
            self.ready.make_contiguous().reverse();
        }
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        let request = if self.is_probing { self.ready.pop_back() } else { self.ready.pop_front() };
        request.or_else(|| self.extra.pop_front())
    }

    /// Counts a request that has started. After enough of them the host moves on to `next_round`.
    pub(super) fn handle_started(&mut self, now: Instant, next_round: u64) {
        self.last_used = now;
        if self.started_in_round < REQUESTS_PER_ROUND {
            self.started_in_round += 1;
        } else {
            self.round = next_round;
            self.started_in_round = 0;
        }
    }

    pub(super) fn handle_feedback(&mut self, now: Instant, permit: HostPermit, feedback: HostFeedback) {
        let before = tracing::enabled!(tracing::Level::DEBUG).then(|| self.limit.snapshot(now));
        self.limit.handle_feedback(now, permit, feedback);
        if let Some(before) = before {
            self.limit.snapshot(now).log_changes(&before, now, &self.host);
        }
    }
}
