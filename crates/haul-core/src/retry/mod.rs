//! Decides whether a failed request is retried, when, and whether the failure is the item's fault or its host's.
//!
//! - `classify` says what kind of failure a cause is. No other decision in this crate looks at a status code.
//! - `attempts` decides on each failed request, and counts the attempts of one item at one of its URLs.
//! - `range_support` decides whether a URL is asked for ranges.
//! - `restart` decides how often a file is fetched again from its first byte.
//!
//! [`fetch`](crate::fetch) carries these decisions out. A failure that is the host's fault costs the item no attempt,
//! and [`host`](crate::host) decides how long such a host is waited for.

mod attempts;
mod classify;
mod range_support;
mod restart;
#[cfg(test)]
mod tests;

pub(crate) use attempts::{Attempts, BodyProgress, NextStep, RetryContext, RetryDecision};
pub use attempts::{LONGEST_PAUSE, backoff};
pub(crate) use classify::{
    excessive_pause, is_internal_error, is_overload, is_rate_limit, is_refusal, may_be_about_range,
    may_be_item_specific, meant_wait,
};
pub(crate) use range_support::{RangeSupport, Retry};
pub(crate) use restart::{ChecksumBlame, Restarts};

pub use crate::request::RequestError;
