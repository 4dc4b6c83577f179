//! Jobs, and what their owners can do to them.

use std::ops::RangeInclusive;

use haul_books::list_limits::LimitedRow;
use haul_books::route::Route;
use haul_books::{Isbn, Reading, Service, catalogue};
use haul_db::{Result, Tx, Value, params};
use serde::Serialize;
use utoipa::ToSchema;

use super::activity;
use super::imports::{self, RowScope};
use super::job_id::JobId;
use super::rows::RowState;
use super::task::JobTask;
use crate::error::Error;

/// The label of a list that came as text, and so has no file name.
pub(crate) const PASTED: &str = "Pasted text";
/// The cause of the rows that were waiting when their job was cancelled. Stored rows are recognised by it.
pub(crate) const CANCELLED: &str = "The job was cancelled.";

/// What a job does with its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = Kind)]
pub(crate) enum JobKind {
    /// It looks up books.
    Import,
    /// It fetches files.
    Download,
}

impl JobKind {
    fn as_stored(self) -> &'static str {
        match self {
            Self::Import => "import",
            Self::Download => "download",
        }
    }

    fn first_task(self, services: &[Box<dyn Service>]) -> JobTask {
        match self {
            Self::Import => JobTask::Lookup(Route::start(services).service.into()),
            Self::Download => JobTask::Download,
        }
    }
}

/// Where the files of a download get their names, if its list gives none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileNames {
    /// From the ends of their URLs.
    FromUrls,
    /// From `Content-Disposition` or a redirect's target, and else from their URLs.
    FromServers,
}

impl FileNames {
    /// Reads an upload's field `server_names`.
    pub(crate) fn from_field(value: Option<&str>) -> crate::error::Result<Self> {
        match value.map(str::to_lowercase).as_deref() {
            Some("true" | "1" | "on" | "yes") => Ok(Self::FromServers),
            Some("false" | "0" | "off" | "no") | None => Ok(Self::FromUrls),
            Some(_) => Err(Error::Refused("The field `server_names` must be true or false.".into())),
        }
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
    /// Whether it has cancelled rows that have not been tried again.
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
    /// It is boxed since a download's rows have none.
    pub(crate) reading: Option<Box<Reading>>,
    pub(crate) name: Option<String>,
    pub(crate) entry: Option<String>,
}

impl LimitedRow for NewRow {
    fn line(&self) -> u64 {
        self.line
    }

    fn text_bytes(&self) -> usize {
        let own: usize = [&self.title, &self.entry].into_iter().flatten().map(String::len).sum();
        own + self.reading.as_deref().map_or(0, Reading::text_bytes)
    }

    fn cause(&self) -> Option<&str> {
        self.cause.as_deref()
    }

    fn can_be_matched(&self) -> bool {
        self.title.is_some() && haul_books::lacks_isbn(&self.written)
    }
}

/// An upload that is to become a job.
pub(crate) struct NewJob<'a> {
    pub(crate) account: i64,
    pub(crate) kind: JobKind,
    /// The name of the uploaded file.
    pub(crate) label: &'a str,
    /// What its owner should know about how the list was read.
    pub(crate) warnings: &'a [String],
    pub(crate) rows: &'a [NewRow],
    pub(crate) file_names: FileNames,
}

fn select(tx: &mut Tx, condition: &str, values: &[Value]) -> Result<Vec<StoredJob>> {
    let columns = "id, account_id, kind = 'import', label, created_at, resumed_at, is_started, is_paused, cancelled_rows > 0, bytes";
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
pub(crate) fn of_account(tx: &mut Tx, account: i64, after: Option<(i64, JobId)>, limit: u64) -> Result<Vec<StoredJob>> {
    let (time, id) = after.unwrap_or((i64::MAX, JobId::LOWEST));
    let condition = "account_id = $1 AND (created_at, id) < ($2, $3) ORDER BY created_at DESC, id DESC LIMIT $4";
    select(tx, condition, params![account, time, id, limit])
}

/// The jobs that may have work, beginning with the one that has gone longest without a new chunk.
pub(crate) fn open(tx: &mut Tx) -> Result<Vec<StoredJob>> {
    select(tx, "is_open = 1 AND is_paused = 0 ORDER BY cut_at, created_at", &[])
}

/// An account's newest jobs that may have waiting rows.
pub(super) fn open_of_account(tx: &mut Tx, account: i64, limit: u64) -> Result<Vec<StoredJob>> {
    select(tx, "account_id = $1 AND is_open = 1 ORDER BY created_at DESC, id DESC LIMIT $2", params![account, limit])
}

pub(crate) fn file_names(tx: &mut Tx, id: JobId) -> Result<FileNames> {
    let uses_server_names = tx.first("SELECT uses_server_names FROM job WHERE id = $1", params![id])?;
    Ok(if uses_server_names == Some(true) { FileNames::FromServers } else { FileNames::FromUrls })
}

/// Stores the counts that are too costly to make for every status: of repeated rows, and of cancelled ones.
fn recount(tx: &mut Tx, id: JobId) -> Result<()> {
    let sql = "UPDATE job SET (repeated_rows, cancelled_rows) = (
                   SELECT count(isbn) - count(DISTINCT isbn) + count(name) - count(DISTINCT name),
                          count(*) FILTER (WHERE state = 2 AND cause = $2)
                   FROM job_row WHERE job_id = $1
               ) WHERE id = $1";
    tx.execute(sql, params![id, CANCELLED]).map(drop)
}

/// Takes the jobs that have no waiting rows out of the search for work.
pub(crate) fn close_finished(tx: &mut Tx) -> Result<()> {
    let sql = "UPDATE job SET is_open = 0, is_paused = 0, partial_bytes = 0
               WHERE is_open = 1 AND NOT EXISTS (SELECT 1 FROM job_row WHERE job_id = job.id AND state = 0)";
    tx.execute(sql, &[]).map(drop)
}

