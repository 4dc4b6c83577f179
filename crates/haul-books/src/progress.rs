//! How far an import has come, how long it will take, and why it waits.

use std::time::Duration;

use haul_db::{Result, Tx};

use crate::rate_limit;
use crate::services::Service;

/// The time left is estimated from the rows that ended this recently. Chosen, not measured.
pub const RATE_WINDOW: Duration = Duration::from_secs(60);
/// Less time than this says nothing about the rate, since a service takes about one request a second.
const MIN_RATE_WINDOW: Duration = Duration::from_secs(1);

/// An import at one moment. The counts are rows of the list, and `total` is always `done + failed + waiting`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ImportProgress {
    /// All its rows.
    pub total: u64,
    /// Rows whose book was found.
    pub done: u64,
    /// Rows that have failed.
    pub failed: u64,
    /// Rows that are still to be looked up.
    pub waiting: u64,
    /// The time left, if it can be told.
    pub eta_seconds: Option<u64>,
    /// Why it waits, as a sentence.
    pub reason: Option<String>,
}

impl ImportProgress {
    /// Whether no row is waiting.
    pub fn has_ended(&self) -> bool {
        self.waiting == 0
    }
}

/// The seconds that `waiting` rows will take, if `ended` rows took `elapsed`.
pub fn eta_seconds(waiting: u64, ended: u64, elapsed: Duration) -> Option<u64> {
    if ended == 0 || elapsed < MIN_RATE_WINDOW {
        return None;
    }
    Some((waiting * elapsed.as_millis() as u64 / ended).div_ceil(1000))
}

/// A length of time, roughly: `40 seconds`, `3 hours`. A unit is used from one and a half of it.
pub fn roughly(seconds: u64) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds * 2 >= length * 3).unwrap_or((1, "second"));
    haul_core::text::count(((seconds + length / 2) / length).max(1), unit)
}

/// Says what is wrong with a service and when it is retried, unless it is answering.
pub fn describe_outage(tx: &mut Tx, service: &dyn Service) -> Result<Option<String>> {
    let Some((reason, left)) = rate_limit::outage(tx, service.key())? else { return Ok(None) };
    let when = if left.is_zero() { "now".into() } else { format!("in {}", roughly(left.as_secs() + 1)) };
    Ok(Some(format!("{} {reason}. Nothing is lost; trying again {when}.", service.name())))
}
