//! Whether to trust a reply, judged by its head.

use std::ops::Range;
use std::time::{Instant, SystemTime};

use http::HeaderMap;
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, LOCATION, TRANSFER_ENCODING};

use super::ending::MOST_RENEWALS;
use super::{Ending, Fetch, Outcome, too_large};
use crate::cause::{Cause, CauseKind};
use crate::headers::{ContentRange, offered_checksum, quota_wait, retry_after, text};
use crate::ranges::{LaneId, UNKNOWN_LENGTH};
use crate::retry::Failure;
use crate::version::{Likeness, Version};

/// A file whose identity has changed this often is fetched in one stream.
pub(super) const CHANGES_BEFORE_ONE_STREAM: u32 = 2;
/// A length past a pebibyte is a server's mistake, and must not pass for a full disk.
const LARGEST_FILE: u64 = 1 << 50;

/// What to do with a reply whose head has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Its body begins a new file. Any bytes from before are void.
    Begin,
    /// The file is empty, and the body is no part of it.
    Empty,
    /// Its body adds to the file.
    Add,
    /// End the lane without using the body.
    Leave,
}

/// A reply that carries bytes of the file.
struct Offer<'a> {
    status: u16,
    headers: &'a HeaderMap,
    version: Version,
    holds: Range<u64>,
}

fn bad_reply(message: &str) -> Ending {
    Ending::Failed(Cause::new(CauseKind::BadReply, message).into())
}

impl Fetch {
    /// Judges the head of a lane's reply. `wall` is the time of day, for dates in its headers.
    pub fn handle_head(
        &mut self,
        now: Instant,
        wall: SystemTime,
        id: LaneId,
        status: u16,
        headers: &HeaderMap,
    ) -> Verdict {
        let Some(index) = self.lanes.iter().position(|lane| lane.id == id && lane.ending.is_none()) else {
            return Verdict::Leave;
        };
        self.lanes[index].heard = now;
        let range = || text(headers, CONTENT_RANGE).and_then(ContentRange::parse);
        // Chunks override Content-Length (RFC 9112, section 6.3).
        let is_chunked = headers
            .get_all(TRANSFER_ENCODING)
            .iter()
            .any(|coding| coding.as_bytes().to_ascii_lowercase().ends_with(b"chunked"));
        let length = text(headers, CONTENT_LENGTH).filter(|_| !is_chunked);
        let length: Option<u64> = length.and_then(|length| length.split(',').next()?.trim().parse().ok());
        let source = &self.sources[self.lanes[index].source];
        let (was_ranged, file) = (
            !source.refuses_ranges,
            source.route.as_ref().and_then(|route| route.target.file_name()).map(str::to_owned),
        );
        let offer = |length, holds| Offer {
            status,
            headers,
            version: Version { file, ..Version::of_reply(headers, length) },
            holds,
        };
        let verdict = match (status, range()) {
            // Some servers send a part under status 200.
            (200 | 206, Some(ContentRange::Part { range, total: Some(total) }))
                if length.is_none_or(|n| n == range.end - range.start) =>
            {
                self.handle_offer(now, index, offer(Some(total), range))
            }
            (200 | 203, _) if was_ranged && headers.contains_key(CONTENT_RANGE) => {
                Err(self.ask_without_range(index, status))
            }
            (200 | 203, _) => self.handle_whole(now, index, offer(length, 0..length.unwrap_or(UNKNOWN_LENGTH))),
            (416, Some(ContentRange::Unsatisfied(0))) if self.content.is_none() => {
                self.handle_offer(now, index, offer(Some(0), 0..0)).map(|_| Verdict::Empty)
            }
            (416, _) if self.lanes[index].from > 0 => self.handle_change(index).and(Err(Ending::Answered)),
            (206 | 416, _) => Err(self.ask_without_range(index, status)),
            (301 | 302 | 303 | 307 | 308, _) => Err(self.handle_redirect(now, wall, index, headers)),
            (304, _) if self.have.is_some() && self.content.is_none() => {
                self.outcome = Some(Outcome::Kept);
                Err(Ending::Answered)
            }
            _ => {
                let wait = retry_after(headers, wall).or_else(|| quota_wait(headers, wall));
                Err(Ending::Failed(Failure { wait, ..Cause::from(CauseKind::Status(status)).into() }))
            }
        };
        verdict.unwrap_or_else(|ending| {
            self.lanes[index].ending = Some(ending);
            Verdict::Leave
        })
    }

