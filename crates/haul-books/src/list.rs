//! Turns a list of books into rows: plain ISBNs, any table, and the exports of the book sites.

use std::collections::HashSet;
use std::sync::Arc;

use haul_core::text::excerpt;
use haul_lists::{Error, Header, Input, KeyColumn, ListProblem, ListSource, TableRow, heading_key, read_table};

use crate::isbn::{Isbn, IsbnError};
use crate::list_limits::LimitedRow;
use crate::scan::{has_all_digits, numbers};

/// A title, a shelf or what stands for an ISBN is cut to this many characters. Chosen, not measured.
const MAX_TEXT_CHARS: usize = 300;
/// Only the start of a long cell is searched for an ISBN. Chosen, not measured.
const MAX_SEARCHED_BYTES: usize = 2000;
/// A longer cell that has "isbn" in it is a title, such as "My ISBN list from 2026". Chosen, not measured.
const MAX_HEADING_BYTES: usize = 19;
/// A number with fewer digits is a year or a count, and no damaged ISBN.
const MIN_DIGITS: usize = 5;
/// A cell as short as this beside ISBNs is a row number or a mark, so the row is still a plain list of ISBNs.
const MAX_MARK_BYTES: usize = 3;
/// Best first, as [`heading_key`] writes them.
const ISBN_HEADINGS: &[&str] = &["isbn13", "ean", "ean13", "isbn", "isbn10", "isbnuid", "isbns", "identifiers"];
const TITLE_HEADINGS: &[&str] = &["title", "booktitle", "titel", "titre", "título", "titolo", "book", "name"];
const SHELF_HEADINGS: &[&str] = &["exclusiveshelf", "readstatus", "shelf", "collections", "status", "bookshelves"];
const RATING_HEADINGS: &[&str] = &["myrating", "starrating", "rating", "stars"];

/// One row of a list of books.
#[derive(Clone, Debug, PartialEq)]
pub struct BookRow {
    /// The line where it starts.
    pub line: u64,
    /// Its ISBN, or a sentence on why it has none.
    pub isbn: Result<Isbn, String>,
    /// What stands where the ISBN should.
    pub written: String,
    /// The title that the list gives it.
    pub title: Option<String>,
    /// Its owner's shelf, such as `to-read`.
    pub shelf: Option<String>,
    /// Its owner's rating, in hundredths of a star, up to 500.
    pub rating: Option<u64>,
}

impl LimitedRow for BookRow {
    fn line(&self) -> u64 {
        self.line
    }

    fn text_bytes(&self) -> usize {
        [&self.title, &self.shelf].into_iter().flatten().map(String::len).sum()
    }

    fn cause(&self) -> Option<&str> {
        self.isbn.as_ref().err().map(String::as_str)
    }
}

/// Tells the reader of tables what a column of ISBNs looks like.
struct IsbnColumn;

fn isbn_rank(heading: &str) -> Option<usize> {
    let key = heading_key(heading);
    let is_compound = key.contains("isbn") && key.len() <= MAX_HEADING_BYTES && heading.parse::<Isbn>().is_err();
    match ISBN_HEADINGS.iter().position(|known| *known == key) {
        None if is_compound => Some(ISBN_HEADINGS.len()),
        rank => rank,
    }
}

/// The ISBN in a cell that stands for one book. LibraryThing lists several forms of it, and Calibre other numbers too.
fn isbn_in(cell: &str) -> Result<Isbn, IsbnError> {
    cell.parse().or_else(|error| {
        let is_of_other_kind = |part: &str| {
            part.split_once(':').is_some_and(|(kind, _)| !kind.contains(' ') && !kind.to_lowercase().contains("isbn"))
        };
        let numbers = Vec::from_iter(cell.split(',').filter(|part| !is_of_other_kind(part.trim())).flat_map(numbers));
        let mut read = numbers.iter().map(|number| number.parse());
        read.clone().find(Result::is_ok).or_else(|| read.next()).unwrap_or(Err(error))
    })
}

