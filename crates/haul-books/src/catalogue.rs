//! What the services have answered: the table `book` has the books that were found, and `miss` those that were not.

use haul_db::{Result, Tx, params};

use crate::book::Book;
use crate::isbn::Isbn;
use crate::services::Answer;

/// How long "not found" is believed, in milliseconds: a week, since services add books. Chosen, not measured.
const NOT_FOUND_LIFETIME: i64 = 7 * 24 * 3_600_000;
/// A service's failure on an ISBN is kept ten minutes, only so that the ISBN can pass on to the next service.
const FAILURE_LIFETIME: i64 = 10 * 60_000;

/// Reads the column `book.details`.
pub fn parse_details(details: &str) -> Book {
    serde_json::from_str(details).unwrap_or_default()
}

/// A book, if a service has found it.
pub fn get(tx: &mut Tx, isbn: Isbn) -> Result<Option<Book>> {
    let details = tx.first::<String>("SELECT details FROM book WHERE isbn = $1", params![isbn.number()])?;
    Ok(details.as_deref().map(parse_details))
}

/// One of the books that the service with the key `service` has found.
pub(crate) fn any_found_by(tx: &mut Tx, service: &str) -> Result<Option<Isbn>> {
    Ok(tx.first::<u64>("SELECT isbn FROM book WHERE service = $1 LIMIT 1", params![service])?.map(Isbn::from_number))
}

/// Keeps what the service with the key `service` has answered. Doing so again changes nothing.
pub fn record(tx: &mut Tx, service: &str, isbn: Isbn, answer: &Answer) -> Result<()> {
    let lifetime = match answer {
        Answer::Found(book) => return record_book(tx, service, isbn, book),
        Answer::Missing => NOT_FOUND_LIFETIME,
        Answer::Unanswerable => FAILURE_LIFETIME,
    };
    let sql = "INSERT INTO miss VALUES ($1, $2, $3, $4)
               ON CONFLICT (isbn, service) DO UPDATE SET is_clear = $3, expires_at = $4";
    tx.execute(sql, params![isbn.number(), service, *answer == Answer::Missing, tx.now() + lifetime]).map(drop)
}

/// Nothing reads the column `search`, but the first format does not let it be null.
fn record_book(tx: &mut Tx, service: &str, isbn: Isbn, book: &Book) -> Result<()> {
    let details = serde_json::to_string(book).unwrap_or_default();
    let cover_due_at = book.cover_url.as_ref().map(|_| tx.now());
    let sql =
        "INSERT INTO book (isbn, details, search, service, found_at, cover_due_at) VALUES ($1, $2, '', $3, $4, $5)
               ON CONFLICT DO NOTHING";
    tx.execute(sql, params![isbn.number(), &*details, service, tx.now(), cover_due_at]).map(drop)
}

/// Forgets that the services did not find these ISBNs, so that they are asked again.
pub fn forget_misses(tx: &mut Tx, isbns: &[Isbn]) -> Result<()> {
    let numbers = Vec::from_iter(isbns.iter().map(|isbn| isbn.number().into()));
    tx.all_in::<u64>("DELETE FROM miss WHERE isbn IN", &numbers).map(drop)
}

/// Removes the misses that are no longer believed.
pub fn remove_expired(tx: &mut Tx) -> Result<()> {
    tx.execute("DELETE FROM miss WHERE expires_at < $1", params![tx.now()]).map(drop)
}
