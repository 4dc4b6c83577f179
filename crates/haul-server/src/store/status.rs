//! Where a job stands, worked out from its rows.

use std::time::Duration;

use haul_books::Service;
use haul_books::progress::{RATE_WINDOW, describe_outage, eta_seconds};
use haul_db::{Result, Tx, params};
use serde::Serialize;
use utoipa::ToSchema;

use super::jobs::{JobKind, StoredJob};
use super::rows::RowState;
use super::task::JobTask;
use super::time::{SECOND, timestamp};

/// A download reports its activity twice a second, so a report older than this is from a worker that has moved on.
const ACTIVITY_LIFETIME: i64 = 3 * SECOND;

/// What a job is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = State)]
pub(crate) enum JobState {
    /// No worker has taken it up yet.
    Queued,
    /// It has waiting rows.
    Running,
    /// Its owner has paused it.
    Paused,
    /// Every row is done or has failed.
    Finished,
    /// Its owner has ended it.
    Cancelled,
}

/// A job at one moment. The counts are rows of the upload, and `total` is always `done + failed + waiting`.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[schema(as = Job)]
pub(crate) struct JobStatus {
    /// Its ID.
    pub(crate) id: String,
    /// What it does.
    pub(crate) kind: JobKind,
    /// The name of the uploaded file.
    pub(crate) name: String,
    /// When it was uploaded, as in RFC 3339.
    pub(crate) created_at: String,
    /// What it is doing.
    pub(crate) state: JobState,
    /// All its rows.
    pub(crate) total: u64,
    /// Rows whose book is in the library, or whose file is whole.
    pub(crate) done: u64,
    /// Rows that failed or were cancelled.
    pub(crate) failed: u64,
    /// Rows that are still to be worked on.
    pub(crate) waiting: u64,
    /// The time left, if it can be told.
    pub(crate) eta_seconds: Option<u64>,
    /// Why it is slower than it could be, as a sentence.
    pub(crate) reason: Option<String>,
    /// The big file that is being received, and how far it has come, for people.
    pub(crate) receiving: Option<String>,
    /// The size of its files.
    pub(crate) bytes: u64,
    /// What to know about how the list was read, such as a line that was taken for a title.
    pub(crate) warnings: Vec<String>,
}

impl JobStatus {
    /// Whether no row is waiting.
    pub(crate) fn has_ended(&self) -> bool {
        self.waiting == 0
    }
}

pub(crate) fn of(tx: &mut Tx, services: &[Box<dyn Service>], job: &StoredJob) -> Result<JobStatus> {
    let sql = "SELECT state, count(*) FROM job_row WHERE job_id = $1 GROUP BY state";
    let counts: Vec<(RowState, u64)> = tx.all(sql, params![job.id])?;
    let count = |wanted| counts.iter().find(|(state, _)| *state == wanted).map_or(0, |(_, count)| *count);
    let waiting = count(RowState::Waiting);
    let done = count(RowState::Done);
    let failed = count(RowState::Failed);
    let warnings: String = tx.one("SELECT warnings FROM job WHERE id = $1", params![job.id])?;
    let state = match waiting {
        0 if job.is_cancelled => JobState::Cancelled,
        0 => JobState::Finished,
        _ if job.is_paused => JobState::Paused,
        _ if job.is_started => JobState::Running,
        _ => JobState::Queued,
    };
    let mut status = JobStatus {
        id: job.id.to_string(),
        kind: job.kind,
        name: job.label.clone(),
        created_at: timestamp(job.created_at),
        state,
        total: waiting + done + failed,
        done,
        failed,
        waiting,
        eta_seconds: if waiting == 0 { Some(0) } else { None },
        reason: None,
        receiving: None,
        bytes: job.bytes,
        warnings: warnings.lines().map(Into::into).collect(),
    };
    if !matches!(state, JobState::Running | JobState::Queued) {
        return Ok(status);
    }
    // The rows that the catalogue settled at once say nothing about the rate of the others.
    let since = job.resumed_at.max(tx.now() - RATE_WINDOW.as_millis() as i64);
    let sql = "SELECT count(*) FROM job_row WHERE job_id = $1 AND state IN (1, 2) AND settled_at > $2";
    let recently_ended = tx.one(sql, params![job.id, since])?;
    status.eta_seconds = eta_seconds(waiting, recently_ended, Duration::from_millis((tx.now() - since).max(0) as u64));
    match job.kind {
        JobKind::Download => explain_download(tx, job, &mut status)?,
        JobKind::Import => explain_import(tx, services, job, &mut status)?,
    }
    Ok(status)
}

fn explain_download(tx: &mut Tx, job: &StoredJob, status: &mut JobStatus) -> Result<()> {
    let sql = "SELECT reason, receiving FROM job WHERE id = $1 AND noted_at > $2";
    if let Some((reason, receiving)) = tx.first(sql, params![job.id, tx.now() - ACTIVITY_LIFETIME])? {
        status.reason = reason;
        status.receiving = receiving;
    }
    let sql = "SELECT count(*), count(*) FILTER (WHERE job_id = $2) FROM chunk WHERE account_id = $1 AND service = $3";
    let (owners_chunks, own_chunks): (u64, u64) = tx.one(sql, params![job.account, job.id, &JobTask::Download])?;
    if owners_chunks > 0 && own_chunks == 0 {
        status.reason = Some("This waits for its turn among your other downloads.".into());
    }
    Ok(())
}

fn explain_import(tx: &mut Tx, services: &[Box<dyn Service>], job: &StoredJob, status: &mut JobStatus) -> Result<()> {
    for service in services {
        let name = service.name();
        let sql = "SELECT EXISTS (SELECT 1 FROM job_row WHERE job_id = $1 AND service = $2 AND state = 0)";
        if !tx.one::<bool>(sql, params![job.id, service.key()])? {
            continue;
        }
        if let Some(outage) = describe_outage(tx, &**service)? {
            status.reason = Some(outage);
            status.eta_seconds = None;
            return Ok(());
        }
        let sql = "SELECT count(DISTINCT account_id) FROM chunk WHERE service = $1 AND account_id <> $2";
        let others: u64 = tx.one(sql, params![service.key(), job.account])?;
        if others > 0 && status.reason.is_none() {
            let others = haul_core::text::count(others, "other user");
            status.reason = Some(format!("{name} allows only so many requests, so this takes turns with {others}."));
        }
    }
    Ok(())
}
