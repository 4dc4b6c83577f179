//! Uploading a list, watching its job, and mending its rows.

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use haul_core::address::redact;
use haul_core::text::{count, grouped, size};
use serde::Deserialize;

use super::{Frame, Posted, page};
use crate::store::jobs::JobKind;
use crate::store::library::{self, Shelved};
use crate::store::rows::{self, JobRow, RowState};
use crate::store::status::{JobState, JobStatus};
use crate::upload::LARGEST_UPLOAD;
use crate::web::Site;
use crate::web::actions::Action;
use crate::web::auth::Visitor;
use crate::web::form::Upload;
use crate::web::problem::{Problem, Result};

const LATEST: u64 = 12;
const ROWS_A_PAGE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct View {
    /// Asks for the form for files in place of that for books.
    files: Option<String>,
    /// Asks to be sent on to the library when the import has finished.
    follow: Option<String>,
    state: Option<RowState>,
    cursor: String,
}

#[derive(Template)]
#[template(path = "new.html")]
struct New<'a> {
    frame: Frame,
    is_import: bool,
    text: String,
    problem: Option<&'a Problem>,
}

#[derive(Template)]
#[template(path = "jobs.html")]
struct Jobs {
    frame: Frame,
    jobs: Vec<JobStatus>,
    next: Option<String>,
}

#[derive(Template)]
#[template(path = "job.html")]
struct Progress {
    frame: Frame,
    job: JobStatus,
    books: Vec<Shelved>,
    files: Vec<JobRow>,
}

#[derive(Template)]
#[template(path = "rows.html")]
struct Rows {
    frame: Frame,
    job: JobStatus,
    are_failed: bool,
    rows: Vec<JobRow>,
    cursor: String,
    next: Option<String>,
    /// The row whose correction was refused, what was typed, and why.
    refused: Option<(u64, String, String)>,
}

impl Rows {
    fn refusal(&self, row: &JobRow) -> Option<(&str, &str)> {
        self.refused.as_ref().filter(|refused| refused.0 == row.number).map(|(_, typed, why)| (&**typed, &**why))
    }
}

#[derive(Template)]
#[template(path = "delete.html")]
struct Delete {
    frame: Frame,
    job: JobStatus,
}

pub(super) async fn new(visitor: Visitor, Query(view): Query<View>) -> Result<Response> {
    let is_import = view.files.is_none();
    page(New { frame: Frame::of(&visitor, "new"), is_import, text: String::new(), problem: None }, None)
}

async fn start(site: Site, visitor: Visitor, kind: JobKind, upload: Result<Upload>) -> Result<Response> {
    site.run(move |site| {
        let mut text = String::new();
        let started = upload.and_then(|mut upload| {
            visitor.check_key(&upload.field("key").unwrap_or_default())?;
            text = upload.pasted();
            upload.into_job(site, visitor.account.id, kind)
        });
        match started {
            Ok(id) => Ok(Redirect::to(&format!("/jobs/{id}?follow")).into_response()),
            Err(problem) => {
                let problem = Some(&problem.if_users()?);
                page(
                    New { frame: Frame::of(&visitor, "new"), is_import: kind == JobKind::Import, text, problem },
                    problem,
                )
            }
        }
    })
    .await
}

pub(super) async fn start_import(
    State(site): State<Site>,
    visitor: Visitor,
    upload: Result<Upload>,
) -> Result<Response> {
    start(site, visitor, JobKind::Import, upload).await
}

pub(super) async fn start_download(
    State(site): State<Site>,
    visitor: Visitor,
    upload: Result<Upload>,
) -> Result<Response> {
    start(site, visitor, JobKind::Download, upload).await
}

pub(super) async fn list(State(site): State<Site>, visitor: Visitor, Query(view): Query<View>) -> Result<Response> {
    let frame = Frame::of(&visitor, "jobs");
    let (jobs, next) = site.run(move |site| site.jobs(visitor.account.id, &view.cursor)).await?;
    page(Jobs { frame, jobs, next }, None)
}

