//! Which requests a fetch wants, and what each one asks for.

use std::time::Instant;

use super::options::PROBE_BYTES;
use super::source::RequestForm;
use super::state::{Fetch, InFlight};
use crate::address::{Address, Host};
use crate::cause::Cause;
use crate::feedback::HostView;
use crate::request::{ConnectionUse, FetchRequest, RequestId, RequestedRange};
use crate::retry::NextStep;
use crate::retry::RangeSupport;
use crate::schedule::Priority;

/// A source that would have to start the file over ranks as if it had failed this many times more. Chosen, not
/// measured.
const RESTART_PENALTY: u32 = 3;

/// A request that waits for its host to have room.
///
/// It may be taken out of the scheduler and pushed again any number of times, at any priority. In the end it must come
/// back through [`Fetch::start`], [`Fetch::handle_host_failed`] or [`Fetch::withdraw`], or the fetch waits for it for
/// ever.
#[derive(Debug)]
pub struct QueuedRequest {
    host: Host,
    priority: Priority,
    source: usize,
}

impl QueuedRequest {
    /// The host that the request counts against.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Where it belongs in that host's queue.
    pub fn priority(&self) -> Priority {
        self.priority
    }
}

impl Fetch {
    /// The next request to queue, if any. Call it after every event until it gives none.
    pub fn poll_request(&mut self, now: Instant, view_of: impl Fn(&Host) -> HostView) -> Option<QueuedRequest> {
        if self.is_over() || self.has_main_queued {
            return None;
        }
        if self.is_idle() {
            let source = self.best_source(view_of)?;
            self.has_main_queued = true;
            let priority = match self.sources[source].not_before {
                Some(at) if at > now => Priority::RetryAt(at),
                _ if self.requests_started == 0 => Priority::Normal,
                _ => Priority::Front,
            };
            return Some(self.queued(source, priority));
        }
        self.recall_split(now, &view_of);
        let wants_extra = |&index: &usize| {
            let source = &self.sources[index];
            let allows_split = || view_of(source.address().host()).no_splits_until.is_none_or(|until| until <= now);
            !source.has_extra_queued && self.wants_extra(now, index) && allows_split()
        };
        let source = (0..self.sources.len()).find(wants_extra)?;
        self.sources[source].has_extra_queued = true;
        Some(self.queued(source, Priority::Extra))
    }

    fn queued(&self, source: usize, priority: Priority) -> QueuedRequest {
        QueuedRequest { host: self.sources[source].address().host().clone(), priority, source }
    }

    /// The source to go on with: one that can add to the bytes held, then one that works, then the first listed.
    fn best_source(&self, view_of: impl Fn(&Host) -> HostView) -> Option<usize> {
        let rank = |&index: &usize| {
            let source = &self.sources[index];
            let mut failures = source.attempts.failures();
            if view_of(source.address().host()).failing {
                failures += 1;
            }
            if self.received() > 0 && !self.can_resume_from(index) {
                failures += RESTART_PENALTY;
            }
            (failures, source.attempts.setbacks())
        };
        (0..self.sources.len()).filter(|&index| self.sources[index].is_usable()).min_by_key(rank)
    }

    /// The sources that can be asked for the missing bytes.
    pub(super) fn resumable_sources(&self) -> impl Iterator<Item = usize> {
        (0..self.sources.len()).filter(|&index| self.sources[index].is_usable() && self.can_resume_from(index))
    }

    /// Whether a source should get a request beside those in flight.
    fn wants_extra(&self, now: Instant, index: usize) -> bool {
        let Some(content) = self.content() else { return false };
        let target = content.split.target() as usize;
        let source = &self.sources[index];
        if target <= 1 || !source.is_usable() || !self.can_resume_from(index) {
            return false;
        }
        if source.not_before.is_some_and(|at| at > now) {
            return false;
        }
        let own_requests = || self.in_flight.iter().filter(|request| request.source == index);
        // A source that has not proved itself gets one new request at a time.
        let is_proven = source.has_delivered && source.attempts.setbacks() == 0;
        if !is_proven && own_requests().any(|request| !request.is_reading) {
            return false;
        }
        // Every mirror gets one request, even past the target, before any gets many.
        let own = own_requests().count();
        let share = (target + 1).saturating_sub(self.resumable_sources().count());
        let has_room = own == 0 || (self.in_flight.len() < content.split.room() as usize && own < share);
        has_room && content.plan.has_work(now)
    }

