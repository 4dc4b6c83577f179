//! A book as `haul books` and the server's API and exports give it out.

use serde::Serialize;
use utoipa::ToSchema;

use crate::book::Book;
use crate::isbn::Isbn;
use crate::reading::Reading;

/// A name may have a comma in it.
const AUTHOR_SEPARATOR: &str = "; ";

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
    /// The main shelf that the list gave it.
    pub shelf: Option<String>,
    /// The rating that the list gave it, up to 5.
    pub rating: Option<f64>,
    /// Where its cover is.
    pub cover: Option<String>,
    /// All its shelves, collections and tags.
    pub shelves: Vec<String>,
    /// Its authors as the list named them.
    pub listed_authors: Vec<String>,
    /// When its reader added it. A date is YYYY-MM-DD, or as the list wrote it if that names no day for certain.
    pub date_added: Option<String>,
    /// When they began it.
    pub date_started: Option<String>,
    /// When they last finished it.
    pub date_read: Option<String>,
    /// Every time that they read it, as the list wrote it.
    pub dates_read: Option<String>,
    /// Their review, as the list wrote it.
    pub review: Option<String>,
    /// Their notes and comments, as the list wrote them.
    pub notes: Option<String>,
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl ExportedBook {
    /// The headings of its CSV. Scripts rely on their order, so a new one goes at the end.
    pub const HEADINGS: [&str; 19] = [
        "isbn13",
        "isbn10",
        "title",
        "subtitle",
        "authors",
        "publisher",
        "published",
        "pages",
        "shelf",
        "rating",
        "isbn_text",
        "shelves",
        "listed_authors",
        "date_added",
        "date_started",
        "date_read",
        "dates_read",
        "review",
        "notes",
    ];

    /// A book with what its reader has recorded.
    pub fn new(isbn: Isbn, book: Book, reading: Reading) -> Self {
        Self::of(Some(isbn), book, reading)
    }

    /// A row whose book was not found, with what the list says about it.
    pub fn unmatched(isbn: Option<Isbn>, title: Option<String>, reading: Reading) -> Self {
        Self::of(isbn, Book { title, authors: reading.authors.clone(), ..Book::default() }, reading)
    }

    fn of(isbn: Option<Isbn>, book: Book, reading: Reading) -> Self {
        Self {
            isbn13: cell(isbn),
            isbn10: isbn.and_then(Isbn::isbn10),
            title: book.title,
            subtitle: book.subtitle,
            authors: book.authors,
            publisher: book.publisher,
            published: book.published,
            pages: book.pages,
            rating: reading.stars(),
            shelf: reading.shelf,
            cover: book.cover_url,
            shelves: reading.shelves,
            listed_authors: reading.authors,
            date_added: reading.date_added,
            date_started: reading.date_started,
            date_read: reading.date_read,
            dates_read: reading.dates_read,
            review: reading.review,
            notes: reading.notes,
        }
    }

    /// Its cells under [`Self::HEADINGS`].
    pub fn cells(self) -> Vec<String> {
        let isbn_text = self.isbn13.parse().ok().map(Isbn::as_text);
        let mut cells = vec![
            self.isbn13,
            cell(self.isbn10),
            cell(self.title),
            cell(self.subtitle),
            self.authors.join(AUTHOR_SEPARATOR),
            cell(self.publisher),
            cell(self.published),
            cell(self.pages),
            cell(self.shelf),
            cell(self.rating),
            cell(isbn_text),
        ];
        let Self { shelves, listed_authors, date_added, date_started, date_read, dates_read, review, notes, .. } = self;
        let authors = listed_authors;
        let reading = Reading {
            shelves,
            authors,
            date_added,
            date_started,
            date_read,
            dates_read,
            review,
            notes,
            ..Reading::default()
        };
        cells.extend(reading.cells());
        cells
    }
}

impl Reading {
    /// The headings of all but its main shelf and rating. They are the last of [`ExportedBook::HEADINGS`].
    pub const HEADINGS: [&str; 8] = *ExportedBook::HEADINGS.last_chunk().expect("a book has more headings");

    /// Its cells under [`Self::HEADINGS`].
    pub fn cells(&self) -> [String; 8] {
        [
            self.shelves.join(", "),
            self.authors.join(AUTHOR_SEPARATOR),
            cell(self.date_added.as_ref()),
            cell(self.date_started.as_ref()),
            cell(self.date_read.as_ref()),
            cell(self.dates_read.as_ref()),
            cell(self.review.as_ref()),
            cell(self.notes.as_ref()),
        ]
    }
}
