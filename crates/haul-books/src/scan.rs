//! Finds the ISBNs in text that holds more than one number, or words beside it.

use crate::Isbn;

/// Whether text has all the digits of an ISBN. A shorter number passes the check by chance one time in eleven.
pub(crate) fn is_whole(text: &str) -> bool {
    text.chars().filter(|c| c.is_numeric() || matches!(c, 'x' | 'X')).count() >= 10
}

fn is_number(word: &str) -> bool {
    word.starts_with(char::is_numeric) && word.chars().all(|c| c.is_numeric() || "xXE+.-‐‑‒–—".contains(c))
}

/// The pieces of `text` that are meant as ISBNs, good or bad: long numbers, and groups of digits that make a good one.
pub(crate) fn numbers(text: &str) -> Vec<String> {
    if text.parse::<Isbn>().is_ok() && !text.contains('(') {
        return Vec::from_iter(is_whole(text).then(|| text.to_owned()));
    }
    let mut found = Vec::new();
    for phrase in text.split(|c: char| ",;|/()[]{}<>:=?&#\"'“”\t\n".contains(c)) {
        let words = phrase.split_whitespace().map(|word| word.trim_start_matches("ISBN").trim_end_matches(['.', '!']));
        let mut words = &Vec::from_iter(words)[..];
        while let [first, ..] = words {
            let joined = |count: usize| words[..count].join(" ");
            let most =
                words.iter().take(5).take_while(|word| is_number(word) || word.eq_ignore_ascii_case("x")).count();
            let is_good = |count: &usize| is_whole(&joined(*count)) && joined(*count).parse::<Isbn>().is_ok();
            let is_long = is_number(first) && (is_whole(first) || first.contains("E+"));
            let count = if is_long {
                Some(1)
            } else {
                (2..=most).rev().filter(|&count| !is_whole(words[count - 1])).find(is_good)
            };
            found.extend(count.map(joined));
            words = &words[count.unwrap_or(1)..];
        }
    }
    found
}
