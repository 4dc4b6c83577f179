//! The columns in which a list has its reader's shelves, ratings, dates and words.
//!
//! Headings are as [`heading_key`] writes them, best first.

use haul_lists::{TableRow, heading_key};
use unicode_normalization::UnicodeNormalization;

use super::warnings::{RowWarning, RowWarnings};
use crate::date::{DateOrder, ListedDate};
use crate::reading::{MAX_SHELVES, Reading};
use crate::text::single_line;

const MAIN_SHELF_HEADINGS: &[&str] = &["exclusiveshelf", "readstatus", "shelf", "collections", "status", "bookshelves"];
const SHELVES_HEADINGS: &[&str] = &["shelves", "bookshelves", "collections", "tags"];
const RATING_HEADINGS: &[&str] = &["myrating", "starrating", "rating", "stars"];
/// In haul's own export, `authors` are the service's and `listed_authors` the list's.
const AUTHOR_HEADINGS: &[&str] = &["listedauthors", "author", "authors", "primaryauthor", "autor", "auteur", "autore"];
const MORE_AUTHORS_HEADINGS: &[&str] = &["additionalauthors", "secondaryauthor"];
const DATE_ADDED_HEADINGS: &[&str] = &["dateadded", "entrydate", "timestamp"];
const DATE_STARTED_HEADINGS: &[&str] = &["datestarted"];
const DATE_READ_HEADINGS: &[&str] = &["dateread", "lastdateread", "datefinished"];
const DATES_READ_HEADINGS: &[&str] = &["datesread"];
const REVIEW_HEADINGS: &[&str] = &["myreview", "review"];
const NOTES_HEADINGS: &[&str] = &["notes", "note", "comment", "comments", "privatenotes", "privatecomment"];
/// As many as are kept of a service's.
const MAX_AUTHORS: usize = 100;

/// A column of authors' names.
struct AuthorColumn {
    column: usize,
    /// Whether commas stand between the names, and not inside them as in `Le Guin, Ursula K.`.
    has_commas_between: bool,
}

#[derive(Default)]
pub(super) struct ReadingColumns {
    main_shelf: Option<usize>,
    shelves: Vec<usize>,
    rating: Option<usize>,
    authors: Vec<AuthorColumn>,
    date_added: Option<usize>,
    date_started: Option<usize>,
    date_read: Option<usize>,
    dates_read: Option<usize>,
    review: Option<usize>,
    notes: Vec<usize>,
}

/// The columns that have one of the `known` headings, best first.
pub(super) fn columns_headed(keys: &[String], known: &[&str]) -> Vec<usize> {
    known.iter().filter_map(|known| keys.iter().position(|key| key == known)).collect()
}

pub(super) fn heading_keys(row: &TableRow) -> Vec<String> {
    row.header.iter().flat_map(|names| names.iter()).map(|name| heading_key(name)).collect()
}

/// Whether the day or the month comes first in the dates of a list that begins with these rows.
pub(super) fn date_order(sample: &[TableRow]) -> Option<DateOrder> {
    let headings = [DATE_ADDED_HEADINGS, DATE_STARTED_HEADINGS, DATE_READ_HEADINGS].concat();
    let dates = sample
        .iter()
        .flat_map(|row| columns_headed(&heading_keys(row), &headings).into_iter().map(|column| row.cell(column)));
    DateOrder::of(dates)
}

impl ReadingColumns {
    pub(super) fn under(keys: &[String]) -> Self {
        let best = |known| columns_headed(keys, known).first().copied();
        let is_story_graph = keys.iter().any(|key| key == "readstatus");
        let author_column = |column: usize| AuthorColumn {
            column,
            has_commas_between: is_story_graph || keys[column] == "additionalauthors",
        };
        let authors = best(AUTHOR_HEADINGS).into_iter().chain(best(MORE_AUTHORS_HEADINGS));
        Self {
            main_shelf: best(MAIN_SHELF_HEADINGS),
            shelves: columns_headed(keys, SHELVES_HEADINGS),
            rating: best(RATING_HEADINGS),
            authors: authors.map(author_column).collect(),
            date_added: best(DATE_ADDED_HEADINGS),
            date_started: best(DATE_STARTED_HEADINGS),
            date_read: best(DATE_READ_HEADINGS),
            dates_read: best(DATES_READ_HEADINGS),
            review: best(REVIEW_HEADINGS),
            notes: columns_headed(keys, NOTES_HEADINGS),
        }
    }

    pub(super) fn read(&self, row: &TableRow, order: Option<DateOrder>, warnings: &mut RowWarnings) -> Reading {
        let cell = |column: Option<usize>| column.map_or("", |column| row.cell(column));
        let mut date = |column| {
            let listed = ListedDate::read(cell(column));
            if let Some(day) = listed.day(order) {
                return Some(day.to_string());
            }
            if listed != ListedDate::Unknown {
                warnings.add(RowWarning::AmbiguousDate, row.line);
            }
            single_line(cell(column).trim_matches(['[', ']']))
        };
        let mut reading = Reading {
            authors: self.authors.iter().flat_map(|authors| authors.names(row)).take(MAX_AUTHORS).collect(),
            date_added: date(self.date_added),
            date_started: date(self.date_started),
            date_read: date(self.date_read),
            dates_read: paragraphs([cell(self.dates_read)]),
            review: paragraphs([cell(self.review)]),
            notes: paragraphs(self.notes.iter().map(|&column| row.cell(column))),
            ..Reading::new(single_line(cell(self.main_shelf)), rating(cell(self.rating)))
        };
        for &column in &self.shelves {
            for shelves in entries(row.cell(column)) {
                reading.add_shelves(&shelves);
            }
        }
        if reading.rating.is_none() && cell(self.rating).contains(|c| ('1'..='9').contains(&c)) {
            warnings.add(RowWarning::UnreadableRating, row.line);
        }
        if reading.shelves.len() == MAX_SHELVES {
            warnings.add(RowWarning::TooManyShelves, row.line);
        }
        reading
    }
}

impl AuthorColumn {
    /// haul puts semicolons between names, LibraryThing bars, and Calibre ampersands.
    fn names(&self, row: &TableRow) -> Vec<String> {
        let is_separator = |c: char| matches!(c, ';' | '|') || (c == ',' && self.has_commas_between);
        let entries = entries(row.cell(self.column));
        let names = entries.iter().flat_map(|entry| entry.split(is_separator)).flat_map(|names| names.split(" & "));
        names.filter_map(single_line).take(MAX_AUTHORS).collect()
    }
}

/// The elements of an array from a JSON or Parquet list, or else the cell itself.
fn entries(cell: &str) -> Vec<String> {
    serde_json::from_str(cell).unwrap_or_else(|_| vec![cell.into()])
}

/// The cells that are filled, whole, with an empty line between them.
fn paragraphs<'a>(cells: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let filled = Vec::from_iter(cells.into_iter().filter(|cell| !cell.is_empty()));
    if filled.is_empty() { None } else { Some(filled.join("\n\n")) }
}

/// Goodreads writes 0 for a book that has not been rated.
fn rating(cell: &str) -> Option<u64> {
    // Some keyboards type full-width digits.
    let cell = String::from_iter(cell.nfkc());
    let number = cell.split(|c: char| c == '/' || c.is_whitespace()).next()?;
    let stars = number.replace(',', ".").parse().unwrap_or(cell.matches('★').count() as f64);
    let is_out_of_five = stars > 0.0 && stars <= 5.0 && !cell.ends_with("/10");
    if is_out_of_five { Some((stars * 100.0).round() as u64) } else { None }
}
