//! A user's library.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use haul_books::{ExportedBook, Isbn};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::schemas::{Binary, Paging};
use crate::error::Error;
use crate::export;
use crate::store::covers;
use crate::store::library::{self, LibraryFilter};
use crate::web::actions::{bad_cursor, into_page};
use crate::web::attachment::attachment;
use crate::web::auth::ApiCaller;
use crate::web::problem::Result;
use crate::web::site::WebApp;

/// Chosen, not measured.
const BOOKS_PER_PAGE: usize = 200;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct SearchQuery {
    /// Words that must all be in the title, the authors, the publisher or the ISBN.
    q: Option<String>,
    /// Only the books on this shelf.
    shelf: Option<String>,
}

impl SearchQuery {
    fn into_filter(self, caller: &ApiCaller) -> LibraryFilter {
        LibraryFilter {
            account: caller.account.id,
            search: self.q.unwrap_or_default(),
            shelf: self.shelf.unwrap_or_default(),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Books)]
pub(super) struct BookList {
    books: Vec<ExportedBook>,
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
    params(SearchQuery, Paging),
    responses((status = 200, description = "A page of books", body = BookList))
)]
pub(super) async fn list_books(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Query(search): Query<SearchQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<BookList>> {
    let before = match paging.cursor.as_deref() {
        None | Some("") => u64::MAX,
        Some(cursor) => cursor.parse().map_err(bad_cursor)?,
    };
    let filter = search.into_filter(&caller);
    let found = site.read(move |tx| filter.page(tx, before, 0, BOOKS_PER_PAGE as u64 + 1)).await?;
    let (books, next) = into_page(found, BOOKS_PER_PAGE, |book| book.id.to_string());
    Ok(Json(BookList { books: books.into_iter().map(ExportedBook::from).collect(), next }))
}

/// Export your books as CSV
#[utoipa::path(
    get,
    path = "/api/v1/books.csv",
    params(SearchQuery),
    responses((status = 200, description = "The books", body = String, content_type = "text/csv"))
)]
pub(super) async fn export_books(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Query(search): Query<SearchQuery>,
) -> Response {
    attachment(&site, "library.csv", "text/csv; charset=utf-8", move |site, output| {
        export::library(&site.app, &search.into_filter(&caller), output)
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
    State(site): State<WebApp>,
    caller: ApiCaller,
    Path(isbn): Path<String>,
) -> Result<StatusCode> {
    let isbn = parse(&isbn)?;
    let was_there = site.write(move |tx| library::remove(tx, caller.account.id, isbn)).await?;
    if was_there { Ok(StatusCode::NO_CONTENT) } else { Err(Error::Missing("book").into()) }
}

/// Get the cover of one of your books
#[utoipa::path(
    get,
    path = "/api/v1/books/{isbn}/cover",
    params(("isbn" = String, Path)),
    responses((status = 200, description = "The picture", body = Binary, content_type = "image/*"))
)]
pub(super) async fn get_cover(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Path(isbn): Path<String>,
) -> Result<impl IntoResponse> {
    let isbn = parse(&isbn)?;
    let (media_type, bytes) =
        site.read(move |tx| covers::get(tx, caller.account.id, isbn)).await?.ok_or(Error::Missing("cover"))?;
    // Like every reply it is marked `no-store`, since a cached cover would show the browser's next user what was read.
    Ok(([(header::CONTENT_TYPE, media_type)], bytes))
}
