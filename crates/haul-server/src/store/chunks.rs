//! The chunks that are on the queue or under way.
//!
//! A chunk is cut only when one of its user's few lanes is free. So users take turns on any queue, a pause takes effect
//! at once, and a book that is found meanwhile is never asked for. A look-up's chunk claims its ISBNs, so that no other
//! asks for them.

use std::collections::HashSet;

use haul_books::{Isbn, Service};
use haul_db::{Result, Tx, params};

use super::jobs::{self, JobKind, StoredJob};
use super::{DOWNLOAD, JobId, MINUTE};

/// The look-ups that one service has under way, which its users share. A slow service needs several to reach its rate.
const LOOKUP_LANES: u64 = 4;
const DOWNLOAD_LANES: u64 = 3;
const DOWNLOAD_ROWS: u64 = 250;
/// A message that nobody has taken for this long is sent again, in case its queue was purged or replaced.
const SEND_AGAIN: i64 = 5 * MINUTE;

/// A chunk under a lease.
pub(crate) struct LeasedChunk {
    pub(crate) id: i64,
    pub(crate) service: String,
    pub(crate) job: JobId,
    pub(crate) rows: (u64, u64),
    lease: i64,
    /// The leases before this one that ended without a word, in a row.
    pub(crate) lost_leases: u64,
    pub(crate) is_resumed: bool,
    /// How often its service has put it off.
    pub(crate) setbacks: u64,
}

/// A chunk whose message is due.
pub(crate) struct Unsent {
    pub(crate) id: i64,
    pub(crate) lane: String,
    pub(crate) send_at: i64,
}

/// Fills the free lanes of all users who have work.
pub(crate) fn cut(tx: &mut Tx, services: &[Box<dyn Service>]) -> Result<()> {
    let finished = "NOT EXISTS (SELECT 1 FROM job_row WHERE job_id = job.id AND state = 0)";
    tx.execute(
        &format!("UPDATE job SET is_open = 0, is_paused = 0, partial_bytes = 0 WHERE is_open = 1 AND {finished}"),
        &[],
    )?;
    let open = jobs::open(tx)?;
    let mut taken: HashSet<(i64, String, u64)> =
        tx.all("SELECT account_id, service, lane FROM chunk", &[])?.into_iter().collect();
    let importers =
        HashSet::<i64>::from_iter(open.iter().filter(|job| job.kind == JobKind::Import).map(|job| job.account));
    let lookup_lanes = LOOKUP_LANES.div_ceil(importers.len().max(1) as u64);
    for job in &open {
        let lookups = services.iter().map(|service| (service.key(), lookup_lanes, service.limits().batch as u64));
        let wants = if job.kind == JobKind::Import {
            lookups.collect()
        } else {
            vec![(DOWNLOAD, DOWNLOAD_LANES, DOWNLOAD_ROWS)]
        };
        for (service, lanes, size) in wants {
            for lane in 0..lanes {
                let key = (job.account, service.to_owned(), lane);
                // One job leaves a lane for its owner's others, since a download can hold one for hours.
                let is_spare = job.kind == JobKind::Download && lane + 1 == lanes && has_chunk(tx, job.id)?;
                if !taken.contains(&key) && !is_spare && cut_one(tx, job, service, lane, size)? {
                    taken.insert(key);
                }
            }
        }
    }
    Ok(())
}

fn has_chunk(tx: &mut Tx, job: JobId) -> Result<bool> {
    tx.one("SELECT EXISTS (SELECT 1 FROM chunk WHERE job_id = $1)", params![job])
}

fn cut_one(tx: &mut Tx, job: &StoredJob, service: &str, lane: u64, size: u64) -> Result<bool> {
    let free = match job.kind {
        JobKind::Import => "NOT EXISTS (SELECT 1 FROM claim WHERE claim.isbn = job_row.isbn)",
        JobKind::Download => "NOT EXISTS (SELECT 1 FROM chunk WHERE chunk.id = chunk_id)",
    };
    let sql = format!(
        "SELECT number, isbn FROM job_row WHERE job_id = $1 AND service = $2 AND state = 0 AND {free}
         ORDER BY number LIMIT $3"
    );
    // Some of an import's rows may be the same book.
    let rows: Vec<(u64, Option<u64>)> =
        tx.all(&sql, params![job.id, service, if job.kind == JobKind::Import { 4 * size } else { size }])?;
    let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return Ok(false) };
    let chunk: i64 = tx.one(
        "INSERT INTO chunk (account_id, service, lane, job_id, first_row, last_row, send_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id",
        params![job.account, service, lane, job.id, first.0, last.0, tx.now()],
    )?;
    if job.kind == JobKind::Download {
        let sql = format!(
            "UPDATE job_row SET chunk_id = $5 WHERE job_id = $1 AND service = $2 AND state = 0 AND number BETWEEN $3
             AND $4 AND {free}"
        );
        tx.execute(&sql, params![job.id, service, first.0, last.0, chunk])?;
    }
    let mut seen = HashSet::new();
    for isbn in rows.iter().filter_map(|row| row.1).filter(|&isbn| seen.insert(isbn)).take(size as usize) {
        tx.execute("INSERT INTO claim VALUES ($1, $2)", params![isbn, chunk])?;
    }
    tx.execute("UPDATE job SET cut_at = $2 WHERE id = $1", params![job.id, tx.now()]).map(|_| true)
}

