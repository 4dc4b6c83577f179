//! The keys whose bytes put books in order by title and by author.

use super::author_name::AuthorName;
use super::book::LibraryBook;
use super::words::{fold, words};

/// A title is filed under the word after these. Those of other languages are words in English, such as "die".
const ARTICLES: [&str; 3] = ["the", "a", "an"];
/// At four bytes each, this is well within the 2,700 bytes of an entry of PostgreSQL's indexes.
const MAX_KEY_CHARS: usize = 200;
/// Stands between the parts of a key. It is below a space, so all of "Dune" comes before "Dune Messiah".
const PART_SEPARATOR: &str = "\u{1}";

/// Puts the count of its digits before a number, so that 2 comes before 10.
fn by_size(word: &str) -> String {
    let word = word.replace(',', "");
    match word.bytes().take_while(u8::is_ascii_digit).count() {
        0 => word,
        digits => format!("{digits:02}{word}"),
    }
}

fn filed_title(title: &str) -> String {
    let words = words(&fold(title));
    let filed = match &words[..] {
        [first, rest @ ..] if !rest.is_empty() && ARTICLES.contains(&first.as_str()) => rest,
        all => all,
    };
    Vec::from_iter(filed.iter().map(|word| by_size(word))).join(" ")
}

fn join(parts: &[String]) -> String {
    parts.join(PART_SEPARATOR).chars().take(MAX_KEY_CHARS).collect()
}

/// By title, and then by subtitle.
pub(super) fn title_key(shelved: &LibraryBook) -> Option<String> {
    let title = shelved.book.title.as_deref()?;
    let subtitle = shelved.book.subtitle.as_deref().unwrap_or_default();
    Some(join(&[filed_title(title), filed_title(subtitle)]))
}

/// By the first author's surname and given names, and then by title.
pub(super) fn author_key(shelved: &LibraryBook) -> Option<String> {
    let name = AuthorName::parse(shelved.known_authors().first()?);
    Some(join(&[name.surname, name.given.concat(), title_key(shelved).unwrap_or_default()]))
}
