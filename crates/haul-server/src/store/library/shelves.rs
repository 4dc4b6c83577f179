//! The table `shelving`, by which the books on a shelf are found and counted.

use haul_db::{Result, Tx, Value, params};
use serde::Serialize;
use utoipa::ToSchema;

use super::book::LibraryBook;

/// Bounds the size of the library's page, should a list's column of shelves hold something else. Chosen, not measured.
const MAX_LISTED_SHELVES: u64 = 5000;

/// A shelf that has books on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub(crate) struct Shelf {
    pub(crate) name: String,
    /// How many books are on it.
    pub(crate) books: u64,
}

/// An account's shelves, the fullest first.
pub(crate) fn shelves(tx: &mut Tx, account: i64) -> Result<Vec<Shelf>> {
    let sql = "SELECT name, count(*) FROM shelving WHERE account_id = $1 GROUP BY name
               ORDER BY count(*) DESC, lower(name), name LIMIT $2";
    let counted = tx.all(sql, params![account, MAX_LISTED_SHELVES])?;
    Ok(counted.into_iter().map(|(name, books)| Shelf { name, books }).collect())
}

/// Puts each book on the shelves of its reading, and takes it off all others.
pub(super) fn reshelve(tx: &mut Tx, account: i64, books: &[LibraryBook]) -> Result<()> {
    let isbns = Vec::from_iter(books.iter().map(|shelved| Value::from(shelved.isbn.number())));
    tx.all_in_with::<u64>("DELETE FROM shelving WHERE account_id = $1 AND isbn IN", params![account], &isbns)?;
    let rows = books.iter().flat_map(|shelved| {
        let row = |name: &String| [account.into(), shelved.isbn.number().into(), name.as_str().into()];
        shelved.reading.shelves.iter().map(row)
    });
    // Two names are one in the database if they differ only in a NUL, which it cannot store.
    tx.upsert_all("shelving (account_id, isbn, name)", "ON CONFLICT DO NOTHING", rows)
}
