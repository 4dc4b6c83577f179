//! A request that cannot be met, told as JSON (RFC 9457) to programs and as a page to people.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Error;

/// Why a request was not met.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = Problem)]
pub(super) struct ProblemDetails {
    /// Always `about:blank`: the status says what kind of problem it is.
    r#type: &'static str,
    /// The name of the status.
    pub(super) title: &'static str,
    pub(super) status: u16,
    /// What is wrong, for people.
    pub(super) detail: String,
    /// What the operator should know, and the user not.
    #[serde(skip)]
    pub(super) fault: Option<String>,
    #[serde(skip)]
    pub(super) retry_after: Option<u64>,
    /// What a form shows beside its fields.
    #[serde(skip)]
    pub(super) field_errors: Box<[FieldError]>,
}

/// What is wrong with one field of a form.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct FieldError {
    pub(super) field: String,
    pub(super) message: String,
}

pub(super) type Result<T> = std::result::Result<T, ProblemDetails>;

impl ProblemDetails {
    pub(super) fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self {
            r#type: "about:blank",
            title,
            status: status.as_u16(),
            detail: detail.into(),
            fault: None,
            retry_after: None,
            field_errors: Box::default(),
        }
    }

    pub(super) fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    /// Whether the user can do something about it in the form that they sent.
    pub(super) fn is_users_to_mend(&self) -> bool {
        matches!(self.status, 400 | 409 | 413 | 422 | 429)
    }

    /// Has a form show the problem beside this field, if it is the user's to mend.
    pub(super) fn at(self, field: impl Into<String>) -> Self {
        let message = self.detail.clone();
        if self.is_users_to_mend() { self.with_field_error(field, message) } else { self }
    }

    pub(super) fn with_field_error(self, field: impl Into<String>, message: impl Into<String>) -> Self {
        let mut field_errors = self.field_errors.into_vec();
        field_errors.push(FieldError { field: field.into(), message: message.into() });
        Self { field_errors: field_errors.into(), ..self }
    }
}

impl From<StatusCode> for ProblemDetails {
    fn from(status: StatusCode) -> Self {
        Self::new(status, status.canonical_reason().unwrap_or_default())
    }
}

impl From<Error> for ProblemDetails {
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

impl From<haul_db::Error> for ProblemDetails {
    fn from(error: haul_db::Error) -> Self {
        Error::from(error).into()
    }
}

/// Its body is left to `error_reply`, which knows who is asking.
impl IntoResponse for ProblemDetails {
    fn into_response(self) -> Response {
        (self.status(), axum::Extension(self)).into_response()
    }
}
