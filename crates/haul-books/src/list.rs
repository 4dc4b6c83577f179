//! Turns a list of books into entries: plain ISBNs, any table, and the exports of the book sites.

use std::sync::Arc;

use haul_core::text::excerpt;
use haul_lists::{Error, Header, Input, Row, Sought, Source, heading_key, read_table};

use crate::{Isbn, IsbnError};

const LONGEST_TEXT: usize = 300;
/// Best first, as [`heading_key`] writes them.
const ISBN_HEADINGS: &[&str] = &["isbn13", "ean", "ean13", "isbn", "isbn10", "isbnuid", "isbns", "identifiers"];
const TITLE_HEADINGS: &[&str] = &["title", "booktitle", "titel", "titre", "título", "titolo", "book", "name"];
const SHELF_HEADINGS: &[&str] = &["exclusiveshelf", "readstatus", "shelf", "collections", "status", "bookshelves"];
const RATING_HEADINGS: &[&str] = &["myrating", "starrating", "rating", "stars"];

/// One row of a list of books.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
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

struct Isbns;

fn isbn_rank(heading: &str) -> Option<usize> {
    let key = heading_key(heading);
    // A title such as "My ISBN list from 2026" heads no column.
    let is_compound = key.contains("isbn") && key.len() < 20 && heading.parse::<Isbn>().is_err();
    ISBN_HEADINGS.iter().position(|known| *known == key).or(is_compound.then_some(ISBN_HEADINGS.len()))
}

/// The ISBN in a cell. Several, as LibraryThing and Calibre give them, are one book's.
fn isbn_in(cell: &str) -> Result<Isbn, IsbnError> {
    let is_of_other_kind = |part: &str| part.contains(':') && !part.to_ascii_lowercase().contains("isbn");
    cell.parse().or_else(|error| {
        let parts =
            cell.split([',', ';', '|', '/', '\n']).filter(|part| !is_of_other_kind(part) && !cell.contains("://"));
        let whole = parts.filter(|part| is_whole(part)).find_map(|part| part.parse().ok());
        // A line as people type it, with the title before or after the number.
        let mut words = cell.split_whitespace().filter(|word| is_whole(word)).filter_map(|word| word.parse().ok());
        whole.or_else(|| words.next()).ok_or(error)
    })
}

/// Whether text has all the digits of an ISBN. A shorter number passes the check by chance one time in eleven.
fn is_whole(text: &str) -> bool {
    text.chars().filter(|c| c.is_numeric() || matches!(c, 'x' | 'X')).count() >= 10
}

impl Sought for Isbns {
    fn name(&self) -> &str {
        "ISBN"
    }

    fn is_heading(&self, cell: &str) -> bool {
        isbn_rank(cell).is_some() && !self.is_bad_value(cell)
    }

    fn is_value(&self, cell: &str) -> bool {
        cell.len() < 2000 && isbn_in(cell).is_ok()
    }

    fn is_bad_value(&self, cell: &str) -> bool {
        let digits = cell.bytes().filter(u8::is_ascii_digit).count();
        digits >= 5 && digits * 2 > cell.len()
    }
}

/// Which columns hold what, under one header.
#[derive(Default)]
struct Columns {
    header: Option<Header>,
    /// Best first. Without a heading for them, each row is searched.
    isbns: Vec<usize>,
    title: Option<usize>,
    shelf: Option<usize>,
    rating: Option<usize>,
}

impl Columns {
    fn under(header: Option<Header>) -> Self {
        let names: &[_] = header.as_deref().unwrap_or_default();
        let find =
            |known: &[&str]| known.iter().find_map(|known| names.iter().position(|name| heading_key(name) == *known));
        let mut isbns = Vec::from_iter((0..names.len()).filter(|&column| isbn_rank(&names[column]).is_some()));
        isbns.sort_by_key(|&column| isbn_rank(&names[column]));
        Self { isbns, title: find(TITLE_HEADINGS), shelf: find(SHELF_HEADINGS), rating: find(RATING_HEADINGS), header }
    }

