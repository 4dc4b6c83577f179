//! Where a job stands, worked out from its rows.

use std::time::{Duration, SystemTime};

use haul_books::Service;
use haul_db::{Result, Tx, params};
use serde::Serialize;
use utoipa::ToSchema;

use super::jobs::{JobKind, StoredJob};
use super::services;

/// The time left is worked out from the rows that ended in this many milliseconds.
const RECENT: i64 = 60_000;
/// A worker's note that is older than this is from one that has moved on.
const NOTE_LIFE: i64 = 3000;

/// What a job is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = State)]
pub enum JobState {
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
pub struct JobStatus {
    /// Its ID.
    pub id: String,
    /// What it does.
    pub kind: JobKind,
    /// The name of the uploaded file.
    pub name: String,
    /// When it was uploaded, as in RFC 3339.
    pub created_at: String,
    /// What it is doing.
    pub state: JobState,
    /// All its rows.
    pub total: u64,
    /// Rows whose book is in the library, or whose file is whole.
    pub done: u64,
    /// Rows that failed or were cancelled.
    pub failed: u64,
    /// Rows that are still to be worked on.
    pub waiting: u64,
    /// The time left, if it can be told.
    pub eta_seconds: Option<u64>,
    /// Why it is slower than it could be, as a sentence.
    pub reason: Option<String>,
    /// The big file that is being received, and how far it has come, for people.
    pub receiving: Option<String>,
    /// The size of its files.
    pub bytes: u64,
    /// What to know about how the list was read, such as a line that was taken for a title.
    pub warnings: Vec<String>,
}

impl JobStatus {
    /// Whether no row is waiting.
    pub fn has_ended(&self) -> bool {
        self.waiting == 0
    }
}

pub(crate) fn timestamp(at: i64) -> String {
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_millis(at.max(0) as u64)).to_string()
}

/// A span of time, roughly: `40 seconds`, `3 hours`.
pub(crate) fn roughly(seconds: u64) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|unit| seconds * 2 >= unit.0 * 3).unwrap_or((1, "second"));
    haul_core::text::count(((seconds + length / 2) / length).max(1), unit)
}

pub(crate) fn of(tx: &mut Tx, services: &[Box<dyn Service>], job: &StoredJob) -> Result<JobStatus> {
    let counts: Vec<(i64, u64)> =
        tx.all("SELECT state, count(*) FROM job_row WHERE job_id = $1 GROUP BY state", params![job.id])?;
    let [waiting, done, failed] =
        [0, 1, 2].map(|state| counts.iter().find(|count| count.0 == state).map_or(0, |count| count.1));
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
        eta_seconds: (waiting == 0).then_some(0),
        reason: None,
        receiving: None,
        bytes: job.bytes,
        warnings: tx
            .one::<String>("SELECT warnings FROM job WHERE id = $1", params![job.id])?
            .lines()
            .map(Into::into)
            .collect(),
    };
    if !matches!(state, JobState::Running | JobState::Queued) {
        return Ok(status);
    }
    // Rows that were settled at once, from the catalogue, say nothing about the others.
    let since = job.resumed_at.max(tx.now() - RECENT);
    let sql = "SELECT count(*) FROM job_row WHERE job_id = $1 AND state IN (1, 2) AND settled_at > $2";
    let (recent, span): (u64, _) = (tx.one(sql, params![job.id, since])?, (tx.now() - since).max(0) as u64);
    status.eta_seconds = (recent > 0 && span >= 1000).then(|| (waiting * span / recent).div_ceil(1000));
    if job.kind == JobKind::Download {
        let sql = "SELECT reason, receiving FROM job WHERE id = $1 AND noted_at > $2";
        (status.reason, status.receiving) = tx.first(sql, params![job.id, tx.now() - NOTE_LIFE])?.unwrap_or_default();
        let sql = "SELECT count(*), count(*) FILTER (WHERE job_id = $2) FROM chunk
                   WHERE account_id = $1 AND service = 'download'";
        if let (1.., 0) = tx.one::<(u64, u64)>(sql, params![job.account, job.id])? {
            status.reason = Some("This waits for its turn among your other downloads.".into());
        }
    } else {
        explain_import(tx, services, job, &mut status)?;
    }
    Ok(status)
}

fn explain_import(tx: &mut Tx, services: &[Box<dyn Service>], job: &StoredJob, status: &mut JobStatus) -> Result<()> {
    for service in services {
        let (name, sql) =
            (service.name(), "SELECT EXISTS (SELECT 1 FROM job_row WHERE job_id = $1 AND service = $2 AND state = 0)");
        if !tx.one::<bool>(sql, params![job.id, service.key()])? {
            continue;
        }
        if let Some((reason, left)) = services::trouble(tx, service.key())? {
            let next = if left.is_zero() { "now".into() } else { format!("in {}", roughly(left.as_secs() + 1)) };
            status.reason = Some(format!("{name} {reason}. Nothing is lost; trying again {next}."));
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
