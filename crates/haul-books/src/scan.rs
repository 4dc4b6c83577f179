//! Finds the ISBNs in text that holds more than one number, or words beside it, and tells a mistyped one from a number
//! of another kind.

use std::ops::RangeInclusive;

use crate::isbn::Isbn;

/// An ISBN is written in up to five groups: prefix, registration group, registrant, publication and check digit.
const MAX_GROUPS: usize = 5;
const ISBN10_DIGITS: usize = 10;
const ISBN13_DIGITS: usize = 13;
/// The lengths of an ISBN in which a digit may be missing or doubled.
const ABOUT_ISBN10: RangeInclusive<usize> = ISBN10_DIGITS - 1..=ISBN10_DIGITS + 1;
const ABOUT_ISBN13: RangeInclusive<usize> = ISBN13_DIGITS - 1..=ISBN13_DIGITS + 1;
const BOOK_PREFIXES: [&str; 2] = ["978", "979"];
const HYPHENS: &str = "-‐‑‒–—";
/// A label comes within this many words before its number, as in `call me on 5551234567`.
const LABEL_WORDS: usize = 3;
const LABELS_OF_OTHER_NUMBERS: &[&str] = &[
    "account",
    "barcode",
    "call",
    "card",
    "fax",
    "goodreads",
    "id",
    "invoice",
    "issn",
    "item",
    "lccn",
    "mobile",
    "oclc",
    "order",
    "phone",
    "receipt",
    "ref",
    "sku",
    "tel",
    "telephone",
    "tracking",
    "upc",
];

/// What the words before a number call it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Label {
    Isbn,
    OtherNumber,
    None,
}

/// What stands around a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Surroundings {
    /// Nothing but ISBNs is expected there.
    Isbns,
    Words,
    /// It is in a column of IDs or the like.
    OtherNumbers,
}

/// A number that may be an ISBN, good or bad.
#[derive(Clone, Debug)]
pub(crate) struct Number {
    pub(crate) text: String,
    label: Label,
}

fn count_digits(text: &str) -> usize {
    text.chars().filter(|c| c.is_numeric() || matches!(c, 'x' | 'X')).count()
}

/// Whether text has all the digits of an ISBN. A shorter number passes the check by chance one time in eleven.
pub(crate) fn has_all_digits(text: &str) -> bool {
    count_digits(text) >= ISBN10_DIGITS
}

/// Whether text has letters other than those of an ISBN or a rounded number.
pub(crate) fn has_words(text: &str) -> bool {
    text.contains(|c: char| c.is_alphabetic() && !"xXE".contains(c))
}

fn is_number(word: &str) -> bool {
    word.starts_with(char::is_numeric)
        && word.chars().all(|c| c.is_numeric() || "xXE+.".contains(c) || HYPHENS.contains(c))
}

fn is_isbn(text: &str) -> bool {
    text.parse::<Isbn>().is_ok()
}

fn groups(text: &str) -> Vec<&str> {
    text.split(|c| c == ' ' || HYPHENS.contains(c)).collect()
}

/// Whether text is an ISBN-13 but for a slip, which may be in its prefix or be a letter.
fn is_like_isbn13(text: &str) -> bool {
    let joined = groups(text).concat();
    let Some((prefix, rest)) = joined.split_at_checked(BOOK_PREFIXES[0].len()) else { return false };
    if BOOK_PREFIXES.contains(&prefix) {
        return ABOUT_ISBN13.contains(&joined.chars().count()) && has_all_digits(&joined);
    }
    let is_near_prefix = prefix.matches(['7', '8', '9']).count() >= 2;
    is_near_prefix
        && joined.len() == ISBN13_DIGITS
        && BOOK_PREFIXES.iter().any(|prefix| is_isbn(&format!("{prefix}{rest}")))
}

/// Whether text is written as only an ISBN-10 is: in groups with the check digit alone, or with an X at the end.
fn is_like_isbn10(text: &str) -> bool {
    let groups = groups(text);
    let has_isbn_groups = matches!(groups[..], [_, _, _, check] if check.len() == 1);
    (has_isbn_groups || text.ends_with(['x', 'X'])) && ABOUT_ISBN10.contains(&count_digits(text)) && !has_words(text)
}

