//! What the API and the pages share: finding what a request names, and what a user can do with their jobs.

use axum::http::StatusCode;
use haul_books::Isbn;
use serde::Deserialize;
use tracing::debug;
use utoipa::ToSchema;

use super::problem::{ProblemDetails, Result};
use super::site::WebApp;
use crate::error::Error;
use crate::store::jobs::{self, StoredJob};
use crate::store::mending::corrections::{Correction, Corrector};
use crate::store::mending::drafts;
use crate::store::rows::{self, JobRow, RowState};
use crate::store::status::{self, JobStatus, JobsOverview};

/// Each job on a page has its rows counted. Chosen, not measured.
const JOBS_PER_PAGE: usize = 30;

/// Something to do to a job. Each is safe to repeat.
#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = Action)]
pub(super) enum JobAction {
    Pause,
    Resume,
    Cancel,
    Retry,
}

/// A page of a list, from a query for one more than a page. The cursor of the next is that of the page's last entry.
pub(super) fn into_page<T>(
    mut entries: Vec<T>,
    size: usize,
    cursor: impl Fn(&T) -> String,
) -> (Vec<T>, Option<String>) {
    let has_more = entries.len() > size;
    entries.truncate(size);
    let next = if has_more { entries.last().map(cursor) } else { None };
    (entries, next)
}

pub(super) fn bad_cursor<E>(_: E) -> ProblemDetails {
    ProblemDetails::new(StatusCode::BAD_REQUEST, "The cursor is not one that this server gave out.")
}

/// A path with no ISBN in its place names a book that is missing.
pub(super) fn isbn_in_path(text: &str) -> Result<Isbn> {
    Ok(text.parse().map_err(|_| Error::Missing("book"))?)
}

impl WebApp {
    /// Someone else's job is as missing as one that never was.
    pub(super) fn job(&self, account: i64, id: &str) -> Result<StoredJob> {
        let id = id.parse()?;
        Ok(self
            .app
            .database
            .read(|tx| jobs::get(tx, id))?
            .filter(|job| job.account == account)
            .ok_or(Error::Missing("job"))?)
    }

    pub(super) fn status(&self, account: i64, id: &str) -> Result<JobStatus> {
        let id = id.parse()?;
        let status = self.app.database.read(|tx| {
            jobs::get(tx, id)?
                .filter(|job| job.account == account)
                .map(|job| status::of(tx, self.app.services(), &job))
                .transpose()
        })?;
        Ok(status.ok_or(Error::Missing("job"))?)
    }

    /// An account's jobs, newest first, and the cursor of the next page.
    pub(super) fn jobs(&self, account: i64, cursor: &str) -> Result<(Vec<JobStatus>, Option<String>)> {
        let after = match cursor.split_once('-') {
            Some((time, id)) => Some((time.parse().map_err(bad_cursor)?, id.parse().map_err(bad_cursor)?)),
            None if cursor.is_empty() => None,
            None => return Err(bad_cursor(())),
        };
        Ok(self.app.database.read(|tx| {
            let found = jobs::of_account(tx, account, after, JOBS_PER_PAGE as u64 + 1)?;
            let (found, next) = into_page(found, JOBS_PER_PAGE, |job| format!("{}-{}", job.created_at, job.id));
            Ok((
                found.iter().map(|job| status::of(tx, self.app.services(), job)).collect::<haul_db::Result<_>>()?,
                next,
            ))
        })?)
    }

    pub(super) fn jobs_overview(&self, account: i64) -> Result<JobsOverview> {
        Ok(self.app.database.read(|tx| status::overview(tx, self.app.services(), account, JOBS_PER_PAGE as u64))?)
    }

    pub(super) fn rows(
        &self,
        job: &StoredJob,
        state: Option<RowState>,
        cursor: &str,
        size: usize,
    ) -> Result<(Vec<JobRow>, Option<String>)> {
        let after = if cursor.is_empty() { 0 } else { cursor.parse().map_err(bad_cursor)? };
        let found = self.app.database.read(|tx| rows::page(tx, job.id, state, after, size as u64 + 1))?;
        Ok(into_page(found, size, |row| row.number.to_string()))
    }

    pub(super) fn act(&self, account: i64, id: &str, action: JobAction) -> Result<JobStatus> {
        let job = self.job(account, id)?;
        let services = self.app.services();
        debug!(job = %job.id, ?action, "a user acts on a job");
        self.app.change(|tx| match action {
            JobAction::Pause => jobs::pause(tx, job.id),
            JobAction::Resume => jobs::resume(tx, services, &job),
            JobAction::Cancel => jobs::cancel(tx, job.id),
            JobAction::Retry => jobs::retry(tx, services, job.id, 0..=u64::MAX),
        })?;
        self.status(account, id)
    }

    pub(super) fn delete(&self, account: i64, id: &str) -> Result<()> {
        let job = self.job(account, id)?;
        Ok(self.app.change(|tx| jobs::delete(tx, job.id))?)
    }

    /// Corrects a failed row, if only to what it had, and tries it again.
    pub(super) fn correct(&self, account: i64, id: &str, number: u64, correction: &Correction) -> Result<JobStatus> {
        let job = self.job(account, id)?;
        if *correction == Correction::default() {
            return Err(Error::Refused("Give a `value`, a `name` or a `checksum`.".into()).into());
        }
        self.app.change(|tx| {
            let row = match rows::get(tx, job.id, number)? {
                Some(row) if row.state == RowState::Failed => row,
                Some(_) => {
                    return Ok(Err(ProblemDetails::new(
                        StatusCode::CONFLICT,
                        "Only a row that has failed can be corrected.",
                    )));
                }
                None => return Ok(Err(Error::Missing("row").into())),
            };
            if let Err(refusals) = Corrector::new(&job).correct(tx, &row, correction)? {
                return Ok(Err(Error::Refused(Vec::from_iter(refusals.into_values()).join("; ")).into()));
            }
            drafts::remove(tx, job.id, number)?;
            jobs::retry(tx, self.app.services(), job.id, number..=number).map(Ok)
        })??;
        self.status(account, id)
    }
}
