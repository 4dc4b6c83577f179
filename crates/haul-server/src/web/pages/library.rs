//! The library, and the page of one book.

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::{Redirect, Response};
use haul_books::Isbn;
use haul_core::text::{count, grouped};
use serde::Deserialize;

use super::{Frame, Posted, page};
use crate::store::library::{self, Selection, Shelved};
use crate::web::Site;
use crate::web::auth::Visitor;
use crate::web::problem::Result;
use crate::{Error, JobStatus};

const BOOKS_A_PAGE: u64 = 60;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct View {
    q: String,
    shelf: String,
    page: u64,
    /// The import that has led here.
    job: String,
}

#[derive(Template)]
#[template(path = "library.html")]
struct Library {
    frame: Frame,
    view: View,
    job: Option<JobStatus>,
    total: u64,
    pages: u64,
    shelves: Vec<(String, u64)>,
    books: Vec<Shelved>,
}

#[derive(Template)]
#[template(path = "book.html")]
struct Book {
    frame: Frame,
    shelved: Shelved,
}

pub(super) async fn list(State(site): State<Site>, visitor: Visitor, Query(mut view): Query<View>) -> Result<Response> {
    site.run(move |site| {
        let selection = Selection { account: visitor.account.id, search: view.q.clone(), shelf: view.shelf.clone() };
        let (frame, job) = (Frame::of(&visitor, "library"), site.status(selection.account, &view.job).ok());
        let library = site.app.database.read(|tx| {
            let total = selection.count(tx)?;
            let pages = total.div_ceil(BOOKS_A_PAGE).max(1);
            view.page = view.page.clamp(1, pages);
            let books = selection.page(tx, u64::MAX, (view.page - 1) * BOOKS_A_PAGE, BOOKS_A_PAGE)?;
            Ok(Library { frame, view, job, total, pages, shelves: library::shelves(tx, selection.account)?, books })
        })?;
        page(library, None)
    })
    .await
}

pub(super) async fn book(State(site): State<Site>, visitor: Visitor, Path(isbn): Path<String>) -> Result<Response> {
    let (isbn, frame): (Isbn, _) = (isbn.parse().map_err(|_| Error::Missing("book"))?, Frame::of(&visitor, "library"));
    let shelved =
        site.read(move |tx| library::get(tx, visitor.account.id, isbn)).await?.ok_or(Error::Missing("book"))?;
    page(Book { frame, shelved }, None)
}

pub(super) async fn remove(
    State(site): State<Site>,
    Path(isbn): Path<String>,
    Posted(visitor, _): Posted,
) -> Result<Redirect> {
    let isbn: Isbn = isbn.parse().map_err(|_| Error::Missing("book"))?;
    site.write(move |tx| library::remove(tx, visitor.account.id, isbn)).await.map(|_| Redirect::to("/library"))
}
