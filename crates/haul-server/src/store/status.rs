//! Where a job stands, worked out from its rows.

use std::time::Duration;

use haul_books::Service;
use haul_books::progress::{RATE_WINDOW, describe_outage, eta_seconds, roughly};
use haul_core::text::{count, size};
use haul_db::{Result, Tx, params};
use serde::Serialize;
use utoipa::ToSchema;

use super::activity::{self, JobActivity, PartialFile};
use super::jobs::{self, JobKind, PASTED, StoredJob};
use super::rows::RowState;
use super::task::JobTask;
use super::time::{SECOND, timestamp};
use super::{file_warnings, preview};

/// A look-up service that has settled no row and freed no chunk for this long is called silent. It takes about one
/// request a second. Chosen, not measured.
const SERVICE_SILENCE: i64 = 10 * SECOND;
/// A smaller file is done before `receiving` could tell of it.
const SMALLEST_RECEIVING: u64 = 1 << 20;
/// A job's page has space for this many warnings about files.
const FILE_WARNINGS_SHOWN: u64 = 10;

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
    /// Its owner has ended it, and some of the rows that were cancelled have not been tried again.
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
    /// For a list that was sent as text, its first rows, for people.
    pub(crate) preview: Option<String>,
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
    /// Those of the failed rows that were cancelled.
    pub(crate) cancelled: u64,
    /// Rows that have the same book or file as an earlier row. The other counts include them.
    pub(crate) repeated: u64,
    /// The time left, if it can be told.
    pub(crate) eta_seconds: Option<u64>,
    /// Why it is slower than it could be, as a sentence.
    pub(crate) reason: Option<String>,
    /// Whether it makes no progress at all just now, for that reason.
    pub(crate) is_stalled: bool,
    /// The big file that is being received, and how far it has come, for people.
    pub(crate) receiving: Option<String>,
    /// The size of its whole files.
    pub(crate) bytes: u64,
    /// That size, and the bytes that are there of `partial_files`.
    pub(crate) received_bytes: u64,
    /// The size of all its files but the failed ones, once every server has told it.
    pub(crate) expected_bytes: Option<u64>,
    /// The speed of a running download, over the last few seconds.
    pub(crate) bytes_per_second: Option<u64>,
    /// The biggest of the files that have begun to arrive, biggest first.
    pub(crate) partial_files: Vec<PartialFile>,
    /// Whether servers may name its files.
    pub(crate) server_names: bool,
    /// What to know about how the list was read, such as a line that was taken for a title.
    pub(crate) warnings: Vec<String>,
    /// The first ten warnings about files that were saved, such as a web page that came in place of one.
    pub(crate) file_warnings: Vec<String>,
    /// The number of all such warnings.
    pub(crate) file_warning_count: u64,
}

/// What changes whenever a user's list of jobs does. It costs no count of the rows of jobs that have ended.
#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct JobsOverview {
    jobs: u64,
    /// When a job was last made, resumed or retried.
    resumed_at: i64,
    pub(crate) unfinished: Vec<JobStatus>,
}

impl JobStatus {
    /// Whether no row is waiting.
    pub(crate) fn has_ended(&self) -> bool {
        self.waiting == 0
    }

    /// Whether it has waiting rows and is not paused.
    pub(crate) fn is_active(&self) -> bool {
        matches!(self.state, JobState::Queued | JobState::Running)
    }
}

pub(crate) fn of(tx: &mut Tx, services: &[Box<dyn Service>], job: &StoredJob) -> Result<JobStatus> {
    let sql = "SELECT state, count(*) FROM job_row WHERE job_id = $1 GROUP BY state";
    let counts: Vec<(RowState, u64)> = tx.all(sql, params![job.id])?;
    let rows_in = |wanted| counts.iter().find(|(state, _)| *state == wanted).map_or(0, |(_, count)| *count);
    let waiting = rows_in(RowState::Waiting);
    let done = rows_in(RowState::Done);
    let failed = rows_in(RowState::Failed);
    let total = waiting + done + failed;
    let sql = "SELECT warnings, cancelled_rows, repeated_rows, uses_server_names, cut_at FROM job WHERE id = $1";
    let (warnings, cancelled, repeated, server_names, cut_at): (String, u64, u64, bool, i64) =
        tx.one(sql, params![job.id])?;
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
        preview: if job.label == PASTED { Some(preview::of(tx, job.id, total)?) } else { None },
        created_at: timestamp(job.created_at),
        state,
        total,
        done,
        failed,
        waiting,
        cancelled,
        repeated,
        eta_seconds: if waiting == 0 { Some(0) } else { None },
        reason: None,
        is_stalled: false,
        receiving: None,
        bytes: job.bytes,
        received_bytes: job.bytes,
        expected_bytes: None,
        bytes_per_second: None,
        partial_files: Vec::new(),
        server_names,
        warnings: warnings.lines().map(Into::into).collect(),
        file_warnings: Vec::new(),
        file_warning_count: 0,
    };
    let mut moved_at = job.resumed_at.max(cut_at);
    if status.is_active() {
        // The rows that the catalogue settled at once say nothing about the rate of the others.
        let since = job.resumed_at.max(tx.now() - RATE_WINDOW.as_millis() as i64);
        let sql =
            "SELECT count(*), max(settled_at) FROM job_row WHERE job_id = $1 AND state IN (1, 2) AND settled_at > $2";
        let (recently_ended, settled_at): (u64, Option<i64>) = tx.one(sql, params![job.id, since])?;
        let elapsed = Duration::from_millis((tx.now() - since).max(0) as u64);
        status.eta_seconds = eta_seconds(waiting, recently_ended, elapsed);
        moved_at = moved_at.max(settled_at.unwrap_or(0));
    }
    match job.kind {
        JobKind::Download => describe_download(tx, job, &mut status)?,
        JobKind::Import if status.is_active() => explain_import(tx, services, job, moved_at, &mut status)?,
        JobKind::Import => {}
    }
    if status.is_stalled {
        status.eta_seconds = None;
    }
    Ok(status)
}

