//! A book as `haul books` and the server's API and exports give it out.

use serde::Serialize;
use utoipa::ToSchema;

use crate::book::Book;
use crate::isbn::Isbn;

/// A book in a library.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
#[schema(as = Book)]
pub struct ExportedBook {
    /// Its ISBN-13.
    pub isbn13: String,
    /// Its ISBN-10. One that begins with 979 has none.
    pub isbn10: Option<String>,
    /// Its title.
    pub title: Option<String>,
    /// Its subtitle.
    pub subtitle: Option<String>,
    /// Its authors.
    pub authors: Vec<String>,
    /// Its publisher.
    pub publisher: Option<String>,
    /// When it came out, as free text.
    pub published: Option<String>,
    /// How many pages it has.
    pub pages: Option<u64>,
    /// The shelf that the list gave it.
    pub shelf: Option<String>,
    /// The rating that the list gave it, up to 5.
    pub rating: Option<f64>,
    /// Where its cover is.
    pub cover: Option<String>,
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl ExportedBook {
    /// A book with what a list says about it. The rating is in hundredths of a star.
    pub fn new(isbn: Isbn, book: Book, shelf: Option<String>, rating: Option<u64>) -> Self {
        Self {
            isbn13: isbn.to_string(),
            isbn10: isbn.isbn10(),
            title: book.title,
            subtitle: book.subtitle,
            authors: book.authors,
            publisher: book.publisher,
            published: book.published,
            pages: book.pages,
            shelf,
            rating: rating.map(|hundredths| hundredths as f64 / 100.0),
            cover: book.cover_url,
        }
    }

    /// The headings of its CSV.
    pub const HEADINGS: [&str; 10] =
        ["isbn13", "isbn10", "title", "subtitle", "authors", "publisher", "published", "pages", "shelf", "rating"];

    /// Its cells under those headings.
    pub fn cells(self) -> [String; 10] {
        let Self { isbn13, isbn10, title, subtitle, authors, publisher, published, pages, shelf, rating, .. } = self;
        [
            isbn13,
            cell(isbn10),
            cell(title),
            cell(subtitle),
            authors.join("; "),
            cell(publisher),
            cell(published),
            cell(pages),
            cell(shelf),
            cell(rating),
        ]
    }
}
