//! The state of a fetch, and the questions and controls that need no reply.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::options::{FetchOptions, WriteOrder};
use super::source::{FetchSource, RequestForm};
use super::time_used::TimeUsed;
use crate::address::Address;
use crate::cause::Cause;
use crate::checksum::Checksum;
use crate::ranges::{RangePlan, UNKNOWN_LENGTH};
use crate::request::{RequestError, RequestId};
use crate::retry::Restarts;
use crate::split::Split;
use crate::version::Version;

/// How a fetch ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FetchEnd {
    /// Every byte has been received.
    Complete,
    /// The file that is already there stays.
    Kept,
    /// The item has failed.
    Failed(Cause),
}

/// Bytes that an earlier run left.
#[derive(Clone, Debug)]
pub struct ResumeState {
    /// The version that they belong to. It must have a length.
    pub version: Version,
    /// The index of the source that gave them, if it is still among the item's.
    pub source: Option<usize>,
    /// The checksum that the server offered.
    pub offered: Option<Checksum>,
    /// The ranges that are there, sorted and disjoint.
    pub done: Vec<Range<u64>>,
}

/// The version of the file that is being received.
#[derive(Debug)]
pub struct Content {
    /// What the first reply said of it.
    pub version: Version,
    /// The index of that reply's source.
    pub source: Option<usize>,
    /// The checksum that the server offered.
    pub offered: Option<Checksum>,
    /// The file's type by that reply, if it came in this run.
    pub content_type: Option<Arc<str>>,
    pub(super) plan: RangePlan,
    pub(super) split: Split,
    /// Whether parts were joined on anything less than one source's strong validator within this run.
    pub(super) has_unproven_joins: bool,
    /// Whether the body may have been cut short, for all that its connection showed.
    pub(super) has_unconfirmed_end: bool,
}

impl Content {
    /// Bytes received so far.
    pub fn received(&self) -> u64 {
        self.plan.received()
    }
}

/// A request that has been started and has not ended.
#[derive(Debug)]
pub(super) struct InFlight {
    pub(super) id: RequestId,
    pub(super) source: usize,
    /// The source's `target_serial` when the request was sent.
    pub(super) target_serial: u32,
    /// The first byte that is wanted of it.
    pub(super) start: u64,
    pub(super) form: RequestForm,
    pub(super) sent: Instant,
    pub(super) last_heard: Instant,
    /// Whether its head was accepted, so that its body is being read.
    pub(super) is_reading: bool,
    /// Whether it waits for something on this side.
    pub(super) is_blocked: bool,
    /// Set when the fetch ends the request, rather than its connection.
    pub(super) ending: Option<RequestEnd>,
}

impl InFlight {
    pub(super) fn is_ranged(&self) -> bool {
        self.form == RequestForm::Ranged
    }
}

/// Why a fetch ended a request.
#[derive(Clone, Debug)]
pub(super) enum RequestEnd {
    /// It is no longer needed, which is nobody's fault.
    Cancelled,
    /// The server answered with something other than usable bytes, such as a redirect to another host.
    Answered,
    /// It was redirected within its host, which says nothing of whether that host can serve files.
    RedirectedWithinHost,
    Failed(RequestError),
}

/// The state of one item's download.
#[derive(Debug)]
pub struct Fetch {
    pub(super) options: FetchOptions,
    pub(super) sources: Vec<FetchSource>,
    pub(super) in_flight: Vec<InFlight>,
    pub(super) requests_started: u32,
    pub(super) content: Option<Box<Content>>,
    /// The version of bytes that were thrown away, whose length still holds for its validator.
    pub(super) discarded_version: Option<Box<Version>>,
    /// The version that is already saved, and need not be fetched again.
    pub(super) saved_version: Option<Box<Version>>,
    /// The most bytes ever held at once. Only passing it counts as progress, since a restart loses bytes.
    pub(super) most_received: u64,
    pub(super) restarts: Restarts,
    /// Whether the request that the fetch needs to go on at all is queued. Extra requests do not count.
    pub(super) has_main_queued: bool,
    /// Whether this side has been the bottleneck since the last tick.
    pub(super) was_blocked: bool,
    pub(super) time_used: TimeUsed,
    pub(super) aborts: Vec<RequestId>,
    pub(super) end: Option<FetchEnd>,
}

impl Fetch {
    /// A fetch of one file from `sources`, of which there must be one at least, best first.
    pub fn new(options: FetchOptions, sources: impl IntoIterator<Item = Address>) -> Self {
        Self {
            options,
            sources: sources.into_iter().map(|listed| FetchSource::new(listed, &options)).collect(),
            in_flight: Vec::new(),
            requests_started: 0,
            content: None,
            discarded_version: None,
            saved_version: None,
            most_received: 0,
            restarts: Restarts::default(),
            has_main_queued: false,
            was_blocked: false,
            time_used: TimeUsed::default(),
            aborts: Vec::new(),
            end: None,
        }
    }

    /// Fetches the file only if it is no longer `version`. Otherwise the fetch ends with [`FetchEnd::Kept`].
    pub fn set_saved_version(&mut self, version: Version) {
        self.saved_version = Some(Box::new(version));
    }

    /// Fetches the file whatever its version, since it is now heading for another name.
    pub fn forget_saved_version(&mut self) {
        self.saved_version = None;
    }

    /// Goes on from bytes that an earlier run left.
    pub fn resume(&mut self, now: Instant, state: ResumeState) {
        let content = self.begin(now, state);
        content.has_unproven_joins = true;
        let is_complete = content.plan.left() == 0;
        self.most_received = self.received();
        self.end = is_complete.then_some(FetchEnd::Complete);
    }

