//! The chunks that are on the queue or being worked on: their messages, their leases and their claims on ISBNs.

use haul_books::Isbn;
use haul_db::{Result, Tx, params};

use super::job_id::JobId;
use super::task::JobTask;
use super::time::MINUTE;

/// A message that nobody has taken for this long is sent again, in case its queue was purged or replaced. SQS drops a
/// repeated message for as long as this.
const RESEND_AFTER: i64 = 5 * MINUTE;

/// A chunk that this process has leased.
#[derive(Clone)]
pub(crate) struct LeasedChunk {
    pub(crate) id: i64,
    pub(crate) task: JobTask,
    pub(crate) job: JobId,
    /// A download's rows lie between these two. A look-up's ISBNs are its claims.
    pub(crate) first_row: u64,
    pub(crate) last_row: u64,
    /// Counts the chunk's leases. Only the holder of the highest number may write its results.
    lease_number: i64,
    /// How many leases in a row before this one were never ended, as when a server is killed.
    pub(crate) lost_leases: u64,
    pub(crate) is_resumed: bool,
    /// How often a look-up service has deferred it.
    pub(crate) deferrals: u64,
}

/// A chunk whose message is due.
pub(crate) struct UnsentChunk {
    pub(crate) id: i64,
    /// Its message's group on the queue. Each slot of each user is one.
    pub(crate) group: String,
    pub(crate) send_at: i64,
}

pub(crate) fn unsent(tx: &mut Tx) -> Result<Vec<UnsentChunk>> {
    let sql = "SELECT id, account_id, service, lane, send_at FROM chunk WHERE send_at <= $1 ORDER BY id";
    let unsent = |(id, account, task, slot, send_at): (i64, i64, JobTask, i64, i64)| UnsentChunk {
        id,
        group: format!("{}-{account}-{slot}", task.as_stored()),
        send_at,
    };
    Ok(tx.all(sql, params![tx.now()])?.into_iter().map(unsent).collect())
}

pub(crate) fn mark_sent(tx: &mut Tx, id: i64) -> Result<()> {
    tx.execute("UPDATE chunk SET send_at = $2 WHERE id = $1", params![id, tx.now() + RESEND_AFTER]).map(drop)
}

/// Has every message sent again, for a server that may have been given another queue.
pub(crate) fn mark_all_unsent(tx: &mut Tx) -> Result<()> {
    tx.execute("UPDATE chunk SET send_at = $1", params![tx.now()]).map(drop)
}

/// Starts a new lease, which voids any earlier one. None if the chunk has been finished.
pub(crate) fn lease(tx: &mut Tx, id: i64) -> Result<Option<LeasedChunk>> {
    // The lease counts as lost until it is ended.
    let leased = tx.first(
        "UPDATE chunk SET lease = lease + 1, lost_leases = lost_leases + 1, send_at = $2 WHERE id = $1
         RETURNING service, job_id, first_row, last_row, lease, lost_leases - 1, setbacks",
        params![id, tx.now() + RESEND_AFTER],
    )?;
    let Some((task, job, first_row, last_row, lease_number, lost_leases, deferrals)) = leased else { return Ok(None) };
    tx.execute("UPDATE job SET is_started = 1 WHERE id = $1 AND is_started = 0", params![job])?;
    let is_resumed = lease_number > 1;
    Ok(Some(LeasedChunk { id, task, job, first_row, last_row, lease_number, lost_leases, is_resumed, deferrals }))
}

impl LeasedChunk {
    pub(crate) fn is_current(&self, tx: &mut Tx) -> Result<bool> {
        tx.one("SELECT EXISTS (SELECT 1 FROM chunk WHERE id = $1 AND lease = $2)", params![self.id, self.lease_number])
    }

    /// Its ISBNs that a job which is not paused still waits for.
    pub(crate) fn wanted_isbns(&self, tx: &mut Tx) -> Result<Vec<Isbn>> {
        let isbns = tx.all(
            "SELECT isbn FROM claim WHERE chunk_id = $1 AND EXISTS (
                 SELECT 1 FROM job_row WHERE job_row.isbn = claim.isbn AND state = 0 AND service = $2
                 AND NOT EXISTS (SELECT 1 FROM job WHERE job.id = job_id AND is_paused = 1)
             ) ORDER BY isbn",
            params![self.id, &self.task],
        )?;
        Ok(isbns.into_iter().map(Isbn::from_number).collect())
    }

    /// Lets another chunk ask about an ISBN that has been answered here.
    pub(crate) fn release_claim(&self, tx: &mut Tx, isbn: Isbn) -> Result<()> {
        tx.execute("DELETE FROM claim WHERE isbn = $1 AND chunk_id = $2", params![isbn.number(), self.id]).map(drop)
    }

    pub(crate) fn set_deferrals(&self, tx: &mut Tx, deferrals: u64) -> Result<()> {
        tx.execute("UPDATE chunk SET setbacks = $2 WHERE id = $1", params![self.id, deferrals]).map(drop)
    }

    /// Removes the chunk, which frees its slot and its claims. Returns false if this is not the current lease.
    pub(crate) fn finish(&self, tx: &mut Tx) -> Result<bool> {
        Ok(tx.execute("DELETE FROM chunk WHERE id = $1 AND lease = $2", params![self.id, self.lease_number])? > 0)
    }

    /// Ends the lease, and leaves the chunk for a retry. Returns false if this is not the current lease.
    pub(crate) fn hand_back(&self, tx: &mut Tx) -> Result<bool> {
        let sql = "UPDATE chunk SET lost_leases = 0 WHERE id = $1 AND lease = $2";
        Ok(tx.execute(sql, params![self.id, self.lease_number])? > 0)
    }

    /// Fails the rows that wait for it.
    pub(crate) fn fail_rows(&self, tx: &mut Tx, cause: &str) -> Result<()> {
        let fail = "UPDATE job_row SET state = 2, settled_at = $1, cause = $2 WHERE state = 0 AND";
        match self.task {
            JobTask::Download => {
                let sql = format!("{fail} job_id = $3 AND number BETWEEN $4 AND $5 AND chunk_id = $6");
                tx.execute(&sql, params![tx.now(), cause, self.job, self.first_row, self.last_row, self.id])?;
            }
            JobTask::Lookup(_) => {
                for isbn in self.wanted_isbns(tx)? {
                    tx.execute(&format!("{fail} isbn = $3"), params![tx.now(), cause, isbn.number()])?;
                }
            }
        }
        Ok(())
    }
}

/// The numbers of waiting rows and of chunks, over all jobs.
pub(crate) fn backlog(tx: &mut Tx) -> Result<(i64, i64)> {
    tx.one("SELECT (SELECT count(*) FROM job_row WHERE state = 0), (SELECT count(*) FROM chunk)", &[])
}
