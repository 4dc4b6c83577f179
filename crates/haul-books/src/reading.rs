//! What a reader has recorded about a book, as opposed to what a service knows of it.

use serde::{Deserialize, Serialize};

use crate::date::is_iso_date;
use crate::text::single_line;

/// The most shelves that a book is on. Calibre can give one some dozens of tags. Chosen, not measured.
pub const MAX_SHELVES: usize = 200;
/// What stands between the shelves in one cell or field. So no shelf has these in its name.
pub const SHELF_SEPARATORS: [char; 2] = [',', ';'];

/// What a list says about a book besides its ISBN and title. Any part may be missing. The server stores it as JSON.
///
/// A date is `YYYY-MM-DD`, or as the list wrote it if that names no day for certain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    /// The list's main shelf, such as `to-read`. LibraryThing names several in it: `Your library, Wishlist`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shelf: Option<String>,
    /// Every shelf, collection and tag, each once. Those in `shelf` are among them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shelves: Vec<String>,
    /// In hundredths of a star, up to 500.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rating: Option<u64>,
    /// The authors as the list names them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub authors: Vec<String>,
    /// When the reader added the book.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_added: Option<String>,
    /// When they began it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_started: Option<String>,
    /// When they last finished it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_read: Option<String>,
    /// Every time that they read it, as the list wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dates_read: Option<String>,
    /// Their review, with any line breaks and markup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<String>,
    /// Their notes and comments, likewise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<String>,
}

fn shelves_in(text: &str) -> impl Iterator<Item = String> {
    text.split(SHELF_SEPARATORS).filter_map(single_line)
}

impl Reading {
    /// One that has no more than a main shelf and a rating.
    pub fn new(shelf: Option<String>, rating: Option<u64>) -> Self {
        let mut reading = Self { rating, ..Self::default() };
        reading.add_shelves(shelf.as_deref().unwrap_or_default());
        reading.shelf = shelf;
        reading
    }

    /// Its stored form.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Reads its stored form.
    pub fn from_json(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    /// The rating in stars.
    pub fn stars(&self) -> Option<f64> {
        self.rating.map(|hundredths| hundredths as f64 / 100.0)
    }

    /// The date read, if it is one that can be sorted.
    pub fn day_read(&self) -> Option<&str> {
        self.date_read.as_deref().filter(|date| is_iso_date(date))
    }

    /// The date added, if it is one that can be sorted.
    pub fn day_added(&self) -> Option<&str> {
        self.date_added.as_deref().filter(|date| is_iso_date(date))
    }

    /// Puts the book on the shelves that `text` names, as in `read, favourites`.
    pub(crate) fn add_shelves(&mut self, text: &str) {
        for shelf in shelves_in(text) {
            if self.shelves.len() < MAX_SHELVES && !self.shelves.contains(&shelf) {
                self.shelves.push(shelf);
            }
        }
    }

    /// Replaces the shelves by those that a user has typed. If the main shelf has gone, the first takes its place.
    pub fn set_shelves(&mut self, typed: &str) {
        let main_shelf = self.shelf.take();
        let typed_shelves = Self::new(Some(typed.into()), None).shelves;
        let is_kept = |main: &String| shelves_in(main).all(|shelf| typed_shelves.contains(&shelf));
        self.shelf = main_shelf.filter(is_kept).or_else(|| typed_shelves.first().cloned());
        self.shelves = Self::new(self.shelf.clone(), None).shelves;
        self.add_shelves(typed);
    }

    /// Takes in a later import of the same book. What that has wins, and the rest stays.
    ///
    /// A book that has moved from `to-read` to `read` leaves the old main shelf. It stays on its other shelves.
    pub fn update(&mut self, later: Self) {
        let mut earlier = std::mem::replace(self, later);
        if self.shelf.is_some() {
            let left = Vec::from_iter(earlier.shelf.iter().flat_map(|main| shelves_in(main)));
            earlier.shelves.retain(|shelf| !left.contains(shelf));
        } else {
            // The main shelf stays, and so do the shelves' places.
            std::mem::swap(&mut self.shelves, &mut earlier.shelves);
        }
        self.fill_from(&earlier);
    }

    /// Joins the rows that one list has for one book, given in the list's order.
    ///
    /// Where they disagree, a row with a shelf wins, then one with a rating, then the last. Their shelves add up.
    pub fn of_rows(rows: &[&Self]) -> Self {
        let mut rows = rows.to_vec();
        rows.sort_by_key(|row| (row.shelf.is_some(), row.rating.is_some()));
        let mut joined = Self::default();
        for row in rows.into_iter().rev() {
            joined.fill_from(row);
        }
        joined
    }

    /// Takes from `other` its shelves, and whatever is missing here.
    fn fill_from(&mut self, other: &Self) {
        let Self { shelf, shelves, rating, authors, date_added, date_started, date_read, dates_read, review, notes } =
            other;
        let fill = |own: &mut Option<String>, given: &Option<String>| {
            if own.is_none() {
                own.clone_from(given);
            }
        };
        fill(&mut self.shelf, shelf);
        fill(&mut self.date_added, date_added);
        fill(&mut self.date_started, date_started);
        fill(&mut self.date_read, date_read);
        fill(&mut self.dates_read, dates_read);
        fill(&mut self.review, review);
        fill(&mut self.notes, notes);
        self.rating = self.rating.or(*rating);
        if self.authors.is_empty() {
            self.authors.clone_from(authors);
        }
        for shelf in shelves {
            self.add_shelves(shelf);
        }
    }

    /// All the text in it.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &String> {
        let dates = [&self.date_added, &self.date_started, &self.date_read, &self.dates_read];
        let single = [&self.shelf, &self.review, &self.notes].into_iter().chain(dates).flatten();
        single.chain(&self.shelves).chain(&self.authors)
    }

    /// About the memory that its text takes.
    pub fn text_bytes(&self) -> usize {
        let list_entries = self.shelves.len() + self.authors.len();
        self.texts().map(String::len).sum::<usize>() + list_entries * size_of::<String>()
    }
}
