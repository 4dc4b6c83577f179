//! Tells the log when a host's limits move.

use std::time::Instant;

use crate::address::Host;
use crate::cause::Cause;
use crate::text::printable;

/// A host's limits at one moment.
pub(crate) struct LimitSnapshot {
    pub(super) concurrency: u32,
    /// The rate that the last refusal set.
    pub(super) rate: Option<f64>,
    pub(super) paused_until: Instant,
    pub(super) is_failing: bool,
    pub(super) given_up: Option<Cause>,
}

impl LimitSnapshot {
    /// Logs what differs from `before`.
    pub(crate) fn log_changes(&self, before: &Self, now: Instant, host: &Host) {
        let host = host.authority();
        if self.concurrency > before.concurrency {
            tracing::debug!(%host, limit = self.concurrency, "raising the limit on requests at once");
        } else if self.concurrency < before.concurrency {
            tracing::debug!(%host, limit = self.concurrency, "lowering the limit on requests at once");
        }
        match self.rate {
            _ if self.rate == before.rate => {}
            Some(rate) => tracing::debug!(%host, per_second = %format_args!("{rate:.2}"), "keeping to a rate limit"),
            None => tracing::debug!(%host, "no longer keeping to a rate limit"),
        }
        if self.is_failing && !before.is_failing {
            tracing::debug!(%host, "the host is failing");
        } else if before.is_failing && !self.is_failing {
            tracing::debug!(%host, "the host is answering again");
        }
        if self.paused_until > before.paused_until.max(now) {
            tracing::debug!(%host, wait = ?(self.paused_until - now), "pausing the host");
        }
        if let Some(cause) = &self.given_up
            && before.given_up.is_none()
        {
            tracing::debug!(%host, cause = %printable(cause.message()), "giving up on the host");
        }
    }
}
