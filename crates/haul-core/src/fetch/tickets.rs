//! Which requests a fetch wants, and what each one asks for.

use std::time::Instant;

use super::{Fetch, Lane, Source};
use crate::address::{Address, Host};
use crate::cause::Cause;
use crate::ranges::LaneId;
use crate::schedule::Urgency;
use crate::version::Version;

/// A wish for one request. It must come back through [`Fetch::start`] or [`Fetch::handle_abandoned`].
#[derive(Debug)]
pub struct Ticket {
    /// The host that the request counts against.
    pub host: Host,
    /// Its place in that host's queue.
    pub urgency: Urgency,
    source: usize,
}

/// A request to send.
#[derive(Debug)]
pub struct Request {
    /// The lane to report its reply under.
    pub lane: LaneId,
    /// Where it goes.
    pub address: Address,
    /// The listed URL, if the request stays with that URL's origin and so may carry its credentials.
    pub home: Option<Address>,
    /// The value of its `Range` header.
    pub range: Option<(u64, Option<u64>)>,
    /// The version on disk, for a conditional request.
    pub unless: Option<Box<Version>>,
    /// Whether it needs a connection to itself, since HTTP/2 streams share one connection's speed.
    pub alone: bool,
}

impl Fetch {
    /// The next ticket to queue, if any. Call it after every event until it gives none.
    pub fn poll_ticket(&mut self, now: Instant, is_failing: impl Fn(&Host) -> bool) -> Option<Ticket> {
        if self.outcome.is_some() || self.is_queued {
            return None;
        }
        let (source, urgency) = if self.lanes.is_empty() {
            let source = self.best_source(is_failing)?;
            self.is_queued = true;
            match self.sources[source].not_before {
                Some(at) if at > now => (source, Urgency::Due(at)),
                _ if self.serial == 0 => (source, Urgency::Fresh),
                _ => (source, Urgency::Urgent),
            }
        } else {
            let source =
                (0..self.sources.len()).find(|&n| !self.sources[n].has_spare_ticket && self.wants_lane(now, n))?;
            self.sources[source].has_spare_ticket = true;
            (source, Urgency::Spare)
        };
        Some(Ticket { host: self.sources[source].address().host().clone(), urgency, source })
    }

    /// The source to go on with: one that can add to the bytes held, then one that works, then the first listed.
    fn best_source(&self, is_failing: impl Fn(&Host) -> bool) -> Option<usize> {
        let has_bytes = self.received() > 0;
        let rank = |&index: &usize| {
            let source = &self.sources[index];
            let failures = source.attempts.failures() + u32::from(is_failing(source.address().host()));
            // A source that could add to the bytes held is worth a few tries more than one that starts over.
            (failures + if has_bytes && !self.may_add(index) { 3 } else { 0 }, source.setbacks)
        };
        (0..self.sources.len()).filter(|&index| self.sources[index].dropped.is_none()).min_by_key(rank)
    }

    /// Whether a range from this source could be joined with the bytes held. Validators of different URLs cannot be
    /// compared, so between mirrors it takes a checksum.
    pub(super) fn may_add(&self, source: usize) -> bool {
        self.sources[source].is_ranged() && self.may_join(source)
    }

    pub(super) fn may_join(&self, source: usize) -> bool {
        self.can_join()
            && (self.trusts_length() || self.content().is_some_and(|content| content.source == Some(source)))
    }

    /// Whether a source should have a lane beside those that are running.
    fn wants_lane(&self, now: Instant, index: usize) -> bool {
        let Some(content) = self.content().filter(|content| content.split.target() > 1) else { return false };
        let source = &self.sources[index];
        let own = || self.lanes.iter().filter(|lane| lane.source == index);
        // Every mirror gets a lane before any gets many.
        let sharing = (0..self.sources.len()).filter(|&n| self.sources[n].dropped.is_none() && self.may_add(n)).count();
        source.dropped.is_none()
            && self.may_add(index)
            && source.not_before.is_none_or(|at| at <= now)
            && (source.is_settled && source.setbacks == 0 || own().all(|lane| lane.is_reading))
            && (own().count() == 0 || self.lanes.len() < content.split.target() as usize)
            && own().count() < (content.split.target() as usize + 1).saturating_sub(sharing).max(1)
            && content.plan.has_work()
    }

    fn redeem(&mut self, ticket: &Ticket) -> &mut Source {
        let source = &mut self.sources[ticket.source];
        match ticket.urgency {
            Urgency::Spare => source.has_spare_ticket = false,
            _ => self.is_queued = false,
        }
        source
    }

    /// Turns a granted ticket into a request, unless the need for it has passed.
    pub fn start(&mut self, now: Instant, ticket: Ticket) -> Option<Request> {
        let source = self.redeem(&ticket);
        let is_stale = source.dropped.is_some() || *source.address().host() != ticket.host;
        let is_wanted = match ticket.urgency {
            Urgency::Spare => !self.lanes.is_empty() && self.wants_lane(now, ticket.source),
            _ => true,
        };
        if is_stale || !is_wanted || self.outcome.is_some() {
            return None;
        }
        let id = LaneId(self.serial);
        // Bytes that have left in order cannot be fetched anew, so their reply must be compared with the next.
        let goes_on = self.may_add(ticket.source) || self.rules.in_order && self.received() > 0;
        let range = match &mut self.content {
            Some(content) if goes_on => {
                let range = content.plan.take(now, id)?;
                (range.start, Some(range.end - 1).filter(|_| Some(range.end) != content.version.length))
            }
            _ => {
                self.last_version =
                    self.content.take().map(|content| content.version.into()).or(self.last_version.take());
                (0, None)
            }
        };
        self.serial += 1;
        let source = &self.sources[ticket.source];
        self.lanes.push(Lane {
            id,
            source: ticket.source,
            route: source.route_serial,
            from: range.0,
            sent: now,
            heard: now,
            is_reading: false,
            is_held: false,
            ending: None,
        });
        Some(Request {
            lane: id,
            address: source.address().clone(),
            home: (source.address().host() == source.listed.host()).then(|| source.listed.clone()),
            range: (!source.refuses_ranges).then_some(range),
            unless: self.have.clone().filter(|_| self.content.is_none() && ticket.source == 0),
            alone: self.content().is_some_and(|content| content.split.target() > 1),
        })
    }

    /// Gives up the source of a ticket whose host was given up.
    pub fn handle_abandoned(&mut self, ticket: Ticket, cause: Cause) {
        if *self.redeem(&ticket).address().host() == ticket.host {
            self.drop_source(ticket.source, cause);
        }
    }
}
