//! Whether to trust a reply, judged by its head, and which of its bytes belong in the file.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::state::{Fetch, FetchEnd, RequestEnd, ResumeState};
use crate::address::Address;
use crate::cause::{Cause, CauseKind};
use crate::feedback::{HostFeedback, HostSignal, RangeSignal, RetryAfterUse};
use crate::ranges::{PiecePlacement, UNKNOWN_LENGTH};
use crate::request::{BodySpan, ContentHead, ReplyHead, ReplyKind, RequestId};
use crate::retry::RangeSupport;
use crate::text::grouped;
use crate::version::{Version, VersionMatch};

/// A length past a pebibyte is a server's mistake, and must not pass for a full disk.
const LARGEST_FILE: u64 = 1 << 50;

/// What to do with the body of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyUse {
    /// It begins a new file. Any bytes from before are void.
    Begin,
    /// A new file begins and is empty. The body is no part of it.
    Empty,
    /// It adds to the bytes held.
    Add,
    /// End the request without using it.
    Discard,
}

/// What follows from the head of a reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct HeadDecision {
    /// What to do with the body.
    pub body: BodyUse,
    /// What to report to the scheduler now, without waiting for the body.
    pub feedback: HostFeedback,
}

/// A reply that holds bytes of the file.
struct ContentReply<'a> {
    head: &'a ContentHead,
    /// The head's version, with what the fetch knows besides.
    version: Version,
    holds: Range<u64>,
}

/// How a reply relates to the bytes held.
#[derive(PartialEq, Eq)]
enum Continuity {
    Adds,
    StartsOver,
}

fn bad_reply(message: &str) -> Cause {
    Cause::new(CauseKind::BadReply, message)
}

fn invalid_range() -> Cause {
    bad_reply("the server sends a part of the file with no valid byte range")
}

fn too_large(limit: u64) -> Cause {
    Cause::new(CauseKind::TooLarge, format!("the file is larger than the limit of {} bytes", grouped(limit)))
}

// In this block `request` is an index into `in_flight`, and an `Err` ends that request without using its body.
impl Fetch {
    /// Judges the head of a reply.
    pub fn handle_head(&mut self, now: Instant, id: RequestId, head: &ReplyHead) -> HeadDecision {
        let mut feedback = HostFeedback { pause: head.quota_pause, ..HostFeedback::default() };
        let Some(request) = self.index_of_active(id) else { return HeadDecision { body: BodyUse::Discard, feedback } };
        self.in_flight[request].last_heard = now;
        match self.judge(now, request, &head.kind) {
            Ok(body) => {
                let source = &mut self.sources[self.in_flight[request].source];
                feedback.forbids_when_overloaded = source.attempts.handle_served(now);
                feedback.signal = Some(HostSignal::Served);
                feedback.ranges = source.ranges.is_proven().then_some(RangeSignal::Served);
                feedback.retry_after =
                    Some(if head.has_retry_after { RetryAfterUse::Always } else { RetryAfterUse::WhenMeant });
                HeadDecision { body, feedback }
            }
            Err(ending) => {
                self.in_flight[request].ending = Some(ending);
                HeadDecision { body: BodyUse::Discard, feedback }
            }
        }
    }

    /// Whether the next `count` bytes of a reply's body are the last that are wanted, though it holds more.
    pub fn would_cut_short(&self, id: RequestId, count: usize) -> bool {
        self.content().is_some_and(|content| content.plan.would_cut_short(id, count))
    }

