//! The library, and the page of one book.

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::{Redirect, Response};
use haul_books::Isbn;
use haul_core::text::{count, grouped};
use serde::Deserialize;

use super::form::CheckedForm;
use super::layout::{PageFrame, page};
use crate::error::Error;
use crate::store::library::{self, LibraryBook, LibraryFilter};
use crate::store::status::JobStatus;
use crate::web::auth::Visitor;
use crate::web::problem::Result;
use crate::web::site::WebApp;

/// Fills whole lines of two to six covers.
const BOOKS_PER_PAGE: u64 = 60;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct LibraryQuery {
    q: String,
    shelf: String,
    page: u64,
    /// The import that has led here.
    job: String,
}

#[derive(Template)]
#[template(path = "library.html")]
struct LibraryPage {
    frame: PageFrame,
    view: LibraryQuery,
    job: Option<JobStatus>,
    total: u64,
    pages: u64,
    shelves: Vec<(String, u64)>,
    books: Vec<LibraryBook>,
}

#[derive(Template)]
#[template(path = "book.html")]
struct BookPage {
    frame: PageFrame,
    shelved: LibraryBook,
}

pub(super) async fn list(
    State(site): State<WebApp>,
    visitor: Visitor,
    Query(mut view): Query<LibraryQuery>,
) -> Result<Response> {
    site.run(move |site| {
        let filter = LibraryFilter { account: visitor.account.id, search: view.q.clone(), shelf: view.shelf.clone() };
        let frame = PageFrame::of(&visitor, "library");
        let job = site.status(filter.account, &view.job).ok();
        let library = site.app.database.read(|tx| {
            let total = filter.count(tx)?;
            let pages = total.div_ceil(BOOKS_PER_PAGE).max(1);
            view.page = view.page.clamp(1, pages);
            let books = filter.page(tx, u64::MAX, (view.page - 1) * BOOKS_PER_PAGE, BOOKS_PER_PAGE)?;
            Ok(LibraryPage { frame, view, job, total, pages, shelves: library::shelves(tx, filter.account)?, books })
        })?;
        page(library, None)
    })
    .await
}

pub(super) async fn book(State(site): State<WebApp>, visitor: Visitor, Path(isbn): Path<String>) -> Result<Response> {
    let isbn: Isbn = isbn.parse().map_err(|_| Error::Missing("book"))?;
    let frame = PageFrame::of(&visitor, "library");
    let shelved =
        site.read(move |tx| library::get(tx, visitor.account.id, isbn)).await?.ok_or(Error::Missing("book"))?;
    page(BookPage { frame, shelved }, None)
}

pub(super) async fn remove(
    State(site): State<WebApp>,
    Path(isbn): Path<String>,
    CheckedForm(visitor, _): CheckedForm,
) -> Result<Redirect> {
    let isbn: Isbn = isbn.parse().map_err(|_| Error::Missing("book"))?;
    site.write(move |tx| library::remove(tx, visitor.account.id, isbn)).await.map(|_| Redirect::to("/library"))
}
