//! The form for a list of books or of files, which starts a job.

use askama::Template;
use axum::extract::State;
use axum::response::{Redirect, Response};
use serde::Deserialize;

use super::layout::{PageFrame, page};
use super::query::PageQuery;
use crate::list_advice;
use crate::store::jobs::JobKind;
use crate::upload::LARGEST_UPLOAD;
use crate::web::auth::Visitor;
use crate::web::list_form::ListForm;
use crate::web::problem::Result;
use crate::web::site::WebApp;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct UploadQuery {
    /// Asks for the form for files in place of that for books.
    files: Option<String>,
}

#[derive(Template)]
#[template(path = "new.html")]
struct UploadPage {
    frame: PageFrame,
    is_import: bool,
}

impl UploadPage {
    fn has_format(&self, format: &str) -> bool {
        self.frame.typed(list_advice::FORMAT.field) == format
    }

    /// The options are folded away, unless a refused form had one or needs one.
    fn shows_options(&self) -> bool {
        list_advice::OPTIONS
            .iter()
            .any(|option| self.frame.was_typed(option.field) || self.frame.has_error(option.field))
    }
}

pub(super) async fn show(visitor: Visitor, PageQuery(query): PageQuery<UploadQuery>) -> Result<Response> {
    page(UploadPage { frame: PageFrame::of(&visitor, "new"), is_import: query.files.is_none() })
}

async fn start(site: WebApp, visitor: Visitor, kind: JobKind, upload: ListForm) -> Result<Redirect> {
    visitor.check_form_key(&upload.field("key").unwrap_or_default())?;
    let id = site.run(move |site| upload.into_job(site, visitor.account.id, kind)).await?;
    Ok(Redirect::to(&format!("/jobs/{id}?follow")))
}

pub(super) async fn start_import(State(site): State<WebApp>, visitor: Visitor, upload: ListForm) -> Result<Redirect> {
    start(site, visitor, JobKind::Import, upload).await
}

pub(super) async fn start_download(State(site): State<WebApp>, visitor: Visitor, upload: ListForm) -> Result<Redirect> {
    start(site, visitor, JobKind::Download, upload).await
}
