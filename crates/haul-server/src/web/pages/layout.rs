//! What all pages have in common: the frame around them, their status, and the page for an error.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};

use crate::web::auth::Visitor;
use crate::web::problem::{ProblemDetails, Result};

/// What stands around every page.
#[derive(Default)]
pub(super) struct PageFrame {
    /// Who is signed in, if anybody.
    pub(super) name: Option<String>,
    /// What its forms carry to show that they are from this site.
    pub(super) key: String,
    /// The entry of the menu that the page belongs to.
    pub(super) section: &'static str,
}

impl PageFrame {
    pub(super) fn of(visitor: &Visitor, section: &'static str) -> Self {
        Self { name: Some(visitor.account.name.clone()), key: visitor.form_key(), section }
    }

    pub(super) fn is_in(&self, section: &str) -> bool {
        self.section == section
    }
}

/// A page, under the status of the problem that it shows, if it shows one.
pub(super) fn page(template: impl Template, problem: Option<&ProblemDetails>) -> Result<Response> {
    let html = template.render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok((problem.map_or(StatusCode::OK, ProblemDetails::status), Html(html)).into_response())
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    frame: PageFrame,
    problem: &'a ProblemDetails,
}

pub(in crate::web) fn error_page(problem: &ProblemDetails) -> String {
    ErrorPage { frame: PageFrame::default(), problem }.render().unwrap_or_default()
}