    /// Makes a version the one that is being received.
    pub(super) fn begin(&mut self, now: Instant, state: ResumeState) -> &mut Content {
        let ResumeState { version, source, offered, done } = state;
        self.discarded_version = None;
        let plan = RangePlan::new(version.length.unwrap_or(UNKNOWN_LENGTH), &done);
        let split = Split::new(now, plan.received(), self.options.max_connections);
        self.content.insert(Box::new(Content {
            version,
            source,
            offered,
            content_type: None,
            plan,
            split,
            has_unproven_joins: false,
            has_unconfirmed_end: false,
        }))
    }

    /// The version that is being received, once a reply has shown it.
    pub fn content(&self) -> Option<&Content> {
        self.content.as_deref()
    }

    /// The URLs of the sources, as they were listed.
    pub fn sources(&self) -> impl Iterator<Item = &Address> {
        self.sources.iter().map(|source| &source.listed)
    }

    /// The item's own URL, which stands for it in the log.
    pub(super) fn url(&self) -> &Address {
        &self.sources[0].listed
    }

    pub(super) fn received(&self) -> u64 {
        self.content().map_or(0, Content::received)
    }

    /// Whether bytes that have been handed on cannot be taken back.
    pub(super) fn is_stream(&self) -> bool {
        self.options.order == WriteOrder::Stream
    }

    /// Whether the same length is enough to join two replies.
    pub(super) fn trusts_length(&self) -> bool {
        !self.restarts.had_wrong_checksum() && (self.is_hashed() || self.options.assume_unchanged)
    }

    /// Whether a checksum, the list's or the server's, will prove the file.
    pub(super) fn is_hashed(&self) -> bool {
        self.options.has_checksum || self.content().is_some_and(|content| content.offered.is_some())
    }

    /// Whether the bytes received so far could be joined with those of another reply.
    pub fn can_join(&self) -> bool {
        let Some(content) = self.content() else { return false };
        let is_provable = content.version.is_provable() && self.restarts.trusts_validators();
        content.version.length.is_some() && (is_provable || self.trusts_length())
    }

    /// Whether a reply from this source could be joined with the bytes held. Validators of different URLs cannot be
    /// compared, so between mirrors it takes a checksum.
    pub(super) fn can_join_from(&self, source: usize) -> bool {
        self.can_join() && (self.trusts_length() || self.is_content_from(source))
    }

    /// Whether this source can be asked for just the missing bytes.
    pub(super) fn can_resume_from(&self, source: usize) -> bool {
        self.sources[source].serves_ranges() && self.can_join_from(source)
    }

    pub(super) fn is_content_from(&self, source: usize) -> bool {
        self.content().is_some_and(|content| content.source == Some(source))
    }

    /// Whether `bytes` or more are missing, and a new request could take over from this one.
    pub fn can_replace_request(&self, id: RequestId, bytes: u64) -> bool {
        self.content().is_some_and(|content| content.plan.left() >= bytes)
            && self.in_flight.iter().any(|request| request.id == id && self.can_resume_from(request.source))
    }

    /// Notes that a request waits for something on this side, such as the disk. The timeout does not run meanwhile.
    pub fn handle_blocked(&mut self, now: Instant, id: RequestId) {
        if let Some(request) = self.note_blocking(now, id) {
            request.is_blocked = true;
        }
    }

    /// Notes that a request no longer waits for something on this side.
    pub fn handle_unblocked(&mut self, now: Instant, id: RequestId) {
        if let Some(request) = self.note_blocking(now, id) {
            request.is_blocked = false;
        }
    }

    fn note_blocking(&mut self, now: Instant, id: RequestId) -> Option<&mut InFlight> {
        self.was_blocked = true;
        let request = self.in_flight.iter_mut().find(|request| request.id == id)?;
        request.last_heard = now;
        Some(request)
    }

    /// Notes, for the next tick, that work on this side such as hashing lags, so more connections would not help.
    pub fn handle_local_lag(&mut self) {
        self.was_blocked = true;
    }

    /// Ends the fetch, as soon as its requests have ended. The first end that is decided stands.
    pub fn finish(&mut self, end: FetchEnd) {
        self.end.get_or_insert(end);
        self.interrupt();
    }

    /// Aborts one request at no cost in attempts, so that another takes its place.
    pub fn cancel_request(&mut self, id: RequestId) {
        self.abort_where(|request| request.id == id, RequestEnd::Cancelled);
    }

    /// Aborts all requests in flight at no cost in attempts, to pause or stop the fetch. It goes on when
    /// [`poll_request`](Self::poll_request) is called again and any request that was queued is started or withdrawn.
    ///
    /// A file that [cannot be joined](Self::can_join) then starts over, or fails if it is a [`WriteOrder::Stream`].
    pub fn interrupt(&mut self) {
        self.abort_where(|_| true, RequestEnd::Cancelled);
    }

    pub(super) fn abort_where(&mut self, is_chosen: impl Fn(&InFlight) -> bool, ending: RequestEnd) {
        for request in &mut self.in_flight {
            if request.ending.is_none() && is_chosen(request) {
                request.ending = Some(ending.clone());
                self.aborts.push(request.id);
            }
        }
    }

    /// A request that should be aborted. It must still be ended with [`handle_end`](Self::handle_end).
    pub fn poll_abort(&mut self) -> Option<RequestId> {
        self.aborts.pop()
    }

    /// Whether no request is in flight.
    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Whether the end is decided, though requests may still be in flight.
    pub fn is_over(&self) -> bool {
        self.end.is_some()
    }

    /// How the fetch ended, once its requests have.
    pub fn end(&self) -> Option<&FetchEnd> {
        self.end.as_ref().filter(|_| self.is_idle())
    }
}
