//! Decides which ISBNs a row has. A row of a table is one book, and any other line has a book for each ISBN in it.

use std::collections::HashSet;

use haul_core::text::excerpt;
use haul_lists::{KeyColumn, TableRow, heading_key};

use super::isbn_column::{IsbnColumn, SampledColumns, is_numeric, isbn_in, isbn_rank, numbers_of_book};
use super::warnings::{RowWarning, RowWarnings};
use crate::date::is_compact_date;
use crate::isbn::{Isbn, IsbnError};
use crate::scan::{Number, Surroundings, has_all_digits, has_words, numbers};

/// A cell as short as this beside ISBNs is a row number or a mark, so the row is still a plain list of ISBNs.
const MAX_MARK_BYTES: usize = 3;

/// What a row has for one book.
pub(super) struct RowIsbn {
    pub(super) written: String,
    /// The ISBN, or a sentence on why there is none.
    pub(super) isbn: Result<Isbn, String>,
}

impl RowIsbn {
    /// The first good ISBN among `cells`, or else what is wrong with the first that is filled.
    fn best<'a>(cells: impl IntoIterator<Item = &'a str>) -> Self {
        let is_blank = |cell: &str| {
            !cell.contains(char::is_alphanumeric)
                || ["n/a", "na", "nan", "null", "none"].contains(&&*cell.to_lowercase())
        };
        let read = Vec::from_iter(cells.into_iter().filter(|cell| !is_blank(cell)).map(|cell| (cell, isbn_in(cell))));
        match read.iter().find(|(_, isbn)| isbn.is_ok()).or(read.first()) {
            Some(&(cell, isbn)) => {
                Self { written: cell.into(), isbn: isbn.map_err(|error| format!("{} {error}.", excerpt(cell))) }
            }
            None => Self { written: String::new(), isbn: Err("The row has no ISBN.".into()) },
        }
    }

    fn of(number: &Number) -> Self {
        Self::best([&*number.text])
    }
}

/// A number of a row that may be an ISBN.
struct PlacedNumber {
    number: Number,
    column: usize,
    surroundings: Surroundings,
    /// Whether it stands where the row's ISBN should.
    is_expected: bool,
}

impl PlacedNumber {
    fn is_mistyped(&self) -> bool {
        self.number.is_mistyped(self.surroundings)
    }

    /// Whether it can stand for the row's book. In a table, a long number in another column may be anything.
    fn may_be_the_isbn(&self) -> bool {
        self.is_expected || self.number.text.starts_with("97")
    }
}

/// Where the rows under one header have their ISBNs.
#[derive(Default)]
pub(super) struct IsbnColumns {
    /// Whether the header names more than one column.
    is_table: bool,
    /// Best first. Without a heading for them, each row is searched.
    headed: Vec<usize>,
    /// Calibre's column, in which an ISBN is one of several kinds of number.
    identifiers: Option<usize>,
}

impl IsbnColumns {
    /// Those of `row` and of all rows with its header.
    pub(super) fn of(row: &TableRow) -> Self {
        let names: &[_] = row.header.as_deref().unwrap_or_default();
        let mut headed = Vec::from_iter((0..names.len()).filter(|&column| isbn_rank(&names[column]).is_some()));
        headed.sort_by_key(|&column| isbn_rank(&names[column]));
        Self {
            is_table: names.iter().filter(|name| !name.is_empty()).count() > 1,
            headed,
            identifiers: names.iter().position(|name| heading_key(name) == "identifiers"),
        }
    }

    /// There is at least one, which may say that the row has no ISBN.
    pub(super) fn isbns(&self, row: &TableRow, sampled: &SampledColumns, warnings: &mut RowWarnings) -> Vec<RowIsbn> {
        if let Some(problem) = &row.problem {
            return vec![RowIsbn {
                written: row.cell(0).into(),
                isbn: Err(format!("The row cannot be read: {problem}.")),
            }];
        }
        if self.is_table && !self.headed.is_empty() {
            return self.under_headings(row, warnings);
        }
        let numbers = self.search(row, sampled);
        let only_column = if row.cells.len() == 1 { Some(0) } else { None };
        let expected_cell = sampled.usual.or(only_column).map(|column| row.cell(column));
        if self.is_table {
            let meant = numbers.iter().filter(|placed| placed.may_be_the_isbn()).map(|placed| &*placed.number.text);
            return with_mistyped(RowIsbn::best(meant.chain(expected_cell)), &numbers, row, warnings);
        }
        let isbns = each_isbn(&numbers, sampled);
        if isbns.is_empty() { vec![RowIsbn::best(expected_cell)] } else { isbns }
    }