    /// A reply that claims to be the whole file must have the length that its ETag is known to have.
    fn handle_whole(&mut self, now: Instant, lane: usize, mut offer: Offer<'_>) -> Result<Verdict, Ending> {
        let known = self.last_version.as_deref().or(self.content().map(|content| &content.version));
        match (known.and_then(|known| known.length_of(&offer.version)), offer.version.length) {
            (Some(known), None) => (offer.version.length, offer.holds.end) = (Some(known), known),
            (Some(known), Some(length)) if length != known && self.lanes[lane].from > 0 => {
                return Err(self.ask_without_range(lane, offer.status));
            }
            _ => {}
        }
        self.handle_offer(now, lane, offer)
    }

    /// Goes back to the listed URL if a target that has delivered now answers otherwise, as an expired one may.
    fn renews(&mut self, lane: usize) -> bool {
        let (route, source) = (self.lanes[lane].route, &mut self.sources[self.lanes[lane].source]);
        let is_outdated = route != source.route_serial && source.renewals > 0;
        let may_have_expired =
            !is_outdated && source.is_settled && source.route.is_some() && source.renewals < MOST_RENEWALS;
        if may_have_expired {
            source.renewals += 1;
            source.reroute(None);
        }
        is_outdated || may_have_expired
    }

    /// Throws away the bytes held, since a reply ran on past its stated end and so did not hold what it said.
    pub(super) fn handle_overrun(&mut self, id: LaneId) {
        let Some(source) = self.lanes.iter().find(|lane| lane.id == id).map(|lane| lane.source) else { return };
        (self.content, self.last_version) = (None, None);
        self.abort_where(|_| true, || Ending::Dropped);
        let cause = Cause::new(CauseKind::BadReply, "the server sends more bytes than it says");
        if self.rules.in_order {
            self.finish(Outcome::Failed(cause));
        } else if std::mem::replace(&mut self.sources[source].refuses_ranges, true) {
            self.drop_source(source, cause);
        }
    }

    /// A server that cannot say which bytes it sends may still send the whole file.
    fn ask_without_range(&mut self, lane: usize, status: u16) -> Ending {
        match std::mem::replace(&mut self.sources[self.lanes[lane].source].refuses_ranges, true) {
            false => Ending::Answered,
            true if status == 416 => Ending::Failed(Cause::from(CauseKind::Status(status)).into()),
            true => bad_reply("the server sends a part of the file with no valid Content-Range"),
        }
    }

    fn handle_redirect(&mut self, now: Instant, wall: SystemTime, lane: usize, headers: &HeaderMap) -> Ending {
        if self.renews(lane) {
            return Ending::Answered;
        }
        let lane = &self.lanes[lane];
        let (index, source) = (lane.source, &mut self.sources[lane.source]);
        if lane.route != source.route_serial {
            return Ending::Answered;
        }
        let from = source.address().host().clone();
        let no_location = || Cause::new(CauseKind::BadReply, "a redirect without a Location");
        match headers.get(LOCATION).ok_or_else(no_location).and_then(|to| source.follow(now, to.as_bytes())) {
            Ok(()) => source.not_before = retry_after(headers, wall).map(|wait| now + wait.min(self.rules.timeout)),
            Err(cause) => self.drop_source(index, cause),
        }
        let source = &self.sources[index];
        if source.address().host() == &from { Ending::PassedOn } else { Ending::Answered }
    }

    fn handle_offer(&mut self, now: Instant, lane: usize, offer: Offer<'_>) -> Result<Verdict, Ending> {
        let source = self.lanes[lane].source;
        let (id, waited) = (self.lanes[lane].id, now - self.lanes[lane].sent);
        let verdict = match self.content.is_some() && self.fits(lane, &offer)? {
            true => Verdict::Add,
            false => self.begin_with(now, lane, &offer).map(|()| Verdict::Begin)?,
        };
        let Some(content) = &mut self.content else { return Err(Ending::Dropped) };
        if verdict == Verdict::Begin {
            content.plan.take(now, id);
        }
        if !offer.holds.is_empty() && !content.plan.handle_reply(now, id, offer.holds) {
            return Err(self.ask_without_range(lane, offer.status));
        }
        content.plan.handle_latency(waited);
        self.lanes[lane].is_reading = true;
        let source = &mut self.sources[source];
        source.is_settled |= self.lanes[lane].route == source.route_serial;
        self.forbidden_for_load |= source.attempts.handle_served(now);
        Ok(verdict)
    }

