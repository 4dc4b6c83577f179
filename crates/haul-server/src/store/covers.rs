//! The pictures of covers, and which are still to be fetched.

use haul_books::Isbn;
use haul_books::catalogue::parse_details;
use haul_db::{Result, Tx, params};

use super::time::MINUTE;

/// The delays between a cover's tries grow from five minutes to most of a day. All three are chosen, not measured.
const MAX_TRIES: i64 = 6;
const FIRST_RETRY_DELAY: i64 = 5 * MINUTE;
const RETRY_DELAY_FACTOR: i64 = 4;

pub(crate) fn is_any_due(tx: &mut Tx) -> Result<bool> {
    tx.one("SELECT EXISTS (SELECT 1 FROM book WHERE cover_due_at <= $1)", params![tx.now()])
}

/// The next cover and its URL. It falls due again by itself, unless it is settled.
pub(crate) fn take_due(tx: &mut Tx) -> Result<Option<(Isbn, String)>> {
    let sql = "SELECT isbn, details, cover_tries FROM book WHERE cover_due_at <= $1 ORDER BY cover_due_at LIMIT 1";
    let Some((isbn, details, tries)) = tx.first::<(u64, String, i64)>(sql, params![tx.now()])? else { return Ok(None) };
    let delay = FIRST_RETRY_DELAY * RETRY_DELAY_FACTOR.pow(tries as u32);
    let due = if tries + 1 < MAX_TRIES { Some(tx.now() + delay) } else { None };
    tx.execute("UPDATE book SET cover_due_at = $2, cover_tries = cover_tries + 1 WHERE isbn = $1", params![isbn, due])?;
    Ok(parse_details(&details).cover_url.map(|url| (Isbn::from_number(isbn), url)))
}

/// Keeps a cover with its media type, or records that there is none.
pub(crate) fn settle(tx: &mut Tx, isbn: Isbn, cover: Option<(&str, &[u8])>) -> Result<()> {
    if let Some((media_type, bytes)) = cover {
        tx.execute(
            "INSERT INTO cover VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            params![isbn.number(), media_type, bytes],
        )?;
    }
    tx.execute("UPDATE book SET cover_due_at = NULL WHERE isbn = $1", params![isbn.number()]).map(drop)
}

/// The cover of a book that `account` has.
pub(crate) fn get(tx: &mut Tx, account: i64, isbn: Isbn) -> Result<Option<(String, Vec<u8>)>> {
    let sql = "SELECT media_type, bytes FROM cover JOIN library ON library.isbn = cover.isbn
               WHERE account_id = $1 AND cover.isbn = $2";
    tx.first(sql, params![account, isbn.number()])
}