    fn under_headings(&self, row: &TableRow, warnings: &mut RowWarnings) -> Vec<RowIsbn> {
        let has_isbn =
            |&column: &usize| Some(column) != self.identifiers || row.cell(column).to_lowercase().contains("isbn");
        let columns = self.headed.iter().copied().filter(has_isbn);
        let book = RowIsbn::best(columns.clone().map(|column| row.cell(column)));
        let numbers_in = |column: usize| {
            let cell = row.cell(column);
            let surroundings = if has_words(cell) { Surroundings::Words } else { Surroundings::Isbns };
            let placed = move |number| PlacedNumber { number, column, surroundings, is_expected: true };
            numbers_of_book(cell).into_iter().map(placed)
        };
        with_mistyped(book, &Vec::from_iter(columns.flat_map(numbers_in)), row, warnings)
    }

    /// The numbers in all of a row's cells.
    fn search(&self, row: &TableRow, sampled: &SampledColumns) -> Vec<PlacedNumber> {
        let is_mark_or_number = |cell: &String| cell.len() <= MAX_MARK_BYTES || IsbnColumn.is_bad_value(cell);
        let is_list = !self.is_table && (row.cells.len() == 1 || row.cells.iter().all(is_mark_or_number));
        let mut found = Vec::new();
        for (column, cell) in row.cells.iter().enumerate() {
            let is_expected = is_list || Some(column) == sampled.usual;
            let mut numbers = numbers(cell);
            if numbers.is_empty() && is_expected && is_numeric(cell) {
                numbers.push(Number::alone(cell));
            }
            let surroundings = if has_words(cell) {
                Surroundings::Words
            } else if is_expected {
                Surroundings::Isbns
            } else if self.is_table || sampled.has_other_numbers(column) {
                Surroundings::OtherNumbers
            } else {
                Surroundings::Words
            };
            found.extend(numbers.into_iter().map(|number| PlacedNumber { number, column, surroundings, is_expected }));
        }
        found
    }
}

/// Each good ISBN of a line once, and each mistyped one. Without a good one, any number in its place is reported.
fn each_isbn(numbers: &[PlacedNumber], sampled: &SampledColumns) -> Vec<RowIsbn> {
    // One such number in eleven would pass for an ISBN that has lost its leading zeros.
    let is_date_or_id = |placed: &PlacedNumber| {
        let text = &placed.number.text;
        is_compact_date(text) || (!has_all_digits(text) && sampled.has_other_numbers(placed.column))
    };
    let has_good_isbn = numbers.iter().any(|placed| placed.number.isbn().is_some() && !is_date_or_id(placed));
    let mut seen = HashSet::new();
    let is_meant = |placed: &&PlacedNumber| match placed.number.isbn() {
        _ if has_good_isbn && is_date_or_id(placed) => false,
        Some(isbn) => seen.insert(isbn),
        None if has_good_isbn => placed.is_mistyped(),
        None => placed.may_be_the_isbn(),
    };
    numbers.iter().filter(is_meant).map(|placed| RowIsbn::of(&placed.number)).collect()
}

/// The one book of a table's row, and the mistyped ISBNs in its cell, which may be other books'. One in another column
/// is most likely the same book's other form, so it gets only a warning.
fn with_mistyped(book: RowIsbn, numbers: &[PlacedNumber], row: &TableRow, warnings: &mut RowWarnings) -> Vec<RowIsbn> {
    let Ok(isbn) = book.isbn else { return vec![book] };
    let own_column = numbers.iter().find(|placed| placed.number.isbn() == Some(isbn)).map(|placed| placed.column);
    let mut isbns = vec![book];
    for placed in numbers.iter().filter(|placed| placed.is_mistyped()) {
        if Some(placed.column) == own_column {
            isbns.push(RowIsbn::of(&placed.number));
        } else if matches!(placed.number.text.parse::<Isbn>(), Err(IsbnError::CheckDigit | IsbnError::Shape)) {
            warnings.add(RowWarning::MistypedIsbn, row.line);
        }
    }
    isbns
}
