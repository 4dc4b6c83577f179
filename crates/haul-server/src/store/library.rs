//! Each user's books.

use haul_books::catalogue::{parse_details, searchable};
use haul_books::{Book, ExportedBook, Isbn, Reading};
use haul_db::{Result, Tx, Value, params};

/// Words of a search past this many are left out, which bounds the size of its query. Chosen, not measured.
const MAX_SEARCH_WORDS: usize = 8;
/// So are the characters of a word past this many.
const MAX_WORD_CHARS: usize = 100;
/// A shorter number may pass for an ISBN without its leading zeros, but is more likely part of a title.
const ISBN10_LENGTH: usize = 10;
/// The shelves that the library's page has space for.
const LISTED_SHELVES: u64 = 12;
const BOOKS: &str = "library JOIN book ON book.isbn = library.isbn WHERE account_id = $1";

/// A book in someone's library.
#[derive(Clone, Debug)]
pub(crate) struct LibraryBook {
    /// Higher for books that were added later.
    pub(crate) id: u64,
    pub(crate) isbn: Isbn,
    pub(crate) book: Book,
    pub(crate) shelf: Option<String>,
    /// In hundredths of a star.
    pub(crate) rating: Option<u64>,
    pub(crate) has_cover: bool,
}

impl From<LibraryBook> for ExportedBook {
    fn from(LibraryBook { isbn, book, shelf, rating, has_cover, .. }: LibraryBook) -> Self {
        let cover = if has_cover { Some(format!("/api/v1/books/{isbn}/cover")) } else { None };
        Self { cover, ..Self::new(isbn, book, Reading::new(shelf, rating)) }
    }
}

/// Some of an account's books: those on a shelf, if it is not empty, that have all the words of a search.
#[derive(Clone, Default)]
pub(crate) struct LibraryFilter {
    pub(crate) account: i64,
    pub(crate) search: String,
    pub(crate) shelf: String,
}

fn select(tx: &mut Tx, condition: &str, values: &[Value]) -> Result<Vec<LibraryBook>> {
    let columns = "id, book.isbn, details, shelf, rating, EXISTS (SELECT 1 FROM cover WHERE cover.isbn = book.isbn)";
    let library_book = |(id, isbn, details, shelf, rating, has_cover): (_, _, String, _, _, _)| LibraryBook {
        id,
        isbn: Isbn::from_number(isbn),
        book: parse_details(&details),
        shelf,
        rating,
        has_cover,
    };
    Ok(tx.all(&format!("SELECT {columns} FROM {BOOKS} {condition}"), values)?.into_iter().map(library_book).collect())
}

impl LibraryFilter {
    fn condition(&self) -> (String, Vec<Value>) {
        let mut condition = String::from("AND ($2 = '' OR shelf = $2)");
        let mut values = vec![self.account.into(), (*self.shelf).into()];
        let search = match self.search.parse::<Isbn>() {
            Ok(isbn) if self.search.len() >= ISBN10_LENGTH => isbn.to_string(),
            _ => searchable(&self.search),
        };
        for word in search.split_whitespace().take(MAX_SEARCH_WORDS) {
            let word = String::from_iter(word.chars().take(MAX_WORD_CHARS));
            values.push((*format!("%{}%", word.replace('!', "!!").replace('%', "!%").replace('_', "!_"))).into());
            condition += &format!(" AND search LIKE ${} ESCAPE '!'", values.len());
        }
        (condition, values)
    }

    pub(crate) fn count(&self, tx: &mut Tx) -> Result<u64> {
        let (condition, values) = self.condition();
        tx.one(&format!("SELECT count(*) FROM {BOOKS} {condition}"), &values)
    }

    /// The newest books from below the ID `before`, without the first `skipped`.
    pub(crate) fn page(&self, tx: &mut Tx, before: u64, skipped: u64, limit: u64) -> Result<Vec<LibraryBook>> {
        let (condition, mut values) = self.condition();
        let at = values.len();
        values.extend([before, limit, skipped].map(Value::from));
        select(
            tx,
            &format!("{condition} AND id < ${} ORDER BY id DESC LIMIT ${} OFFSET ${}", at + 1, at + 2, at + 3),
            &values,
        )
    }
}

pub(crate) fn get(tx: &mut Tx, account: i64, isbn: Isbn) -> Result<Option<LibraryBook>> {
    Ok(select(tx, "AND library.isbn = $2", params![account, isbn.number()])?.pop())
}

/// The fullest shelves, with their sizes.
pub(crate) fn shelves(tx: &mut Tx, account: i64) -> Result<Vec<(String, u64)>> {
    let sql = "SELECT shelf, count(*) FROM library WHERE account_id = $1 AND shelf IS NOT NULL GROUP BY shelf
               ORDER BY 2 DESC, 1 LIMIT $2";
    tx.all(sql, params![account, LISTED_SHELVES])
}

pub(crate) fn remove(tx: &mut Tx, account: i64, isbn: Isbn) -> Result<bool> {
    Ok(tx.execute("DELETE FROM library WHERE account_id = $1 AND isbn = $2", params![account, isbn.number()])? > 0)
}
