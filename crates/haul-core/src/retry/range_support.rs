//! Whether a URL serves ranges, and so whether its next request names one.
//!
//! A request for a whole file is plain: it names no range. Servers refuse ranges with any status, a page or silence, so
//! a refusal looks like any other failure. Only a plain request that works in its place tells the two apart.

use super::classify::{is_lasting_refusal, is_overload, may_demand_range};
use crate::cause::CauseKind;
use crate::request::RequestError;

/// After this many failed ranges in a row a plain request is tried. Chosen, not measured.
const FAILURES_BEFORE_PLAIN: u32 = 2;
/// The same for refusals that look like overload. A real rate limit must not cost the bytes held by chance.
const OVERLOADS_BEFORE_PLAIN: u32 = 5;

/// What is known of one URL's ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RangeSupport {
    /// No range has been served yet.
    Unproven(RangeDoubt),
    Served,
    /// Even a request for the whole file names a range.
    Required,
    /// It answers a range with the whole file.
    Ignored,
    /// It can only be asked without a range.
    Refused,
}

/// The evidence against the ranges of a URL that has served none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RangeDoubt {
    /// Failed ranges since the last plain request.
    failures: u32,
    /// Whether those are enough to try a plain request.
    is_plain_due: bool,
    /// Whether a plain request that works now shows that ranges are refused, and not that an outage has ended.
    is_conclusive: bool,
}

impl Default for RangeSupport {
    fn default() -> Self {
        Self::Unproven(RangeDoubt::default())
    }
}

impl RangeSupport {
    pub(crate) fn is_unproven(self) -> bool {
        matches!(self, Self::Unproven(_))
    }

    pub(crate) fn is_proven(self) -> bool {
        matches!(self, Self::Served | Self::Required)
    }

    /// Whether the next request is plain, even if only a part of the file is missing.
    pub(crate) fn wants_plain_request(self) -> bool {
        match self {
            Self::Unproven(doubt) => doubt.is_plain_due,
            other => other == Self::Refused,
        }
    }

    /// Notes that a reply held a range of the file.
    pub(crate) fn handle_served(&mut self) {
        if self.is_unproven() {
            *self = Self::Served;
        }
    }

    /// Counts a failed request for a range, with no other running.
    pub(crate) fn handle_failed_range(&mut self, error: &RequestError, retry: Retry) {
        let Self::Unproven(doubt) = self else { return };
        let kind = error.cause.kind();
        doubt.failures += 1;
        if is_lasting_refusal(error) {
            doubt.is_conclusive = true;
        }
        let enough = if is_overload(kind) { OVERLOADS_BEFORE_PLAIN } else { FAILURES_BEFORE_PLAIN };
        // Silence costs a whole timeout each time.
        let is_last_try = is_lasting_refusal(error) || kind == CauseKind::Silent || retry == Retry::Exhausted;
        doubt.is_plain_due = is_last_try || doubt.failures >= enough;
    }

    /// Notes that a plain request has failed, which clears the ranges of blame. Returns whether the server may be
    /// asking for a range, which the next request then names.
    pub(crate) fn handle_failed_plain(&mut self, kind: CauseKind, retry: Retry) -> bool {
        if !self.is_unproven() {
            return false;
        }
        let is_required = retry == Retry::Exhausted && may_demand_range(kind);
        *self = if is_required { Self::Required } else { Self::default() };
        is_required
    }

    /// Notes that a plain request works where ranges have failed. That may only mean that an outage is over, so before
    /// the bytes held are thrown away, ranges get one more round. After that they are [`Refused`](Self::Refused).
    pub(crate) fn handle_plain_served_instead(&mut self) {
        *self = match *self {
            Self::Unproven(doubt) if !doubt.is_conclusive => {
                Self::Unproven(RangeDoubt { is_conclusive: true, ..RangeDoubt::default() })
            }
            _ => Self::Refused,
        };
    }

    /// Forgets the failed ranges, since a reply is being read.
    pub(crate) fn clear_doubt(&mut self) {
        if self.is_unproven() {
            *self = Self::default();
        }
    }
}

/// Whether the usual rules would send a failed request again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retry {
    Possible,
    Exhausted,
}
