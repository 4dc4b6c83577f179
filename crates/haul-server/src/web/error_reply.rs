//! Finishes every error reply: JSON (RFC 9457) for programs, and for people a page or a redirect to one that helps.

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use super::forms::{DRAFT_PARAMETER, sign_in_and_go_to, wants_page};
use super::local_address;
use super::pages::error::error_page;
use super::pages::save;
use super::problem::ProblemDetails;
use super::site::WebApp;

/// axum's own rejections are a sentence of plain text. A longer body is not passed on.
const MAX_REJECTION_BYTES: usize = 4096;

/// A browser that follows a link to the API, such as that of an export, is no program.
fn is_from_program(request: &Parts) -> bool {
    let path = request.uri.path();
    let is_link_to_api = path.starts_with("/api/") && request.method.is_safe() && wants_page(&request.headers);
    local_address::is_for_programs(path) && !is_link_to_api
}

/// Where to send someone in place of showing them an error.
fn detour(request: &Parts, status: StatusCode) -> Option<Redirect> {
    let path = request.uri.path();
    let is_api = local_address::is_for_programs(path);
    let is_link = request.method.is_safe();
    match status {
        StatusCode::UNAUTHORIZED if is_api => Some(sign_in_and_go_to(&save::address_for(request))),
        StatusCode::UNAUTHORIZED if is_link && wants_page(&request.headers) => {
            Some(sign_in_and_go_to(local_address::of(&request.uri)))
        }
        StatusCode::UNAUTHORIZED => Some(sign_in_and_go_to("/")),
        StatusCode::METHOD_NOT_ALLOWED if is_link && !is_api => {
            let page = local_address::above_form(path);
            Some(Redirect::to(&match local_address::parameter(&request.uri, DRAFT_PARAMETER) {
                Some(draft) => local_address::with_parameter(page, DRAFT_PARAMETER, &draft),
                None => page.into(),
            }))
        }
        StatusCode::NOT_FOUND if is_link && !is_api && path.ends_with('/') => {
            let query = request.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            let address = format!("{}{query}", path.trim_end_matches('/'));
            Some(address).filter(|address| local_address::is_local(address)).map(|address| Redirect::to(&address))
        }
        _ => None,
    }
}

pub(super) async fn add_body(State(site): State<WebApp>, request: Request, next: Next) -> Response {
    let (request, body) = request.into_parts();
    let response = next.run(Request::from_parts(request.clone(), body)).await;
    let is_page =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    if response.status().as_u16() < 400 || is_page {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let is_from_program = is_from_program(&request);
    if !is_from_program && let Some(redirect) = detour(&request, head.status) {
        return (head.extensions, redirect).into_response();
    }
    let problem = match head.extensions.remove::<ProblemDetails>() {
        Some(problem) => problem,
        None => match axum::body::to_bytes(body, MAX_REJECTION_BYTES).await {
            // A rejection speaks of types and parsers, which helps only a programmer.
            Ok(text) if is_from_program && !text.is_empty() => {
                ProblemDetails::new(head.status, String::from_utf8_lossy(&text))
            }
            _ => head.status.into(),
        },
    };
    site.warn_of(&problem);
    if head.status == StatusCode::UNAUTHORIZED {
        head.headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if let Some(seconds) = problem.retry_after {
        head.headers.insert(header::RETRY_AFTER, seconds.into());
    }
    let (media_type, body) = if is_from_program {
        ("application/problem+json", serde_json::to_string(&problem).unwrap_or_default())
    } else {
        ("text/html; charset=utf-8", error_page(&site, &request, &problem).await)
    };
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    Response::from_parts(head, body.into())
}
