//! Starting jobs, following them, and steering them.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Binary, Paging};
use crate::JobStatus;
use crate::store::jobs::JobKind;
use crate::web::Site;
use crate::web::actions::Action;
use crate::web::auth::Caller;
use crate::web::form::Upload;
use crate::web::problem::Result;

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// A list, as a file or as text.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes")]
struct List {
    file: Option<Binary>,
    text: Option<String>,
    /// The file's encoding, if it is not UTF-8 and has no byte-order mark.
    encoding: Option<String>,
    /// For a download, the heading or number of the column of URLs.
    url_column: Option<String>,
    /// For a download, the heading or number of the column of names.
    name_column: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Jobs {
    jobs: Vec<JobStatus>,
    /// The cursor of the next page.
    next: Option<String>,
}

async fn start(site: Site, caller: Caller, kind: JobKind, upload: Upload) -> Result<impl IntoResponse> {
    let job =
        site.run(move |site| site.status(caller.0.id, &upload.into_job(site, caller.0.id, kind)?.to_string())).await?;
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, format!("/api/v1/jobs/{}", job.id))], Json(job)))
}

/// Start an import of books
#[utoipa::path(
    post,
    path = "/api/v1/imports",
    request_body(content = List, content_type = "multipart/form-data"),
    responses((status = 202, description = "The job", body = JobStatus))
)]
pub(super) async fn start_import(
    State(site): State<Site>,
    caller: Caller,
    upload: Upload,
) -> Result<impl IntoResponse> {
    start(site, caller, JobKind::Import, upload).await
}

/// Start a download of files
#[utoipa::path(
    post,
    path = "/api/v1/downloads",
    request_body(content = List, content_type = "multipart/form-data"),
    responses((status = 202, description = "The job", body = JobStatus))
)]
pub(super) async fn start_download(
    State(site): State<Site>,
    caller: Caller,
    upload: Upload,
) -> Result<impl IntoResponse> {
    start(site, caller, JobKind::Download, upload).await
}

/// List your jobs, newest first
#[utoipa::path(
    get,
    path = "/api/v1/jobs",
    params(Paging),
    responses((status = 200, description = "A page of jobs", body = Jobs))
)]
pub(super) async fn list_jobs(
    State(site): State<Site>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Jobs>> {
    let (jobs, next) = site.run(move |site| site.jobs(caller.0.id, &paging.cursor.unwrap_or_default())).await?;
    Ok(Json(Jobs { jobs, next }))
}

/// See where a job stands
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}",
    params(("id" = String, Path)),
    responses((status = 200, description = "The job", body = JobStatus))
)]
pub(super) async fn get_job(
    State(site): State<Site>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<JobStatus>> {
    site.run(move |site| site.status(caller.0.id, &id)).await.map(Json)
}

/// Follow a job
///
/// Each server-sent event holds the job as JSON. One comes at once, then one after each change, until no row waits.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/events",
    params(("id" = String, Path)),
    responses((status = 200, description = "The events", body = String, content_type = "text/event-stream"))
)]
pub(super) async fn follow_job(
    State(site): State<Site>,
    Caller(account): Caller,
    Path(id): Path<String>,
) -> Result<impl IntoResponse> {
    let first = site.run(move |site| site.status(account.id, &id)).await?;
    let changes = stream::unfold((site, first.clone()), move |(site, last)| async move {
        while !last.has_ended() && !site.app.stop.is_set() {
            // Counting a job's rows takes a time that grows with them.
            tokio::time::sleep(LOOK_EVERY * (1 + last.total / 50_000) as u32).await;
            let id = last.id.clone();
            let status = site.run(move |site| site.status(account.id, &id)).await.ok()?;
            if status != last {
                return Some((status.clone(), (site, status)));
            }
        }
        None
    });
    let event = |status| Ok::<_, Infallible>(Event::default().data(serde_json::to_string(&status).unwrap_or_default()));
    // nginx would otherwise hold the events back.
    Ok((
        [("x-accel-buffering", "no")],
        Sse::new(stream::iter([first]).chain(changes).map(event)).keep_alive(KeepAlive::default()),
    ))
}

/// Pause, resume, cancel or retry a job
///
/// Cancelling fails the rows that wait. Retrying takes up the failed rows that have a usable ISBN or URL.
#[utoipa::path(
    post,
    path = "/api/v1/jobs/{id}/{action}",
    params(("id" = String, Path), ("action" = Action, Path)),
    responses((status = 200, description = "The job", body = JobStatus))
)]
pub(super) async fn act_on_job(
    State(site): State<Site>,
    caller: Caller,
    Path((id, action)): Path<(String, Action)>,
) -> Result<Json<JobStatus>> {
    site.run(move |site| site.act(caller.0.id, &id, action)).await.map(Json)
}

/// Delete a job
///
/// A download's files go with it. An import's books stay in the library.
#[utoipa::path(
    delete,
    path = "/api/v1/jobs/{id}",
    params(("id" = String, Path)),
    responses((status = 204, description = "It is gone"))
)]
pub(super) async fn delete_job(State(site): State<Site>, caller: Caller, Path(id): Path<String>) -> Result<StatusCode> {
    site.run(move |site| site.delete(caller.0.id, &id)).await.map(|()| StatusCode::NO_CONTENT)
}
