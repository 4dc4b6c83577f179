//! A book in someone's library, and how an edit and a later import change it.

use std::collections::HashSet;

use haul_books::{Book, ExportedBook, Isbn, MAX_LINE_CHARS, MAX_SHELVES, Reading, SHELF_SEPARATORS};

use crate::error::{Error, Result};
use crate::store::time::timestamp;

const MAX_STARS: f64 = 5.0;

/// A book in someone's library.
#[derive(Clone, Debug)]
pub(crate) struct LibraryBook {
    pub(crate) isbn: Isbn,
    pub(crate) book: Book,
    pub(crate) reading: Reading,
    pub(crate) has_cover: bool,
    /// When it first came into this library.
    pub(super) imported_at: i64,
    pub(super) are_shelves_edited: bool,
    pub(super) is_rating_edited: bool,
}

/// What its owner changes about a book. By default that is nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct BookEdit {
    shelves: Option<Vec<String>>,
    /// In hundredths of a star. Zero takes the rating away.
    rating: Option<u64>,
}

impl BookEdit {
    /// Puts the book on these shelves, and takes it off all others.
    pub(crate) fn set_shelves(&mut self, names: Vec<String>) -> Result<()> {
        let why = if names.len() > MAX_SHELVES {
            format!("A book can be on {MAX_SHELVES} shelves at most.")
        } else if names.iter().any(|name| name.chars().count() > MAX_LINE_CHARS) {
            format!("The name of a shelf can have {MAX_LINE_CHARS} characters at most.")
        } else if names.iter().any(|name| name.contains(SHELF_SEPARATORS)) {
            "The name of a shelf cannot have a comma or a semicolon in it.".into()
        } else {
            self.shelves = Some(names);
            return Ok(());
        };
        Err(Error::Refused(why))
    }

    /// Zero stars take the rating away, as in the lists of Goodreads.
    pub(crate) fn set_rating(&mut self, stars: f64) -> Result<()> {
        if !(0.0..=MAX_STARS).contains(&stars) {
            return Err(Error::Refused("A rating is a number of stars from 0 to 5.".into()));
        }
        self.rating = Some((stars * 100.0).round() as u64);
        Ok(())
    }
}

impl LibraryBook {
    pub(super) fn new(isbn: Isbn, book: Book, reading: Reading, imported_at: i64) -> Self {
        Self { isbn, book, reading, has_cover: false, imported_at, are_shelves_edited: false, is_rating_edited: false }
    }

    /// The authors that the service names, or else those that the list named.
    pub(crate) fn known_authors(&self) -> &[String] {
        if self.book.authors.is_empty() { &self.reading.authors } else { &self.book.authors }
    }

    /// The day on which its list says that it was added, or else the day of its import, as YYYY-MM-DD.
    pub(crate) fn day_added(&self) -> String {
        match self.reading.day_added() {
            Some(day) => day.into(),
            None => timestamp(self.imported_at).split('T').next().unwrap_or_default().into(),
        }
    }

    /// Only what differs counts as edited, since a form sends all its fields.
    pub(super) fn apply_edit(&mut self, edit: &BookEdit) {
        if let Some(names) = &edit.shelves {
            let mut edited = self.reading.clone();
            edited.set_shelves(&names.join(","));
            if HashSet::<&String>::from_iter(&edited.shelves) != HashSet::from_iter(&self.reading.shelves) {
                self.reading = edited;
                self.are_shelves_edited = true;
            }
        }
        if let Some(hundredths) = edit.rating
            && hundredths != self.reading.rating.unwrap_or(0)
        {
            self.reading.rating = if hundredths == 0 { None } else { Some(hundredths) };
            self.is_rating_edited = true;
        }
    }

    /// Takes over what a later list says, but for the shelves or the rating if the owner has edited them.
    pub(super) fn apply_import(&mut self, mut later: Reading) {
        if self.are_shelves_edited {
            later.shelf = None;
            later.shelves.clear();
        }
        if self.is_rating_edited {
            later.rating = None;
        }
        self.reading.update(later);
    }
}

impl From<LibraryBook> for ExportedBook {
    fn from(LibraryBook { isbn, book, reading, has_cover, .. }: LibraryBook) -> Self {
        let cover = if has_cover { Some(format!("/api/v1/books/{isbn}/cover")) } else { None };
        Self { cover, ..Self::new(isbn, book, reading) }
    }
}
