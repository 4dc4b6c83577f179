//! Searches for failed rows' books by title and author: those that wait, and what the others have found.

use haul_db::{Result, Tx, params};

use super::matches::{BookMatch, SearchWords};
use crate::store::JobId;
use crate::store::jobs::CANCELLED;
use crate::store::time::{MINUTE, SECOND};

/// The searches that one press of a button starts. Open Library asks not to be used in bulk. `docs/jobs.md` states it.
pub(crate) const MOST_AT_ONCE: u64 = 500;
/// A search that a server has taken falls due again after this long, in case that server has died. It is more than two
/// requests take to time out.
const LEASE: i64 = MINUTE + 10 * SECOND;
/// The user is waiting, so a failing service gets only this many tries, this far apart. Both are chosen, not measured.
const MAX_FAILURES: u64 = 4;
const RETRY_DELAY: i64 = 3 * SECOND;

/// A row's last search.
#[derive(Clone, Debug)]
pub(crate) struct RowSearch {
    pub(crate) words: SearchWords,
    pub(crate) state: SearchState,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum SearchState {
    Waiting,
    /// The best comes first. There may be none.
    Found(Vec<BookMatch>),
    /// The service could not be asked, for this reason.
    Failed(String),
}

/// A search that this process has taken up.
pub(crate) struct DueSearch {
    job: JobId,
    number: u64,
    pub(crate) words: SearchWords,
}

pub(super) fn get(tx: &mut Tx, job: JobId, number: u64) -> Result<Option<RowSearch>> {
    let sql = "SELECT title, author, matches, problem FROM row_search WHERE job_id = $1 AND number = $2";
    let found = tx.first::<(String, String, Option<String>, Option<String>)>(sql, params![job, number])?;
    let Some((title, author, matches, problem)) = found else { return Ok(None) };
    let state = match (matches, problem) {
        (Some(json), _) => SearchState::Found(serde_json::from_str(&json).unwrap_or_default()),
        (None, Some(problem)) => SearchState::Failed(problem),
        (None, None) => SearchState::Waiting,
    };
    Ok(Some(RowSearch { words: SearchWords { title, author }, state }))
}

/// The numbers of the next failed rows that have a title and still need a search, beginning with those after `after`.
/// A row on which the service has failed comes last, so that it cannot hold up the others.
pub(super) fn rows_to_search(tx: &mut Tx, job: JobId, after: u64) -> Result<Vec<u64>> {
    let sql = "SELECT job_row.number FROM job_row
               LEFT JOIN row_search ON row_search.job_id = job_row.job_id AND row_search.number = job_row.number
               WHERE job_row.job_id = $1 AND state = 2 AND job_row.title IS NOT NULL AND cause <> $2
               AND matches IS NULL AND due_at IS NULL
               ORDER BY coalesce(failures, 0), job_row.number <= $3, job_row.number LIMIT $4";
    tx.all(sql, params![job, CANCELLED, after, MOST_AT_ONCE])
}

pub(crate) fn count_waiting(tx: &mut Tx, job: JobId) -> Result<u64> {
    tx.one("SELECT count(*) FROM row_search WHERE job_id = $1 AND due_at IS NOT NULL", params![job])
}

/// Replaces the row's last search. `turn` is its place among the searches that start together.
pub(super) fn start(tx: &mut Tx, job: JobId, number: u64, words: &SearchWords, turn: u64) -> Result<()> {
    tx.execute("DELETE FROM row_search WHERE job_id = $1 AND number = $2", params![job, number])?;
    let sql = "INSERT INTO row_search (job_id, number, title, author, turn, due_at) VALUES ($1, $2, $3, $4, $5, $6)";
    tx.execute(sql, params![job, number, &*words.title, &*words.author, turn, tx.now()]).map(drop)
}

/// Drops the row's search if it is still waiting.
pub(super) fn cancel(tx: &mut Tx, job: JobId, number: u64) -> Result<()> {
    let sql = "DELETE FROM row_search WHERE job_id = $1 AND number = $2 AND due_at IS NOT NULL";
    tx.execute(sql, params![job, number]).map(drop)
}

pub(crate) fn is_any_due(tx: &mut Tx) -> Result<bool> {
    tx.one("SELECT EXISTS (SELECT 1 FROM row_search WHERE due_at <= $1)", params![tx.now()])
}

pub(crate) fn take_due(tx: &mut Tx) -> Result<Option<DueSearch>> {
    let sql = "SELECT job_id, number, title, author FROM row_search WHERE due_at <= $1 ORDER BY turn, due_at LIMIT 1";
    let Some((job, number, title, author)) = tx.first(sql, params![tx.now()])? else { return Ok(None) };
    let search = DueSearch { job, number, words: SearchWords { title, author } };
    search.update(tx, "due_at = $5", (tx.now() + LEASE).into())?;
    Ok(Some(search))
}

impl DueSearch {
    /// Does nothing if the user has since searched for other words. `value` is the `$5` of `assignments`.
    fn update(&self, tx: &mut Tx, assignments: &str, value: haul_db::Value) -> Result<()> {
        let sql = format!(
            "UPDATE row_search SET {assignments} WHERE job_id = $1 AND number = $2 AND title = $3 AND author = $4"
        );
        tx.execute(&sql, params![self.job, self.number, &*self.words.title, &*self.words.author, value]).map(drop)
    }

    pub(crate) fn record_matches(&self, tx: &mut Tx, matches: &[BookMatch]) -> Result<()> {
        let json = serde_json::to_string(matches).unwrap_or_default();
        self.update(tx, "due_at = NULL, problem = NULL, matches = $5", json.as_str().into())
    }

    /// Puts off all the job's searches, since the others would fail too, or ends them once this one has had its tries.
    pub(crate) fn record_failure(&self, tx: &mut Tx, problem: &str) -> Result<()> {
        let sql = "UPDATE row_search SET failures = failures + 1 WHERE job_id = $1 AND number = $2 RETURNING failures";
        let failures: Option<u64> = tx.first(sql, params![self.job, self.number])?;
        let is_waiting = "job_id = $1 AND due_at IS NOT NULL";
        if failures.is_some_and(|failures| failures >= MAX_FAILURES) {
            let sql = format!("UPDATE row_search SET due_at = NULL, problem = $2 WHERE {is_waiting}");
            return tx.execute(&sql, params![self.job, problem]).map(drop);
        }
        let sql = format!("UPDATE row_search SET due_at = $2 WHERE {is_waiting}");
        tx.execute(&sql, params![self.job, tx.now() + RETRY_DELAY]).map(drop)
    }
}
