//! Starting jobs, following them, and steering them.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;

use super::schemas::{Binary, Paging};
use crate::store::jobs::JobKind;
use crate::store::status::JobStatus;
use crate::web::actions::JobAction;
use crate::web::auth::ApiCaller;
use crate::web::events;
use crate::web::list_form::ListForm;
use crate::web::problem::Result;
use crate::web::site::WebApp;

/// A list, as a file or as text.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes")]
#[schema(as = List)]
struct ListFormSchema {
    file: Option<Binary>,
    text: Option<String>,
    /// The file's encoding, if it is not UTF-8 and has no byte-order mark.
    encoding: Option<String>,
    /// The list's format, such as `plain`, `csv` or `tsv`, if its content leaves that open.
    format: Option<String>,
    /// For a download, the heading or number of the column of URLs.
    url_column: Option<String>,
    /// For a download, the heading or number of the column of names.
    name_column: Option<String>,
    /// For a download, whether a file that the list does not name takes the name that its server suggests.
    server_names: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Jobs)]
pub(super) struct JobList {
    jobs: Vec<JobStatus>,
    /// The cursor of the next page.
    next: Option<String>,
}

async fn start(site: WebApp, caller: ApiCaller, kind: JobKind, upload: ListForm) -> Result<impl IntoResponse> {
    let job = site
        .run(move |site| site.status(caller.account.id, &upload.into_job(site, caller.account.id, kind)?.to_string()))
        .await?;
    Ok((StatusCode::ACCEPTED, [(header::LOCATION, format!("/api/v1/jobs/{}", job.id))], Json(job)))
}

/// Start an import of books
#[utoipa::path(
    post,
    path = "/api/v1/imports",
    request_body(content = ListFormSchema, content_type = "multipart/form-data"),
    responses((status = 202, description = "The job", body = JobStatus))
)]
pub(super) async fn start_import(
    State(site): State<WebApp>,
    caller: ApiCaller,
    upload: ListForm,
) -> Result<impl IntoResponse> {
    start(site, caller, JobKind::Import, upload).await
}

/// Start a download of files
#[utoipa::path(
    post,
    path = "/api/v1/downloads",
    request_body(content = ListFormSchema, content_type = "multipart/form-data"),
    responses((status = 202, description = "The job", body = JobStatus))
)]
pub(super) async fn start_download(
    State(site): State<WebApp>,
    caller: ApiCaller,
    upload: ListForm,
) -> Result<impl IntoResponse> {
    start(site, caller, JobKind::Download, upload).await
}

/// List your jobs, newest first
#[utoipa::path(
    get,
    path = "/api/v1/jobs",
    params(Paging),
    responses((status = 200, description = "A page of jobs", body = JobList))
)]
pub(super) async fn list_jobs(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Query(paging): Query<Paging>,
) -> Result<Json<JobList>> {
    let (jobs, next) = site.run(move |site| site.jobs(caller.account.id, &paging.cursor.unwrap_or_default())).await?;
    Ok(Json(JobList { jobs, next }))
}

/// See where a job stands
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}",
    params(("id" = String, Path)),
    responses((status = 200, description = "The job", body = JobStatus))
)]
pub(super) async fn get_job(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Path(id): Path<String>,
) -> Result<Json<JobStatus>> {
    site.run(move |site| site.status(caller.account.id, &id)).await.map(Json)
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
    State(site): State<WebApp>,
    ApiCaller { account }: ApiCaller,
    Path(id): Path<String>,
) -> Result<impl IntoResponse> {
    events::follow(site, move |site| site.status(account.id, &id)).await
}

/// Pause, resume, cancel or retry a job
///
/// Cancelling fails the rows that wait. Retrying takes up the failed rows that have a usable ISBN or URL.
#[utoipa::path(
    post,
    path = "/api/v1/jobs/{id}/{action}",
    params(("id" = String, Path), ("action" = JobAction, Path)),
    responses((status = 200, description = "The job", body = JobStatus))
)]
pub(super) async fn act_on_job(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Path((id, action)): Path<(String, JobAction)>,
) -> Result<Json<JobStatus>> {
    site.run(move |site| site.act(caller.account.id, &id, action)).await.map(Json)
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
pub(super) async fn delete_job(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    site.run(move |site| site.delete(caller.account.id, &id)).await.map(|()| StatusCode::NO_CONTENT)
}
