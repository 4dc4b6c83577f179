//! Jobs, and what their owners can do to them.

use haul_books::{Isbn, Service};
use haul_db::{Result, Tx, Value, params};
use serde::Serialize;
use utoipa::ToSchema;

use super::catalogue::{self, Scope};
use super::{DOWNLOAD, JobId};

/// What a job does with its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = Kind)]
pub enum JobKind {
    /// It looks up books.
    Import,
    /// It fetches files.
    Download,
}

impl JobKind {
    fn name(self) -> &'static str {
        if self == Self::Import { "import" } else { "download" }
    }

    fn first_service(self, services: &[Box<dyn Service>]) -> &'static str {
        services.first().filter(|_| self == Self::Import).map_or(DOWNLOAD, |service| service.key())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct StoredJob {
    pub(crate) id: JobId,
    pub(crate) account: i64,
    pub(crate) kind: JobKind,
    pub(crate) label: String,
    pub(crate) created_at: i64,
    pub(crate) resumed_at: i64,
    pub(crate) is_started: bool,
    pub(crate) is_paused: bool,
    pub(crate) is_cancelled: bool,
    pub(crate) bytes: u64,
}

/// A row of an upload. It has failed already if it has a cause.
#[derive(Default)]
pub(crate) struct NewRow {
    pub(crate) line: u64,
    pub(crate) written: String,
    pub(crate) cause: Option<String>,
    pub(crate) isbn: Option<Isbn>,
    pub(crate) title: Option<String>,
    pub(crate) shelf: Option<String>,
    pub(crate) rating: Option<u64>,
    pub(crate) name: Option<String>,
    pub(crate) entry: Option<String>,
}

fn select(tx: &mut Tx, condition: &str, values: &[Value]) -> Result<Vec<StoredJob>> {
    let columns =
        "id, account_id, kind = 'import', label, created_at, resumed_at, is_started, is_paused, is_cancelled, bytes";
    let job = |(id, account, is_import, label, created_at, resumed_at, is_started, is_paused, is_cancelled, bytes)| {
        let kind = if is_import { JobKind::Import } else { JobKind::Download };
        StoredJob { id, account, kind, label, created_at, resumed_at, is_started, is_paused, is_cancelled, bytes }
    };
    Ok(tx.all(&format!("SELECT {columns} FROM job WHERE {condition}"), values)?.into_iter().map(job).collect())
}

pub(crate) fn get(tx: &mut Tx, id: JobId) -> Result<Option<StoredJob>> {
    Ok(select(tx, "id = $1", params![id])?.pop())
}

/// An account's jobs, newest first, from after the one with this time and ID.
pub(crate) fn of_account(tx: &mut Tx, account: i64, after: Option<(i64, JobId)>, most: u64) -> Result<Vec<StoredJob>> {
    let (time, id) = after.unwrap_or((i64::MAX, JobId(0)));
    let condition = "account_id = $1 AND (created_at, id) < ($2, $3) ORDER BY created_at DESC, id DESC LIMIT $4";
    select(tx, condition, params![account, time, id, most])
}

/// The jobs that may have work, those first whose turn it is.
pub(crate) fn open(tx: &mut Tx) -> Result<Vec<StoredJob>> {
    select(tx, "is_open = 1 AND is_paused = 0 ORDER BY cut_at, created_at", &[])
}

pub(crate) fn create(
    tx: &mut Tx,
    services: &[Box<dyn Service>],
    (account, kind, label): (i64, JobKind, &str),
    warnings: &[String],
    rows: &[NewRow],
) -> Result<JobId> {
    let (id, now, service) = (JobId::random(), tx.now(), kind.first_service(services));
    let sql = "INSERT INTO job (id, account_id, kind, label, created_at, resumed_at, warnings)
               VALUES ($1, $2, $3, $4, $5, $5, $6)";
    tx.execute(sql, params![id, account, kind.name(), label, now, &*warnings.join("\n")])?;
    let values = |(row, number): (&NewRow, u64)| -> [Value; 14] {
        let text = |text: &Option<String>| Value::from(text.as_deref());
        [
            id.into(),
            number.into(),
            row.line.into(),
            Value::from(if row.cause.is_some() { 2_i64 } else { 0 }),
            now.into(),
            service.into(),
            (*row.written).into(),
            text(&row.cause),
            row.isbn.map(Isbn::number).into(),
            text(&row.title),
            text(&row.shelf),
            row.rating.into(),
            text(&row.name),
            text(&row.entry),
        ]
    };
    let table = "job_row (job_id, number, line, state, settled_at, service, written, cause, isbn, title, shelf, rating, name, entry)";
    tx.insert_all(table, rows.iter().zip(1..).map(values))?;
    if kind == JobKind::Import {
        catalogue::settle(tx, services, Scope::Job(id))?;
    }
    Ok(id)
}

pub(crate) fn pause(tx: &mut Tx, id: JobId) -> Result<()> {
    let sql =
        "UPDATE job SET is_paused = 1 WHERE id = $1 AND EXISTS (SELECT 1 FROM job_row WHERE job_id = $1 AND state = 0)";
    tx.execute(sql, params![id]).map(drop)
}