    fn begin_with(&mut self, now: Instant, lane: usize, offer: &Offer<'_>) -> Result<(), Ending> {
        let (source, length) = (self.lanes[lane].source, offer.version.length);
        if offer.holds.start > 0 {
            // A reply to a range of the old version is no start for the new one.
            let was_asked = self.lanes[lane].from > 0;
            return Err(if was_asked { Ending::Answered } else { self.ask_without_range(lane, offer.status) });
        }
        if length.is_some_and(|length| length > LARGEST_FILE) {
            return Err(bad_reply("the server gives an impossible length"));
        }
        if let Some(most) = self.rules.max_size.filter(|&most| length.is_some_and(|length| length > most)) {
            self.drop_source(source, too_large(most));
            return Err(Ending::Answered);
        }
        if source == 0 && self.have.as_ref().is_some_and(|have| have.compare(&offer.version) == Likeness::Same) {
            self.outcome = Some(Outcome::Kept);
            return Err(Ending::Answered);
        }
        let is_whole = offer.holds.end == length.unwrap_or(UNKNOWN_LENGTH);
        let offered = offered_checksum(offer.headers, offer.status, is_whole).filter(|_| !self.rules.has_checksum);
        self.begin(now, offer.version.clone(), Some(source), offered, &[]);
        if !is_whole && !self.can_join() {
            // The rest would come in other replies that cannot be shown to belong to this one.
            self.content = None;
            return Err(match self.ask_without_range(lane, offer.status) {
                Ending::Answered => Ending::Answered,
                _ => {
                    bad_reply("the server sends the file only in parts, with nothing to show that they belong together")
                }
            });
        }
        Ok(())
    }

    /// Whether an offer adds to the bytes held. If not, they are thrown away, unless the offer is the one to go.
    fn fits(&mut self, lane: usize, offer: &Offer<'_>) -> Result<bool, Ending> {
        let (source, has_company) = (self.lanes[lane].source, self.has_company(lane));
        let (may_join, trusts_length) = (self.may_join(source), self.trusts_length());
        // With a checksum, one change is taken for real; a second shows that the validators mean nothing.
        let ignores_labels = trusts_length && (self.rules.assume_unchanged || self.rules.in_order || self.changes > 0);
        let Some(content) = &mut self.content else { return Ok(false) };
        let is_own = content.source == Some(source);
        match content.version.compare(&offer.version) {
            _ if !may_join => return self.handle_change(lane).map(|()| false),
            Likeness::Same if is_own => {}
            Likeness::Different
                if !is_own && content.source.is_some_and(|owner| self.sources[owner].dropped.is_none()) =>
            {
                let cause = Cause::new(CauseKind::Changed, "the mirrors disagree about the file's length");
                self.drop_source(source, cause);
                return Err(Ending::Answered);
            }
            Likeness::Same | Likeness::SameLength if trusts_length => content.is_doubtful = true,
            Likeness::Relabelled if ignores_labels || trusts_length && !is_own => content.is_doubtful = true,
            _ => return self.handle_change(lane).map(|()| false),
        }
        if offer.status == 206 || offer.holds.start > 0 || self.lanes[lane].from == 0 {
            return Ok(true);
        }
        self.sources[source].ignores_ranges = true;
        let is_better = |other: usize| self.sources[other].dropped.is_none() && self.may_add(other);
        if has_company || (0..self.sources.len()).any(is_better) {
            return Err(Ending::Answered);
        }
        // In order, the bytes that have already left are skipped. Otherwise one stream is as quick, and simpler.
        if !self.rules.in_order {
            self.content = None;
        }
        Ok(self.rules.in_order)
    }

    fn has_company(&self, lane: usize) -> bool {
        self.lanes.iter().enumerate().any(|(index, other)| index != lane && other.ending.is_none())
    }

    /// Throws away the bytes held, since the server now has another version.
    fn handle_change(&mut self, lane: usize) -> Result<(), Ending> {
        let (id, source) = (self.lanes[lane].id, self.lanes[lane].source);
        if self.renews(lane) {
            return Err(Ending::Answered);
        }
        if self.rules.in_order && self.received() > 0 {
            if self.has_company(lane) {
                // A reply that is already running may yet bring the whole of the old version.
                self.sources[source].ignores_ranges = true;
            } else {
                let why = match self.may_join(source) {
                    true => "the file changed on the server after a part of it was written",
                    false => "the connection broke, and nothing shows that the server still has the same file",
                };
                self.drop_source(source, Cause::new(CauseKind::Changed, why));
            }
            return Err(Ending::Answered);
        }
        self.changes += 1;
        self.content = None;
        self.abort_where(|lane| lane.id != id, || Ending::Dropped);
        // Ranges of a file that changes under every reply would never end.
        if self.changes > CHANGES_BEFORE_ONE_STREAM + self.rules.retries {
            self.drop_source(source, Cause::new(CauseKind::Changed, "the file keeps changing on the server"));
            return Err(Ending::Answered);
        }
        Ok(())
    }
}
