//! Joins the routes, and adds what every reply gets: security headers, metrics and a line in the log.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use tracing::trace;

use super::problem::{ProblemDetails, Result};
use super::site::WebApp;
use super::{api, auth, error_reply, forms, pages, revocation};
use crate::app::{App, Files};
use crate::store::{chunks, settings};

/// Nothing is loaded from another site, no inline script runs, and no other site may frame a page.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(crate) fn router(app: Arc<App>, files: Arc<Files>, url: String) -> Router {
    let site = WebApp { app, files, url: url.into(), form_answered: Arc::default() };
    let routes = Router::new()
        .merge(api::routes())
        .merge(pages::routes())
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .fallback(async || ProblemDetails::new(StatusCode::NOT_FOUND, "No page has this address."))
        .layer(from_fn_with_state(site.clone(), revocation::guard_streams))
        .layer(from_fn(note_route))
        .with_state(site.clone());
    // These layers come before the routing, so that one of them can answer a form with another route's page. A request
    // passes them from the last to the first.
    Router::new()
        .fallback_service(routes)
        .layer(from_fn_with_state(site.clone(), forms::attach_context))
        .layer(from_fn_with_state(site.clone(), forms::receive))
        .layer(from_fn_with_state(site.clone(), auth::refuse_other_sites))
        .layer(from_fn_with_state(site.clone(), error_reply::add_body))
        .layer(from_fn(add_security_headers))
        .layer(from_fn_with_state(site, measure))
}

/// Passes the route out to `measure`.
async fn note_route(request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    (route.map(Extension), next.run(request).await).into_response()
}

async fn add_security_headers(request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// The log has the route and not the path, since the path of a sign-in link is a secret.
async fn measure(State(site): State<WebApp>, request: Request, next: Next) -> Response {
    let began = Instant::now();
    let method = request.method().clone();
    let response = next.run(request).await;
    let route = response.extensions().get::<MatchedPath>().map_or("(none)", MatchedPath::as_str);
    trace!(%method, route, status = response.status().as_u16(), "answered a request");
    let class = ["1xx", "2xx", "3xx", "4xx", "5xx"][usize::from(response.status().as_u16() / 100).clamp(1, 5) - 1];
    site.app.metrics.requests.get_or_create(&[("status", class)]).inc();
    site.app.metrics.request_seconds.observe(began.elapsed().as_secs_f64());
    response
}

async fn health(State(site): State<WebApp>) -> Result<&'static str> {
    site.read(settings::public_url).await.map(|_| "ok\n")
}

async fn metrics(State(site): State<WebApp>) -> Result<impl IntoResponse> {
    let (rows, chunks) = site.read(chunks::backlog).await?;
    let metrics = &site.app.metrics;
    let mut text = String::new();
    metrics.waiting_rows.set(rows);
    metrics.chunks.set(chunks);
    prometheus_client::encoding::text::encode(&mut text, &metrics.registry)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