/// Whether text is an ISBN-10 in which letters stand for the digits that they look like.
fn has_letters_for_digits(text: &str) -> bool {
    let digits = text.replace(['O', 'o'], "0").replace(['I', 'l'], "1");
    digits != text && has_all_digits(&digits) && is_isbn(&digits)
}

fn is_like_isbn(text: &str) -> bool {
    is_like_isbn13(text) || is_like_isbn10(text) || has_letters_for_digits(text)
}

impl Label {
    fn after(words: &[&str]) -> Self {
        let mut nearest = words.iter().rev().take(LABEL_WORDS).map(|word| word.trim_end_matches('.').to_lowercase());
        if nearest.clone().next().is_some_and(|word| word.starts_with("isbn")) {
            Self::Isbn
        } else if nearest.any(|word| LABELS_OF_OTHER_NUMBERS.contains(&&*word)) {
            Self::OtherNumber
        } else {
            Self::None
        }
    }
}

impl Number {
    /// A cell that is one number.
    pub(crate) fn alone(cell: &str) -> Self {
        Self { text: cell.into(), label: Label::None }
    }

    pub(crate) fn isbn(&self) -> Option<Isbn> {
        self.text.parse().ok()
    }

    /// Whether it is no ISBN but was meant as one, unlike a date, a price, a telephone number or an order's.
    pub(crate) fn is_mistyped(&self, surroundings: Surroundings) -> bool {
        let text = &*self.text;
        if is_isbn(text) {
            return false;
        }
        let is_rounded = text.starts_with("9.7") && text.contains("E+");
        if self.label == Label::Isbn || is_rounded || is_like_isbn(text) {
            return true;
        }
        if self.label == Label::OtherNumber || !text.chars().all(char::is_numeric) {
            return false;
        }
        match surroundings {
            Surroundings::Isbns => count_digits(text) >= *ABOUT_ISBN10.start(),
            Surroundings::Words => count_digits(text) == ISBN10_DIGITS,
            Surroundings::OtherNumbers => false,
        }
    }
}

/// How many of `words`, from the first on, make one number that may be an ISBN.
fn words_of_number(words: &[&str]) -> Option<usize> {
    let first = words[0];
    // Most words of a long text end here.
    if !first.contains(char::is_numeric) {
        return None;
    }
    if is_number(first) && (has_all_digits(first) || first.contains("E+")) {
        return Some(1);
    }
    let is_group = |word: &&&str| (is_number(word) || word.eq_ignore_ascii_case("x")) && !has_all_digits(word);
    let groups = words.iter().take(MAX_GROUPS).take_while(is_group).count();
    let longest_first = || (1..=groups.max(1)).rev().map(|count| (count, words[..count].join(" ")));
    let is_good = |text: &str| has_all_digits(text) && is_isbn(text);
    let good = longest_first().find(|(count, text)| *count > 1 && is_good(text));
    good.or_else(|| longest_first().find(|(_, text)| !is_isbn(text) && is_like_isbn(text))).map(|(count, _)| count)
}

/// The pieces of `text` that may be ISBNs: long numbers, and whatever else is written like one.
pub(crate) fn numbers(text: &str) -> Vec<Number> {
    if is_isbn(text) && !text.contains('(') {
        return if has_all_digits(text) { vec![Number::alone(text)] } else { Vec::new() };
    }
    let is_run_of_numbers = !has_words(text) && text.contains([' ', ',']);
    let mut found = Vec::new();
    let mut words_before = Vec::new();
    for phrase in text.split(|c: char| ",;|/()[]{}<>:=?&#\"'“”\t\n".contains(c)) {
        let written = Vec::from_iter(phrase.split_whitespace());
        let words =
            Vec::from_iter(written.iter().map(|word| word.trim_start_matches("ISBN").trim_end_matches(['.', '!'])));
        let mut at = 0;
        while let Some(&word) = words.get(at) {
            let label = || Label::after(&words_before);
            let lacks_a_digit = word.len() == *ABOUT_ISBN10.start() && word.bytes().all(|byte| byte.is_ascii_digit());
            let is_short_isbn = lacks_a_digit && (is_run_of_numbers || label() == Label::Isbn);
            match words_of_number(&words[at..]).or(is_short_isbn.then_some(1)) {
                Some(count) => {
                    found.push(Number { text: words[at..at + count].join(" "), label: label() });
                    words_before.clear();
                    at += count;
                }
                None => {
                    words_before.push(written[at]);
                    at += 1;
                }
            }
        }
    }
    found
}
