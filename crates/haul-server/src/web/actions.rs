//! What a user can do with their jobs, the same through the API and through the pages.

use axum::http::StatusCode;
use haul_books::Isbn;
use haul_core::address::Address;
use haul_core::text::excerpt;
use serde::Deserialize;
use utoipa::ToSchema;

use super::Site;
use super::problem::{Problem, Result};
use crate::Error;
use crate::store::jobs::{self, JobKind, StoredJob};
use crate::store::rows::{self, JobRow, RowState};
use crate::store::status::{self, JobStatus};

const JOBS_A_PAGE: usize = 30;

/// Something to do to a job. Each is safe to repeat.
#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    Pause,
    Resume,
    Cancel,
    Retry,
}

/// A page of a list, from a query for one more than a page. The cursor of the next is that of the page's last entry.
pub(super) fn paged<T>(mut entries: Vec<T>, size: usize, cursor: impl Fn(&T) -> String) -> (Vec<T>, Option<String>) {
    let has_more = entries.len() > size;
    entries.truncate(size);
    let next = entries.last().filter(|_| has_more).map(cursor);
    (entries, next)
}

pub(super) fn bad_cursor<E>(_: E) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, "The cursor is not one that this server gave out.")
}

impl Site {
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
                .map(|job| status::of(tx, &self.app.services, &job))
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
            let found = jobs::of_account(tx, account, after, JOBS_A_PAGE as u64 + 1)?;
            let (found, next) = paged(found, JOBS_A_PAGE, |job| format!("{}-{}", job.created_at, job.id));
            Ok((found.iter().map(|job| status::of(tx, &self.app.services, job)).collect::<haul_db::Result<_>>()?, next))
        })?)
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
        Ok(paged(found, size, |row| row.number.to_string()))
    }

    pub(super) fn act(&self, account: i64, id: &str, action: Action) -> Result<JobStatus> {
        let (job, services) = (self.job(account, id)?, &self.app.services);
        self.app.change(|tx| match action {
            Action::Pause => jobs::pause(tx, job.id),
            Action::Resume => jobs::resume(tx, services, &job),
            Action::Cancel => jobs::cancel(tx, job.id, "The job was cancelled."),
            Action::Retry => jobs::retry(tx, services, &job, (0, u64::MAX)),
        })?;
        self.status(account, id)
    }

    pub(super) fn delete(&self, account: i64, id: &str) -> Result<()> {
        let job = self.job(account, id)?;
        Ok(self.app.change(|tx| jobs::delete(tx, job.id))?)
    }

    /// Gives a failed row an ISBN or URL, which may be the one that it had, and tries it again.
    pub(super) fn correct(&self, account: i64, id: &str, number: u64, value: &str) -> Result<JobStatus> {
        let (job, value) = (self.job(account, id)?, value.trim());
        let (isbn, address) = (value.parse::<Isbn>(), Address::parse(value));
        match (job.kind, &isbn, &address) {
            (JobKind::Import, Err(_), _) if value.is_empty() => Err(Error::Refused("Enter an ISBN.".into())),
            (JobKind::Import, Err(why), _) => Err(Error::Refused(format!("{} {why}.", excerpt(value)))),
            (JobKind::Download, _, Err(why)) => Err(Error::Refused(why.to_string())),
            _ => Ok(()),
        }?;
        self.app.change(|tx| {
            let row = match rows::get(tx, job.id, number)? {
                Some(row) if row.state == RowState::Failed => row,
                Some(_) => {
                    return Ok(Err(Problem::new(StatusCode::CONFLICT, "Only a row that has failed can be corrected.")));
                }
                None => return Ok(Err(Error::Missing("row").into())),
            };
            match (job.kind, isbn, &address) {
                (JobKind::Import, Ok(isbn), _) => rows::correct_isbn(tx, job.id, number, isbn)?,
                (JobKind::Download, _, Ok(address)) if row.name.is_none() || row.value != value => {
                    rows::correct_url(tx, job.id, &row, address)?
                }
                _ => {}
            }
            jobs::retry(tx, &self.app.services, &job, (number, number)).map(Ok)
        })??;
        self.status(account, id)
    }
}
