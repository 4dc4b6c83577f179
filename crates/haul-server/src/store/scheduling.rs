//! Decides whose rows go into the next chunks.
//!
//! Each user has a few slots for each task, and a chunk is made only when one of them is free. So users share any queue
//! fairly, a pause takes effect at once, and a book that is found meanwhile is never asked for. A look-up's chunk claims
//! its ISBNs, so that no other chunk asks for them. A slot is stored in the column `lane`.

use std::collections::HashSet;

use haul_books::{CONCURRENT_BATCHES, Service};
use haul_db::{Result, Tx, params};

use super::job_id::JobId;
use super::jobs::{self, JobKind, StoredJob};
use super::task::JobTask;

/// Two for one job, so that its next chunk runs while the last files of one end, and one for the user's other jobs.
const DOWNLOAD_SLOTS: u64 = 3;
/// About as many rows as the downloader has requests in flight by default.
const DOWNLOAD_CHUNK_ROWS: u64 = 250;
/// Several rows may be the same book, so this many are read for each ISBN of a batch. Chosen, not measured.
const ROWS_READ_PER_ISBN: u64 = 4;

/// One of a user's places for a chunk.
#[derive(Clone, PartialEq, Eq, Hash)]
struct UserSlot {
    account: i64,
    task: JobTask,
    number: u64,
}

/// Fills the free slots of all users who have work.
pub(crate) fn make_chunks(tx: &mut Tx, services: &[Box<dyn Service>]) -> Result<()> {
    jobs::close_finished(tx)?;
    let open_jobs = jobs::open(tx)?;
    let taken = tx.all("SELECT account_id, service, lane FROM chunk", &[])?;
    let mut taken: HashSet<_> =
        taken.into_iter().map(|(account, task, number)| UserSlot { account, task, number }).collect();
    let importers: HashSet<_> =
        open_jobs.iter().filter(|job| job.kind == JobKind::Import).map(|job| job.account).collect();
    let lookup_slots = CONCURRENT_BATCHES.div_ceil(importers.len().max(1) as u64);
    for job in &open_jobs {
        match job.kind {
            JobKind::Download => fill_download_slots(tx, job, &mut taken)?,
            JobKind::Import => {
                for service in services {
                    fill_lookup_slots(tx, job, &**service, lookup_slots, &mut taken)?;
                }
            }
        }
    }
    Ok(())
}

fn fill_download_slots(tx: &mut Tx, job: &StoredJob, taken: &mut HashSet<UserSlot>) -> Result<()> {
    let is_free =
        "job_id = $1 AND service = $2 AND state = 0 AND NOT EXISTS (SELECT 1 FROM chunk WHERE chunk.id = chunk_id)";
    for number in 0..DOWNLOAD_SLOTS {
        let slot = UserSlot { account: job.account, task: JobTask::Download, number };
        // A job leaves the last slot to its owner's other jobs, since a download can hold a slot for hours.
        if taken.contains(&slot) || (number == DOWNLOAD_SLOTS - 1 && has_chunk(tx, job.id)?) {
            continue;
        }
        let sql = format!("SELECT number FROM job_row WHERE {is_free} ORDER BY number LIMIT $3");
        let rows: Vec<u64> = tx.all(&sql, params![job.id, &slot.task, DOWNLOAD_CHUNK_ROWS])?;
        let (Some(&first), Some(&last)) = (rows.first(), rows.last()) else { break };
        let chunk = insert_chunk(tx, job.id, &slot, first, last)?;
        let sql = format!("UPDATE job_row SET chunk_id = $5 WHERE {is_free} AND number BETWEEN $3 AND $4");
        tx.execute(&sql, params![job.id, &slot.task, first, last, chunk])?;
        taken.insert(slot);
    }
    Ok(())
}

fn fill_lookup_slots(
    tx: &mut Tx,
    job: &StoredJob,
    service: &dyn Service,
    slots: u64,
    taken: &mut HashSet<UserSlot>,
) -> Result<()> {
    let batch_size = service.limits().batch;
    for number in 0..slots {
        let slot = UserSlot { account: job.account, task: JobTask::Lookup(service.key().into()), number };
        if taken.contains(&slot) {
            continue;
        }
        let rows: Vec<(u64, u64)> = tx.all(
            "SELECT number, isbn FROM job_row WHERE job_id = $1 AND service = $2 AND state = 0
             AND NOT EXISTS (SELECT 1 FROM claim WHERE claim.isbn = job_row.isbn) ORDER BY number LIMIT $3",
            params![job.id, &slot.task, ROWS_READ_PER_ISBN * batch_size as u64],
        )?;
        let (Some(&(first, _)), Some(&(last, _))) = (rows.first(), rows.last()) else { break };
        let chunk = insert_chunk(tx, job.id, &slot, first, last)?;
        let mut claimed = HashSet::new();
        for (_, isbn) in rows {
            if claimed.len() < batch_size && claimed.insert(isbn) {
                tx.execute("INSERT INTO claim VALUES ($1, $2)", params![isbn, chunk])?;
            }
        }
        taken.insert(slot);
    }
    Ok(())
}

fn has_chunk(tx: &mut Tx, job: JobId) -> Result<bool> {
    tx.one("SELECT EXISTS (SELECT 1 FROM chunk WHERE job_id = $1)", params![job])
}

/// Returns the chunk's ID. The job moves behind its owner's other jobs.
fn insert_chunk(tx: &mut Tx, job: JobId, slot: &UserSlot, first_row: u64, last_row: u64) -> Result<i64> {
    tx.execute("UPDATE job SET cut_at = $2 WHERE id = $1", params![job, tx.now()])?;
    tx.one(
        "INSERT INTO chunk (account_id, service, lane, job_id, first_row, last_row, send_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id",
        params![slot.account, &slot.task, slot.number, job, first_row, last_row, tx.now()],
    )
}
