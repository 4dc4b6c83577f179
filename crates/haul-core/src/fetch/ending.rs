//! What follows when a lane ends, or when the finished file turns out wrong.

use std::time::{Duration, Instant};

use super::{Ending, Fetch, Lane, Outcome, Source};
use crate::cause::{Cause, CauseKind};
use crate::host::{HostView, Signal};
use crate::ranges::LaneId;
use crate::retry::{Failure, is_final};

/// A target that was this old when it was asked may have expired in the queue.
const FRESH_FOR: Duration = Duration::from_millis(500);
pub(super) const MOST_RENEWALS: u32 = 10;

/// What a lane's host should learn from it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Feedback {
    /// What the request showed.
    pub signal: Option<Signal>,
    /// How long the host asked to pause.
    pub pause: Option<Duration>,
}

impl From<Signal> for Feedback {
    fn from(signal: Signal) -> Self {
        Self { signal: Some(signal), pause: None }
    }
}

impl Fetch {
    /// Ends a lane, whose connection failed with `error` or whose reply was read as far as it was wanted. All that it
    /// brought must have been handed on by now.
    pub fn handle_end(&mut self, now: Instant, id: LaneId, error: Option<Failure>, host: HostView) -> Feedback {
        let Some(index) = self.lanes.iter().position(|lane| lane.id == id) else { return Feedback::default() };
        let mut lane = self.lanes.swap_remove(index);
        let mut is_finished = false;
        if let Some(content) = &mut self.content {
            if content.version.length.is_none() && lane.is_reading && lane.ending.is_none() && error.is_none() {
                content.plan.handle_end_of_file();
            }
            is_finished = content.plan.release(now, id);
            if content.plan.left() == 0 {
                self.finish(Outcome::Complete);
            }
        }
        let has_progressed = lane.is_reading && self.received() > self.best;
        if has_progressed {
            self.best = self.received();
            self.sources[lane.source].attempts.refill();
            self.sources[lane.source].renewals = 0;
        }
        let failure = match lane.ending.take() {
            Some(Ending::Dropped | Ending::PassedOn) => return Feedback::default(),
            Some(Ending::Answered) => {
                self.sources[lane.source].attempts.handle_served(now);
                return Signal::Served.into();
            }
            _ if lane.is_reading && is_finished => {
                self.sources[lane.source].setbacks = 0;
                return Feedback::default();
            }
            Some(Ending::Failed(failure)) => failure,
            None => error.unwrap_or_else(|| Cause::new(CauseKind::Broken, "the reply ended early").into()),
        };
        if self.outcome.is_some() {
            Feedback::default()
        } else if lane.is_reading {
            // Another lane may have been credited with this one's bytes already.
            self.handle_break(
                now,
                &lane,
                failure.cause,
                has_progressed || lane.heard > lane.sent && !self.lanes.is_empty(),
            );
            Feedback::default()
        } else {
            self.handle_refusal(now, &lane, failure, host)
        }
    }

    /// A body broke off.
    fn handle_break(&mut self, now: Instant, lane: &Lane, cause: Cause, is_free: bool) {
        let source = &mut self.sources[lane.source];
        if !is_free {
            match source.attempts.spend(self.rules.retries) {
                Some(wait) => source.not_before = Some(now + wait),
                None => self.drop_source(lane.source, cause),
            }
        }
    }

