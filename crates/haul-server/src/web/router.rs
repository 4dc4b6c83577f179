//! Joins the routes, and adds what every reply gets: security headers, metrics and a line in the log.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tracing::trace;

use super::problem::{ProblemDetails, Result};
use super::site::WebApp;
use super::{api, auth, error_reply, pages};
use crate::app::{App, Files};
use crate::store::{chunks, settings};

/// Nothing is loaded from another site, no inline script runs, and no other site may frame a page.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(crate) fn router(app: Arc<App>, files: Arc<Files>, url: String) -> Router {
    let site = WebApp { app, files, url: url.into() };
    Router::new()
        .merge(api::routes())
        .merge(pages::routes().layer(from_fn_with_state(site.clone(), auth::refuse_other_sites)))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .fallback(async || ProblemDetails::new(StatusCode::NOT_FOUND, "There is nothing at this address."))
        .layer(from_fn_with_state(site.clone(), error_reply::add_body))
        .layer(from_fn(add_security_headers))
        .layer(from_fn_with_state(site.clone(), measure))
        .with_state(site)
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
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    let route = route.as_ref().map_or("(none)", MatchedPath::as_str);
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
