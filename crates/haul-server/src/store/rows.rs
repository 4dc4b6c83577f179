//! A job's rows, one by one: their states, and listing them.

use haul_books::Reading;
use haul_datasets::StoredItem;
use haul_db::{FromValue, Result, Tx, Value, params};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::chunks::LeasedChunk;
use super::job_id::JobId;
use super::reading;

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
    /// What its file must hash to. One that is malformed is as the list gave it.
    pub(crate) checksum: Option<String>,
    #[serde(skip)]
    pub(crate) entry: Option<StoredItem>,
    #[serde(skip)]
    pub(crate) reading: Reading,
    /// How often it has been tried again.
    #[serde(skip)]
    pub(crate) retries: u64,
}

/// The list readers keep text that is no checksum among an item's columns. This is its position there.
pub(super) fn malformed_checksum_column(entry: &StoredItem) -> Option<usize> {
    entry.columns.iter().position(|(heading, _)| heading == "checksum").filter(|_| entry.checksum.is_none())
}

fn checksum_of(entry: &StoredItem) -> Option<String> {
    match malformed_checksum_column(entry) {
        Some(position) => Some(entry.columns[position].1.clone()),
        None => entry.checksum.clone(),
    }
}

pub(super) fn select(tx: &mut Tx, condition: &str, values: &[Value]) -> Result<Vec<JobRow>> {
    let sql = format!(
        "SELECT number, line, state, written, cause, isbn, title, name, bytes, entry, reading, shelf, rating, retries
         FROM job_row WHERE {condition}"
    );
    let mut rows = Vec::new();
    for cells in tx.all(&sql, values)? {
        let (number, line, state, value, cause, isbn, title, name, bytes, entry, reading, shelf, rating, retries) =
            cells;
        let isbn13 = Option::<u64>::map(isbn, |isbn| isbn.to_string());
        let entry = Option::<String>::and_then(entry, |json| serde_json::from_str(&json).ok());
        let checksum = entry.as_ref().and_then(checksum_of);
        let reading = reading::from_columns(reading, shelf, rating);
        rows.push(JobRow {
            number,
            line,
            state,
            value,
            cause,
            isbn13,
            title,
            name,
            bytes,
            checksum,
            entry,
            reading,
            retries,
        });
    }
    Ok(rows)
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
