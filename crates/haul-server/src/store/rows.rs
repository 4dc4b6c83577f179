//! A job's rows, one by one: listing and correcting them.

use haul_books::Isbn;
use haul_core::address::Address;
use haul_core::name::SafeName;
use haul_datasets::StoredItem;
use haul_db::{FromValue, Result, Tx, Value, params};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::chunks::LeasedChunk;
use super::job_id::JobId;

/// Where a row stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RowState {
    Waiting = 0,
    Done = 1,
    Failed = 2,
}

impl RowState {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Done => "done",
            Self::Failed => "failed",
        }
    }
}

impl From<RowState> for Value {
    fn from(state: RowState) -> Self {
        (state as i64).into()
    }
}

impl FromValue for RowState {
    fn from_value(value: Value) -> Option<Self> {
        let stored = i64::from_value(value)?;
        [Self::Waiting, Self::Done, Self::Failed].into_iter().find(|&state| state as i64 == stored)
    }
}

/// A row of an upload.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Row)]
pub(crate) struct JobRow {
    /// Its place among the job's rows, from 1.
    pub(crate) number: u64,
    /// Its line in the uploaded file.
    pub(crate) line: u64,
    pub(crate) state: RowState,
    /// Its ISBN or URL, as it was given.
    pub(crate) value: String,
    /// Why it failed.
    pub(crate) cause: Option<String>,
    pub(crate) isbn13: Option<String>,
    /// The title that the list gave it.
    pub(crate) title: Option<String>,
    /// The name of its file.
    pub(crate) name: Option<String>,
    /// The size of its file.
    pub(crate) bytes: Option<u64>,
    #[serde(skip)]
    pub(crate) entry: Option<StoredItem>,
}

fn select(tx: &mut Tx, condition: &str, values: &[Value]) -> Result<Vec<JobRow>> {
    let sql = format!(
        "SELECT number, line, state, written, cause, isbn, title, name, bytes, entry FROM job_row WHERE {condition}"
    );
    type Cells = (
        u64,
        u64,
        RowState,
        String,
        Option<String>,
        Option<u64>,
        Option<String>,
        Option<String>,
        Option<u64>,
        Option<String>,
    );
    let row = |(number, line, state, value, cause, isbn, title, name, bytes, entry): Cells| {
        let isbn13 = isbn.map(|isbn| isbn.to_string());
        let entry = entry.and_then(|entry| serde_json::from_str(&entry).ok());
        JobRow { number, line, state, value, cause, isbn13, title, name, bytes, entry }
    };
    Ok(tx.all(&sql, values)?.into_iter().map(row).collect())
}

pub(crate) fn get(tx: &mut Tx, job: JobId, number: u64) -> Result<Option<JobRow>> {
    Ok(select(tx, "job_id = $1 AND number = $2", params![job, number])?.pop())
}

/// The rows after the number `after`, of one state or of all.
pub(crate) fn page(tx: &mut Tx, job: JobId, state: Option<RowState>, after: u64, limit: u64) -> Result<Vec<JobRow>> {
    let condition = "job_id = $1 AND number > $2 AND ($3 IS NULL OR state = $3) ORDER BY number LIMIT $4";
    select(tx, condition, params![job, after, state.map(|state| state as i64), limit])
}

pub(crate) fn latest_done(tx: &mut Tx, job: JobId, limit: u64) -> Result<Vec<JobRow>> {
    select(tx, "job_id = $1 AND state = 1 ORDER BY settled_at DESC LIMIT $2", params![job, limit])
}

/// `state + 0` keeps the database from reading all of a job's rows by the index of states.
pub(crate) fn waiting_in(tx: &mut Tx, chunk: &LeasedChunk) -> Result<Vec<JobRow>> {
    let condition = "job_id = $1 AND number BETWEEN $2 AND $3 AND chunk_id = $4 AND state + 0 = 0 ORDER BY number";
    select(tx, condition, params![chunk.job, chunk.first_row, chunk.last_row, chunk.id])
}

/// Gives a failed row another ISBN. It stays failed until it is retried.
pub(crate) fn correct_isbn(tx: &mut Tx, job: JobId, number: u64, isbn: Isbn) -> Result<()> {
    let sql = "UPDATE job_row SET isbn = $3, written = $4 WHERE job_id = $1 AND number = $2";
    tx.execute(sql, params![job, number, isbn.number(), &*isbn.to_string()]).map(drop)
}

/// Gives a failed row another URL, and a name that no other row has. It stays failed until it is retried.
pub(crate) fn correct_url(tx: &mut Tx, job: JobId, row: &JobRow, address: &Address) -> Result<()> {
    let mut entry = row.entry.clone().unwrap_or_default();
    // A name that came from the old URL goes with it.
    let is_derived = |name: &SafeName| Address::parse(&entry.url).is_ok_and(|old| SafeName::from_url(&old) == *name);
    let first = SafeName::from_list(&entry.name)
        .ok()
        .filter(|name| !is_derived(name))
        .unwrap_or_else(|| SafeName::from_url(address));
    let [second, mut name] = first.alternatives(&format!("{} {}", address.identity(), row.number));
    for candidate in [second, first] {
        let sql = "SELECT EXISTS (SELECT 1 FROM job_row
                   WHERE job_id = $1 AND number <> $2 AND substr(lower(name) || '/', 1, length($3) + 1) = lower($3) || '/')";
        if !tx.one::<bool>(sql, params![job, row.number, candidate.as_str()])? {
            name = candidate;
        }
    }
    entry.name = name.to_string();
    entry.url = address.as_sent();
    entry.result = None;
    let json = serde_json::to_string(&entry).unwrap_or_default();
    let sql = "UPDATE job_row SET written = $3, name = $4, entry = $5 WHERE job_id = $1 AND number = $2";
    tx.execute(sql, params![job, row.number, &*entry.url, name.as_str(), &*json]).map(drop)
}
