//! What the workers of a download say about it while they run: its speed, its unfinished files, and what holds it up.

use std::cmp::Reverse;

use haul_db::{Result, Tx, params};
use serde::Serialize;
use utoipa::ToSchema;

use super::chunks::LeasedChunk;
use super::job_id::JobId;
use super::time::SECOND;

/// A worker reports twice a second, so a report older than this is from one that has moved on.
const REPORT_LIFETIME: i64 = 3 * SECOND;

/// A file that has begun to arrive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub(crate) struct PartialFile {
    pub(crate) name: String,
    /// The bytes that are there.
    pub(crate) received: u64,
    /// Its size, if its server has told it.
    pub(crate) length: Option<u64>,
}

/// What a worker says about its chunk.
#[derive(Default)]
pub(crate) struct ChunkReport {
    /// What holds it up, as a sentence.
    pub(crate) reason: Option<String>,
    pub(crate) bytes_per_second: u64,
    /// The biggest of the files that are arriving.
    pub(crate) files: Vec<PartialFile>,
}

/// The reports of all of a job's chunks.
#[derive(Default)]
pub(crate) struct JobActivity {
    pub(crate) reason: Option<String>,
    /// None if no worker has reported lately.
    pub(crate) bytes_per_second: Option<u64>,
    /// Biggest first.
    pub(crate) files: Vec<PartialFile>,
    /// The rows that wait for those files. Repeated rows share a file.
    pub(crate) rows_under_way: u64,
}

pub(crate) fn report(tx: &mut Tx, chunk: &LeasedChunk, report: &ChunkReport) -> Result<()> {
    // A deleted job's chunks stay until their workers have left.
    let has_job: bool = tx.one("SELECT EXISTS (SELECT 1 FROM job WHERE id = $1)", params![chunk.job])?;
    if !has_job || !chunk.is_current(tx)? {
        return Ok(());
    }
    let sql = "UPDATE chunk SET reason = $2, bytes_per_second = $3, reported_at = $4 WHERE id = $1";
    tx.execute(sql, params![chunk.id, report.reason.as_deref(), report.bytes_per_second, tx.now()])?;
    for file in &report.files {
        tx.execute(
            "INSERT INTO partial_file VALUES ($1, $2, $3, $4)
             ON CONFLICT (job_id, name) DO UPDATE SET received = $3, length = $4",
            params![chunk.job, &*file.name, file.received, file.length],
        )?;
    }
    forget_ended_files(tx, chunk.job)
}

/// Forgets the files for which no row waits any more.
pub(super) fn forget_ended_files(tx: &mut Tx, job: JobId) -> Result<()> {
    let sql = "DELETE FROM partial_file WHERE job_id = $1 AND NOT EXISTS (
                   SELECT 1 FROM job_row WHERE job_row.name = partial_file.name AND job_id = $1 AND state + 0 = 0
               )";
    tx.execute(sql, params![job]).map(drop)
}

/// Forgets the files of a chunk that has stopped, if they are to start again from their first bytes.
pub(crate) fn forget_files_of(tx: &mut Tx, chunk: &LeasedChunk) -> Result<()> {
    let sql = "DELETE FROM partial_file WHERE job_id = $1
               AND name IN (SELECT name FROM job_row WHERE job_id = $1 AND number BETWEEN $2 AND $3)";
    tx.execute(sql, params![chunk.job, chunk.first_row, chunk.last_row]).map(drop)
}

pub(super) fn of(tx: &mut Tx, job: JobId) -> Result<JobActivity> {
    let mut activity = JobActivity::default();
    let sql = "SELECT reason, bytes_per_second FROM chunk WHERE job_id = $1 AND reported_at > $2 ORDER BY id";
    for (reason, speed) in tx.all::<(Option<String>, u64)>(sql, params![job, tx.now() - REPORT_LIFETIME])? {
        activity.reason = activity.reason.or(reason);
        *activity.bytes_per_second.get_or_insert(0) += speed;
    }
    let sql = "SELECT name, received, length, (
                   SELECT count(*) FROM job_row WHERE job_row.name = partial_file.name AND job_id = $1 AND state + 0 = 0
               ) FROM partial_file WHERE job_id = $1 ORDER BY name";
    for (name, received, length, waiting_rows) in tx.all::<(String, u64, Option<u64>, u64)>(sql, params![job])? {
        if waiting_rows > 0 {
            activity.files.push(PartialFile { name, received, length });
            activity.rows_under_way += waiting_rows;
        }
    }
    // Files of unknown length keep their order while they grow.
    activity.files.sort_by_key(|file| Reverse(file.length));
    Ok(activity)
}

impl JobActivity {
    /// The bytes of the unfinished files that are there.
    pub(super) fn received(&self) -> u64 {
        self.files.iter().map(|file| file.received).fold(0, u64::saturating_add)
    }

    fn known_lengths(&self) -> impl Iterator<Item = u64> {
        self.files.iter().filter_map(|file| file.length)
    }

    /// The size of the files that `waiting` rows wait for, if all have begun and have told it.
    pub(super) fn whole_length(&self, waiting: u64) -> Option<u64> {
        let is_known = self.rows_under_way == waiting && self.known_lengths().count() == self.files.len();
        if is_known { Some(self.known_lengths().fold(0, u64::saturating_add)) } else { None }
    }

    /// The seconds that `waiting` rows will take. `by_rows` is the estimate from the rate at which rows end.
    pub(super) fn eta_seconds(&self, waiting: u64, by_rows: Option<u64>) -> Option<u64> {
        let Some(speed) = self.bytes_per_second.filter(|&speed| speed > 0) else { return by_rows };
        let missing = self.files.iter().filter_map(|file| Some(file.length?.saturating_sub(file.received)));
        let missing = missing.fold(0, u64::saturating_add);
        if self.whole_length(waiting).is_some() {
            return Some(missing.div_ceil(speed));
        }
        if let Some(by_rows) = by_rows {
            return Some(by_rows.max(missing.div_ceil(speed)));
        }
        // No row has ended lately, so the files that have not begun are taken to be like those that have.
        if self.files.is_empty() || self.known_lengths().count() < self.files.len() {
            return None;
        }
        let mean_length = self.known_lengths().fold(0, u64::saturating_add) / self.files.len() as u64;
        let unbegun = waiting.saturating_sub(self.rows_under_way).saturating_mul(mean_length);
        Some(missing.saturating_add(unbegun).div_ceil(speed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_file(length: Option<u64>) -> JobActivity {
        let files = vec![PartialFile { name: "file".into(), received: 400, length }];
        JobActivity { reason: None, bytes_per_second: Some(100), files, rows_under_way: 1 }
    }

    #[test]
    fn the_time_left_comes_from_bytes_where_they_are_known_and_else_from_rows() {
        let known = one_file(Some(1000));
        assert_eq!(known.eta_seconds(1, Some(99)), Some(6));
        assert_eq!(known.eta_seconds(3, None), Some(26));
        assert_eq!([known.eta_seconds(3, Some(2)), known.eta_seconds(3, Some(50))], [Some(6), Some(50)]);
        assert_eq!(one_file(None).eta_seconds(1, None), None);
    }
}
