//! The server's SQL, as functions on a transaction. The same statements run on SQLite and on PostgreSQL.

pub(crate) mod accounts;
pub(crate) mod catalogue;
pub(crate) mod chunks;
pub(crate) mod covers;
pub(crate) mod jobs;
pub(crate) mod library;
pub(crate) mod rows;
pub(crate) mod services;
pub(crate) mod status;
#[cfg(test)]
mod tests;

use std::fmt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use haul_db::{Database, FromValue, Tx, Value, params};

use crate::error::{Error, Result};

const MIGRATIONS: &[&str] = &[include_str!("001-server.sql")];

pub(crate) const MINUTE: i64 = 60_000;
pub(crate) const DAY: i64 = 24 * 60 * MINUTE;
/// Stands where a look-up has the name of its service.
pub(crate) const DOWNLOAD: &str = "download";

/// Where a server keeps its state.
#[derive(Clone)]
pub struct Location {
    /// A local folder.
    pub data: PathBuf,
    /// A PostgreSQL database, in place of SQLite in that folder.
    pub database: Option<String>,
}

pub(crate) fn private_folder(path: &Path) -> Result<()> {
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.map_err(|error| Error::Refused(format!("cannot make the folder {}: {error}", path.display())))
}

impl Location {
    pub(crate) fn sqlite_file(&self) -> PathBuf {
        self.data.join("haul.sqlite")
    }

    pub(crate) fn open(&self) -> Result<Database> {
        let opened = match &self.database {
            Some(url) => Database::postgres(url),
            None => private_folder(&self.data).map(|()| Database::sqlite(&self.sqlite_file()))?,
        };
        let migrated = opened.and_then(|database| database.migrate("server", MIGRATIONS).map(|()| database));
        migrated.map_err(|error| Error::Refused(error.to_string()))
    }
}

/// A job's ID. It is random, so that it tells nothing and its folder is never another database's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct JobId(i64);

impl JobId {
    fn random() -> Self {
        Self(i64::from_le_bytes(crate::secrets::random()) & i64::MAX)
    }
}

impl std::str::FromStr for JobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        i64::from_str_radix(text, 16).map(Self).map_err(|_| Error::Missing("job"))
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl From<JobId> for Value {
    fn from(id: JobId) -> Self {
        id.0.into()
    }
}

impl FromValue for JobId {
    fn from_value(value: Value) -> Option<Self> {
        i64::from_value(value).map(Self)
    }
}

/// Where people reach the server, as it last said. `haul user` makes its links from this.
pub(crate) fn public_url(tx: &mut Tx) -> haul_db::Result<Option<String>> {
    tx.first("SELECT value FROM setting WHERE name = 'url'", &[])
}

pub(crate) fn set_public_url(tx: &mut Tx, url: &str) -> haul_db::Result<()> {
    tx.execute("INSERT INTO setting VALUES ('url', $1) ON CONFLICT (name) DO UPDATE SET value = $1", params![url])
        .map(drop)
}

/// Removes what has expired.
pub(crate) fn tidy(tx: &mut Tx) -> haul_db::Result<()> {
    tx.execute("DELETE FROM secret WHERE expires_at < $1", params![tx.now()])?;
    tx.execute("DELETE FROM miss WHERE expires_at < $1", params![tx.now()])?;
    tx.execute("DELETE FROM sign_in_try WHERE last_at < $1", params![tx.now() - DAY]).map(drop)
}
