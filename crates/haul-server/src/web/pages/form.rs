//! Receives the forms that are not uploads, and checks that they come from the visitor's own pages.

use axum::Form;
use axum::extract::{FromRequest, FromRequestParts, Request};
use serde::Deserialize;

use crate::web::auth::Visitor;
use crate::web::problem::{ProblemDetails, Result};
use crate::web::site::WebApp;

/// The fields of any form but an upload. Those that it does not have are empty.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct FormFields {
    pub(super) key: String,
    pub(super) name: String,
    pub(super) password: String,
    pub(super) current: String,
    pub(super) value: String,
}

/// A form from one of a visitor's own pages.
pub(super) struct CheckedForm(pub(super) Visitor, pub(super) FormFields);

impl FromRequest<WebApp> for CheckedForm {
    type Rejection = ProblemDetails;

    async fn from_request(request: Request, site: &WebApp) -> Result<Self> {
        let (mut head, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut head, site).await?;
        let fields = Form::<FormFields>::from_request(Request::from_parts(head, body), site)
            .await
            .map(|form| form.0)
            .unwrap_or_default();
        visitor.check_form_key(&fields.key).map(|()| Self(visitor, fields))
    }
}
