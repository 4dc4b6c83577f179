//! What the user allows a host, the permit for one request, and why there may be none.

use std::time::Instant;

use crate::cause::Cause;

/// The most that the user allows for one host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HostOptions {
    /// Requests at once.
    pub max_requests: u32,
    /// Requests a second.
    pub max_rate: Option<f64>,
    /// Retries in one round, which sets how long a failing host is waited for.
    pub retries: u32,
    /// How soon it is taken for dead.
    pub patience: HostPatience,
}

/// How soon a host that sends nothing is taken for dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostPatience {
    /// Every file matters, so the host gets several rounds of retries.
    Full,
    /// The list is known to have many dead hosts.
    Brief {
        /// Retries after a timeout at a host that has never answered.
        silent_retries: u32,
    },
}

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RequestPurpose {
    /// An item needs it to go on at all.
    Item,
    /// It is one more connection for a file that is running, so a refusal costs no attempt.
    Split,
}

/// Permission to send one request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HostPermit {
    pub(crate) sent: Instant,
    /// Requests in flight when this one was sent, itself included.
    pub(super) concurrency: u32,
}

/// Why a host gets no request now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Denial {
    /// It has as many as it will bear.
    Full,
    /// It is paused or paced until then.
    Until(Instant),
    /// It has been waited for long enough: its items fail with this cause.
    GivenUp(Cause),
}

/// A wait that is long enough to tell a person about.
#[derive(Clone, Debug, PartialEq)]
pub enum HostDelay {
    /// The host asked for a pause.
    Paused(Instant),
    /// The host is failing, and is tried again then.
    Failing(Instant, Cause),
    /// The host bears no more than this many requests a second.
    RateLimited(f64),
}
