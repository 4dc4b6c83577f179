//! A request that cannot be met, told as JSON (RFC 9457) to programs and as a page to people.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Site, pages};
use crate::Error;

/// Why a request was not met.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(super) struct Problem {
    /// Always `about:blank`: the status says what kind of problem it is.
    r#type: &'static str,
    /// The name of the status.
    pub(super) title: &'static str,
    pub(super) status: u16,
    /// What is wrong, for people.
    pub(super) detail: String,
    /// What the operator should know, and the user not.
    #[serde(skip)]
    fault: Option<String>,
    #[serde(skip)]
    pub(super) retry_after: Option<u64>,
}

pub(super) type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            r#type: "about:blank",
            title,
            status: status.as_u16(),
            detail: detail.into(),
            fault: None,
            retry_after: None,
        }
    }

    pub(super) fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    /// The problem if it is the user's to mend, so that a form can show it. Any other is passed on.
    pub(super) fn if_users(self) -> Result<Self> {
        if matches!(self.status, 400 | 409 | 413 | 422 | 429) { Ok(self) } else { Err(self) }
    }
}

impl From<StatusCode> for Problem {
    fn from(status: StatusCode) -> Self {
        Self::new(status, status.canonical_reason().unwrap_or_default())
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(why) => Self::new(StatusCode::UNPROCESSABLE_ENTITY, why),
            Error::Missing(what) => Self::new(StatusCode::NOT_FOUND, format!("There is no such {what}.")),
            fault => {
                let problem = Self::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "The server cannot do this just now. Try again in a moment.",
                );
                Self { fault: Some(fault.to_string()), ..problem }
            }
        }
    }
}

impl From<haul_db::Error> for Problem {
    fn from(error: haul_db::Error) -> Self {
        Error::from(error).into()
    }
}

/// Its body is left to [`present`], which knows who is asking.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status(), axum::Extension(self)).into_response()
    }
}

/// Gives every refusal its body, also those that the framework makes as plain text.
pub(super) async fn present(State(site): State<Site>, request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let is_for_program = path.starts_with("/api/") || path == "/healthz" || path == "/metrics";
    let response = next.run(request).await;
    let is_page =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    if response.status().as_u16() < 400 || is_page {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let problem = match head.extensions.remove::<Problem>() {
        Some(problem) => problem,
        None => match axum::body::to_bytes(body, 4096).await {
            Ok(text) if !text.is_empty() => Problem::new(head.status, String::from_utf8_lossy(&text)),
            _ => head.status.into(),
        },
    };
    problem.fault.iter().for_each(|fault| (site.app.warn)(fault.clone()));
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.extend(problem.retry_after.map(|seconds| (header::RETRY_AFTER, seconds.into())));
    let (kind, body) = match (is_for_program, head.status) {
        (false, StatusCode::UNAUTHORIZED) => return Redirect::to("/sign-in").into_response(),
        (false, _) => ("text/html; charset=utf-8", pages::trouble(&problem)),
        (true, status) => {
            head.headers.extend(
                (status == StatusCode::UNAUTHORIZED)
                    .then_some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            );
            ("application/problem+json", serde_json::to_string(&problem).unwrap_or_default())
        }
    };
    head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    Response::from_parts(head, body.into())
}