pub(crate) fn unsent(tx: &mut Tx) -> Result<Vec<Unsent>> {
    let due = tx.all(
        "SELECT id, account_id, service, lane, send_at FROM chunk WHERE send_at <= $1 ORDER BY id",
        params![tx.now()],
    )?;
    let unsent = |(id, account, service, lane, send_at): (_, i64, String, i64, _)| Unsent {
        id,
        lane: format!("{service}-{account}-{lane}"),
        send_at,
    };
    Ok(due.into_iter().map(unsent).collect())
}

pub(crate) fn note_sent(tx: &mut Tx, id: i64) -> Result<()> {
    tx.execute("UPDATE chunk SET send_at = $2 WHERE id = $1", params![id, tx.now() + SEND_AGAIN]).map(drop)
}

/// Has every message sent again, for a server that may have been given another queue.
pub(crate) fn send_all_again(tx: &mut Tx) -> Result<()> {
    tx.execute("UPDATE chunk SET send_at = $1", params![tx.now()]).map(drop)
}

/// Starts a new lease, which voids any earlier one. None if the chunk has been finished.
pub(crate) fn lease(tx: &mut Tx, id: i64) -> Result<Option<LeasedChunk>> {
    let leased = tx.first(
        "UPDATE chunk SET lease = lease + 1, lost_leases = lost_leases + 1, send_at = $2 WHERE id = $1
         RETURNING service, job_id, first_row, last_row, lease, lost_leases - 1, setbacks",
        params![id, tx.now() + SEND_AGAIN],
    )?;
    let Some((service, job, first, last, lease, lost_leases, setbacks)) = leased else { return Ok(None) };
    tx.execute("UPDATE job SET is_started = 1 WHERE id = $1", params![job])?;
    Ok(Some(LeasedChunk { id, service, job, rows: (first, last), lease, lost_leases, is_resumed: lease > 1, setbacks }))
}

impl LeasedChunk {
    pub(crate) fn is_current(&self, tx: &mut Tx) -> Result<bool> {
        tx.one("SELECT EXISTS (SELECT 1 FROM chunk WHERE id = $1 AND lease = $2)", params![self.id, self.lease])
    }

    /// Its ISBNs that a job which is not paused still waits for.
    pub(crate) fn wanted(&self, tx: &mut Tx) -> Result<Vec<Isbn>> {
        let isbns = tx.all(
            "SELECT isbn FROM claim WHERE chunk_id = $1 AND EXISTS (
                 SELECT 1 FROM job_row WHERE job_row.isbn = claim.isbn AND state = 0 AND service = $2
                 AND NOT EXISTS (SELECT 1 FROM job WHERE job.id = job_id AND is_paused = 1)
             ) ORDER BY isbn",
            params![self.id, &*self.service],
        )?;
        Ok(isbns.into_iter().map(Isbn::from_number).collect())
    }

    /// Lets another chunk ask about an ISBN that has been answered here.
    pub(crate) fn release(&self, tx: &mut Tx, isbn: Isbn) -> Result<()> {
        tx.execute("DELETE FROM claim WHERE isbn = $1 AND chunk_id = $2", params![isbn.number(), self.id]).map(drop)
    }

    pub(crate) fn count_setback(&self, tx: &mut Tx) -> Result<u64> {
        tx.one("UPDATE chunk SET setbacks = setbacks + 1 WHERE id = $1 RETURNING setbacks", params![self.id])
    }

    /// Ends the lease in good order, and with `is_done` the chunk too. Returns false if it was not the current lease.
    pub(crate) fn end_lease(&self, tx: &mut Tx, is_done: bool) -> Result<bool> {
        let change = if is_done { "DELETE FROM chunk" } else { "UPDATE chunk SET lost_leases = 0" };
        Ok(tx.execute(&format!("{change} WHERE id = $1 AND lease = $2"), params![self.id, self.lease])? > 0)
    }

    /// Fails the rows that wait for it.
    pub(crate) fn fail_rows(&self, tx: &mut Tx, cause: &str) -> Result<()> {
        let fail = "UPDATE job_row SET state = 2, settled_at = $1, cause = $2 WHERE state = 0 AND";
        if self.service == DOWNLOAD {
            let sql = format!("{fail} job_id = $3 AND number BETWEEN $4 AND $5 AND chunk_id = $6");
            return tx.execute(&sql, params![tx.now(), cause, self.job, self.rows.0, self.rows.1, self.id]).map(drop);
        }
        self.wanted(tx)?.iter().try_for_each(|isbn| {
            tx.execute(&format!("{fail} isbn = $3"), params![tx.now(), cause, isbn.number()]).map(drop)
        })
    }
}

/// The waiting rows and the chunks of all jobs.
pub(crate) fn backlog(tx: &mut Tx) -> Result<(i64, i64)> {
    tx.one("SELECT (SELECT count(*) FROM job_row WHERE state = 0), (SELECT count(*) FROM chunk)", &[])
}

/// Forgets all jobs and libraries, and keeps the catalogue.
pub(crate) fn clear(tx: &mut Tx) -> Result<()> {
    tx.execute("DELETE FROM chunk", &[]).and(tx.execute("DELETE FROM account", &[])).map(drop)
}
