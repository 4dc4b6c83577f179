//! The page that starts a download which had to wait for a sign-in. A redirect straight to the file would leave the
//! sign-in form on the screen.

use askama::Template;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::response::Response;
use serde::Deserialize;

use super::layout::{PageFrame, page};
use super::query::PageQuery;
use crate::web::auth::Visitor;
use crate::web::local_address::{self, is_local, with_parameter};
use crate::web::problem::Result;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SaveQuery {
    /// The address in the API of what is to be saved.
    file: String,
    /// The page that had the link.
    back: String,
}

#[derive(Template)]
#[template(path = "save.html")]
struct SavePage<'a> {
    frame: PageFrame,
    file: &'a str,
    back: &'a str,
}

/// The address of the page that makes this request to the API again.
pub(in crate::web) fn address_for(request: &Parts) -> String {
    let address = with_parameter("/save", "file", local_address::of(&request.uri));
    match request.headers.get(header::REFERER).and_then(|referrer| Uri::try_from(referrer.as_bytes()).ok()) {
        Some(referrer) => with_parameter(&address, "back", local_address::of(&referrer)),
        None => address,
    }
}

pub(super) async fn show(visitor: Visitor, PageQuery(query): PageQuery<SaveQuery>) -> Result<Response> {
    if !is_local(&query.file) || !query.file.starts_with("/api/") {
        return Err(StatusCode::NOT_FOUND.into());
    }
    let back = if is_local(&query.back) { &query.back } else { "/" };
    page(SavePage { frame: PageFrame::of(&visitor, ""), file: &query.file, back })
}
