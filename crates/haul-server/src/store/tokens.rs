//! API tokens, and what tells them apart.

use haul_db::{Result, Tx, params};

use super::accounts::{self, SecretKind};
use super::time::MINUTE;
use crate::secrets::stored_form;

/// So many of a token's 43 random characters are kept in the clear, which leaves over 230 secret bits.
const ENDING_CHARS: usize = 4;
/// A token's use is written at most this often, so that a busy script does not turn each read into a write.
const USE_RESOLUTION: i64 = MINUTE;

/// What is known of a token after it has been handed out.
pub(crate) struct StoredToken {
    pub(crate) id: i64,
    pub(crate) label: String,
    pub(crate) created_at: i64,
    /// Its last characters. None for a token of haul 0.1.0 that has not been used since.
    pub(crate) ending: Option<String>,
    pub(crate) used_at: Option<i64>,
}

/// A token that has just been made.
pub(crate) struct IssuedToken {
    pub(crate) id: i64,
    pub(crate) secret: String,
}

pub(crate) fn ending(secret: &str) -> &str {
    &secret[secret.floor_char_boundary(secret.len().saturating_sub(ENDING_CHARS))..]
}

pub(crate) fn issue(tx: &mut Tx, account: i64, label: &str) -> Result<IssuedToken> {
    let (id, secret) = accounts::issue(tx, SecretKind::Token, Some(account), label)?;
    tx.execute("UPDATE secret SET ending = $2 WHERE id = $1", params![id, ending(&secret)])?;
    Ok(IssuedToken { id, secret })
}

/// Oldest first.
pub(crate) fn of_account(tx: &mut Tx, account: i64) -> Result<Vec<StoredToken>> {
    let sql = "SELECT id, label, created_at, ending, used_at FROM secret
               WHERE account_id = $1 AND kind = 'token' ORDER BY id";
    let token = |(id, label, created_at, ending, used_at)| StoredToken { id, label, created_at, ending, used_at };
    Ok(tx.all(sql, params![account])?.into_iter().map(token).collect())
}

/// Whether `secret` is a token whose last recorded use, if any, is no longer recent.
pub(crate) fn is_use_unrecorded(tx: &mut Tx, secret: &str) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM secret WHERE hash = $1 AND kind = 'token' AND coalesce(used_at, 0) < $2)";
    tx.one(sql, params![&stored_form(secret)[..], tx.now() - USE_RESOLUTION])
}

pub(crate) fn record_use(tx: &mut Tx, secret: &str) -> Result<()> {
    let sql = "UPDATE secret SET used_at = $2, ending = $3 WHERE hash = $1";
    tx.execute(sql, params![&stored_form(secret)[..], tx.now(), ending(secret)]).map(drop)
}

/// Returns whether the account had that token.
pub(crate) fn revoke(tx: &mut Tx, account: i64, id: i64) -> Result<bool> {
    Ok(tx.execute("DELETE FROM secret WHERE account_id = $1 AND id = $2 AND kind = 'token'", params![account, id])? > 0)
}

/// Returns how many there were.
pub(crate) fn revoke_all(tx: &mut Tx, account: i64) -> Result<u64> {
    tx.execute("DELETE FROM secret WHERE account_id = $1 AND kind = 'token'", params![account])
}