    /// The entries of a row. It has several if it is ISBNs side by side, under no heading.
    fn entries(&self, row: &Row, usual: Option<usize>) -> Vec<Entry> {
        let cell = |column: Option<usize>| column.map(|column| row.cell(column)).and_then(text);
        let is_words =
            |cell: &&String| cell.chars().filter(|c| c.is_alphabetic()).count() > 1 && !Isbns.is_bad_value(cell);
        let title = match self.title {
            None if row.cells.len() > 1 => row.cells.iter().find(is_words).and_then(|cell| text(cell)),
            column => cell(column),
        };
        let entry = |(written, isbn): (&str, Result<Isbn, String>)| Entry {
            line: row.line,
            isbn,
            written: text(written).unwrap_or_default(),
            title: title.clone(),
            shelf: cell(self.shelf),
            rating: cell(self.rating).as_deref().and_then(rating),
        };
        if let Some(problem) = &row.problem {
            return vec![entry((row.cell(0), Err(format!("The row cannot be read: {problem}."))))];
        }
        if !self.isbns.is_empty() {
            let is_identifiers =
                |column: usize| self.header.iter().any(|names| heading_key(&names[column]) == "identifiers");
            let has_isbn =
                |&&column: &&usize| !is_identifiers(column) || row.cell(column).to_lowercase().contains("isbn");
            return vec![entry(best(self.isbns.iter().filter(has_isbn).map(|&column| row.cell(column))))];
        }
        if let Some(several) = side_by_side(row) {
            return several.into_iter().map(|written| entry(best([written].into_iter()))).collect();
        }
        let others = row.cells.iter().map(String::as_str).filter(|cell| is_whole(cell) && Isbns.is_bad_value(cell));
        let only = (row.cells.len() == 1).then(|| row.cell(0));
        let found = only.or(usual.map(|column| row.cell(column))).into_iter().chain(others);
        vec![entry(best(found))]
    }
}

/// The numbers of a row that is nothing but the ISBNs of different books, as pasted text can be.
fn side_by_side(row: &Row) -> Option<Vec<&str>> {
    let words =
        row.cells.iter().flat_map(|cell| cell.split([',', ';', '|', ' ', '\t'])).filter(|word| !word.is_empty());
    let words = Vec::from_iter(words.filter(|word| isbn_rank(word).is_none() || Isbns.is_bad_value(word)));
    let mut isbns = words.iter().filter(|word| is_whole(word)).filter_map(|word| word.parse::<Isbn>().ok());
    let first = isbns.next()?;
    (isbns.any(|other| other != first) && words.iter().all(|word| Isbns.is_bad_value(word))).then_some(words)
}

/// The first good ISBN among `cells`, or else what is wrong with the first that is filled.
fn best<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> (&'a str, Result<Isbn, String>) {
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
    Some(words.chars().take(LONGEST_TEXT).collect()).filter(|text: &String| !text.is_empty())
}

/// Goodreads writes 0 for a book that has not been rated.
fn rating(cell: &str) -> Option<u64> {
    let stars = cell.split(['/', ' ']).next()?.replace(',', ".").parse().unwrap_or(cell.matches('★').count() as f64);
    (stars > 0.0 && stars <= 5.0 && !cell.ends_with("/10")).then(|| (stars * 100.0).round() as u64)
}

/// Opens a list of books. One with no usable ISBN in its first rows is refused.
pub fn read_entries(
    source: &Source,
    input: Input,
) -> Result<impl Iterator<Item = Result<Entry, Error>> + use<>, Error> {
    let mut table = read_table(source, input, Arc::new(Isbns))?;
    table.warnings.drain(..).for_each(&*source.warn);
    let sample = std::mem::take(&mut table.sample);
    // Whole ISBNs count for more, so that a column of short IDs is not taken for ISBNs without their zeros.
    let worth = |cell: &str| usize::from(Isbns.is_value(cell)) * if is_whole(cell) { 100 } else { 1 };
    let widest = sample.iter().map(|row| row.cells.len()).max().unwrap_or_default();
    let usual = (0..widest).rev().max_by_key(|&column| sample.iter().map(|row| worth(row.cell(column))).sum::<usize>());

    let mut columns = Columns::default();
    Ok(table.flat_map(move |row| match row {
        Ok(row) => {
            if row.header != columns.header {
                columns = Columns::under(row.header.clone());
            }
            columns.entries(&row, usual).into_iter().map(Ok).collect()
        }
        Err(error) => vec![Err(error)],
    }))
}
