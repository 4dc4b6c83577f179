//! Records the files that a download has fetched, as far as its owner's quota has room for them.
//!
//! Two of these transactions for one account always collide, so they are kept short: one statement for each file.
//! `state + 0` keeps the database from reading all of a job's rows by the index of states.

use std::collections::HashSet;

use haul_db::{Result, Tx, params};

use super::chunks::LeasedChunk;
use super::jobs;
use super::rows::RowState;

pub(crate) const OVER_QUOTA: &str = "There is no room for this file in your quota. Delete a job, then try it again.";

/// How the download of one file ended.
pub(crate) struct FetchedFile<'a> {
    pub(crate) name: &'a str,
    /// Its size, or the cause of its failure.
    pub(crate) result: std::result::Result<u64, String>,
}

/// Where the quota stands after [`settle_files`].
pub(crate) struct QuotaUse<'a> {
    /// The bytes that the owner may still keep.
    pub(crate) room: u64,
    /// The files that did not fit. Their rows have failed, and the caller removes them.
    pub(crate) surplus: Vec<&'a str>,
}

/// Ends the waiting rows of each of a chunk's `files`. None if the job is gone or the lease is void. Doing so again
/// changes nothing.
pub(crate) fn settle_files<'a>(
    tx: &mut Tx,
    chunk: &LeasedChunk,
    files: &[FetchedFile<'a>],
    quota: u64,
) -> Result<Option<QuotaUse<'a>>> {
    let Some(job) = jobs::get(tx, chunk.job)? else { return Ok(None) };
    if !chunk.is_current(tx)? {
        return Ok(None);
    }
    let room = quota.saturating_sub(jobs::bytes_kept(tx, job.account)?);
    let counted = counted_names(tx, chunk)?;
    let mut added = 0;
    let mut surplus = Vec::new();
    for file in files {
        let is_counted = counted.contains(file.name);
        let result = match &file.result {
            Ok(bytes) if is_counted || *bytes <= room - added => Ok(*bytes),
            Ok(_) => {
                surplus.push(file.name);
                Err(OVER_QUOTA)
            }
            Err(cause) => Err(cause.as_str()),
        };
        let state = if result.is_ok() { RowState::Done } else { RowState::Failed };
        let changed = tx.execute(
            "UPDATE job_row SET state = $3, bytes = $4, cause = $5, settled_at = $6
             WHERE name = $2 AND job_id = $1 AND state + 0 = 0",
            params![job.id, file.name, state, result.ok(), result.err(), tx.now()],
        )?;
        if changed > 0 && !is_counted {
            added += result.unwrap_or(0);
        }
    }
    if added > 0 {
        tx.execute("UPDATE job SET bytes = bytes + $2 WHERE id = $1", params![job.id, added])?;
    }
    Ok(Some(QuotaUse { room: room - added, surplus }))
}

/// The chunk's names that count against the quota already, because a row with the same name is done.
fn counted_names(tx: &mut Tx, chunk: &LeasedChunk) -> Result<HashSet<String>> {
    let names = tx.all(
        "SELECT name FROM job_row AS own WHERE job_id = $1 AND number BETWEEN $2 AND $3 AND (
             SELECT count(*) FROM job_row WHERE name = own.name AND job_id = $1 AND state + 0 = 1
         ) > 0",
        params![chunk.job, chunk.first_row, chunk.last_row],
    )?;
    Ok(HashSet::from_iter(names))
}