fn is_numeric(cell: &str) -> bool {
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
        start.parse::<Isbn>().is_ok() || numbers(start).iter().any(|number| number.parse::<Isbn>().is_ok())
    }

    fn fault(&self, cell: &str) -> Option<String> {
        isbn_in(cell).err().map(|error| error.to_string())
    }

    fn is_bad_value(&self, cell: &str) -> bool {
        is_numeric(cell) || cell.parse::<Isbn>() == Err(IsbnError::Asin) || !numbers(cell).is_empty()
    }
}

/// Which columns hold what, under one header.
#[derive(Default)]
struct BookColumns {
    header: Option<Header>,
    /// Best first. Without a heading for them, each row is searched.
    isbns: Vec<usize>,
    title: Option<usize>,
    shelf: Option<usize>,
    rating: Option<usize>,
}

impl BookColumns {
    fn under(header: Option<Header>) -> Self {
        let names: &[_] = header.as_deref().unwrap_or_default();
        let find =
            |known: &[&str]| known.iter().find_map(|known| names.iter().position(|name| heading_key(name) == *known));
        let mut isbns = Vec::from_iter((0..names.len()).filter(|&column| isbn_rank(&names[column]).is_some()));
        isbns.sort_by_key(|&column| isbn_rank(&names[column]));
        Self { isbns, title: find(TITLE_HEADINGS), shelf: find(SHELF_HEADINGS), rating: find(RATING_HEADINGS), header }
    }

    /// The books of a row. In a table with a column of ISBNs it has one, and elsewhere one for each ISBN in it.
    /// `usual` is the column in which the first rows had their ISBNs.
    fn books(&self, row: &TableRow, usual: Option<usize>) -> Vec<BookRow> {
        let cell = |column: Option<usize>| column.map(|column| row.cell(column)).and_then(text);
        let is_words = |cell: &&String| cell.chars().filter(|c| c.is_alphabetic()).count() > 1 && !is_numeric(cell);
        let title = match self.title {
            None if row.cells.len() > 1 => row.cells.iter().find(is_words).and_then(|cell| text(cell)),
            column => cell(column),
        };
        let book_row = |(written, isbn): (&str, Result<Isbn, String>)| BookRow {
            line: row.line,
            isbn,
            written: text(written).unwrap_or_default(),
            title: title.clone(),
            shelf: cell(self.shelf),
            rating: cell(self.rating).as_deref().and_then(rating),
        };
        if let Some(problem) = &row.problem {
            return vec![book_row((row.cell(0), Err(format!("The row cannot be read: {problem}."))))];
        }
        let is_table =
            self.header.as_ref().is_some_and(|names| names.iter().filter(|name| !name.is_empty()).count() > 1);
        if is_table && !self.isbns.is_empty() {
            let is_identifiers =
                |column: usize| self.header.iter().any(|names| heading_key(&names[column]) == "identifiers");
            let has_isbn =
                |&&column: &&usize| !is_identifiers(column) || row.cell(column).to_lowercase().contains("isbn");
            return vec![book_row(best_isbn(self.isbns.iter().filter(has_isbn).map(|&column| row.cell(column))))];
        }
        // In a table, a long number in another column may be anything, unless it begins like an ISBN.
        let is_list = !is_table
            && (row.cells.len() == 1
                || row.cells.iter().all(|cell| cell.len() <= MAX_MARK_BYTES || IsbnColumn.is_bad_value(cell)));
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        for (column, cell) in row.cells.iter().enumerate() {
            let is_usual = is_list || Some(column) == usual;
            let mut numbers = numbers(cell);
            if numbers.is_empty() && is_usual && is_numeric(cell) {
                numbers.push(cell.clone());
            }
            let meant = numbers
                .into_iter()
                .filter(|number| is_usual || number.starts_with("97") || !is_table && number.parse::<Isbn>().is_ok());
            found.extend(meant.filter(|number| number.parse::<Isbn>().map_or(true, |isbn| seen.insert(isbn))));
        }
        // A row of a table is one book, so its other numbers count only if none is good.
        if is_table || found.is_empty() {
            let only_column = if row.cells.len() == 1 { Some(0) } else { None };
            let expected = usual.or(only_column).map(|column| row.cell(column));
            return vec![book_row(best_isbn(found.iter().map(String::as_str).chain(expected)))];
        }
        found.iter().map(|number| book_row(best_isbn([&**number].into_iter()))).collect()
    }
}

