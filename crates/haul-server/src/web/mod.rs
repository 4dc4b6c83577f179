//! Answers requests: the API, the pages, and what all replies have in common.

mod actions;
mod api;
mod auth;
mod form;
mod pages;
mod problem;
mod stream;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use haul_db::Tx;
use problem::{Problem, Result};

use crate::app::{App, Files};
use crate::store::chunks;

/// Nothing is loaded from another site, no inline script runs, and no other site may frame a page.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// What every handler is given.
#[derive(Clone)]
pub(crate) struct Site {
    app: Arc<App>,
    files: Arc<Files>,
    /// Where people reach the server.
    url: Arc<str>,
}

impl Site {
    /// Runs work that blocks.
    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&Site) -> Result<T> + Send + 'static) -> Result<T> {
        let site = self.clone();
        let ended = tokio::task::spawn_blocking(move || work(&site)).await;
        ended.unwrap_or_else(|_| Err(StatusCode::INTERNAL_SERVER_ERROR.into()))
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx) -> haul_db::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|site| Ok(site.app.database.read(work)?)).await
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Tx) -> haul_db::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(|site| Ok(site.app.database.write(work)?)).await
    }
}

pub(crate) fn router(app: Arc<App>, files: Arc<Files>, url: String) -> Router {
    let site = Site { app, files, url: url.into() };
    Router::new()
        .merge(api::routes())
        .merge(pages::routes().layer(from_fn_with_state(site.clone(), auth::refuse_other_sites)))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "There is nothing at this address."))
        .layer(from_fn_with_state(site.clone(), problem::present))
        .layer(from_fn(protect))
        .layer(from_fn_with_state(site.clone(), measure))
        .with_state(site)
}

async fn protect(request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn measure(State(site): State<Site>, request: Request, next: Next) -> Response {
    let (began, response) = (Instant::now(), next.run(request).await);
    let class = ["1xx", "2xx", "3xx", "4xx", "5xx"][usize::from(response.status().as_u16() / 100).clamp(1, 5) - 1];
    site.app.metrics.requests.get_or_create(&[("status", class)]).inc();
    site.app.metrics.request_seconds.observe(began.elapsed().as_secs_f64());
    response
}

async fn health(State(site): State<Site>) -> Result<&'static str> {
    site.read(crate::store::public_url).await.map(|_| "ok\n")
}

async fn metrics(State(site): State<Site>) -> Result<impl IntoResponse> {
    let ((rows, chunks), metrics, mut text) = (site.read(chunks::backlog).await?, &site.app.metrics, String::new());
    metrics.waiting_rows.set(rows);
    metrics.chunks.set(chunks);
    prometheus_client::encoding::text::encode(&mut text, &metrics.registry)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
