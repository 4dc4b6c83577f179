//! Each look-up service's allowance, which all servers on one database draw from.

use std::time::Duration;

use haul_books::{ServiceLimits, Unavailable};
use haul_db::{Result, Tx, params};

use super::{DAY, MINUTE};

/// A request that is a little late does not put off the next, so that the rate stays at its limit.
const SLACK: i64 = 30;

/// Whether a request may go.
pub(crate) enum Turn {
    Now,
    /// The next may go after this long.
    After(Duration),
    /// The service is being left alone.
    Paused(Unavailable),
}

fn span(milliseconds: i64) -> Duration {
    Duration::from_millis(milliseconds.max(0) as u64)
}

pub(crate) fn take_turn(tx: &mut Tx, name: &str, limits: ServiceLimits) -> Result<Turn> {
    tx.execute("INSERT INTO service (name) VALUES ($1) ON CONFLICT DO NOTHING", params![name])?;
    let sql = "SELECT next_request_at, day_began_at, requests_today, paused_until, reason FROM service WHERE name = $1";
    let (next_at, day_began_at, today, paused_until, reason): (i64, i64, u64, i64, Option<String>) =
        tx.one(sql, params![name])?;
    let (now, gap) = (tx.now(), limits.gap.as_millis() as i64);
    if now < paused_until {
        return Ok(Turn::Paused(Unavailable {
            reason: reason.unwrap_or_default(),
            wait: Some(span(paused_until - now)),
        }));
    }
    // A turn that is further off than that was set by a clock that has since been put back.
    if now < next_at && next_at <= now + gap {
        return Ok(Turn::After(span(next_at - now)));
    }
    let (day_began_at, today) = if now >= day_began_at + DAY { (now, 0) } else { (day_began_at, today) };
    if limits.daily.is_some_and(|most| today >= most) {
        let later = Unavailable {
            reason: "has had all its requests for today".into(),
            wait: Some(span(day_began_at + DAY - now)),
        };
        return set_back(tx, name, &later).map(|_| Turn::Paused(later));
    }
    tx.execute(
        "UPDATE service SET next_request_at = $2, day_began_at = $3, requests_today = $4 WHERE name = $1",
        params![
            name,
            if (now - SLACK..=now).contains(&next_at) { next_at } else { now } + gap,
            day_began_at,
            today + 1
        ],
    )?;
    Ok(Turn::Now)
}

/// Leaves a service alone for as long as it asks, or for a time that doubles up to a minute. Returns that time, and
/// whether the service was answering until now.
pub(crate) fn set_back(tx: &mut Tx, name: &str, later: &Unavailable) -> Result<(Duration, bool)> {
    tx.execute("INSERT INTO service (name) VALUES ($1) ON CONFLICT DO NOTHING", params![name])?;
    let (setbacks, paused_until): (i64, i64) =
        tx.one("SELECT setbacks, paused_until FROM service WHERE name = $1", params![name])?;
    // Requests that were under way together count as one.
    let (is_new, asked) =
        (tx.now() >= paused_until, later.wait.map_or(0, |wait| wait.as_millis().min(DAY as u128) as i64));
    let own = if is_new { (1000 << setbacks.min(6)).min(MINUTE) } else { 0 };
    let until = paused_until.max(tx.now() + own.max(asked));
    let sql = "UPDATE service SET setbacks = setbacks + $2, paused_until = $3, reason = $4 WHERE name = $1";
    tx.execute(sql, params![name, is_new, until, &*later.reason])?;
    Ok((span(until - tx.now()), setbacks == 0))
}

pub(crate) fn note_answer(tx: &mut Tx, name: &str) -> Result<()> {
    let sql = "UPDATE service SET setbacks = 0, reason = CASE WHEN paused_until > $2 THEN reason END WHERE name = $1";
    tx.execute(sql, params![name, tx.now()]).map(drop)
}

/// What is wrong with a service since its last answer, and the time until it is tried again.
pub(crate) fn trouble(tx: &mut Tx, name: &str) -> Result<Option<(String, Duration)>> {
    let found = tx.first::<(String, i64)>(
        "SELECT reason, paused_until FROM service WHERE name = $1 AND reason IS NOT NULL",
        params![name],
    )?;
    Ok(found.map(|(reason, until)| (reason, span(until - tx.now()))))
}
