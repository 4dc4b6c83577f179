//! Finds the ISBNs in text that holds more than one number, or words beside it.

use crate::isbn::Isbn;

/// An ISBN is written in up to five groups: prefix, registration group, registrant, publication and check digit.
const MAX_GROUPS: usize = 5;

/// Whether text has all the digits of an ISBN. A shorter number passes the check by chance one time in eleven.
pub(crate) fn has_all_digits(text: &str) -> bool {
    text.chars().filter(|c| c.is_numeric() || matches!(c, 'x' | 'X')).count() >= 10
}

fn is_number(word: &str) -> bool {
    word.starts_with(char::is_numeric) && word.chars().all(|c| c.is_numeric() || "xXE+.-‐‑‒–—".contains(c))
}

/// The pieces of `text` that are meant as ISBNs, good or bad: long numbers, and groups of digits that make a good one.
pub(crate) fn numbers(text: &str) -> Vec<String> {
    if text.parse::<Isbn>().is_ok() && !text.contains('(') {
        return if has_all_digits(text) { vec![text.to_owned()] } else { Vec::new() };
    }
    let mut found = Vec::new();
    for phrase in text.split(|c: char| ",;|/()[]{}<>:=?&#\"'“”\t\n".contains(c)) {
        let words = phrase.split_whitespace().map(|word| word.trim_start_matches("ISBN").trim_end_matches(['.', '!']));
        let mut words = &Vec::from_iter(words)[..];
        while let [first, ..] = words {
            let joined = |count: usize| words[..count].join(" ");
            let groups = words
                .iter()
                .take(MAX_GROUPS)
                .take_while(|word| is_number(word) || word.eq_ignore_ascii_case("x"))
                .count();
            let is_good = |count: &usize| has_all_digits(&joined(*count)) && joined(*count).parse::<Isbn>().is_ok();
            let is_long = is_number(first) && (has_all_digits(first) || first.contains("E+"));
            let count = if is_long {
                Some(1)
            } else {
                (2..=groups).rev().filter(|&count| !has_all_digits(words[count - 1])).find(is_good)
            };
            found.extend(count.map(joined));
            words = &words[count.unwrap_or(1)..];
        }
    }
    found
}
