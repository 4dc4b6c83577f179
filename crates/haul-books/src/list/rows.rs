//! Reads a list's rows one by one, each as one book or several.

use std::sync::Arc;

use haul_core::text::excerpt;
use haul_lists::{Error, Header, Input, KeyColumn, ListProblem, ListSource, Table, TableRow, read_table};

use super::isbn_column::{IsbnColumn, SampledColumns, is_numeric};
use super::reading_columns::{ReadingColumns, columns_headed, date_order, heading_keys};
use super::row_isbns::{IsbnColumns, RowIsbn};
use super::warnings::{ENCODING_ADVICE, RowWarning, RowWarnings};
use crate::date::DateOrder;
use crate::isbn::Isbn;
use crate::list_limits::LimitedRow;
use crate::reading::Reading;
use crate::text::single_line;

/// Best first, as [`haul_lists::heading_key`] writes them.
const TITLE_HEADINGS: &[&str] = &["title", "booktitle", "titel", "titre", "título", "titolo", "book", "name"];

/// One row of a list of books.
#[derive(Clone, Debug, PartialEq)]
pub struct BookRow {
    /// The line where it starts.
    pub line: u64,
    /// Its ISBN, or a sentence on why it cannot be looked up.
    pub isbn: Result<Isbn, String>,
    /// What stands where the ISBN should.
    pub written: String,
    /// The title that the list gives it.
    pub title: Option<String>,
    /// What else the list says about it.
    pub reading: Reading,
}

impl LimitedRow for BookRow {
    fn line(&self) -> u64 {
        self.line
    }

    fn text_bytes(&self) -> usize {
        self.title.as_ref().map_or(0, String::len) + self.reading.text_bytes()
    }

    fn cause(&self) -> Option<&str> {
        self.isbn.as_ref().err().map(String::as_str)
    }
}

/// Which columns hold what, under one header.
#[derive(Default)]
struct BookColumns {
    header: Option<Header>,
    isbns: IsbnColumns,
    title: Option<usize>,
    reading: ReadingColumns,
}

impl BookColumns {
    fn of(row: &TableRow) -> Self {
        let keys = heading_keys(row);
        Self {
            header: row.header.clone(),
            isbns: IsbnColumns::of(row),
            title: columns_headed(&keys, TITLE_HEADINGS).first().copied(),
            reading: ReadingColumns::under(&keys),
        }
    }

    fn title(&self, row: &TableRow) -> Option<String> {
        let is_words = |cell: &&String| cell.chars().filter(|c| c.is_alphabetic()).count() > 1 && !is_numeric(cell);
        match self.title {
            Some(column) => single_line(row.cell(column)),
            None if row.cells.len() > 1 => single_line(row.cells.iter().find(is_words)?),
            None => None,
        }
    }
}

/// The books of one row, which share all but their ISBNs. They are made one at a time, so that the limit on a list's
/// text stops a long row with many ISBNs before it has been copied for each.
#[derive(Default)]
struct RowBooks {
    line: u64,
    title: Option<String>,
    reading: Reading,
    isbns: std::vec::IntoIter<RowIsbn>,
    /// Why the row fails although it has an ISBN.
    cause: Option<String>,
}

impl RowBooks {
    fn next_book(&mut self) -> Option<BookRow> {
        let RowIsbn { written, isbn } = self.isbns.next()?;
        Some(BookRow {
            line: self.line,
            isbn: match &self.cause {
                Some(cause) if isbn.is_ok() => Err(cause.clone()),
                _ => isbn,
            },
            written: single_line(&written).unwrap_or_default(),
            title: self.title.clone(),
            reading: self.reading.clone(),
        })
    }

    /// Garbled shelves are dropped, since the library would keep them beside the right ones. The main shelf also fails its
    /// row, as a garbled name does in a list of downloads. Other text is replaced by the next import, so it stays.
    fn check_text(&mut self, warnings: &mut RowWarnings) {
        let is_garbled = |text: &String| text.contains(char::REPLACEMENT_CHARACTER);
        if let Some(shelf) = self.reading.shelf.take_if(|shelf| is_garbled(shelf)) {
            self.cause = Some(format!("The shelf “{}” is not valid text. {ENCODING_ADVICE}", excerpt(&shelf)));
        }
        if self.reading.shelves.iter().any(is_garbled) {
            self.reading.shelves.retain(|shelf| !is_garbled(shelf));
            warnings.add(RowWarning::UndecodableShelf, self.line);
        }
        if self.title.iter().chain(self.reading.texts()).any(is_garbled) {
            warnings.add(RowWarning::Undecodable, self.line);
        }
    }
}

struct BookRows {
    source: ListSource,
    table: Table,
    sampled: SampledColumns,
    date_order: Option<DateOrder>,
    columns: BookColumns,
    current: RowBooks,
    warnings: RowWarnings,
}

impl BookRows {
    fn read(&mut self, row: &TableRow) -> RowBooks {
        if row.header != self.columns.header {
            self.columns = BookColumns::of(row);
        }
        let mut books = RowBooks {
            line: row.line,
            title: self.columns.title(row),
            reading: self.columns.reading.read(row, self.date_order, &mut self.warnings),
            isbns: self.columns.isbns.isbns(row, &self.sampled, &mut self.warnings).into_iter(),
            cause: None,
        };
        books.check_text(&mut self.warnings);
        books
    }
}

impl Iterator for BookRows {
    type Item = Result<BookRow, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(book) = self.current.next_book() {
                return Some(Ok(book));
            }
            match self.table.next() {
                Some(Ok(row)) => self.current = self.read(&row),
                Some(Err(error)) => return Some(Err(error)),
                None => {
                    std::mem::take(&mut self.warnings).messages(&self.source.label).for_each(&*self.source.warn);
                    return None;
                }
            }
        }
    }
}

/// Opens a list of books. One with neither a heading for ISBNs nor a usable one in its first rows is refused. The
/// warnings about its rows come after the last.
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
    let sampled = SampledColumns::of(&sample);
    if sampled.usual.is_none() && !is_headed {
        let message =
            "no column holds ISBNs: too few of its numbers pass the check. If one does, give it the heading ISBN";
        return Err(Error { list: source.label.to_string(), problem: ListProblem::new(message) });
    }
    Ok(BookRows {
        source: source.clone(),
        table,
        sampled,
        date_order: date_order(&sample),
        columns: BookColumns::default(),
        current: RowBooks::default(),
        warnings: RowWarnings::default(),
    })
}
