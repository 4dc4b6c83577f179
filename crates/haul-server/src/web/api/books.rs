//! A user's library.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use haul_books::Isbn;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Binary, Paging};
use crate::store::covers;
use crate::store::library::{self, Selection};
use crate::web::Site;
use crate::web::actions::{bad_cursor, paged};
use crate::web::auth::Caller;
use crate::web::problem::Result;
use crate::web::stream::attachment;
use crate::{BookLine, Error, export};

const BOOKS_A_PAGE: usize = 200;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Search {
    /// Words that must all be in the title, the authors, the publisher or the ISBN.
    q: Option<String>,
    /// Only the books on this shelf.
    shelf: Option<String>,
}

impl Search {
    fn of(self, caller: &Caller) -> Selection {
        Selection { account: caller.0.id, search: self.q.unwrap_or_default(), shelf: self.shelf.unwrap_or_default() }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct Books {
    books: Vec<BookLine>,
    /// The cursor of the next page.
    next: Option<String>,
}

fn parse(isbn: &str) -> Result<Isbn> {
    Ok(isbn.parse().map_err(|_| Error::Missing("book"))?)
}

/// List your books, those added last first
#[utoipa::path(
    get,
    path = "/api/v1/books",
    params(Search, Paging),
    responses((status = 200, description = "A page of books", body = Books))
)]
pub(super) async fn list_books(
    State(site): State<Site>,
    caller: Caller,
    Query(search): Query<Search>,
    Query(paging): Query<Paging>,
) -> Result<Json<Books>> {
    let before = paging
        .cursor
        .filter(|cursor| !cursor.is_empty())
        .map_or(Ok(u64::MAX), |cursor| cursor.parse().map_err(bad_cursor))?;
    let found = site.read(move |tx| search.of(&caller).page(tx, before, 0, BOOKS_A_PAGE as u64 + 1)).await?;
    let (books, next) = paged(found, BOOKS_A_PAGE, |book| book.place.to_string());
    Ok(Json(Books { books: books.into_iter().map(BookLine::from).collect(), next }))
}

/// Export your books as CSV
#[utoipa::path(
    get,
    path = "/api/v1/books.csv",
    params(Search),
    responses((status = 200, description = "The books", body = String, content_type = "text/csv"))
)]
pub(super) async fn export_books(State(site): State<Site>, caller: Caller, Query(search): Query<Search>) -> Response {
    attachment(&site, ("library.csv", "text/csv; charset=utf-8"), move |site, output| {
        export::library(&site.app, &search.of(&caller), output)
    })
}

/// Take a book out of your library
#[utoipa::path(
    delete,
    path = "/api/v1/books/{isbn}",
    params(("isbn" = String, Path)),
    responses((status = 204, description = "It is gone"))
)]
pub(super) async fn remove_book(
    State(site): State<Site>,
    caller: Caller,
    Path(isbn): Path<String>,
) -> Result<StatusCode> {
    let isbn = parse(&isbn)?;
    Ok(site
        .write(move |tx| library::remove(tx, caller.0.id, isbn))
        .await?
        .then_some(StatusCode::NO_CONTENT)
        .ok_or(Error::Missing("book"))?)
}

/// Get the cover of one of your books
#[utoipa::path(
    get,
    path = "/api/v1/books/{isbn}/cover",
    params(("isbn" = String, Path)),
    responses((status = 200, description = "The picture", body = Binary, content_type = "image/*"))
)]
pub(super) async fn get_cover(
    State(site): State<Site>,
    caller: Caller,
    Path(isbn): Path<String>,
) -> Result<impl IntoResponse> {
    let isbn = parse(&isbn)?;
    let (media_type, bytes) =
        site.read(move |tx| covers::get(tx, caller.0.id, isbn)).await?.ok_or(Error::Missing("cover"))?;
    Ok(([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "private, max-age=604800".into())], bytes))
}