    /// Takes back a queued request that will not be started. [`poll_request`](Self::poll_request) gives a new one.
    pub fn withdraw(&mut self, queued: QueuedRequest) {
        self.dequeue(&queued);
    }

    fn dequeue(&mut self, queued: &QueuedRequest) {
        if queued.priority == Priority::Extra {
            self.sources[queued.source].has_extra_queued = false;
        } else {
            self.has_main_queued = false;
        }
    }

    /// Whether a redirect has moved the source to another host since the request was queued.
    fn has_moved(&self, queued: &QueuedRequest) -> bool {
        *self.sources[queued.source].address().host() != queued.host
    }

    /// Turns a request that the scheduler has granted into one to send, unless the need for it has passed.
    pub fn start(&mut self, now: Instant, queued: QueuedRequest) -> Option<FetchRequest> {
        self.dequeue(&queued);
        if self.is_over() || !self.sources[queued.source].is_usable() || self.has_moved(&queued) {
            return None;
        }
        if queued.priority == Priority::Extra && (self.is_idle() || !self.wants_extra(now, queued.source)) {
            return None;
        }
        let id = RequestId(self.requests_started);
        let range = self.assign_range(now, id, queued.source)?;
        self.requests_started += 1;

        let source = &self.sources[queued.source];
        let is_whole_file = range == RequestedRange::ALL && source.ranges != RangeSupport::Required;
        let is_plain = is_whole_file || source.ranges.wants_plain_request();
        self.in_flight.push(InFlight {
            id,
            source: queued.source,
            target_serial: source.target_serial,
            start: range.start,
            form: if is_plain { RequestForm::Plain } else { RequestForm::Ranged },
            sent: now,
            last_heard: now,
            is_reading: false,
            is_blocked: false,
            ending: None,
        });
        // The saved version's validators belong to the item's own URL, and mean nothing to a mirror.
        let is_conditional = self.content.is_none() && queued.source == 0;
        let is_split = self.content().is_some_and(|content| content.split.target() > 1);
        Some(FetchRequest {
            id,
            address: source.address().clone(),
            listed: source.is_at_listed_server().then(|| source.listed.clone()),
            has_cleartext_source: !self.sources().all(Address::is_encrypted),
            range: if is_plain { None } else { Some(range) },
            saved_version: if is_conditional { self.saved_version.clone() } else { None },
            wants_checksum: self.options.wants_server_digest(),
            connection: if is_split { ConnectionUse::Exclusive } else { ConnectionUse::Shared },
            listing: None,
        })
    }

    /// The bytes that a new request asks for. If its source cannot add to the bytes held, they are thrown away.
    fn assign_range(&mut self, now: Instant, id: RequestId, source: usize) -> Option<RequestedRange> {
        // A stream cannot start over, so it keeps its version for the next reply to be compared with.
        let keeps_bytes = self.can_resume_from(source) || (self.is_stream() && self.received() > 0);
        if keeps_bytes && let Some(content) = &mut self.content {
            let coming = content.split.coming(self.in_flight.len() as u32 + 1);
            let range = content.plan.assign(now, id, coming)?;
            let is_to_the_end = content.version.length == Some(range.end);
            return Some(RequestedRange {
                start: range.start,
                end: if is_to_the_end { None } else { Some(range.end) },
            });
        }
        if let Some(content) = self.content.take() {
            tracing::debug!(url = %self.url(), "starting over, since the download cannot be resumed");
            self.discarded_version = Some(Box::new(content.version));
        }
        if self.options.is_probe {
            return Some(RequestedRange { start: 0, end: Some(PROBE_BYTES) });
        }
        Some(RequestedRange::ALL)
    }

    /// Gives up the source of a queued request whose host was given up, unless the item has tries to spend on that.
    pub fn handle_host_failed(&mut self, now: Instant, queued: QueuedRequest, cause: Cause) {
        self.dequeue(&queued);
        if self.has_moved(&queued) {
            return;
        }
        let source = &mut self.sources[queued.source];
        // The host may only be where ranges are turned away to, and the file itself be running from another.
        if queued.priority == Priority::Extra && source.ranges.is_unproven() && source.is_redirected_for_range() {
            source.not_before = Some(now + source.attempts.after_refused_split());
            source.renew_target();
        } else if let NextStep::RetryAfter(wait) = source.attempts.decide_host_given_up(cause.kind()) {
            source.not_before = Some(now + wait);
        } else {
            self.drop_source(queued.source, cause);
        }
    }
}
