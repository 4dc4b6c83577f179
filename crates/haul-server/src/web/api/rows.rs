//! A job's rows, and the files and reports that come of them.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::Response;
use haul_datasets::StoredFile;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::schemas::{Binary, Paging};
use crate::error::Error;
use crate::export::{archive, report};
use crate::store::jobs::{JobKind, StoredJob};
use crate::store::mending::corrections::Correction;
use crate::store::rows::{self, JobRow, RowState};
use crate::store::status::JobStatus;
use crate::web::attachment::attachment;
use crate::web::auth::ApiCaller;
use crate::web::problem::Result;
use crate::web::site::WebApp;

/// Chosen, not measured.
const ROWS_PER_PAGE: usize = 500;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct RowFilter {
    /// Only the rows in this state.
    state: Option<RowState>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Rows)]
pub(super) struct RowList {
    rows: Vec<JobRow>,
    /// The cursor of the next page.
    next: Option<String>,
}

/// The list's name without its extension.
fn stem(job: &StoredJob) -> &str {
    job.label.rsplit_once('.').map_or(&*job.label, |(stem, _)| stem)
}

/// List a job's rows
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/rows",
    params(("id" = String, Path), RowFilter, Paging),
    responses((status = 200, description = "A page of rows", body = RowList))
)]
pub(super) async fn list_rows(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Path(id): Path<String>,
    Query(filter): Query<RowFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<RowList>> {
    let cursor = paging.cursor.unwrap_or_default();
    let (rows, next) = site
        .run(move |site| site.rows(&site.job(caller.account.id, &id)?, filter.state, &cursor, ROWS_PER_PAGE))
        .await?;
    Ok(Json(RowList { rows, next }))
}

/// Correct a failed row, and try it again
#[utoipa::path(
    put,
    path = "/api/v1/jobs/{id}/rows/{number}",
    params(("id" = String, Path), ("number" = u64, Path)),
    request_body = Correction,
    responses((status = 200, description = "The job", body = JobStatus))
)]
pub(super) async fn correct_row(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Path((id, number)): Path<(String, u64)>,
    Json(correction): Json<Correction>,
) -> Result<Json<JobStatus>> {
    site.run(move |site| site.correct(caller.account.id, &id, number, &correction)).await.map(Json)
}

/// Get a row's file
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/rows/{number}/file",
    params(("id" = String, Path), ("number" = u64, Path)),
    responses((status = 200, description = "The file", body = Binary, content_type = "application/octet-stream"))
)]
pub(super) async fn get_file(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Path((id, number)): Path<(String, u64)>,
) -> Result<Response> {
    site.run(move |site| {
        let job = site.job(caller.account.id, &id)?;
        let row = site.app.database.read(|tx| rows::get(tx, job.id, number))?.filter(|row| row.state == RowState::Done);
        let name = row.and_then(|row| row.name).ok_or(Error::Missing("file"))?;
        let StoredFile { size, reader: mut file, .. } =
            site.files.of(job.id).read(&name).map_err(Error::from)?.ok_or(Error::Missing("file"))?;
        let mut response = attachment(site, &name, "application/octet-stream", move |_, output| {
            Ok(std::io::copy(&mut file, output).map(drop)?)
        });
        response.headers_mut().insert(header::CONTENT_LENGTH, size.into());
        Ok(response)
    })
    .await
}

/// Get a download's finished files as one ZIP
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/archive",
    params(("id" = String, Path)),
    responses((status = 200, description = "The archive", body = Binary, content_type = "application/zip"))
)]
pub(super) async fn get_archive(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Path(id): Path<String>,
) -> Result<Response> {
    let job = site.run(move |site| site.job(caller.account.id, &id)).await?;
    if job.kind != JobKind::Download {
        return Err(Error::Missing("download").into());
    }
    let name = format!("{}.zip", stem(&job));
    Ok(attachment(&site, &name, "application/zip", move |site, output| {
        archive::write(&site.app, &site.files, &job, output)
    }))
}

/// Get a job's report
///
/// It is CSV, and can be uploaded again as a list.
#[utoipa::path(
    get,
    path = "/api/v1/jobs/{id}/report",
    params(("id" = String, Path), RowFilter),
    responses((status = 200, description = "The report", body = String, content_type = "text/csv"))
)]
pub(super) async fn get_report(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Path(id): Path<String>,
    Query(filter): Query<RowFilter>,
) -> Result<Response> {
    let job = site.run(move |site| site.job(caller.account.id, &id)).await?;
    let name = format!("{}-report.csv", stem(&job));
    Ok(attachment(&site, &name, "text/csv; charset=utf-8", move |site, output| {
        report::write(&site.app, &job, filter.state, output)
    }))
}
