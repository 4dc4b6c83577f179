//! A book matches a search if its search key contains each of the search's terms.

use haul_books::Isbn;
use unicode_normalization::UnicodeNormalization;

use super::author_name::AuthorName;
use super::book::LibraryBook;
use super::words::{fold, run_together, words};

/// Terms past this many are left out, which bounds the size of a query. Chosen, not measured.
const MAX_TERMS: usize = 8;
/// So are the characters of a term past this many.
const MAX_TERM_CHARS: usize = 100;
/// A shorter number may pass for an ISBN without its leading zeros, but is more likely part of a title.
const ISBN10_LENGTH: usize = 10;
/// People type these between a book's words, as in "Emma by Austen", or in place of an ampersand.
const FILLER_WORDS: [&str; 3] = ["and", "by", "isbn"];

/// Text as it is spelled where its letters cannot be typed, such as Mueller for Müller.
fn spelled_out(text: &str) -> String {
    let mut spelled = String::new();
    for c in text.nfc().flat_map(char::to_lowercase) {
        match c {
            'ä' => spelled.push_str("ae"),
            'ö' | 'ø' => spelled.push_str("oe"),
            'ü' => spelled.push_str("ue"),
            'å' => spelled.push_str("aa"),
            'đ' => spelled.push_str("dj"),
            _ => spelled.push(c),
        }
    }
    spelled
}

#[derive(Default)]
struct SearchKey(String);

impl SearchKey {
    fn add_term(&mut self, term: &str) {
        if !self.0.contains(term) {
            self.0.push(' ');
            self.0.push_str(term);
        }
    }

    fn add_folded(&mut self, folded: &str) {
        self.add_term(folded);
        for word in words(folded) {
            self.add_term(&word);
        }
        for compound in folded.split_whitespace() {
            self.add_term(&run_together(compound));
        }
    }

    fn add_text(&mut self, text: &str) {
        self.add_folded(&fold(text));
        if !text.is_ascii() {
            self.add_folded(&fold(&spelled_out(text)));
        }
    }
}

/// A book's title, authors, publisher and ISBNs, in each form in which they may be typed.
pub(super) fn search_key(shelved: &LibraryBook) -> String {
    let LibraryBook { isbn, book, reading, .. } = shelved;
    let mut key = SearchKey::default();
    for text in [&book.title, &book.subtitle, &book.publisher].into_iter().flatten() {
        key.add_text(text);
    }
    for author in book.authors.iter().chain(&reading.authors) {
        let name = AuthorName::parse(author);
        key.add_text(author);
        key.add_term(&name.surname);
        key.add_term(&name.initials());
    }
    key.add_term(&isbn.to_string());
    key.add_term(&isbn.isbn10().unwrap_or_default().to_lowercase());
    key.0
}

/// What a search key must contain to match what was typed.
pub(super) fn terms(search: &str) -> Vec<String> {
    if let Ok(isbn) = search.parse::<Isbn>()
        && search.len() >= ISBN10_LENGTH
    {
        return vec![isbn.to_string()];
    }
    let folded = fold(search);
    let mut terms = words(&folded);
    let is_filler = |term: &String| FILLER_WORDS.contains(&term.as_str());
    if terms.is_empty() {
        // A title may be only a symbol.
        terms.extend(folded.split_whitespace().map(String::from));
    } else if !terms.iter().all(is_filler) {
        terms.retain(|term| !is_filler(term));
    }
    terms.iter().take(MAX_TERMS).map(|term| term.chars().take(MAX_TERM_CHARS).collect()).collect()
}