pub(super) async fn progress(
    State(site): State<Site>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(view): Query<View>,
) -> Result<Response> {
    site.run(move |site| {
        let (account, job) = (visitor.account.id, site.status(visitor.account.id, &id)?);
        if view.follow.is_some() && job.is_import() && job.state == JobState::Finished {
            return Ok(Redirect::to(&format!("/library?job={}", job.id)).into_response());
        }
        let (id, mut books) = (id.parse()?, Vec::<Shelved>::new());
        let mut files = site.app.database.read(|tx| {
            let latest = rows::latest_done(tx, id, LATEST)?;
            for isbn in latest.iter().filter_map(|row| row.isbn13.as_ref()?.parse().ok()) {
                books.extend(
                    library::get(tx, account, isbn)?
                        .filter(|_| books.iter().all(|book| book.isbn != isbn))
                        .into_iter()
                        .collect::<Vec<_>>(),
                );
            }
            Ok(latest)
        })?;
        files.retain(|row| row.name.is_some());
        page(Progress { frame: Frame::of(&visitor, "jobs"), job, books, files }, None)
    })
    .await
}

pub(super) async fn act(
    State(site): State<Site>,
    Path((id, action)): Path<(String, Action)>,
    Posted(visitor, _): Posted,
) -> Result<Redirect> {
    let job = site.run(move |site| site.act(visitor.account.id, &id, action)).await?;
    Ok(Redirect::to(&format!("/jobs/{}{}", job.id, if job.has_ended() { "" } else { "?follow" })))
}

pub(super) async fn ask_to_delete(
    State(site): State<Site>,
    visitor: Visitor,
    Path(id): Path<String>,
) -> Result<Response> {
    let frame = Frame::of(&visitor, "jobs");
    page(Delete { frame, job: site.run(move |site| site.status(visitor.account.id, &id)).await? }, None)
}

pub(super) async fn delete(
    State(site): State<Site>,
    Path(id): Path<String>,
    Posted(visitor, _): Posted,
) -> Result<Redirect> {
    site.run(move |site| site.delete(visitor.account.id, &id)).await.map(|()| Redirect::to("/jobs"))
}

fn rows_page(site: &Site, visitor: &Visitor, id: &str, view: View) -> Result<Rows> {
    let (account, state) = (visitor.account.id, view.state.unwrap_or(RowState::Failed));
    let (rows, next) = site.rows(&site.job(account, id)?, Some(state), &view.cursor, ROWS_A_PAGE)?;
    let (frame, job) = (Frame::of(visitor, "jobs"), site.status(account, id)?);
    Ok(Rows { frame, job, are_failed: state == RowState::Failed, rows, cursor: view.cursor, next, refused: None })
}

pub(super) async fn rows(
    State(site): State<Site>,
    visitor: Visitor,
    Path(id): Path<String>,
    Query(view): Query<View>,
) -> Result<Response> {
    page(site.run(move |site| rows_page(site, &visitor, &id, view)).await?, None)
}

/// Leads back to the other failed rows while there are any, and else to the job.
pub(super) async fn correct(
    State(site): State<Site>,
    Path((id, number)): Path<(String, u64)>,
    Query(view): Query<View>,
    Posted(visitor, fields): Posted,
) -> Result<Response> {
    site.run(move |site| match site.correct(visitor.account.id, &id, number, &fields.value) {
        Ok(job) if job.failed == 0 => Ok(Redirect::to(&format!("/jobs/{}?follow", job.id)).into_response()),
        Ok(job) => Ok(Redirect::to(&format!("/jobs/{}/rows?cursor={}", job.id, view.cursor.parse().unwrap_or(0_u64)))
            .into_response()),
        Err(problem) if problem.status == 422 => {
            let refused = Some((number, fields.value, problem.detail.clone()));
            page(Rows { refused, ..rows_page(site, &visitor, &id, view)? }, Some(&problem))
        }
        Err(problem) => Err(problem),
    })
    .await
}
