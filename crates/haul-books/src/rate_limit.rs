//! Each service's rate limit and backoff. They are in the table `service`, so all processes on a database share them.
//! Times are in milliseconds.

use std::time::Duration;

use haul_db::{Result, Tx, params};

use crate::services::{ServiceLimits, Unavailable};

const DAY: i64 = 24 * 3_600_000;
/// A request that is up to this late does not delay the next, so that the rate stays at its limit. Chosen, not measured.
const LATENESS_FORGIVEN: i64 = 30;
/// The backoff doubles from a second, which is about the gap between requests.
const FIRST_BACKOFF: i64 = 1000;
/// A service that comes back is noticed within a minute. Chosen, not measured.
const MAX_BACKOFF: i64 = 60_000;

/// Whether a request may go.
#[derive(Debug, PartialEq, Eq)]
pub enum RateDecision {
    /// It may, and it has been counted.
    Granted,
    /// The gap after the last request ends after this long.
    TooSoon(Duration),
    /// The service is in a backoff, or has had its requests for the day.
    Paused(Unavailable),
}

/// The pause that [`back_off`] has begun or lengthened.
pub(crate) struct ServicePause {
    pub(crate) remaining: Duration,
    /// Whether the service was answering until now.
    pub(crate) is_new_outage: bool,
}

fn duration(milliseconds: i64) -> Duration {
    Duration::from_millis(milliseconds.max(0) as u64)
}

fn ensure_row(tx: &mut Tx, service: &str) -> Result<()> {
    tx.execute("INSERT INTO service (name) VALUES ($1) ON CONFLICT DO NOTHING", params![service]).map(drop)
}

/// Asks to send one request now to the service with the key `service`.
pub fn admit(tx: &mut Tx, service: &str, limits: ServiceLimits) -> Result<RateDecision> {
    ensure_row(tx, service)?;
    let sql = "SELECT next_request_at, day_began_at, requests_today, paused_until, reason FROM service WHERE name = $1";
    let (next_request_at, mut day_began_at, mut requests_today, paused_until, reason) =
        tx.one::<(i64, i64, u64, i64, Option<String>)>(sql, params![service])?;
    let now = tx.now();
    let gap = limits.gap.as_millis() as i64;
    if now < paused_until {
        let wait = Some(duration(paused_until - now));
        return Ok(RateDecision::Paused(Unavailable { reason: reason.unwrap_or_default(), wait }));
    }
    // A time that is more than a gap away was set before the clock was put back, and is ignored.
    if now < next_request_at && next_request_at <= now + gap {
        return Ok(RateDecision::TooSoon(duration(next_request_at - now)));
    }
    if now >= day_began_at + DAY {
        day_began_at = now;
        requests_today = 0;
    }
    if limits.daily.is_some_and(|daily| requests_today >= daily) {
        let wait = Some(duration(day_began_at + DAY - now));
        let deferral = Unavailable { reason: "has had all its requests for today".into(), wait };
        back_off(tx, service, &deferral)?;
        return Ok(RateDecision::Paused(deferral));
    }
    let is_on_schedule = (now - LATENESS_FORGIVEN..=now).contains(&next_request_at);
    let counted_at = if is_on_schedule { next_request_at } else { now };
    tx.execute(
        "UPDATE service SET next_request_at = $2, day_began_at = $3, requests_today = $4 WHERE name = $1",
        params![service, counted_at + gap, day_began_at, requests_today + 1],
    )?;
    Ok(RateDecision::Granted)
}

/// Pauses a service for as long as it asks, up to a day, and at least for a time that doubles with each failure.
pub(crate) fn back_off(tx: &mut Tx, service: &str, deferral: &Unavailable) -> Result<ServicePause> {
    ensure_row(tx, service)?;
    let (failures, paused_until): (u64, i64) =
        tx.one("SELECT setbacks, paused_until FROM service WHERE name = $1", params![service])?;
    // Requests that were in flight together count as one failure.
    let is_new_failure = tx.now() >= paused_until;
    let doubled = FIRST_BACKOFF.saturating_mul(2_i64.saturating_pow(failures as u32));
    let backoff = if is_new_failure { doubled.min(MAX_BACKOFF) } else { 0 };
    let retry_after = deferral.wait.unwrap_or_default().min(duration(DAY)).as_millis() as i64;
    let until = paused_until.max(tx.now() + backoff.max(retry_after));
    let sql = "UPDATE service SET setbacks = setbacks + $2, paused_until = $3, reason = $4 WHERE name = $1";
    tx.execute(sql, params![service, is_new_failure, until, &*deferral.reason])?;
    Ok(ServicePause { remaining: duration(until - tx.now()), is_new_outage: failures == 0 })
}

/// Resets the backoff of a service that has answered. A pause that is running goes on.
pub(crate) fn reset_backoff(tx: &mut Tx, service: &str) -> Result<()> {
    // A healthy service's row is not written, so that this does not collide with requests that are being admitted.
    let sql = "UPDATE service SET setbacks = 0, reason = CASE WHEN paused_until > $2 THEN reason END
               WHERE name = $1 AND (setbacks > 0 OR reason IS NOT NULL)";
    tx.execute(sql, params![service, tx.now()]).map(drop)
}

/// What has been wrong with a service since its last answer, and the time until it is retried.
pub(crate) fn outage(tx: &mut Tx, service: &str) -> Result<Option<(String, Duration)>> {
    let sql = "SELECT reason, paused_until FROM service WHERE name = $1 AND reason IS NOT NULL";
    let found = tx.first::<(String, i64)>(sql, params![service])?;
    Ok(found.map(|(reason, until)| (reason, duration(until - tx.now()))))
}