/// `limit` is the most jobs whose rows are counted.
pub(crate) fn overview(tx: &mut Tx, services: &[Box<dyn Service>], account: i64, limit: u64) -> Result<JobsOverview> {
    let sql = "SELECT count(*), coalesce(max(resumed_at), 0) FROM job WHERE account_id = $1";
    let (jobs, resumed_at) = tx.one(sql, params![account])?;
    let open = jobs::open_of_account(tx, account, limit)?;
    let unfinished = open.iter().map(|job| of(tx, services, job)).collect::<Result<_>>()?;
    Ok(JobsOverview { jobs, resumed_at, unfinished })
}

fn describe_download(tx: &mut Tx, job: &StoredJob, status: &mut JobStatus) -> Result<()> {
    status.file_warning_count = file_warnings::count(tx, job.id)?;
    if status.file_warning_count > 0 {
        status.file_warnings = file_warnings::page(tx, job.id, 0, FILE_WARNINGS_SHOWN)?;
    }
    let activity = if status.has_ended() { JobActivity::default() } else { activity::of(tx, job.id)? };
    status.received_bytes = job.bytes.saturating_add(activity.received());
    status.expected_bytes = activity.whole_length(status.waiting).map(|length| job.bytes.saturating_add(length));
    if status.is_active() {
        status.bytes_per_second = activity.bytes_per_second;
        status.eta_seconds = activity.eta_seconds(status.waiting, status.eta_seconds);
        status.receiving = receiving(&activity);
        status.reason = if is_behind_other_downloads(tx, job)? {
            Some("This waits for its turn among your other downloads.".into())
        } else {
            activity.reason
        };
        status.is_stalled = status.reason.is_some() && activity.bytes_per_second.unwrap_or(0) == 0;
    }
    status.partial_files = activity.files;
    Ok(())
}

/// The biggest file that is arriving, as a line for people.
fn receiving(activity: &JobActivity) -> Option<String> {
    // With no worker, nothing arrives.
    activity.bytes_per_second?;
    let file = activity.files.iter().find(|file| file.length.unwrap_or(file.received) >= SMALLEST_RECEIVING)?;
    let length = file.length.map(|length| format!(" of {}", size(length))).unwrap_or_default();
    Some(format!("{}: {}{length}", file.name, size(file.received)))
}

fn is_behind_other_downloads(tx: &mut Tx, job: &StoredJob) -> Result<bool> {
    let sql = "SELECT count(*), count(*) FILTER (WHERE job_id = $2) FROM chunk WHERE account_id = $1 AND service = $3";
    let (owners_chunks, own_chunks): (u64, u64) = tx.one(sql, params![job.account, job.id, &JobTask::Download])?;
    Ok(owners_chunks > 0 && own_chunks == 0)
}

/// `moved_at` is when the job was last resumed, got a chunk or had a row end.
fn explain_import(
    tx: &mut Tx,
    services: &[Box<dyn Service>],
    job: &StoredJob,
    moved_at: i64,
    status: &mut JobStatus,
) -> Result<()> {
    let mut outage = None;
    let mut working = Vec::new();
    for service in services {
        let sql = "SELECT EXISTS (SELECT 1 FROM job_row WHERE job_id = $1 AND service = $2 AND state = 0)";
        if !tx.one::<bool>(sql, params![job.id, service.key()])? {
            continue;
        }
        match describe_outage(tx, &**service)? {
            Some(description) => outage = outage.or(Some(description)),
            None => working.push(service),
        }
    }
    if outage.is_some() {
        status.reason = outage;
        status.eta_seconds = None;
        status.is_stalled = working.is_empty();
        return Ok(());
    }
    for service in &working {
        let sql = "SELECT count(DISTINCT account_id) FROM chunk WHERE service = $1 AND account_id <> $2";
        let others: u64 = tx.one(sql, params![service.key(), job.account])?;
        if others > 0 {
            let name = service.name();
            let others = count(others, "other user");
            status.reason = Some(format!("{name} allows only so many requests, so this takes turns with {others}."));
            return Ok(());
        }
    }
    let standstill = tx.now() - moved_at;
    if let Some(service) = working.first()
        && standstill >= SERVICE_SILENCE
    {
        let silence = roughly((standstill / SECOND) as u64);
        status.reason = Some(format!("No answer has come from {} for {silence}. haul keeps trying.", service.name()));
        status.is_stalled = true;
    }
    Ok(())
}
