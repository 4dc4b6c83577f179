//! The overall limit on requests in flight, and how it keeps dead hosts from using it up.
//!
//! Where dead hosts are expected, a request that has stalled costs a socket and no bandwidth, so it leaves the limit
//! and takes one of the spare places. And the first requests to a host have a share of their own, so that hosts which
//! have answered never wait behind them. The numbers here were chosen, not measured.

use std::collections::HashMap;
use std::time::Duration;

use crate::latency::{LatencyBound, smoothed};

/// A request has stalled when it takes this much longer than others. On a congested line all are slow, so none stalls.
const STALLS_AFTER: LatencyBound = LatencyBound { at_least: Duration::from_millis(100), latencies: 3 };
const STALLS_AT_THE_LATEST: Duration = Duration::from_secs(3);
/// The latency that is assumed before any reply.
const FIRST_LATENCY: Duration = Duration::from_millis(150);
/// Hosts that have answered and hosts that have not can each count on one part in this many of the limit.
const SHARES: u32 = 4;

/// Names a request in flight to [`Scheduler::set_stalled`](super::Scheduler::set_stalled).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PermitId(pub(super) u64);

/// Whether a host has ever answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Contact {
    Answered,
    Unanswered,
}

/// A request in flight.
#[derive(Clone, Copy)]
struct Request {
    queue: usize,
    contact: Contact,
    is_stalled: bool,
}

pub(super) struct Load {
    max: u32,
    /// How many requests may be in flight beyond `max`, if dead hosts are expected.
    spare: Option<u32>,
    /// The requests that have not stalled, by their hosts' contact, and those that have.
    answered: u32,
    unanswered: u32,
    stalled: u32,
    /// It stays empty unless dead hosts are expected.
    requests: HashMap<PermitId, Request>,
    latency: Option<Duration>,
    /// The DNS look-ups that wait for their turn.
    pub(super) queued_lookups: u32,
}

impl Load {
    pub(super) fn new(max: u32) -> Self {
        let requests = HashMap::new();
        Self { max, spare: None, answered: 0, unanswered: 0, stalled: 0, requests, latency: None, queued_lookups: 0 }
    }

    pub(super) fn expect_dead_hosts(&mut self, spare: u32) {
        self.spare = Some(spare);
    }

    /// Unless dead hosts are expected, all hosts count alike.
    pub(super) fn contact(&self, has_answered: bool) -> Contact {
        if has_answered || self.spare.is_none() { Contact::Answered } else { Contact::Unanswered }
    }

    pub(super) fn has_room(&self, contact: Contact) -> bool {
        let most_in_flight = self.max + self.spare.unwrap_or(0);
        if self.answered >= self.max || self.answered + self.unanswered + self.stalled >= most_in_flight {
            return false;
        }
        if contact == Contact::Answered {
            return true;
        }
        let share = self.max / SHARES;
        let leaves_share = self.unanswered + self.stalled < most_in_flight - share;
        let most_unanswered = share.max(self.max - self.answered);
        // A request that waits for the resolver looks stalled too, and its timeout runs meanwhile.
        leaves_share && self.unanswered < most_unanswered && self.queued_lookups < share.max(1)
    }

    pub(super) fn stalls_after(&self) -> Option<Duration> {
        let latency = self.latency.unwrap_or(FIRST_LATENCY);
        self.spare.map(|_| STALLS_AFTER.at(latency).min(STALLS_AT_THE_LATEST))
    }

    fn count_of(&mut self, request: Request) -> &mut u32 {
        match request.contact {
            _ if request.is_stalled => &mut self.stalled,
            Contact::Answered => &mut self.answered,
            Contact::Unanswered => &mut self.unanswered,
        }
    }

    pub(super) fn handle_started(&mut self, id: PermitId, queue: usize, contact: Contact) {
        let request = Request { queue, contact, is_stalled: false };
        *self.count_of(request) += 1;
        if self.spare.is_some() {
            self.requests.insert(id, request);
        }
    }

    /// The request stays in the share that it began in, since its body may yet trickle.
    pub(super) fn handle_answer(&mut self, latency: Duration) {
        self.latency = Some(self.latency.map_or(latency, |estimate| smoothed(estimate, latency)));
    }

    /// Returns the request's queue if this is news.
    pub(super) fn set_stalled(&mut self, id: PermitId, is_stalled: bool) -> Option<usize> {
        let request = self.requests.get_mut(&id).filter(|request| request.is_stalled != is_stalled)?;
        let before = *request;
        request.is_stalled = is_stalled;
        *self.count_of(before) -= 1;
        *self.count_of(Request { is_stalled, ..before }) += 1;
        Some(before.queue)
    }

    pub(super) fn handle_ended(&mut self, id: PermitId) {
        match self.requests.remove(&id) {
            Some(request) => *self.count_of(request) -= 1,
            None => self.answered -= 1,
        }
    }
}
