//! What all pages have in common: the frame around them, and what their forms show after a refusal.

use std::collections::HashSet;
use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;

use askama::Template;
use askama::filters::Safe;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use parking_lot::Mutex;

use super::quotes::with_quotation_marks;
use crate::secrets::new_secret;
use crate::web::auth::Visitor;
use crate::web::forms::{Notice, PageContext};
use crate::web::problem::{FieldError, Result};

/// What stands around every page. As an extractor, it is the frame of a page that needs no session.
#[derive(Default)]
pub(super) struct PageFrame {
    /// Who is signed in, if anybody.
    pub(super) name: Option<String>,
    /// What its forms carry to show that they are from this site.
    pub(super) key: String,
    pub(super) has_menu: bool,
    /// The entry of the menu that the page belongs to.
    section: &'static str,
    context: Arc<PageContext>,
    /// The fields whose errors the page has shown so far.
    shown_errors: Mutex<HashSet<String>>,
}

impl<S: Sync> FromRequestParts<S> for PageFrame {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> std::result::Result<Self, Infallible> {
        Ok(Self { context: PageContext::of(parts), ..Self::default() })
    }
}

#[derive(Template)]
#[template(source = r#" aria-invalid="true" aria-describedby="error-{{ error.field }}" autofocus"#, ext = "html")]
struct FieldMarks<'a> {
    error: &'a FieldError,
}

#[derive(Template)]
#[template(
    source = r#"<p class="field-error" id="error-{{ error.field }}" role="alert">{{ self::with_quotation_marks(error.message) }}</p>"#,
    ext = "html"
)]
struct FieldMessage<'a> {
    error: &'a FieldError,
}

impl PageFrame {
    pub(super) fn of(visitor: &Visitor, section: &'static str) -> Self {
        Self {
            name: Some(visitor.account.name.clone()),
            key: visitor.form_key(),
            has_menu: true,
            section,
            context: visitor.context.clone(),
            shown_errors: Mutex::default(),
        }
    }

    pub(super) fn is_signed_in(&self) -> bool {
        self.name.is_some()
    }

    pub(super) fn is_in(&self, section: &str) -> bool {
        self.section == section
    }

    /// The page's own path and query.
    pub(super) fn address(&self) -> &str {
        &self.context.address
    }

    /// A new value for a form's field `once`, by which a repeat of the form is known.
    pub(super) fn once(&self) -> String {
        new_secret()
    }

    pub(super) fn notice(&self) -> Option<&Notice> {
        self.context.notice.as_ref()
    }

    /// Whether the page shows a form that was refused.
    pub(super) fn has_draft(&self) -> bool {
        self.context.draft.is_some()
    }

    pub(super) fn has_lost_text(&self) -> bool {
        self.context.draft.as_ref().is_some_and(|draft| draft.is_incomplete)
    }

    /// What is wrong with the refused form as a whole.
    pub(super) fn form_error(&self) -> Option<&str> {
        self.context.draft.as_ref()?.error.as_deref()
    }

    /// What the refused form had in a field, if it had that field.
    pub(super) fn text_of(&self, field: &str) -> Option<&str> {
        self.context.draft.as_ref()?.typed.get(field).map(String::as_str)
    }

    /// What the refused form had in a field.
    pub(super) fn typed(&self, field: impl AsRef<str>) -> &str {
        self.text_of(field.as_ref()).unwrap_or_default()
    }

    /// The same for a field that otherwise shows a stored value.
    pub(super) fn typed_or(&self, field: impl AsRef<str>, stored: impl Display) -> String {
        self.text_of(field.as_ref()).map_or_else(|| stored.to_string(), str::to_owned)
    }

    pub(super) fn was_typed(&self, field: impl AsRef<str>) -> bool {
        !self.typed(field).is_empty()
    }

    pub(super) fn field_errors(&self) -> &[FieldError] {
        self.context.draft.as_ref().map_or(&[], |draft| &draft.field_errors)
    }

    fn error_of(&self, field: &str) -> Option<&FieldError> {
        self.field_errors().iter().find(|error| error.field == field)
    }

    pub(super) fn has_error(&self, field: impl AsRef<str>) -> bool {
        self.error_of(field.as_ref()).is_some()
    }

    /// The attributes that tie a field to its error, and ask for the focus. A browser gives that to the first.
    pub(super) fn marks(&self, field: impl AsRef<str>) -> Safe<String> {
        Safe(self.error_of(field.as_ref()).map(|error| FieldMarks { error }.to_string()).unwrap_or_default())
    }

    /// The paragraph with a field's error, if it has one.
    pub(super) fn error(&self, field: impl AsRef<str>) -> Safe<String> {
        let Some(error) = self.error_of(field.as_ref()) else { return Safe(String::new()) };
        self.shown_errors.lock().insert(error.field.clone());
        Safe(FieldMessage { error }.to_string())
    }

    /// The errors of fields that the page no longer has.
    pub(super) fn errors_not_shown(&self) -> Vec<&FieldError> {
        let shown = self.shown_errors.lock();
        self.field_errors().iter().filter(|error| !shown.contains(&error.field)).collect()
    }
}

pub(super) fn page(template: impl Template) -> Result<Response> {
    let html = template.render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(Html(html).into_response())
}
