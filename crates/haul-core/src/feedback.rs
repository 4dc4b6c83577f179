//! What an item and its host's limits tell each other about a request.

use std::time::{Duration, Instant};

use crate::cause::Cause;

/// What one request showed about its host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostSignal {
    /// It answered, even if only to say that it does not have the file.
    Served,
    /// It refused because it has too many requests.
    Overloaded(Cause),
    /// It failed in a way that may be the item's fault or the host's.
    Failed(Cause),
    /// No request to it can work, such as with a bad certificate.
    Unusable(Cause),
}

/// What became of a reply's body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BodySignal {
    /// It has completed its file.
    Complete,
    /// It fell silent, or was too slow.
    Stalled(Cause),
}

/// What one request showed about its host's ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RangeSignal {
    /// It served one.
    Served,
    /// It failed one while it was sending the same file on another connection.
    SplitRefused,
}

/// Which of a host's replies say when to retry, to judge by the last file that it served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryAfterUse {
    /// Only those that mean it.
    WhenMeant,
    /// All of them, so that it asks for nothing.
    Always,
}

/// What splitting one file showed about its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitLesson {
    /// More connections brought more.
    Pays {
        /// The bytes a second that one brought.
        rate_of_one: u64,
    },
    /// One connection was as fast as many.
    DoesNotPay,
}

/// What a host's limits should learn from a request.
///
/// Pass it to [`Scheduler::report`](crate::schedule::Scheduler::report).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct HostFeedback {
    /// What the request showed.
    pub signal: Option<HostSignal>,
    /// What became of its body.
    pub body: Option<BodySignal>,
    /// What it showed about ranges.
    pub ranges: Option<RangeSignal>,
    /// What it showed about `Retry-After`.
    pub retry_after: Option<RetryAfterUse>,
    /// What the splitting of its file has shown.
    pub split: Option<SplitLesson>,
    /// How long the host asked to be left alone.
    pub pause: Option<Duration>,
    /// Whether the item got through after it was denied access, which shows that this host denies access when it is
    /// overloaded.
    pub forbids_when_overloaded: bool,
}

impl From<HostSignal> for HostFeedback {
    fn from(signal: HostSignal) -> Self {
        Self { signal: Some(signal), ..Self::default() }
    }
}

/// What an item needs to know of its host to tell whose fault a failure is.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostView {
    /// When the host last answered any request.
    pub last_served: Option<Instant>,
    /// Whether several requests in a row have failed.
    pub failing: bool,
    /// Whether one timeout fails the item, since the host is then taken for dead.
    pub is_dead_if_silent: bool,
    /// Whether denying access may be this host's way to refuse one connection too many.
    pub forbids_when_overloaded: bool,
    /// Which of its replies say when to retry, once it has served a file.
    pub retry_after: Option<RetryAfterUse>,
    /// Whether the host has served a range of any file.
    pub serves_ranges: bool,
    /// Until when no file is split, since the host may be refusing ranges.
    pub no_splits_until: Option<Instant>,
    /// What the last file that was split has shown, and until when that holds.
    pub split_lesson: Option<(SplitLesson, Instant)>,
}