    /// A request brought no body.
    fn handle_refusal(&mut self, now: Instant, lane: &Lane, failure: Failure, mut host: HostView) -> Feedback {
        let has_siblings = self.lanes.iter().any(|other| other.source == lane.source && other.is_reading);
        let has_delivered = self.sources[lane.source].is_settled;
        let (kind, source) = (failure.cause.kind(), &mut self.sources[lane.source]);
        if matches!(kind, CauseKind::Status(_)) && is_final(&failure) {
            if lane.route != source.route_serial {
                return Signal::Served.into();
            }
            if let Some(route) = &source.route {
                // A fresh target that is not found is a dead link; one that is refused gets a second chance.
                let is_old = has_delivered || lane.sent - route.since > FRESH_FOR;
                let chances = if is_old { MOST_RENEWALS } else { u32::from(kind != CauseKind::Status(404)) };
                if source.renewals < chances {
                    source.renewals += 1;
                    source.reroute(None);
                    return Signal::Served.into();
                }
            }
        }
        if has_siblings {
            return self.handle_extra_refused(now, lane.source, failure);
        }
        // The server may not have noticed yet that the last connection has closed.
        host.forbids_for_load |= has_delivered && source.attempts.failures() < 4;
        let ruling = source.attempts.judge(now, &failure, host, self.rules.retries);
        match ruling.retry_in {
            Some(wait) => {
                source.not_before = Some(now + wait);
                // A target that keeps failing may be one broken node of many.
                if source.route.is_some() && source.attempts.failures() % 3 == 2 {
                    source.reroute(None);
                }
            }
            None => self.drop_source(lane.source, failure.cause),
        }
        Feedback { signal: ruling.signal, pause: ruling.pause }
    }

    /// One more connection was refused while others deliver. That costs no attempt, whatever the status.
    fn handle_extra_refused(&mut self, now: Instant, source: usize, failure: Failure) -> Feedback {
        let source = &mut self.sources[source];
        if failure.unprocessed {
            return Feedback::default();
        }
        if matches!(failure.cause.kind(), CauseKind::Status(403 | 429 | 503) | CauseKind::Unreachable) {
            // The host's limit takes over from here.
            source.not_before = Some(now + Duration::from_millis(20));
            return Feedback { signal: Some(Signal::Busy(failure.cause)), pause: failure.wait };
        }
        source.setbacks += 1;
        source.not_before = Some(now + Duration::from_millis(100 << source.setbacks.min(7)));
        Feedback::default()
    }

    /// Stops using a source. The item fails with its last one.
    pub(super) fn drop_source(&mut self, source: usize, cause: Cause) {
        self.sources[source].dropped.get_or_insert(cause);
        let disagrees = |other: &Source| other.dropped.as_ref().is_some_and(|cause| cause.kind() == CauseKind::Changed);
        let is_owner = self.content().is_some_and(|content| content.source == Some(source));
        if is_owner
            && !self.rules.in_order
            && !disagrees(&self.sources[source])
            && self.sources.iter().all(|other| other.dropped.is_some())
            && self.sources.iter().any(disagrees)
        {
            // The mirrors that disagreed with this one may be the ones that are right.
            self.content = None;
            self.abort_where(|_| true, || Ending::Dropped);
            self.sources.iter_mut().filter(|other| disagrees(other)).for_each(|other| other.dropped = None);
        }
        if self.sources.iter().all(|source| source.dropped.is_some()) {
            // A wrong file says more than a dead mirror does.
            let causes = self.sources.iter().filter_map(|source| source.dropped.clone());
            let cause = causes.min_by_key(|cause| cause.kind() != CauseKind::Checksum);
            self.finish(Outcome::Failed(cause.unwrap_or_else(|| CauseKind::Broken.into())));
        }
    }

    /// Notes that the complete file has the wrong checksum. The fetch starts over if another try could end otherwise.
    pub fn handle_mismatch(&mut self, cause: Cause) {
        let Some(content) = self.content.take() else { return };
        (self.outcome, self.best, self.is_queued) = (None, 0, false);
        for source in &mut self.sources {
            source.has_spare_ticket = false;
            // The mirror that they disagreed with may be the one that was wrong.
            source.dropped.take_if(|cause| cause.kind() == CauseKind::Changed);
        }
        let is_worth_repeating = (content.is_doubtful || content.offered.is_some()) && !self.is_strict;
        self.is_strict = true;
        match content.source {
            _ if self.rules.in_order => self.finish(Outcome::Failed(cause)),
            Some(source) if !is_worth_repeating => self.drop_source(source, cause),
            _ if self.sources.iter().all(|source| source.dropped.is_some()) => self.finish(Outcome::Failed(cause)),
            _ => {}
        }
    }
}
