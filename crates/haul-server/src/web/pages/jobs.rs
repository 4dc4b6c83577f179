//! Watching a job, and correcting its rows.

use std::collections::HashSet;

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};
use haul_core::text::{count, grouped, size};
use serde::Deserialize;

use super::confirm::Confirmation;
use super::form::CheckedForm;
use super::layout::{PageFrame, page};
use super::query::PageQuery;
use super::quotes::with_quotation_marks;
use crate::store::file_warnings;
use crate::store::library::{self, LibraryBook};
use crate::store::rows::{self, JobRow};
use crate::store::status::{JobState, JobStatus};
use crate::web::actions::JobAction;
use crate::web::auth::Visitor;
use crate::web::events;
use crate::web::forms::Notice;
use crate::web::problem::Result;
use crate::web::site::WebApp;

/// The finished rows that a job's page has space for.
const LATEST_ROWS: u64 = 12;
/// The files under way that it has space for.
const PARTIAL_FILES_SHOWN: usize = 8;
/// Chosen, not measured.
const WARNINGS_PER_PAGE: u64 = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct JobsQuery {
    /// Asks to be sent on to the library when the import has finished.
    follow: Option<String>,
    cursor: String,
}

#[derive(Template)]
#[template(path = "jobs.html")]
struct JobsPage {
    frame: PageFrame,
    jobs: Vec<JobStatus>,
    next: Option<String>,
}

#[derive(Template)]
#[template(path = "job.html")]
struct JobPage {
    frame: PageFrame,
    job: JobStatus,
    books: Vec<LibraryBook>,
    files: Vec<JobRow>,
}

pub(super) async fn list(
    State(site): State<WebApp>,
    visitor: Visitor,
    PageQuery(query): PageQuery<JobsQuery>,
) -> Result<Response> {
    let frame = PageFrame::of(&visitor, "jobs");
    let (jobs, next) = site.run(move |site| site.jobs(visitor.account.id, &query.cursor)).await?;
    page(JobsPage { frame, jobs, next })
}

pub(super) async fn follow_all(State(site): State<WebApp>, visitor: Visitor) -> Result<Response> {
    let account = visitor.account.id;
    events::follow(site, move |site| site.jobs_overview(account)).await
}

pub(super) async fn progress(
    State(site): State<WebApp>,
    visitor: Visitor,
    Path(id): Path<String>,
    PageQuery(query): PageQuery<JobsQuery>,
) -> Result<Response> {
    site.run(move |site| {
        let account = visitor.account.id;
        let job = site.status(account, &id)?;
        if query.follow.is_some() && job.is_import() && job.state == JobState::Finished && job.done > 0 {
            return Ok(Redirect::to(&format!("/library?job={}", job.id)).into_response());
        }
        let id = id.parse()?;
        let mut books = Vec::<LibraryBook>::new();
        let mut files = site.app.database.read(|tx| {
            let latest = rows::latest_done(tx, id, LATEST_ROWS)?;
            for isbn in latest.iter().filter_map(|row| row.isbn13.as_ref()?.parse().ok()) {
                if books.iter().all(|book| book.isbn != isbn) {
                    books.extend(library::get(tx, account, isbn)?);
                }
            }
            Ok(latest)
        })?;
        // Rows that repeat each other have one file.
        let mut names = HashSet::new();
        files.retain(|row| row.name.clone().is_some_and(|name| names.insert(name)));
        page(JobPage { frame: PageFrame::of(&visitor, "jobs"), job, books, files })
    })
    .await
}

pub(super) async fn act(
    State(site): State<WebApp>,
    Path((id, action)): Path<(String, JobAction)>,
    CheckedForm(visitor, _): CheckedForm,
) -> Result<Redirect> {
    let job = site.run(move |site| site.act(visitor.account.id, &id, action)).await?;
    Ok(Redirect::to(&format!("/jobs/{}{}", job.id, if job.has_ended() { "" } else { "?follow" })))
}

pub(super) async fn ask_to_cancel(
    State(site): State<WebApp>,
    visitor: Visitor,
    Path(id): Path<String>,
) -> Result<Response> {
    let frame = PageFrame::of(&visitor, "jobs");
    let job = site.run(move |site| site.status(visitor.account.id, &id)).await?;
    let back = format!("/jobs/{}", job.id);
    if job.has_ended() {
        return Ok(
            (Notice::new("The job has ended, so there is nothing to cancel."), Redirect::to(&back)).into_response()
        );
    }
    let kept = if job.is_import() {
        "The books that it has found stay in your library."
    } else {
        "The files that it has saved stay, and the unfinished ones are dropped."
    };
    let left = count(job.waiting, "row");
    let consequence = format!("“{}” has {left} to go. {kept} You can try the rest again later.", job.title());
    let action = format!("{back}/cancel");
    Confirmation { question: "Cancel this job?".into(), consequence, button: "Cancel the job", action, back }
        .show(frame)
}

pub(super) async fn cancel(site: State<WebApp>, Path(id): Path<String>, form: CheckedForm) -> Result<Redirect> {
    act(site, Path((id, JobAction::Cancel)), form).await
}

pub(super) async fn ask_to_delete(
    State(site): State<WebApp>,
    visitor: Visitor,
    Path(id): Path<String>,
) -> Result<Response> {
    let frame = PageFrame::of(&visitor, "jobs");
    let job = site.run(move |site| site.status(visitor.account.id, &id)).await?;
    let rest = if job.is_import() {
        "The books that it found stay in your library.".into()
    } else {
        format!("So will its files ({}).", size(job.received_bytes))
    };
    let consequence = format!("“{}” and its report will be gone. {rest}", job.title());
    let back = format!("/jobs/{}", job.id);
    let action = format!("{back}/delete");
    Confirmation { question: "Delete this job?".into(), consequence, button: "Delete", action, back }.show(frame)
}

pub(super) async fn delete(
    State(site): State<WebApp>,
    Path(id): Path<String>,
    CheckedForm(visitor, _): CheckedForm,
) -> Result<(Notice, Redirect)> {
    site.run(move |site| site.delete(visitor.account.id, &id)).await?;
    Ok((Notice::new("The job is deleted."), Redirect::to("/jobs")))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WarningsQuery {
    /// The number of warnings on the pages before.
    skip: u64,
}

#[derive(Template)]
#[template(path = "warnings.html")]
struct WarningsPage {
    frame: PageFrame,
    job: JobStatus,
    warnings: Vec<String>,
    /// The `skip` of the next page.
    next: Option<u64>,
}

pub(super) async fn warnings(
    State(site): State<WebApp>,
    visitor: Visitor,
    Path(id): Path<String>,
    PageQuery(WarningsQuery { skip }): PageQuery<WarningsQuery>,
) -> Result<Response> {
    site.run(move |site| {
        let job = site.status(visitor.account.id, &id)?;
        let id = id.parse()?;
        let warnings = site.app.database.read(|tx| file_warnings::page(tx, id, skip, WARNINGS_PER_PAGE))?;
        let next = Some(skip.saturating_add(WARNINGS_PER_PAGE)).filter(|&next| next < job.file_warning_count);
        page(WarningsPage { frame: PageFrame::of(&visitor, "jobs"), job, warnings, next })
    })
    .await
}