/// Lets a job's waiting rows be worked on.
pub(crate) fn resume(tx: &mut Tx, services: &[Box<dyn Service>], job: &StoredJob) -> Result<()> {
    let sql = "UPDATE job SET is_open = 1, is_paused = 0, is_cancelled = 0, resumed_at = $2
               WHERE id = $1 AND EXISTS (SELECT 1 FROM job_row WHERE job_id = $1 AND state = 0)";
    tx.execute(sql, params![job.id, tx.now()])?;
    if job.kind == JobKind::Import { catalogue::settle(tx, services, Scope::Job(job.id)) } else { Ok(()) }
}

/// Fails the waiting rows, so that every row is still accounted for and can be tried again.
pub(crate) fn cancel(tx: &mut Tx, id: JobId, cause: &str) -> Result<()> {
    // What a download's worker still fetches must not settle a row that has been corrected since.
    tx.execute(
        "UPDATE chunk SET lease = lease + 1, lost_leases = 0 WHERE job_id = $1 AND service = $2",
        params![id, DOWNLOAD],
    )?;
    let sql = "UPDATE job_row SET state = 2, settled_at = $2, cause = $3 WHERE job_id = $1 AND state = 0";
    if tx.execute(sql, params![id, tx.now(), cause])? > 0 {
        tx.execute("UPDATE job SET is_cancelled = 1, is_paused = 0 WHERE id = $1", params![id])?;
    }
    Ok(())
}

/// Tries the failed rows with these numbers again, if they have an ISBN or a name. The services are asked anew.
pub(crate) fn retry(tx: &mut Tx, services: &[Box<dyn Service>], job: &StoredJob, numbers: (u64, u64)) -> Result<()> {
    let was_waiting: bool =
        tx.one("SELECT EXISTS (SELECT 1 FROM job_row WHERE job_id = $1 AND state = 0)", params![job.id])?;
    let failed = "job_id = $1 AND state = 2 AND number BETWEEN $2 AND $3 AND (isbn IS NOT NULL OR name IS NOT NULL)";
    let sql = format!("DELETE FROM miss WHERE isbn IN (SELECT isbn FROM job_row WHERE {failed})");
    tx.execute(&sql, params![job.id, numbers.0, numbers.1])?;
    // A cancelled chunk keeps its rows, so that its old worker has left before they start again.
    let sql = format!(
        "UPDATE job_row SET state = 0, cause = NULL, chunk_id = CASE WHEN $5 = 1 THEN chunk_id END, is_in_doubt = 0, service = $4 WHERE {failed}"
    );
    tx.execute(&sql, params![job.id, numbers.0, numbers.1, job.kind.first_service(services), job.is_cancelled])?;
    if job.is_paused && was_waiting { Ok(()) } else { resume(tx, services, job) }
}

/// An import's books stay in the library. A download's files go.
pub(crate) fn delete(tx: &mut Tx, id: JobId) -> Result<()> {
    tx.execute("INSERT INTO discarded_job SELECT id FROM job WHERE id = $1 AND kind = 'download'", params![id])?;
    tx.execute("DELETE FROM job WHERE id = $1", params![id]).map(drop)
}

pub(crate) fn discarded(tx: &mut Tx) -> Result<Vec<JobId>> {
    tx.all("SELECT id FROM discarded_job WHERE id NOT IN (SELECT job_id FROM chunk)", &[])
}

pub(crate) fn forget_discarded(tx: &mut Tx, id: JobId) -> Result<()> {
    tx.execute("DELETE FROM discarded_job WHERE id = $1", params![id]).map(drop)
}

/// Whether a job has waiting rows, or a worker that has not heard yet that it has none.
pub(crate) fn is_at_work(tx: &mut Tx, id: JobId) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM job_row WHERE job_id = $1 AND state = 0)
               OR EXISTS (SELECT 1 FROM chunk WHERE job_id = $1)";
    tx.one(sql, params![id])
}

/// The size of all of an account's files.
pub(crate) fn bytes_kept(tx: &mut Tx, account: i64) -> Result<u64> {
    tx.one("SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT) FROM job WHERE account_id = $1", params![account])
}

/// The bytes of the unfinished files of an account's jobs other than `job`.
pub(crate) fn partial_bytes_beside(tx: &mut Tx, job: &StoredJob) -> Result<u64> {
    let sql = "SELECT CAST(coalesce(sum(partial_bytes), 0) AS BIGINT) FROM job WHERE account_id = $1 AND id <> $2";
    tx.one(sql, params![job.account, job.id])
}

/// Notes what holds a download up, which big file it is receiving, and the bytes of its unfinished files.
pub(crate) fn report_activity(
    tx: &mut Tx,
    id: JobId,
    reason: Option<&str>,
    receiving: Option<&str>,
    partial: Option<u64>,
) -> Result<()> {
    let sql = "UPDATE job SET reason = $2, receiving = $3, noted_at = $4, partial_bytes = coalesce($5, partial_bytes)
               WHERE id = $1";
    tx.execute(sql, params![id, reason, receiving, tx.now(), partial]).map(drop)
}
