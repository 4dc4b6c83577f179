//! The library's page.

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use haul_core::text::{count, grouped};
use serde::Deserialize;

use super::layout::{PageFrame, page};
use super::library_view::LibraryView;
use super::query::PageQuery;
use super::quotes::with_quotation_marks;
use crate::store::library::{self, Direction, LibraryBook, Shelf, SortBy};
use crate::store::status::JobStatus;
use crate::web::auth::Visitor;
use crate::web::problem::Result;
use crate::web::site::WebApp;

/// Fills whole lines of two to six covers.
const BOOKS_PER_PAGE: u64 = 60;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ImportQuery {
    /// The import that has led here.
    job: String,
}

/// A link that sorts the books.
struct SortLink {
    label: &'static str,
    address: String,
    /// Which way the books go, if this order is in use.
    direction: Option<&'static str>,
}

#[derive(Template)]
#[template(path = "library.html")]
struct LibraryPage {
    frame: PageFrame,
    view: LibraryView,
    job: Option<JobStatus>,
    total: u64,
    page_number: u64,
    pages: u64,
    shelves: Vec<Shelf>,
    books: Vec<LibraryBook>,
}

fn sort_label(sort: Option<SortBy>) -> &'static str {
    match sort {
        None => "Import order",
        Some(SortBy::Title) => "Title",
        Some(SortBy::Author) => "Author",
        Some(SortBy::Rating) => "Rating",
        Some(SortBy::Added) => "Date added",
        Some(SortBy::Read) => "Date read",
    }
}

fn direction_label(sort: Option<SortBy>, direction: Direction) -> &'static str {
    let [ascending, descending] = match sort {
        Some(SortBy::Title | SortBy::Author) => ["A to Z", "Z to A"],
        Some(SortBy::Rating) => ["lowest first", "highest first"],
        Some(SortBy::Added | SortBy::Read) | None => ["oldest first", "newest first"],
    };
    if direction == Direction::Ascending { ascending } else { descending }
}

impl LibraryPage {
    fn sort_links(&self) -> Vec<SortLink> {
        let order = self.view.book_order();
        let link = |sort| SortLink {
            label: sort_label(sort),
            address: self.view.sort_address(sort),
            direction: if sort == order.by { Some(direction_label(sort, order.direction)) } else { None },
        };
        let sorts = [SortBy::Title, SortBy::Author, SortBy::Rating, SortBy::Added, SortBy::Read];
        std::iter::once(None).chain(sorts.map(Some)).map(link).collect()
    }

    /// The date by which a book is sorted, if it is sorted by one.
    fn sorted_date(&self, shelved: &LibraryBook) -> Option<String> {
        match self.view.sort? {
            SortBy::Added => Some(format!("Added {}", shelved.day_added())),
            SortBy::Read => Some(format!("Read {}", shelved.reading.day_read()?)),
            SortBy::Title | SortBy::Author | SortBy::Rating => None,
        }
    }

    fn export_label(&self) -> &'static str {
        if self.view.is_whole_library() {
            "Export CSV"
        } else if self.view.has_search() {
            "Export CSV (this search)"
        } else {
            "Export CSV (this shelf)"
        }
    }
}

pub(super) async fn list(
    State(site): State<WebApp>,
    visitor: Visitor,
    PageQuery(view): PageQuery<LibraryView>,
    PageQuery(import): PageQuery<ImportQuery>,
) -> Result<Response> {
    site.run(move |site| {
        let filter = view.filter(visitor.account.id);
        let frame = PageFrame::of(&visitor, "library");
        let job = site.status(filter.account, &import.job).ok();
        let library = site.app.database.read(|tx| {
            let total = filter.count(tx)?;
            let pages = total.div_ceil(BOOKS_PER_PAGE).max(1);
            let page_number = view.page.unwrap_or(1).clamp(1, pages);
            let skipped = (page_number - 1) * BOOKS_PER_PAGE;
            // Asking for no more than there are lets the database stop at the last match.
            let books = filter.page(tx, view.book_order(), skipped, BOOKS_PER_PAGE.min(total - skipped))?;
            let shelves = library::shelves(tx, filter.account)?;
            Ok(LibraryPage { frame, view, job, total, page_number, pages, shelves, books })
        })?;
        page(library)
    })
    .await
}
