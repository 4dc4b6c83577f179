//! Gives every error reply its body: JSON (RFC 9457) for programs, and a page for people.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use super::pages::layout::error_page;
use super::problem::ProblemDetails;
use super::site::WebApp;

/// axum's own rejections are a sentence of plain text. A longer body is not passed on.
const MAX_REJECTION_BYTES: usize = 4096;

pub(super) async fn add_body(State(site): State<WebApp>, request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let is_for_program = path.starts_with("/api/") || path == "/healthz" || path == "/metrics";
    let response = next.run(request).await;
    let is_page =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    if response.status().as_u16() < 400 || is_page {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let problem = match head.extensions.remove::<ProblemDetails>() {
        Some(problem) => problem,
        None => match axum::body::to_bytes(body, MAX_REJECTION_BYTES).await {
            Ok(text) if !text.is_empty() => ProblemDetails::new(head.status, String::from_utf8_lossy(&text)),
            _ => head.status.into(),
        },
    };
    if let Some(fault) = &problem.fault {
        (site.app.warn)(fault.clone());
    }
    if head.status == StatusCode::UNAUTHORIZED {
        if !is_for_program {
            return Redirect::to("/sign-in").into_response();
        }
        head.headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if let Some(seconds) = problem.retry_after {
        head.headers.insert(header::RETRY_AFTER, seconds.into());
    }
    let (media_type, body) = if is_for_program {
        ("application/problem+json", serde_json::to_string(&problem).unwrap_or_default())
    } else {
        ("text/html; charset=utf-8", error_page(&problem))
    };
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    Response::from_parts(head, body.into())
}
