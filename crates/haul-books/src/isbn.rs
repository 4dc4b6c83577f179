//! An ISBN, however people and spreadsheets have written it.

use std::fmt;
use std::str::FromStr;

/// A valid ISBN, in its 13-digit form. An ISBN-10 is the same value as its ISBN-13.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Isbn(u64);

/// Why text is not an ISBN. It displays as the end of a sentence that begins with the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IsbnError {
    /// It is not the right number of digits.
    Shape,
    /// Its last digit does not fit the others.
    CheckDigit,
    /// A spreadsheet has dropped digits.
    Rounded,
    /// It is a bar code of something else.
    NotABook,
    /// It is a row of digits that people type where they have no ISBN.
    Placeholder,
    /// It is one of Amazon's own numbers.
    Asin,
}

impl fmt::Display for IsbnError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Shape => "is not an ISBN, which has 10 or 13 digits",
            Self::CheckDigit => "has a wrong digit: its check digit does not fit",
            Self::Rounded => "was rounded by a spreadsheet, and its last digits are lost",
            Self::NotABook => "is not an ISBN, which begins with 978 or 979",
            Self::Placeholder => "is a placeholder, not a book's ISBN",
            Self::Asin => "is an Amazon number (ASIN), not an ISBN",
        })
    }
}

fn digits(number: u64) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(number), |rest| Some(rest / 10)).map(|rest| rest % 10)
}

fn isbn13_check_digit(first_twelve: u64) -> u64 {
    let sum: u64 = digits(first_twelve).zip([3, 1].repeat(6)).map(|(digit, weight)| digit * weight).sum();
    (10 - sum % 10) % 10
}

fn isbn10_check_digit(first_nine: u64) -> char {
    let sum: u64 = digits(first_nine).zip((1..=9).rev()).map(|(digit, weight)| digit * weight).sum();
    char::from_digit((sum % 11) as u32, 10).unwrap_or('X')
}

/// Takes off what stands around the number: quotes, brackets, `ISBN-13:` and a remark such as `(pbk.)`.
fn without_wrapping(text: &str) -> &str {
    let is_wrapping = |c: char| c.is_whitespace() || "=\"'`‘’“”[]<>#:,;*•\u{200b}\u{200e}\u{200f}\u{feff}".contains(c);
    let text = text.trim_matches(is_wrapping);
    let text = text.strip_prefix("URN:").unwrap_or(text);
    let text = text.strip_prefix("ISBN").map_or(text, |rest| {
        let after_kind =
            ["10", "13"].iter().find_map(|kind| rest.trim_start_matches(['-', ' ', '_']).strip_prefix(kind));
        after_kind.filter(|rest| rest.starts_with(is_wrapping)).unwrap_or(rest)
    });
    text.split_once('(').map_or(text, |(before, _)| before).trim_matches(is_wrapping).trim_end_matches('.')
}

/// Whether text is a number such as `9.78031E+12`, and if so its digits, unless some are lost.
fn scientific(text: &str) -> Option<Result<String, IsbnError>> {
    let (mantissa, exponent) = text.split_once('E')?;
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let exponent: usize = exponent.parse().ok().filter(|_| whole.len() == 1)?;
    let all = format!("{whole}{fraction}");
    if !all.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    // Zeros in place of the lost digits would pass the check one time in ten. Zeros that are there may be such.
    let is_whole = fraction.len() >= exponent && fraction[exponent..].bytes().all(|byte| byte == b'0');
    match all.get(..=exponent) {
        Some(number) if is_whole && !number.ends_with("0000") => Some(Ok(number.to_owned())),
        _ => Some(Err(IsbnError::Rounded)),
    }
}

impl FromStr for Isbn {
    type Err = IsbnError;

    fn from_str(text: &str) -> Result<Self, IsbnError> {
        // Some keyboards type full-width forms.
        let narrow = |c: char| if ('！'..='～').contains(&c) { char::from((c as u32 - 0xfee0) as u8) } else { c };
        let text = String::from_iter(text.chars().map(narrow)).to_ascii_uppercase();
        let text = without_wrapping(&text);
        if let Some(digits) = scientific(text) {
            return Self::from_digits(&digits?);
        }
        let without_decimals = [".0", ".00", ",0", ",00"].iter().find_map(|end| text.strip_suffix(end));
        let is_separator = |c: char| c.is_whitespace() || "-‐‑‒–—−\u{ad}.,'’_".contains(c);
        let read = |text: &str| match text.replace(is_separator, "") {
            // A spreadsheet drops zeros only from what it takes for a number, and that has no hyphens.
            digits if digits.len() < 10 && text.contains(|c| is_separator(c) && !".,'’".contains(c)) => {
                Err(IsbnError::Shape)
            }
            // A scanner reads the five digits of the price too.
            digits if digits.len() == 18 && !text.contains([' ', ',']) && digits.is_ascii() => {
                Self::from_digits(&digits[..13])
            }
            digits => Self::from_digits(&digits),
        };
        match without_decimals {
            // With points between its groups, as in 0.306.40615.0, the last is the check digit.
            Some(number) if !number.contains(&text[number.len()..=number.len()]) => read(number),
            _ => read(text),
        }
    }
}

impl Isbn {
    fn from_digits(text: &str) -> Result<Self, IsbnError> {
        if text.len() == 10 && text.starts_with("B0") {
            return Err(IsbnError::Asin);
        }
        let (body, check) = text.split_at_checked(text.len().saturating_sub(1)).ok_or(IsbnError::Shape)?;
        let is_digits = body.bytes().all(|byte| byte.is_ascii_digit()) && "0123456789X".contains(check);
        let number: u64 = body.parse().ok().filter(|_| is_digits).ok_or(IsbnError::Shape)?;
        match text.len() {
            10 if number.is_multiple_of(111_111_111) || number == 123_456_789 => Err(IsbnError::Placeholder),
            13 if !matches!(number / 1_000_000_000, 978 | 979) => Err(IsbnError::NotABook),
            13 if text.ends_with("000000") => Err(IsbnError::Rounded),
            13 if check.parse() == Ok(isbn13_check_digit(number)) => Ok(Self::completing(number)),
            // A spreadsheet drops leading zeros, of which real ISBNs have up to three.
            7..=10 if check.starts_with(isbn10_check_digit(number)) => Ok(Self::completing(978_000_000_000 + number)),
            10 | 13 => Err(IsbnError::CheckDigit),
            _ => Err(IsbnError::Shape),
        }
    }

    /// The ISBN that has these first twelve digits.
    pub fn completing(first_twelve: u64) -> Self {
        Self(first_twelve * 10 + isbn13_check_digit(first_twelve))
    }

    /// Its 13 digits as a number, which is how it is stored.
    pub fn number(self) -> u64 {
        self.0
    }

    /// The ISBN whose [`number`](Self::number) this is.
    pub fn from_number(number: u64) -> Self {
        Self::completing(number / 10)
    }

    /// Its 13 digits with a hyphen after the prefix, which keeps a spreadsheet from taking them for a number.
    pub fn as_text(self) -> String {
        let mut text = self.to_string();
        text.insert("978".len(), '-');
        text
    }

    /// Its 10-digit form. Those that begin with 979 have none.
    pub fn isbn10(self) -> Option<String> {
        let first_nine = (self.0 / 10).checked_sub(978_000_000_000).filter(|&nine| nine < 1_000_000_000)?;
        Some(format!("{first_nine:09}{}", isbn10_check_digit(first_nine)))
    }
}

impl fmt::Display for Isbn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
