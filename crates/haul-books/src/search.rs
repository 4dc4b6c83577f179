//! A search by title and author, for a book that has no ISBN. It only offers candidates: the user chooses.

use crate::isbn::Isbn;
use crate::text::single_line;

/// An edition that may be the book that was searched for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// Its ISBN.
    pub isbn: Isbn,
    /// Its title.
    pub title: String,
    /// Its authors.
    pub authors: Vec<String>,
    /// When the book first came out, in any edition.
    pub year: Option<u64>,
}

/// Why there is no answer to a search. It displays as sentences for the user.
#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    /// The title has no words.
    #[error("There is no title to search for.")]
    NoTitle,
    /// The service has not answered, and may later.
    #[error("{0}")]
    Unavailable(String),
    /// The database that has the rate limits failed.
    #[error(transparent)]
    Database(#[from] haul_db::Error),
}

/// What a search asks a service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TitleQuery {
    /// Words that the title must have.
    pub title: String,
    /// Words that an author's name must have.
    pub author: Option<String>,
}

impl TitleQuery {
    /// The queries for a book, of which each is needed only if the one before finds nothing.
    ///
    /// Goodreads ends a title with its series, as in `Dune (Dune, #1)`, and editions differ in their subtitles.
    pub(crate) fn narrowest_first(title: &str, author: &str) -> Vec<Self> {
        let title = title.trim();
        let before_brackets = title.rsplit_once(" (").filter(|_| title.ends_with(')')).map(|(before, _)| before);
        let without_series = before_brackets.unwrap_or(title);
        let without_subtitle = without_series.split_once(": ").map(|(main, _)| main);
        let titles = [Some(without_series), without_subtitle].into_iter().flatten();
        let with_words = titles.filter(|title| title.contains(char::is_alphanumeric)).filter_map(single_line);
        with_words.map(|title| Self { title, author: single_line(author) }).collect()
    }
}
