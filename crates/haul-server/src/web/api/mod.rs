//! The JSON API under `/api/v1`. Its routes and its OpenAPI document come from the same definitions.

mod account;
mod books;
mod jobs;
mod rows;
mod schemas;

use axum::routing::get;
use axum::{Json, Router};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::actions::JobAction;
use super::list_form::BODY_LIMIT;
use super::problem::ProblemDetails;
use super::site::WebApp;
use crate::store::library::{Direction, SortBy};
use crate::store::rows::RowState;

#[derive(OpenApi)]
#[openapi(
    info(title = "haul", description = "Imports of books and downloads of files. More fields may be added to any reply."),
    security(("token" = [])),
    components(schemas(ProblemDetails, JobAction, RowState, SortBy, Direction))
)]
struct ApiDocument;

pub(super) fn routes() -> Router<WebApp> {
    let (router, mut document) = OpenApiRouter::with_openapi(ApiDocument::openapi())
        .routes(routes!(jobs::start_import))
        .routes(routes!(jobs::start_download))
        .layer(BODY_LIMIT)
        .routes(routes!(jobs::list_jobs))
        .routes(routes!(jobs::get_job, jobs::delete_job))
        .routes(routes!(jobs::follow_job))
        .routes(routes!(jobs::act_on_job))
        .routes(routes!(rows::list_rows))
        .routes(routes!(rows::correct_row))
        .routes(routes!(rows::get_file))
        .routes(routes!(rows::get_archive))
        .routes(routes!(rows::get_report))
        .routes(routes!(books::list_books))
        .routes(routes!(books::export_books))
        .routes(routes!(books::get_book, books::edit_book, books::remove_book))
        .routes(routes!(books::list_shelves))
        .routes(routes!(books::get_cover))
        .routes(routes!(account::get_account))
        .routes(routes!(account::change_password))
        .routes(routes!(account::list_tokens, account::make_token))
        .routes(routes!(account::revoke_token))
        .split_for_parts();
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    let mut document = serde_json::to_value(document).unwrap_or_default();
    let refusal = serde_json::json!({
        "description": "Why the request was not met. No or a wrong token is 401, and what is another user's is 404.",
        "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
    });
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for operation in paths.filter_map(|path| path.as_object_mut()).flat_map(|path| path.values_mut()) {
        operation["responses"]["default"] = refusal.clone();
    }
    router.route("/api/v1/openapi.json", get(async move || Json(document)))
}
