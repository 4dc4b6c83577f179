//! Accounts, and the secrets that stand for them.

use haul_db::{Result, Tx, params};

use super::{DAY, MINUTE};
use crate::secrets::{new_secret, stored_form};

pub(crate) const SESSION_DAYS: i64 = 30;
const LINK_DAYS: i64 = 7;
const FREE_TRIES: i64 = 5;
const LONGEST_LOCK: i64 = 15 * MINUTE;

#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub(crate) id: i64,
    pub(crate) name: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Secret {
    /// A browser that is signed in.
    Session,
    /// A program's key to the API.
    Token,
    /// Lets its holder choose the account's password, once.
    Link,
    /// Lets its holder make the first account.
    Setup,
}

impl Secret {
    fn name(self) -> &'static str {
        match self {
            Self::Session => "session",
            Self::Token => "token",
            Self::Link => "link",
            Self::Setup => "setup",
        }
    }
}

fn folded(name: &str) -> String {
    name.trim().to_lowercase().chars().take(100).collect()
}

/// Why `name` cannot be an account's, if it cannot.
pub(crate) fn check_name(name: &str) -> std::result::Result<(), crate::Error> {
    let is_fit = |c: char| c.is_alphanumeric() || " .-_@+'".contains(c);
    match (1..=64).contains(&name.trim().chars().count()) && name.chars().all(is_fit) {
        true => Ok(()),
        false => {
            Err(crate::Error::Refused("A name has 1 to 64 letters, digits, spaces and the signs . - _ @ + '".into()))
        }
    }
}

/// None if the name is taken.
pub(crate) fn create(tx: &mut Tx, name: &str) -> Result<Option<Account>> {
    let sql = "INSERT INTO account (name, folded_name) VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id, name";
    Ok(tx.first(sql, params![name.trim(), &*folded(name)])?.map(|(id, name)| Account { id, name }))
}

/// An account and its password's hash.
pub(crate) fn named(tx: &mut Tx, name: &str) -> Result<Option<(Account, Option<String>)>> {
    let found = tx.first("SELECT id, name, password FROM account WHERE folded_name = $1", params![&*folded(name)])?;
    Ok(found.map(|(id, name, password)| (Account { id, name }, password)))
}

pub(crate) fn names(tx: &mut Tx) -> Result<Vec<String>> {
    tx.all("SELECT name FROM account ORDER BY folded_name", &[])
}

pub(crate) fn is_any(tx: &mut Tx) -> Result<bool> {
    tx.one("SELECT EXISTS (SELECT 1 FROM account)", &[])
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

/// Makes a secret, of which only a hash is kept, and returns it with its number.
pub(crate) fn issue(tx: &mut Tx, kind: Secret, account: Option<i64>, label: &str) -> Result<(i64, String)> {
    let (prefix, days) = match kind {
        Secret::Token => ("haul_", None),
        Secret::Session => ("", Some(SESSION_DAYS)),
        Secret::Link | Secret::Setup => ("", Some(LINK_DAYS)),
    };
    let (secret, label) = (format!("{prefix}{}", new_secret()), String::from_iter(label.trim().chars().take(100)));
    let id = tx.one(
        "INSERT INTO secret (hash, kind, account_id, label, created_at, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6) RETURNING id",
        params![
            &stored_form(&secret)[..],
            kind.name(),
            account,
            &*label,
            tx.now(),
            days.map(|days| tx.now() + days * DAY)
        ],
    )?;
    Ok((id, secret))
}

pub(crate) fn holder(tx: &mut Tx, kind: Secret, secret: &str) -> Result<Option<Account>> {
    let found = tx.first(
        "SELECT account.id, name FROM secret JOIN account ON account.id = account_id
         WHERE hash = $1 AND kind = $2 AND (expires_at IS NULL OR expires_at > $3)",
        params![&stored_form(secret)[..], kind.name(), tx.now()],
    )?;
    Ok(found.map(|(id, name)| Account { id, name }))
}

pub(crate) fn may_set_up(tx: &mut Tx, secret: &str) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM secret WHERE hash = $1 AND kind = 'setup' AND expires_at > $2)";
    Ok(tx.one(sql, params![&stored_form(secret)[..], tx.now()])? && !is_any(tx)?)
}

pub(crate) fn end_session(tx: &mut Tx, secret: &str) -> Result<()> {
    tx.execute("DELETE FROM secret WHERE hash = $1", params![&stored_form(secret)[..]]).map(drop)
}

/// The number, label and time of each API token.
pub(crate) fn tokens(tx: &mut Tx, account: i64) -> Result<Vec<(i64, String, i64)>> {
    tx.all(
        "SELECT id, label, created_at FROM secret WHERE account_id = $1 AND kind = 'token' ORDER BY id",
        params![account],
    )
}

pub(crate) fn revoke_token(tx: &mut Tx, account: i64, id: i64) -> Result<bool> {
    Ok(tx.execute("DELETE FROM secret WHERE account_id = $1 AND id = $2 AND kind = 'token'", params![account, id])? > 0)
}

pub(crate) fn revoke_all(tx: &mut Tx, account: i64) -> Result<()> {
    tx.execute("DELETE FROM secret WHERE account_id = $1", params![account]).map(drop)
}

/// Counts a try at a name's password before it is checked, or returns the seconds until one is allowed.
pub(crate) fn count_try(tx: &mut Tx, name: &str) -> Result<Option<u64>> {
    let name = folded(name);
    let earlier = tx.first("SELECT tries, last_at FROM sign_in_try WHERE folded_name = $1", params![&*name])?;
    let (tries, last_at): (i64, i64) = earlier.unwrap_or_default();
    let lock = if tries < FREE_TRIES { 0 } else { (15_000 << (tries - FREE_TRIES).min(10)).min(LONGEST_LOCK) };
    if lock > 0 && tx.now() < last_at + lock {
        return Ok(Some((last_at + lock - tx.now()) as u64 / 1000 + 1));
    }
    let sql =
        "INSERT INTO sign_in_try VALUES ($1, $2, $3) ON CONFLICT (folded_name) DO UPDATE SET tries = $2, last_at = $3";
    tx.execute(sql, params![&*name, tries + 1, tx.now()]).map(|_| None)
}

pub(crate) fn forget_tries(tx: &mut Tx, name: &str) -> Result<()> {
    tx.execute("DELETE FROM sign_in_try WHERE folded_name = $1", params![&*folded(name)]).map(drop)
}
