//! The answers that forms got, and the drafts of refused forms. Both are sealed before they come here.

use std::time::Duration;

use haul_db::{Result, Tx, params};

use super::time::DAY;

/// How long answers and drafts are kept. Chosen, not measured, and `docs/jobs.md` states it.
const LIFETIME: i64 = DAY;
/// What a draft counts for besides its text, so that a limit on bytes bounds the number of drafts too.
const DRAFT_OVERHEAD_BYTES: u64 = 4 << 10;

/// What is known of a form that has just arrived.
pub(crate) enum Arrival {
    /// It is new, and the caller is to act on it.
    First,
    /// Another request has been acting on it for this long.
    Pending(Duration),
    /// It has had this sealed answer.
    Answered(Vec<u8>),
}

/// A new form makes the earlier answers about its subject void, so that those forms can act again.
pub(crate) fn arrive(tx: &mut Tx, id: &[u8], subject: Option<&[u8]>) -> Result<Arrival> {
    let insert = "INSERT INTO form_answer (id, subject, created_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    if tx.execute(insert, params![id, subject, tx.now()])? > 0 {
        tx.execute("DELETE FROM form_answer WHERE subject = $1 AND sealed IS NOT NULL", params![subject])?;
        return Ok(Arrival::First);
    }
    let (sealed, created_at): (Option<Vec<u8>>, i64) =
        tx.one("SELECT sealed, created_at FROM form_answer WHERE id = $1", params![id])?;
    let age = Duration::from_millis((tx.now() - created_at).max(0) as u64);
    Ok(sealed.map_or(Arrival::Pending(age), Arrival::Answered))
}

pub(crate) fn keep_answer(tx: &mut Tx, id: &[u8], sealed: &[u8]) -> Result<()> {
    tx.execute("UPDATE form_answer SET sealed = $2 WHERE id = $1", params![id, sealed]).map(drop)
}

/// Lets the form act when it next arrives.
pub(crate) fn forget_arrival(tx: &mut Tx, id: &[u8]) -> Result<()> {
    tx.execute("DELETE FROM form_answer WHERE id = $1", params![id]).map(drop)
}

/// Removes an answer, unless another request has replaced it already.
pub(crate) fn forget_answer(tx: &mut Tx, id: &[u8], sealed: &[u8]) -> Result<()> {
    tx.execute("DELETE FROM form_answer WHERE id = $1 AND sealed = $2", params![id, sealed]).map(drop)
}

pub(crate) fn keep_draft(tx: &mut Tx, id: &[u8], sealed: &[u8]) -> Result<()> {
    tx.execute("INSERT INTO form_draft (id, sealed, created_at) VALUES ($1, $2, $3)", params![id, sealed, tx.now()])
        .map(drop)
}

pub(crate) fn draft(tx: &mut Tx, id: &[u8]) -> Result<Option<Vec<u8>>> {
    tx.first("SELECT sealed FROM form_draft WHERE id = $1", params![id])
}

/// The size of all drafts together.
pub(crate) fn draft_bytes(tx: &mut Tx) -> Result<u64> {
    let sql = "SELECT CAST(coalesce(sum(length(sealed) + $1), 0) AS BIGINT) FROM form_draft";
    tx.one(sql, params![DRAFT_OVERHEAD_BYTES])
}

/// Keeps only the newest drafts that come to `bytes` together.
pub(crate) fn trim_drafts(tx: &mut Tx, bytes: u64) -> Result<()> {
    let sql = "SELECT id, length(sealed) + $1 FROM form_draft ORDER BY created_at DESC";
    let mut total = 0;
    for (id, size) in tx.all::<(Vec<u8>, u64)>(sql, params![DRAFT_OVERHEAD_BYTES])? {
        total += size;
        if total > bytes {
            tx.execute("DELETE FROM form_draft WHERE id = $1", params![&id[..]])?;
        }
    }
    Ok(())
}

pub(crate) fn remove_expired(tx: &mut Tx) -> Result<()> {
    tx.execute("DELETE FROM form_answer WHERE created_at < $1", params![tx.now() - LIFETIME])?;
    tx.execute("DELETE FROM form_draft WHERE created_at < $1", params![tx.now() - LIFETIME]).map(drop)
}
