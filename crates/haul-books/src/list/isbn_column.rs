//! What a column of ISBNs looks like, by its heading or by its cells.

use haul_lists::{KeyColumn, TableRow, heading_key};

use crate::isbn::{Isbn, IsbnError};
use crate::scan::{Number, has_all_digits, numbers};

/// Only the start of a long cell is searched for an ISBN. Chosen, not measured.
const MAX_SEARCHED_BYTES: usize = 2000;
/// A longer cell that has "isbn" in it is a title, such as "My ISBN list from 2026". Chosen, not measured.
const MAX_HEADING_BYTES: usize = 19;
/// A number with fewer digits is a year or a count, and no damaged ISBN.
const MIN_DIGITS: usize = 5;
/// Best first, as [`heading_key`] writes them.
const ISBN_HEADINGS: &[&str] = &["isbn13", "ean", "ean13", "isbn", "isbn10", "isbnuid", "isbns", "identifiers"];

/// Tells the reader of tables what a column of ISBNs looks like.
pub(super) struct IsbnColumn;

pub(super) fn isbn_rank(heading: &str) -> Option<usize> {
    let key = heading_key(heading);
    let is_compound = key.contains("isbn") && key.len() <= MAX_HEADING_BYTES && heading.parse::<Isbn>().is_err();
    match ISBN_HEADINGS.iter().position(|known| *known == key) {
        None if is_compound => Some(ISBN_HEADINGS.len()),
        rank => rank,
    }
}

/// The numbers in a cell that stands for one book. LibraryThing lists several forms of its ISBN, and Calibre numbers of
/// other kinds too, which are left out.
pub(super) fn numbers_of_book(cell: &str) -> Vec<Number> {
    let is_of_other_kind = |part: &str| {
        part.split_once(':').is_some_and(|(kind, _)| !kind.contains(' ') && !kind.to_lowercase().contains("isbn"))
    };
    cell.split(',').filter(|part| !is_of_other_kind(part.trim())).flat_map(numbers).collect()
}

/// The ISBN in a cell that stands for one book.
pub(super) fn isbn_in(cell: &str) -> Result<Isbn, IsbnError> {
    cell.parse().or_else(|error| {
        let numbers = numbers_of_book(cell);
        let mut read = numbers.iter().map(|number| number.text.parse());
        read.clone().find(Result::is_ok).or_else(|| read.next()).unwrap_or(Err(error))
    })
}

/// Whether what stands for a book's ISBN shows that it has none, as with a Kindle edition, and not that it is damaged.
pub fn lacks_isbn(written: &str) -> bool {
    written.is_empty() || written.parse::<Isbn>() == Err(IsbnError::Asin)
}

pub(super) fn is_numeric(cell: &str) -> bool {
    let digits = cell.bytes().filter(u8::is_ascii_digit).count();
    digits >= MIN_DIGITS && digits * 2 > cell.len()
}

impl KeyColumn for IsbnColumn {
    fn name(&self) -> &str {
        "ISBN"
    }

    fn is_heading(&self, cell: &str) -> bool {
        isbn_rank(cell).is_some() && !self.is_bad_value(cell)
    }

    fn is_value(&self, cell: &str) -> bool {
        let start = &cell[..cell.floor_char_boundary(MAX_SEARCHED_BYTES)];
        start.parse::<Isbn>().is_ok() || numbers(start).iter().any(|number| number.isbn().is_some())
    }

    /// A library may have only Kindle editions, which can be matched by their titles.
    fn is_value_under(&self, heading: &str, cell: &str) -> bool {
        self.is_heading(heading) && lacks_isbn(cell)
    }

    fn fault(&self, cell: &str) -> Option<String> {
        isbn_in(cell).err().map(|error| error.to_string())
    }

    fn is_bad_value(&self, cell: &str) -> bool {
        is_numeric(cell) || cell.parse::<Isbn>() == Err(IsbnError::Asin) || !numbers(cell).is_empty()
    }
}

/// What the first rows of a list show about its columns, whatever their headings.
pub(super) struct SampledColumns {
    /// The column with the most ISBNs.
    pub(super) usual: Option<usize>,
    /// The columns in which row after row has a number that is no ISBN.
    of_other_numbers: Vec<usize>,
}

impl SampledColumns {
    /// Among any numbers, such as IDs, one in eleven passes for an ISBN, which is too few.
    pub(super) fn of(sample: &[TableRow]) -> Self {
        let mut scored = Vec::new();
        let mut of_other_numbers = Vec::new();
        let widest = sample.iter().map(|row| row.cells.len()).max().unwrap_or_default();
        for column in 0..widest {
            let cells = || sample.iter().map(|row| row.cell(column));
            let good = Vec::from_iter(cells().filter(|cell| IsbnColumn.is_value(cell)));
            let all = cells().filter(|cell| IsbnColumn.is_bad_value(cell)).count();
            let whole = good.iter().filter(|cell| has_all_digits(cell)).count();
            let is_isbn13 = |number: &Number| number.text.len() >= 13 && number.text.starts_with("97");
            let is_proven = good.iter().any(|cell| numbers(cell).iter().any(is_isbn13));
            // Half of the numbers must pass, or a third if some have all their digits. Both are well above chance.
            let is_above_chance = good.len() * 2 > all || (whole > 0 && good.len() * 3 > all);
            if is_proven || is_above_chance {
                scored.push(((whole, good.len()), column));
            } else if all > 1 {
                of_other_numbers.push(column);
            }
        }
        // Of columns that score the same, the first wins.
        let usual = scored.into_iter().rev().max_by_key(|(score, _)| *score).map(|(_, column)| column);
        Self { usual, of_other_numbers }
    }

    pub(super) fn has_other_numbers(&self, column: usize) -> bool {
        self.of_other_numbers.binary_search(&column).is_ok()
    }
}
