//! Receives the forms that are not uploads, and checks that they come from the visitor's own pages.

use axum::Form;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use crate::web::auth::Visitor;
use crate::web::problem::{ProblemDetails, Result};
use crate::web::site::WebApp;

/// A form that is only a button.
#[derive(Deserialize)]
pub(super) struct NoFields {}

/// A form from one of a visitor's own pages.
pub(super) struct CheckedForm<T = NoFields>(pub(super) Visitor, pub(super) T);

impl<T: DeserializeOwned> FromRequest<WebApp> for CheckedForm<T> {
    type Rejection = ProblemDetails;

    async fn from_request(request: Request, site: &WebApp) -> Result<Self> {
        let (mut head, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut head, site).await?;
        let bytes = Bytes::from_request(Request::new(body), site).await.unwrap_or_default();
        let key = form_urlencoded::parse(&bytes).find(|(name, _)| name == "key").map(|(_, key)| key.into_owned());
        visitor.check_form_key(&key.unwrap_or_default())?;
        match Form::from_request(Request::from_parts(head, bytes.into()), site).await {
            Ok(Form(fields)) => Ok(Self(visitor, fields)),
            Err(_) => Err(ProblemDetails::new(StatusCode::BAD_REQUEST, "A field has a value that it cannot have.")),
        }
    }
}
