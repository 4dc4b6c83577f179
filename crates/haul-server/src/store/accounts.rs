//! Accounts, and the secrets that stand for them.

use haul_db::{Result, Tx, params};

use super::time::{DAY, MINUTE, SECOND};
use crate::account_name::{folded, folded_by_first_release, normalised};
use crate::secrets::{new_secret, stored_form};

/// How long a session and a link last. Both are chosen, not measured, and `docs/server.md` states them.
pub(crate) const SESSION_DAYS: i64 = 30;
const LINK_DAYS: i64 = 7;
/// After this many wrong passwords for a name, each try must wait for a delay that doubles from the first to the
/// longest. All three are chosen, not measured.
const TRIES_WITHOUT_DELAY: i64 = 5;
const FIRST_SIGN_IN_DELAY: i64 = 15 * SECOND;
const MAX_SIGN_IN_DELAY: i64 = 15 * MINUTE;
/// A token's label is cut to this length before it is stored.
const MAX_LABEL_CHARS: usize = 100;

#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub(crate) id: i64,
    pub(crate) name: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SecretKind {
    /// A browser that is signed in.
    Session,
    /// A program's key to the API.
    Token,
    /// Lets its holder choose the account's password, once.
    Link,
    /// Lets its holder make the first account.
    Setup,
}

impl SecretKind {
    fn as_stored(self) -> &'static str {
        match self {
            Self::Session => "session",
            Self::Token => "token",
            Self::Link => "link",
            Self::Setup => "setup",
        }
    }
}

/// None if the name is taken, in any spelling.
pub(crate) fn create(tx: &mut Tx, name: &str) -> Result<Option<Account>> {
    if named(tx, name)?.is_some() {
        return Ok(None);
    }
    let sql = "INSERT INTO account (name, folded_name) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id, name";
    Ok(tx.first(sql, params![&*normalised(name), &*folded(name)])?.map(|(id, name)| Account { id, name }))
}

/// An account and its password's hash.
///
/// haul 0.1.0 folded only letter case, so its accounts may be stored under other keys, and two of them may now fold
/// alike. Each is still found by the spelling that found it then.
pub(crate) fn named(tx: &mut Tx, name: &str) -> Result<Option<(Account, Option<String>)>> {
    let sql = "SELECT id, name, password FROM account WHERE folded_name = $1";
    let mut found = tx.first(sql, params![&*folded_by_first_release(name)])?;
    if found.is_none() {
        let wanted = folded(name);
        let keys: Vec<String> = tx.all("SELECT folded_name FROM account ORDER BY id", &[])?;
        if let Some(key) = keys.iter().find(|key| folded(key) == wanted) {
            found = tx.first(sql, params![&**key])?;
        }
    }
    Ok(found.map(|(id, name, password)| (Account { id, name }, password)))
}

pub(crate) fn names(tx: &mut Tx) -> Result<Vec<String>> {
    tx.all("SELECT name FROM account ORDER BY folded_name", &[])
}

pub(crate) fn any_exists(tx: &mut Tx) -> Result<bool> {
    tx.one("SELECT EXISTS (SELECT 1 FROM account)", &[])
}

pub(crate) fn any_has_password(tx: &mut Tx) -> Result<bool> {
    tx.one("SELECT EXISTS (SELECT 1 FROM account WHERE password IS NOT NULL)", &[])
}

pub(crate) fn remove(tx: &mut Tx, account: i64) -> Result<()> {
    tx.execute(
        "INSERT INTO discarded_job SELECT id FROM job WHERE account_id = $1 AND kind = 'download'",
        params![account],
    )?;
    tx.execute("DELETE FROM account WHERE id = $1", params![account]).map(drop)
}

/// Sets a password, which signs every browser out and spends every link.
pub(crate) fn set_password(tx: &mut Tx, account: &Account, hash: &str) -> Result<()> {
    tx.execute("UPDATE account SET password = $2 WHERE id = $1", params![account.id, hash])?;
    tx.execute("DELETE FROM secret WHERE kind = 'setup' OR account_id = $1 AND kind <> 'token'", params![account.id])?;
    forget_tries(tx, &account.name)
}

