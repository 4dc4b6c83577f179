//! The engine's warnings about files that a download has saved, such as a web page that came in place of one.

use haul_db::{Result, Tx, params};

use super::job_id::JobId;

/// A warning is its own key, and PostgreSQL's keys hold about 2,700 bytes.
const MAX_WARNING_CHARS: usize = 600;

/// Adding a warning again changes nothing. The job must exist.
pub(crate) fn add(tx: &mut Tx, job: JobId, warning: &str) -> Result<()> {
    let warning = String::from_iter(warning.chars().take(MAX_WARNING_CHARS));
    tx.execute("INSERT INTO file_warning VALUES ($1, $2) ON CONFLICT DO NOTHING", params![job, &*warning]).map(drop)
}

pub(super) fn count(tx: &mut Tx, job: JobId) -> Result<u64> {
    tx.one("SELECT count(*) FROM file_warning WHERE job_id = $1", params![job])
}

/// Each warning begins with its file's name, so they are in the order of those.
pub(crate) fn page(tx: &mut Tx, job: JobId, skipped: u64, limit: u64) -> Result<Vec<String>> {
    let sql = "SELECT warning FROM file_warning WHERE job_id = $1 ORDER BY warning LIMIT $2 OFFSET $3";
    tx.all(sql, params![job, limit, skipped])
}