    /// Says what to do with the next `count` bytes of a reply's body.
    pub fn handle_data(&mut self, now: Instant, id: RequestId, count: usize) -> PiecePlacement {
        let Some(request) = self.index_of_active(id) else { return PiecePlacement::default() };
        self.time_used.handle_bytes(count);
        if self.in_flight.len() > 1 && !self.in_flight[request].is_ranged() {
            self.cancel_overtaken(now, id, count);
        }
        let Some(content) = &mut self.content else { return PiecePlacement::default() };
        self.in_flight[request].last_heard = now;
        if content.plan.would_overrun(id, count) {
            self.handle_overrun(request);
            return PiecePlacement::default();
        }
        let placement = content.plan.handle_bytes(id, count);
        if let Some(limit) = self.options.max_size
            && content.plan.received() > limit
        {
            self.fail(too_large(limit));
            return PiecePlacement::default();
        }
        placement
    }

    fn index_of_active(&self, id: RequestId) -> Option<usize> {
        self.in_flight.iter().position(|request| request.id == id && request.ending.is_none())
    }

    fn judge(&mut self, now: Instant, request: usize, kind: &ReplyKind) -> Result<BodyUse, RequestEnd> {
        match kind {
            ReplyKind::Content(head) => self.handle_content(now, request, head),
            ReplyKind::RangeUnsatisfiable { empty_file: Some(head), .. } if self.content.is_none() => {
                self.handle_content(now, request, head)?;
                Ok(BodyUse::Empty)
            }
            // The file has become shorter than the bytes held.
            ReplyKind::RangeUnsatisfiable { .. } if self.content.is_some() && self.has_proven_range(request) => {
                self.handle_change(request)?;
                Err(RequestEnd::Answered)
            }
            ReplyKind::RangeUnsatisfiable { cause, .. } => Err(RequestEnd::Failed(cause.clone().into())),
            ReplyKind::InvalidRange => Err(self.ask_without_range(request, invalid_range())),
            ReplyKind::Redirect { target, wait } => Err(self.handle_redirect(now, request, target.clone(), *wait)),
            ReplyKind::NotModified if self.saved_version.is_some() && self.content.is_none() => Err(self.keep_saved()),
            ReplyKind::NotModified => {
                Err(RequestEnd::Failed(bad_reply("the server says that the file is unchanged, unasked").into()))
            }
            ReplyKind::NotModifiedByFalseDate => {
                tracing::debug!(url = %self.url(), "the file's date cannot be true, so asking without it");
                self.forget_saved_version();
                Err(RequestEnd::Answered)
            }
            ReplyKind::Refused(error) => Err(RequestEnd::Failed(error.clone())),
        }
    }

    /// Whether a request names a range, at a source that is known to serve them.
    fn has_proven_range(&self, request: usize) -> bool {
        let request = &self.in_flight[request];
        request.is_ranged() && self.sources[request.source].ranges.is_proven()
    }

    /// Whether a request names a range, at a source that may yet turn out to refuse them.
    fn has_unproven_range(&self, request: usize) -> bool {
        let request = &self.in_flight[request];
        request.is_ranged() && self.sources[request.source].ranges.is_unproven()
    }

    fn keep_saved(&mut self) -> RequestEnd {
        tracing::debug!(url = %self.url(), "the file has not changed");
        self.end = Some(FetchEnd::Kept);
        RequestEnd::Answered
    }

    fn handle_content(&mut self, now: Instant, request: usize, head: &ContentHead) -> Result<BodyUse, RequestEnd> {
        let reply = self.read_content_head(request, head)?;
        let body = match self.continuity(request, &reply)? {
            Continuity::Adds => BodyUse::Add,
            Continuity::StartsOver => {
                self.begin_with(now, request, &reply)?;
                BodyUse::Begin
            }
        };
        let id = self.in_flight[request].id;
        let Some(content) = &mut self.content else { return Err(RequestEnd::Cancelled) };
        if body == BodyUse::Begin {
            content.plan.assign(now, id, std::iter::empty());
        }
        if !reply.holds.is_empty() && !content.plan.handle_reply(now, id, reply.holds) {
            return Err(self.ask_without_range(request, invalid_range()));
        }
        let request = &mut self.in_flight[request];
        content.plan.handle_latency(now - request.sent);
        request.is_reading = true;
        let source = &mut self.sources[request.source];
        if request.target_serial == source.target_serial {
            source.has_delivered = true;
        }
        source.ranges.clear_doubt();
        if matches!(head.span, BodySpan::Range(_)) {
            // Ranges are served after all, so the splits that were refused ran into a cap, and the host's limit is for that.
            if source.ranges.is_unproven() {
                source.not_before = None;
            }
            source.ranges.handle_served();
            source.attempts.handle_range_served();
        }
        self.count_connections(now);
        Ok(body)
    }