/// Makes a secret, of which only a hash is kept, and returns it with its number. A link replaces those before it.
pub(crate) fn issue(tx: &mut Tx, kind: SecretKind, account: Option<i64>, label: &str) -> Result<(i64, String)> {
    if matches!(kind, SecretKind::Link | SecretKind::Setup) {
        let sql = "DELETE FROM secret WHERE kind = $1 AND (account_id = $2 OR account_id IS NULL)";
        tx.execute(sql, params![kind.as_stored(), account])?;
    }
    let (prefix, days) = match kind {
        SecretKind::Token => ("haul_", None),
        SecretKind::Session => ("", Some(SESSION_DAYS)),
        SecretKind::Link | SecretKind::Setup => ("", Some(LINK_DAYS)),
    };
    let secret = format!("{prefix}{}", new_secret());
    let label = String::from_iter(label.trim().chars().take(MAX_LABEL_CHARS));
    let id = tx.one(
        "INSERT INTO secret (hash, kind, account_id, label, created_at, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6) RETURNING id",
        params![
            &stored_form(&secret)[..],
            kind.as_stored(),
            account,
            &*label,
            tx.now(),
            days.map(|days| tx.now() + days * DAY)
        ],
    )?;
    Ok((id, secret))
}

pub(crate) fn holder(tx: &mut Tx, kind: SecretKind, secret: &str) -> Result<Option<Account>> {
    let found = tx.first(
        "SELECT account.id, name FROM secret JOIN account ON account.id = account_id
         WHERE hash = $1 AND kind = $2 AND (expires_at IS NULL OR expires_at > $3)",
        params![&stored_form(secret)[..], kind.as_stored(), tx.now()],
    )?;
    Ok(found.map(|(id, name)| Account { id, name }))
}

/// Whether `secret` is the link for making the first account. It is of use only while there is none.
pub(crate) fn is_setup_link(tx: &mut Tx, secret: &str) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM secret WHERE hash = $1 AND kind = 'setup' AND expires_at > $2)";
    tx.one(sql, params![&stored_form(secret)[..], tx.now()])
}

pub(crate) fn may_set_up(tx: &mut Tx, secret: &str) -> Result<bool> {
    Ok(is_setup_link(tx, secret)? && !any_exists(tx)?)
}

pub(crate) fn end_session(tx: &mut Tx, secret: &str) -> Result<()> {
    tx.execute("DELETE FROM secret WHERE hash = $1", params![&stored_form(secret)[..]]).map(drop)
}

pub(crate) fn revoke_all(tx: &mut Tx, account: i64) -> Result<()> {
    tx.execute("DELETE FROM secret WHERE account_id = $1", params![account]).map(drop)
}

/// Counts a try at a name's password before it is checked, or returns the seconds until one is allowed.
pub(crate) fn count_try(tx: &mut Tx, name: &str) -> Result<Option<u64>> {
    let name = folded(name);
    let earlier = tx.first("SELECT tries, last_at FROM sign_in_try WHERE folded_name = $1", params![&*name])?;
    let (tries, last_at): (i64, i64) = earlier.unwrap_or_default();
    if tries >= TRIES_WITHOUT_DELAY {
        let doubled = FIRST_SIGN_IN_DELAY.saturating_mul(2_i64.saturating_pow((tries - TRIES_WITHOUT_DELAY) as u32));
        let allowed_at = last_at + doubled.min(MAX_SIGN_IN_DELAY);
        if tx.now() < allowed_at {
            return Ok(Some(((allowed_at - tx.now()) / SECOND + 1) as u64));
        }
    }
    let sql =
        "INSERT INTO sign_in_try VALUES ($1, $2, $3) ON CONFLICT (folded_name) DO UPDATE SET tries = $2, last_at = $3";
    tx.execute(sql, params![&*name, tries + 1, tx.now()]).map(|_| None)
}

/// Removes the secrets that have expired, and the tries at signing in that are over a day old.
pub(crate) fn remove_expired(tx: &mut Tx) -> Result<()> {
    tx.execute("DELETE FROM secret WHERE expires_at < $1", params![tx.now()])?;
    tx.execute("DELETE FROM sign_in_try WHERE last_at < $1", params![tx.now() - DAY]).map(drop)
}

pub(crate) fn forget_tries(tx: &mut Tx, name: &str) -> Result<()> {
    tx.execute("DELETE FROM sign_in_try WHERE folded_name = $1", params![&*folded(name)]).map(drop)
}
