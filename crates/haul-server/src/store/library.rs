//! Each user's books.

use haul_books::{Book, Isbn};
use haul_db::{Result, Tx, Value, params};

use super::catalogue::{parse, searchable};

/// Words of a search past this many are left out.
const MOST_WORDS: usize = 8;
const BOOKS: &str = "library JOIN book ON book.isbn = library.isbn WHERE account_id = $1";

/// A book in someone's library.
#[derive(Clone, Debug)]
pub(crate) struct Shelved {
    /// Higher for books that were added later.
    pub(crate) place: u64,
    pub(crate) isbn: Isbn,
    pub(crate) book: Book,
    pub(crate) shelf: Option<String>,
    /// In hundredths of a star.
    pub(crate) rating: Option<u64>,
    pub(crate) has_cover: bool,
}

/// Some of an account's books: those on a shelf, if it is not empty, that have all the words of a search.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    pub(crate) account: i64,
    pub(crate) search: String,
    pub(crate) shelf: String,
}

fn select(tx: &mut Tx, condition: &str, values: &[Value]) -> Result<Vec<Shelved>> {
    let columns = "id, book.isbn, details, shelf, rating, EXISTS (SELECT 1 FROM cover WHERE cover.isbn = book.isbn)";
    let shelved = |(place, isbn, details, shelf, rating, has_cover): (_, _, String, _, _, _)| Shelved {
        place,
        isbn: Isbn::from_number(isbn),
        book: parse(&details),
        shelf,
        rating,
        has_cover,
    };
    Ok(tx.all(&format!("SELECT {columns} FROM {BOOKS} {condition}"), values)?.into_iter().map(shelved).collect())
}

impl Selection {
    fn condition(&self) -> (String, Vec<Value>) {
        let mut condition = String::from("AND ($2 = '' OR shelf = $2)");
        let mut values = vec![self.account.into(), (*self.shelf).into()];
        let search = self
            .search
            .parse::<Isbn>()
            .ok()
            .filter(|_| self.search.len() >= 10)
            .map_or_else(|| searchable(&self.search), |isbn| isbn.to_string());
        for word in search.split_whitespace().take(MOST_WORDS) {
            let word = String::from_iter(word.chars().take(100));
            values.push((*format!("%{}%", word.replace('!', "!!").replace('%', "!%").replace('_', "!_"))).into());
            condition += &format!(" AND search LIKE ${} ESCAPE '!'", values.len());
        }
        (condition, values)
    }

    pub(crate) fn count(&self, tx: &mut Tx) -> Result<u64> {
        let (condition, values) = self.condition();
        tx.one(&format!("SELECT count(*) FROM {BOOKS} {condition}"), &values)
    }

    /// The newest books from below the place `before`, without the first `skipped`.
    pub(crate) fn page(&self, tx: &mut Tx, before: u64, skipped: u64, most: u64) -> Result<Vec<Shelved>> {
        let (condition, mut values) = self.condition();
        let at = values.len();
        values.extend([before, most, skipped].map(Value::from));
        select(
            tx,
            &format!("{condition} AND id < ${} ORDER BY id DESC LIMIT ${} OFFSET ${}", at + 1, at + 2, at + 3),
            &values,
        )
    }
}

pub(crate) fn get(tx: &mut Tx, account: i64, isbn: Isbn) -> Result<Option<Shelved>> {
    Ok(select(tx, "AND library.isbn = $2", params![account, isbn.number()])?.pop())
}

/// The fullest shelves, with their sizes.
pub(crate) fn shelves(tx: &mut Tx, account: i64) -> Result<Vec<(String, u64)>> {
    let sql = "SELECT shelf, count(*) FROM library WHERE account_id = $1 AND shelf IS NOT NULL GROUP BY shelf
               ORDER BY 2 DESC, 1 LIMIT 12";
    tx.all(sql, params![account])
}

pub(crate) fn remove(tx: &mut Tx, account: i64, isbn: Isbn) -> Result<bool> {
    Ok(tx.execute("DELETE FROM library WHERE account_id = $1 AND isbn = $2", params![account, isbn.number()])? > 0)
}