/// The first good ISBN among `cells`, or else what is wrong with the first that is filled.
fn best_isbn<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> (&'a str, Result<Isbn, String>) {
    let is_blank = |cell: &str| {
        !cell.contains(char::is_alphanumeric) || ["n/a", "na", "nan", "null", "none"].contains(&&*cell.to_lowercase())
    };
    let mut read = cells.filter(move |cell| !is_blank(cell)).map(|cell| (cell, isbn_in(cell)));
    match read.clone().find(|read| read.1.is_ok()).or_else(|| read.next()) {
        Some((cell, isbn)) => (cell, isbn.map_err(|error| format!("{} {error}.", excerpt(cell)))),
        None => ("", Err("The row has no ISBN.".into())),
    }
}

fn text(cell: &str) -> Option<String> {
    let words = Vec::from_iter(cell.split_whitespace()).join(" ");
    if words.is_empty() { None } else { Some(words.chars().take(MAX_TEXT_CHARS).collect()) }
}

/// Goodreads writes 0 for a book that has not been rated.
fn rating(cell: &str) -> Option<u64> {
    let stars = cell.split(['/', ' ']).next()?.replace(',', ".").parse().unwrap_or(cell.matches('★').count() as f64);
    let is_out_of_five = stars > 0.0 && stars <= 5.0 && !cell.ends_with("/10");
    if is_out_of_five { Some((stars * 100.0).round() as u64) } else { None }
}

/// The column with the most ISBNs. Among any numbers, such as IDs, one in eleven passes for one, which is too few.
fn usual_column(sample: &[TableRow]) -> Option<usize> {
    let score = |column: usize| {
        let cells = || sample.iter().map(|row| row.cell(column));
        let good = cells().filter(|cell| IsbnColumn.is_value(cell));
        let all = cells().filter(|cell| IsbnColumn.is_bad_value(cell)).count();
        let whole = good.clone().filter(|cell| has_all_digits(cell)).count();
        let is_proven =
            good.clone().any(|cell| numbers(cell).iter().any(|number| number.len() >= 13 && number.starts_with("97")));
        let good = good.count();
        // Half of the numbers must pass, or a third if some have all their digits. Both are well above chance.
        let is_above_chance = good * 2 > all || (whole > 0 && good * 3 > all);
        if is_proven || is_above_chance { Some((whole, good)) } else { None }
    };
    let widest = sample.iter().map(|row| row.cells.len()).max().unwrap_or_default();
    (0..widest)
        .rev()
        .filter_map(|column| Some((score(column)?, column)))
        .max_by_key(|scored| scored.0)
        .map(|scored| scored.1)
}

/// Opens a list of books. One with no usable ISBN in its first rows is refused.
pub fn read_book_rows(
    source: &ListSource,
    input: Input,
) -> Result<impl Iterator<Item = Result<BookRow, Error>> + use<>, Error> {
    let mut table = read_table(source, input, Arc::new(IsbnColumn))?;
    for warning in table.warnings.drain(..) {
        (source.warn)(warning);
    }
    let sample = std::mem::take(&mut table.sample);
    let is_headed =
        sample.iter().flat_map(|row| &row.header).any(|names| names.iter().any(|name| IsbnColumn.is_heading(name)));
    let usual = usual_column(&sample);
    if usual.is_none() && !is_headed {
        let message =
            "no column holds ISBNs: too few of its numbers pass the check. If one does, give it the heading ISBN"
                .into();
        return Err(Error { list: source.label.to_string(), problem: ListProblem { line: None, message } });
    }

    let mut columns = BookColumns::default();
    Ok(table.flat_map(move |row| match row {
        Ok(row) => {
            if row.header != columns.header {
                columns = BookColumns::under(row.header.clone());
            }
            columns.books(&row, usual).into_iter().map(Ok).collect()
        }
        Err(error) => vec![Err(error)],
    }))
}