    fn read_content_head<'a>(&mut self, request: usize, head: &'a ContentHead) -> Result<ContentReply<'a>, RequestEnd> {
        let mut version = head.version.clone();
        if let Some(target) = &self.sources[self.in_flight[request].source].target {
            version.file = target.address.file_name().map(str::to_owned);
        }
        let holds = match &head.span {
            BodySpan::Range(range) => range.clone(),
            BodySpan::Prefix(length) => 0..*length,
            BodySpan::Whole => {
                // A reply that claims to be the whole file must have the length that its validator is known to have.
                let known = self.discarded_version.as_deref().or(self.content().map(|content| &content.version));
                let known_length = known.and_then(|known| known.length_of(&version));
                version.length = version.length.or(known_length);
                let is_other_length = known_length.is_some() && version.length != known_length;
                if is_other_length && self.in_flight[request].start > 0 {
                    return Err(self.ask_without_range(request, invalid_range()));
                }
                0..version.length.unwrap_or(UNKNOWN_LENGTH)
            }
        };
        Ok(ContentReply { head, version, holds })
    }

    /// Returns whether an unexpected reply is put down to an expired redirect target, which is then renewed.
    fn blame_expired_target(&mut self, request: usize) -> bool {
        let request = &self.in_flight[request];
        let source = &mut self.sources[request.source];
        let is_renewed_already = request.target_serial != source.target_serial && source.attempts.has_renewed_target();
        if is_renewed_already {
            return true;
        }
        if source.has_delivered && source.target.is_some() && source.attempts.renew_expired_target() {
            source.renew_target();
            return true;
        }
        false
    }

    /// Throws away the bytes held, since a reply ran on past its stated end and so did not hold what it said.
    fn handle_overrun(&mut self, request: usize) {
        let source = self.in_flight[request].source;
        self.content = None;
        self.discarded_version = None;
        self.interrupt();
        let cause = bad_reply("the server sends more bytes than it says");
        if self.is_stream() {
            self.fail(cause);
        } else if !self.stop_using_ranges(source) {
            self.drop_source(source, cause);
        }
    }

    /// Has a source asked without a range from now on. Returns false if it already was.
    fn stop_using_ranges(&mut self, source: usize) -> bool {
        let source = &mut self.sources[source];
        if source.ranges == RangeSupport::Refused {
            return false;
        }
        tracing::debug!(url = %source.address(), "the server mishandles ranges, so asking for the whole file");
        source.ranges = RangeSupport::Refused;
        true
    }

    /// A server that mishandles a range may still send the whole file. If that has been tried, the request fails.
    fn ask_without_range(&mut self, request: usize, otherwise: Cause) -> RequestEnd {
        if self.stop_using_ranges(self.in_flight[request].source) {
            RequestEnd::Answered
        } else {
            RequestEnd::Failed(otherwise.into())
        }
    }

    fn handle_redirect(
        &mut self,
        now: Instant,
        request: usize,
        target: Result<Address, Cause>,
        wait: Option<Duration>,
    ) -> RequestEnd {
        if self.blame_expired_target(request) {
            return RequestEnd::Answered;
        }
        let index = self.in_flight[request].source;
        let may_be_refusal = self.has_unproven_range(request);
        let source = &mut self.sources[index];
        if self.in_flight[request].target_serial != source.target_serial {
            return RequestEnd::Answered;
        }
        let from = source.address().host().clone();
        match target.and_then(|target| source.follow(now, target, self.in_flight[request].form)) {
            Ok(()) => source.not_before = wait.map(|wait| now + wait.min(self.options.timeout)),
            Err(cause) if may_be_refusal => return RequestEnd::Failed(cause.into()),
            Err(cause) => self.drop_source(index, cause),
        }
        if *self.sources[index].address().host() == from {
            RequestEnd::RedirectedWithinHost
        } else {
            RequestEnd::Answered
        }
    }

    /// Makes a reply's version the one that is being received.
    fn begin_with(&mut self, now: Instant, request: usize, reply: &ContentReply<'_>) -> Result<(), RequestEnd> {
        let source = self.in_flight[request].source;
        let length = reply.version.length;
        if reply.holds.start > 0 {
            // A reply to a range of the old version is no start for the new one.
            if self.in_flight[request].start > 0 {
                return Err(RequestEnd::Answered);
            }
            return Err(self.ask_without_range(request, invalid_range()));
        }
        if length.is_some_and(|length| length > LARGEST_FILE) {
            return Err(RequestEnd::Failed(bad_reply("the server gives an impossible length").into()));
        }
        if let Some(limit) = self.options.max_size
            && length.is_some_and(|length| length > limit)
        {
            self.drop_source(source, too_large(limit));
            return Err(RequestEnd::Answered);
        }
        let is_saved = self.saved_version.as_ref().is_some_and(|saved| saved.is_current(&reply.version));
        if source == 0 && is_saved {
            return Err(self.keep_saved());
        }
        let offered = if self.options.wants_server_digest() { reply.head.offered.clone() } else { None };
        let start = ResumeState { version: reply.version.clone(), source: Some(source), offered, done: Vec::new() };
        self.begin(now, start).content_type = reply.head.file_type();
        let is_whole = reply.holds.end == length.unwrap_or(UNKNOWN_LENGTH);
        let is_probed_range = self.options.is_probe && self.in_flight[request].is_ranged();
        if !is_whole && !is_probed_range && !self.can_resume_from(source) {
            // The rest would come in other replies that cannot be shown to belong to this one.
            self.content = None;
            let message = "the server sends the file only in parts, with nothing to show that they belong together";
            return Err(self.ask_without_range(request, bad_reply(message)));
        }
        Ok(())
    }

    /// Whether a reply adds to the bytes held. If it starts the file over, they are thrown away.
    fn continuity(&mut self, request: usize, reply: &ContentReply<'_>) -> Result<Continuity, RequestEnd> {
        if self.content.is_none() {
            return Ok(Continuity::StartsOver);
        }
        let source = self.in_flight[request].source;
        let is_part = matches!(reply.head.span, BodySpan::Range(_));
        if !self.is_same_file(source, &reply.version)? {
            if self.has_unproven_range(request) && self.can_join_from(source) {
                self.judge_first_range(request, reply)?;
            }
            self.handle_change(request)?;
            return Ok(Continuity::StartsOver);
        }
        let start = self.in_flight[request].start;
        let is_ranged = self.in_flight[request].is_ranged();
        if start == 0 || (is_part && is_ranged) {
            return Ok(Continuity::Adds);
        }
        if is_ranged {
            tracing::debug!(url = %self.sources[source].address(), "the server ignores ranges");
            self.sources[source].handle_ignored_range();
        } else if is_part {
            self.sources[source].ranges.handle_served();
        } else {
            tracing::debug!(url = %self.sources[source].address(), "the server sends the file, but has failed ranges");
            self.sources[source].ranges.handle_plain_served_instead();
        }
        if self.has_other_requests(request) || self.resumable_sources().next().is_some() {
            return Err(RequestEnd::Answered);
        }
        // A stream skips the bytes that it has already written. Elsewhere, starting over is as quick and simpler.
        if self.is_stream() {
            return Ok(Continuity::Adds);
        }
        self.content = None;
        Ok(Continuity::StartsOver)
    }

    /// Fails a source's first range if its reply, which does not match the bytes held, may be an error page and no new
    /// version of the file. A plain request will tell.
    fn judge_first_range(&mut self, request: usize, reply: &ContentReply<'_>) -> Result<(), RequestEnd> {
        if self.blame_expired_target(request) {
            return Err(RequestEnd::Answered);
        }
        let has_same_length = self.content().is_some_and(|content| content.version.length == reply.version.length);
        if !has_same_length || reply.head.span == BodySpan::Whole {
            return Err(RequestEnd::Failed(bad_reply("the server answers a range with something else").into()));
        }
        // Some servers give a range other validators than the whole file, so only ranges are compared from here on.
        self.sources[self.in_flight[request].source].ranges = RangeSupport::Required;
        Ok(())
    }

    /// Whether a reply holds the same file as the bytes held. A mirror whose file has another length is dropped.
    fn is_same_file(&mut self, source: usize, version: &Version) -> Result<bool, RequestEnd> {
        if !self.can_join_from(source) {
            return Ok(false);
        }
        let is_mirror = !self.is_content_from(source);
        let trusts_length = self.trusts_length();
        // With a checksum, one change of validator is taken for real. A second shows that the validators mean nothing.
        let ignores_validators =
            is_mirror || self.options.assume_unchanged || self.is_stream() || self.restarts.has_changed();
        let Some(content) = &mut self.content else { return Ok(false) };
        let is_first_source_usable = content.source.is_some_and(|first| self.sources[first].is_usable());
        let is_close_enough = match content.version.compare(version) {
            VersionMatch::Same if !is_mirror => return Ok(true),
            VersionMatch::Same | VersionMatch::SameLength => trusts_length,
            VersionMatch::OtherValidator => trusts_length && ignores_validators,
            VersionMatch::Different if is_mirror && is_first_source_usable => {
                self.drop_source(
                    source,
                    Cause::new(CauseKind::Changed, "the mirrors disagree about the file's length"),
                );
                return Err(RequestEnd::Answered);
            }
            VersionMatch::Different => false,
        };
        if is_close_enough {
            content.has_unproven_joins = true;
        }
        Ok(is_close_enough)
    }

    fn has_other_requests(&self, request: usize) -> bool {
        self.in_flight.iter().enumerate().any(|(index, other)| index != request && other.ending.is_none())
    }

    /// Throws away the bytes held, since the server now has another version.
    fn handle_change(&mut self, request: usize) -> Result<(), RequestEnd> {
        if self.blame_expired_target(request) {
            return Err(RequestEnd::Answered);
        }
        if self.is_stream() && self.received() > 0 {
            self.handle_change_in_stream(request);
            return Err(RequestEnd::Answered);
        }
        let id = self.in_flight[request].id;
        let source = self.in_flight[request].source;
        tracing::debug!(url = %self.sources[source].address(), "the file has changed on the server, so starting over");
        self.content = None;
        self.abort_where(|other| other.id != id, RequestEnd::Cancelled);
        if !self.restarts.retry_after_change(self.options.retries) {
            self.drop_source(source, Cause::new(CauseKind::Changed, "the file keeps changing on the server"));
            return Err(RequestEnd::Answered);
        }
        Ok(())
    }

    fn handle_change_in_stream(&mut self, request: usize) {
        let source = self.in_flight[request].source;
        if self.has_other_requests(request) {
            // A reply that is already running may yet bring the whole of the old version.
            self.sources[source].handle_ignored_range();
            return;
        }
        let why = if self.can_join_from(source) {
            "the file changed on the server after a part of it was written"
        } else {
            "the connection broke, and nothing shows that the server still has the same file"
        };
        self.drop_source(source, Cause::new(CauseKind::Changed, why));
    }
}
