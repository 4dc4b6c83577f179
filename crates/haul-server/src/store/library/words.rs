//! Cuts text into words, in a form that does not depend on case, accents or punctuation.

use std::ops::RangeInclusive;

use any_ascii::any_ascii_char;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// What keyboards and catalogues put for an apostrophe. The last two stand for the soft and hard signs of Russian.
const APOSTROPHES: [char; 9] = ['‘', '’', '`', '´', 'ʻ', 'ʼ', '′', 'ʹ', 'ʺ'];
const DASHES: [char; 6] = ['-', '‐', '‒', '–', '—', '−'];
/// From Latin-1 to the IPA Extensions. Letters such as ø, ł and ß are here, which do not decompose.
const LATIN_LETTERS: RangeInclusive<char> = '\u{c0}'..='\u{2af}';
/// In these scripts a mark is a vowel or changes the consonant, and nobody leaves it out: those from Devanagari to
/// Myanmar, Khmer, and kana.
const SPELLING_MARKS: [RangeInclusive<char>; 3] =
    ['\u{900}'..='\u{109f}', '\u{1780}'..='\u{17ff}', '\u{3099}'..='\u{309a}'];

fn is_accent(c: char) -> bool {
    is_combining_mark(c) && !SPELLING_MARKS.iter().any(|marks| marks.contains(&c))
}

/// Text in lower case, without accents or apostrophes, and with its Latin letters in ASCII.
pub(in crate::store) fn fold(text: &str) -> String {
    // Most titles and names are ASCII, and an upload may have all of them folded at once.
    if text.is_ascii() {
        return text.to_ascii_lowercase().replace(['\'', '`'], "");
    }
    let letters = text.chars().filter(|c| *c != '\'' && !APOSTROPHES.contains(c)).nfkd().flat_map(char::to_lowercase);
    let mut folded = String::with_capacity(text.len());
    for c in letters {
        match c {
            _ if c.is_ascii() => folded.push(c),
            _ if is_accent(c) => {}
            _ if LATIN_LETTERS.contains(&c) && c.is_alphabetic() => folded.push_str(any_ascii_char(c)),
            // A capital sigma has no final form.
            'ς' => folded.push('σ'),
            _ => folded.push(c),
        }
    }
    folded
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || is_combining_mark(c)
}

/// Folded text as one word, such as `mobydick`.
pub(super) fn run_together(folded: &str) -> String {
    folded.chars().filter(|&c| is_word_char(c)).collect()
}

/// Puts a space for each mark of punctuation, unless it is inside a number or ends a name such as C++.
fn without_punctuation(folded: &str) -> String {
    let mut plain = String::with_capacity(folded.len());
    let mut chars = folded.chars().peekable();
    while let Some(c) = chars.next() {
        let follows_digit = plain.ends_with(|last: char| last.is_ascii_digit());
        let precedes_digit = chars.peek().is_some_and(char::is_ascii_digit);
        // The last digit of an ISBN-10 may be an X.
        let is_hyphen_of_number =
            DASHES.contains(&c) && follows_digit && (precedes_digit || chars.peek() == Some(&'x'));
        if is_hyphen_of_number {
            continue;
        }
        let ends_name = matches!(c, '+' | '#')
            && plain.ends_with(|last: char| last.is_alphabetic() || last == '+')
            && !chars.peek().is_some_and(|next| next.is_alphanumeric());
        let is_kept = is_word_char(c) || ends_name || (follows_digit && precedes_digit);
        plain.push(if is_kept { c } else { ' ' });
    }
    plain
}

/// The words of folded text. Initials in a row are one word, so `j. r. r.`, `j.r.r.` and `jrr` are the same.
pub(in crate::store) fn words(folded: &str) -> Vec<String> {
    let mut words = Vec::<String>::new();
    let mut follows_initial = false;
    for word in without_punctuation(folded).split_whitespace() {
        // In a script without case, such as Chinese, one character is a whole word.
        let is_initial = word.chars().count() == 1 && word.starts_with(char::is_lowercase);
        match words.last_mut() {
            Some(initials) if is_initial && follows_initial => initials.push_str(word),
            _ => words.push(word.into()),
        }
        follows_initial = is_initial;
    }
    words
}
