//! A user's library.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use haul_books::ExportedBook;
use haul_core::text::is_control;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::schemas::{Binary, Paging};
use crate::error::Error;
use crate::export;
use crate::store::covers;
use crate::store::library::{self, BookEdit, Cursor, Direction, LibraryFilter, Order, Shelf, SortBy};
use crate::web::actions::{bad_cursor, isbn_in_path};
use crate::web::attachment::attachment;
use crate::web::auth::ApiCaller;
use crate::web::problem::Result;
use crate::web::site::WebApp;

/// Chosen, not measured.
const BOOKS_PER_PAGE: u64 = 200;
/// Keeps an export's name within the 255 bytes that file systems allow, at four bytes for each character.
const MAX_NAME_PART_CHARS: usize = 26;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct SearchQuery {
    /// Words that must all be in the title, the authors, the publisher or the ISBN.
    q: Option<String>,
    /// Only the books on this shelf.
    shelf: Option<String>,
    /// Without this, the books are in the order of their import. Those that lack the value come last.
    sort: Option<SortBy>,
    /// By default titles and authors ascend, and all else descends.
    order: Option<Direction>,
}

impl SearchQuery {
    fn book_order(&self) -> Order {
        Order::new(self.sort, self.order)
    }

    fn into_filter(self, caller: &ApiCaller) -> LibraryFilter {
        LibraryFilter {
            account: caller.account.id,
            search: self.q.unwrap_or_default(),
            shelf: self.shelf.unwrap_or_default(),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ExportQuery {
    /// Whether the file is named for the shelf and search that it holds, as in `library-shelf-read.csv`.
    #[serde(default)]
    name_selection: bool,
}

/// What to change about a book. What is left out stays as it is.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BookChanges {
    /// All the shelves that it is to be on.
    shelves: Option<Vec<String>>,
    /// Up to 5 stars. Null or 0 takes the rating away.
    #[serde(default, deserialize_with = "null_as_zero")]
    rating: Option<f64>,
}

fn null_as_zero<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Option<f64>, D::Error> {
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or(0.0)))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Shelves)]
pub(super) struct ShelfList {
    shelves: Vec<Shelf>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Books)]
pub(super) struct BookList {
    books: Vec<ExportedBook>,
    /// The cursor of the next page.
    next: Option<String>,
}

fn selection_file_name(filter: &LibraryFilter) -> String {
    let mut name = String::from("library");
    for (kind, text) in [("shelf", &filter.shelf), ("search", &filter.search)] {
        if !text.trim().is_empty() {
            let words = text.split(|c: char| c.is_whitespace() || c.is_ascii_punctuation() || is_control(c));
            let part = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
            let part = String::from_iter(part.chars().take(MAX_NAME_PART_CHARS));
            name.push_str(format!("-{kind}-{part}").trim_end_matches('-'));
        }
    }
    format!("{name}.csv")
}

/// List your books, by default those imported last first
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
    let order = search.book_order();
    let after = match paging.cursor.as_deref() {
        None | Some("") => None,
        Some(cursor) => Some(Cursor::decode(cursor, order).ok_or_else(|| bad_cursor(()))?),
    };
    let filter = search.into_filter(&caller);
    let batch = site.read(move |tx| filter.batch(tx, order, after.as_ref(), BOOKS_PER_PAGE)).await?;
    let next = batch.next.as_ref().map(Cursor::encode);
    Ok(Json(BookList { books: batch.books.into_iter().map(ExportedBook::from).collect(), next }))
}

/// Export your books as CSV
#[utoipa::path(
    get,
    path = "/api/v1/books.csv",
    params(SearchQuery, ExportQuery),
    responses((status = 200, description = "The books", body = String, content_type = "text/csv"))
)]
pub(super) async fn export_books(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Query(search): Query<SearchQuery>,
    Query(naming): Query<ExportQuery>,
) -> Response {
    let order = search.book_order();
    let filter = search.into_filter(&caller);
    let name = if naming.name_selection { selection_file_name(&filter) } else { "library.csv".into() };
    attachment(&site, &name, "text/csv; charset=utf-8", move |site, output| {
        export::library::write(&site.app, &filter, order, output)
    })
}

/// List your shelves, the fullest first
#[utoipa::path(
    get,
    path = "/api/v1/shelves",
    responses((status = 200, description = "The shelves", body = ShelfList))
)]
pub(super) async fn list_shelves(State(site): State<WebApp>, caller: ApiCaller) -> Result<Json<ShelfList>> {
    let shelves = site.read(move |tx| library::shelves(tx, caller.account.id)).await?;
    Ok(Json(ShelfList { shelves }))
}

/// Get one of your books
#[utoipa::path(
    get,
    path = "/api/v1/books/{isbn}",
    params(("isbn" = String, Path)),
    responses((status = 200, description = "The book", body = ExportedBook))
)]
pub(super) async fn get_book(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Path(isbn): Path<String>,
) -> Result<Json<ExportedBook>> {
    let isbn = isbn_in_path(&isbn)?;
    let shelved = site.read(move |tx| library::get(tx, caller.account.id, isbn)).await?;
    Ok(Json(shelved.ok_or(Error::Missing("book"))?.into()))
}

/// Change a book's shelves or rating, which later imports then leave alone
#[utoipa::path(
    patch,
    path = "/api/v1/books/{isbn}",
    params(("isbn" = String, Path)),
    request_body = BookChanges,
    responses((status = 200, description = "The book as it is now", body = ExportedBook))
)]
pub(super) async fn edit_book(
    State(site): State<WebApp>,
    caller: ApiCaller,
    Path(isbn): Path<String>,
    Json(changes): Json<BookChanges>,
) -> Result<Json<ExportedBook>> {
    let isbn = isbn_in_path(&isbn)?;
    let mut edit = BookEdit::default();
    if let Some(shelves) = changes.shelves {
        edit.set_shelves(shelves)?;
    }
    if let Some(stars) = changes.rating {
        edit.set_rating(stars)?;
    }
    let shelved = site.write(move |tx| library::edit(tx, caller.account.id, isbn, &edit)).await?;
    Ok(Json(shelved.ok_or(Error::Missing("book"))?.into()))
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
    let isbn = isbn_in_path(&isbn)?;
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
    let isbn = isbn_in_path(&isbn)?;
    let (media_type, bytes) =
        site.read(move |tx| covers::get(tx, caller.account.id, isbn)).await?.ok_or(Error::Missing("cover"))?;
    // Like every reply it is marked `no-store`, since a cached cover would show the browser's next user what was read.
    Ok(([(header::CONTENT_TYPE, media_type)], bytes))
}
