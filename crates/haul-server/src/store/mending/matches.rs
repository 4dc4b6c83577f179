//! The books that a search by title and author has found. None is imported until the user has chosen it.

use haul_books::Candidate;
use serde::{Deserialize, Serialize};

use crate::store::library::words::{fold, words};

/// What is searched for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SearchWords {
    pub(crate) title: String,
    /// It may be empty.
    pub(crate) author: String,
}

/// A book that may be the one that a row means.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct BookMatch {
    pub(crate) isbn13: String,
    pub(crate) title: String,
    pub(crate) authors: Vec<String>,
    pub(crate) year: Option<u64>,
}

impl From<Candidate> for BookMatch {
    fn from(Candidate { isbn, title, authors, year }: Candidate) -> Self {
        Self { isbn13: isbn.to_string(), title, authors, year }
    }
}

/// Sorted, since a list may have the surname first.
fn name_words(name: &str) -> Vec<String> {
    let mut words = words(&fold(name));
    words.sort();
    words
}

/// Goodreads adds a book's series to its title, as in "Barchester Towers (Chronicles of Barsetshire, #2)".
fn without_series(title: &str) -> &str {
    match title.rsplit_once('(') {
        Some((before, series)) if series.contains('#') => before,
        _ => title,
    }
}

impl BookMatch {
    /// Whether it has both the title and the author that were searched for.
    pub(crate) fn is_exact(&self, wanted: &SearchWords) -> bool {
        let title = words(&fold(without_series(&wanted.title)));
        let author = name_words(&wanted.author);
        let has_author = !author.is_empty() && self.authors.iter().any(|name| name_words(name) == author);
        has_author && !title.is_empty() && words(&fold(&self.title)) == title
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_is_exact_only_with_the_same_title_and_author() {
        let book =
            BookMatch { title: "My Ántonia".into(), authors: vec!["W. S. Cather".into()], ..Default::default() };
        let is_exact =
            |title: &str, author: &str| book.is_exact(&SearchWords { title: title.into(), author: author.into() });
        assert!(is_exact("my antonia", "Cather, W.S."));
        assert!(is_exact("My Ántonia (Great Plains, #3)", "W. S. Cather"));
        assert!(!is_exact("My Ántonia (A Study Guide)", "W. S. Cather"));
        assert!(!is_exact("My Ántonia", "Cather"));
        assert!(!is_exact("My Ántonia", ""));
    }
}