pub(crate) fn create(tx: &mut Tx, services: &[Box<dyn Service>], job: &NewJob) -> Result<JobId> {
    let NewJob { account, kind, label, warnings, rows, file_names } = *job;
    let id = JobId::random();
    let now = tx.now();
    let task = kind.first_task(services);
    let sql = "INSERT INTO job (id, account_id, kind, label, created_at, resumed_at, warnings, uses_server_names)
               VALUES ($1, $2, $3, $4, $5, $5, $6, $7)";
    let uses_server_names = kind == JobKind::Download && file_names == FileNames::FromServers;
    tx.execute(sql, params![id, account, kind.as_stored(), label, now, &*warnings.join("\n"), uses_server_names])?;
    let values = |(row, number): (&NewRow, u64)| -> [Value; 15] {
        let state = if row.cause.is_some() { RowState::Failed } else { RowState::Waiting };
        let text = |text: &Option<String>| Value::from(text.as_deref());
        let reading = row.reading.as_deref();
        [
            id.into(),
            number.into(),
            row.line.into(),
            state.into(),
            now.into(),
            (&task).into(),
            (*row.written).into(),
            text(&row.cause),
            row.isbn.map(Isbn::number).into(),
            text(&row.title),
            reading.and_then(|reading| reading.shelf.as_deref()).into(),
            reading.and_then(|reading| reading.rating).into(),
            text(&reading.map(Reading::to_json)),
            text(&row.name),
            text(&row.entry),
        ]
    };
    let table = "job_row (job_id, number, line, state, settled_at, service, written, cause, isbn, title, shelf, rating, reading, name, entry)";
    tx.insert_all(table, rows.iter().zip(1..).map(values))?;
    recount(tx, id)?;
    if kind == JobKind::Import {
        imports::advance(tx, services, RowScope::Job(id))?;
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
    let sql = "UPDATE job SET is_open = 1, is_paused = 0, resumed_at = $2
               WHERE id = $1 AND EXISTS (SELECT 1 FROM job_row WHERE job_id = $1 AND state = 0)";
    tx.execute(sql, params![job.id, tx.now()])?;
    if job.kind == JobKind::Import {
        imports::advance(tx, services, RowScope::Job(job.id))?;
    }
    Ok(())
}

/// Fails the waiting rows, so that every row is still accounted for and can be tried again.
pub(crate) fn cancel(tx: &mut Tx, id: JobId) -> Result<()> {
    // What a download's worker still fetches must not settle a row that has been corrected since.
    tx.execute(
        "UPDATE chunk SET lease = lease + 1, lost_leases = 0 WHERE job_id = $1 AND service = $2",
        params![id, &JobTask::Download],
    )?;
    let sql = "UPDATE job_row SET state = 2, settled_at = $2, cause = $3 WHERE job_id = $1 AND state = 0";
    let cancelled = tx.execute(sql, params![id, tx.now(), CANCELLED])?;
    let sql = "UPDATE job SET cancelled_rows = cancelled_rows + $2, is_paused = 0 WHERE id = $1";
    tx.execute(sql, params![id, cancelled]).map(drop)
}

/// Tries the failed rows with these numbers again, if they have an ISBN or a name. The services are asked anew.
pub(crate) fn retry(tx: &mut Tx, services: &[Box<dyn Service>], id: JobId, numbers: RangeInclusive<u64>) -> Result<()> {
    retry_spans(tx, services, id, &[numbers])
}

/// The same for several spans of rows, with only one pass over the whole job.
pub(crate) fn retry_spans(
    tx: &mut Tx,
    services: &[Box<dyn Service>],
    id: JobId,
    spans: &[RangeInclusive<u64>],
) -> Result<()> {
    let Some(job) = get(tx, id)? else { return Ok(()) };
    let was_waiting: bool =
        tx.one("SELECT EXISTS (SELECT 1 FROM job_row WHERE job_id = $1 AND state = 0)", params![id])?;
    activity::forget_ended_files(tx, id)?;
    // `state + 0` keeps the database from reading all failed rows for each span.
    let is_failed = "job_id = $1 AND state + 0 = 2 AND number BETWEEN $2 AND $3";
    let select_isbns = format!("SELECT isbn FROM job_row WHERE {is_failed} AND isbn IS NOT NULL");
    // A cancelled chunk keeps its rows, so that its old worker has left before they start again.
    let requeue = format!(
        "UPDATE job_row SET state = 0, cause = NULL, chunk_id = CASE WHEN $5 = 1 THEN chunk_id END, is_in_doubt = 0,
         service = $4, retries = retries + 1 WHERE {is_failed} AND (isbn IS NOT NULL OR name IS NOT NULL)"
    );
    for span in spans {
        let (first, last) = (*span.start(), *span.end());
        let isbns = tx.all(&select_isbns, params![id, first, last])?;
        catalogue::forget_misses(tx, &Vec::from_iter(isbns.into_iter().map(Isbn::from_number)))?;
        tx.execute(&requeue, params![id, first, last, &job.kind.first_task(services), job.is_cancelled])?;
    }
    recount(tx, id)?;
    let stays_paused = job.is_paused && was_waiting;
    if stays_paused { Ok(()) } else { resume(tx, services, &job) }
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
pub(crate) fn is_active(tx: &mut Tx, id: JobId) -> Result<bool> {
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

/// Stores the bytes of a download's unfinished files, which count against its owner's quota.
pub(crate) fn set_partial_bytes(tx: &mut Tx, id: JobId, bytes: u64) -> Result<()> {
    tx.execute("UPDATE job SET partial_bytes = $2 WHERE id = $1", params![id, bytes]).map(drop)
}
