//! SQLite behind the common interface.

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, ToSql, params_from_iter};

use crate::{Connection, Error, Result, Value};

/// How long a writer waits for one in another process.
const BUSY_WAIT: Duration = Duration::from_secs(30);

struct Sqlite(rusqlite::Connection);

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self(format!("the database failed: {error}"))
    }
}

pub(crate) fn open(path: &Path) -> Result<Box<dyn Connection>> {
    let unusable = |error: &dyn std::fmt::Display| Error(format!("cannot use {}: {error}", path.display()));
    // Only its owner may read it. A file that exists is not opened here, since closing it would drop SQLite's locks.
    let _ = std::fs::File::options().write(true).create_new(true).mode(0o600).open(path);
    let connection = rusqlite::Connection::open(path).map_err(|error| unusable(&error))?;
    connection.busy_timeout(BUSY_WAIT)?;
    connection.set_prepared_statement_cache_capacity(128);
    let settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
                    PRAGMA journal_size_limit = 67108864";
    connection.execute_batch(settings).map_err(|error| unusable(&error))?;
    Ok(Box::new(Sqlite(connection)))
}

impl ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        match self {
            Self::Integer(number) => number.to_sql(),
            Self::Text(text) => text.to_sql(),
            Self::Bytes(bytes) => bytes.to_sql(),
        }
    }
}

impl Sqlite {
    /// SQLite numbers `$1` and `$2` in the order in which they appear, but `?1` and `?2` as they say.
    fn prepare(&self, sql: &str) -> Result<CachedStatement<'_>> {
        Ok(self.0.prepare_cached(&sql.replace('$', "?"))?)
    }
}

impl Connection for Sqlite {
    fn begin(&mut self, writes: bool) -> Result<i64> {
        self.0.execute_batch(if writes { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
        Ok(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64)
    }

    fn run_script(&mut self, sql: &str) -> Result<()> {
        let serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY";
        Ok(self.0.execute_batch(&sql.replace(serial, "INTEGER PRIMARY KEY AUTOINCREMENT"))?)
    }

    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64> {
        Ok(self.prepare(sql)?.execute(params_from_iter(params))? as u64)
    }

    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Vec<Value>>> {
        let value = |cell: ValueRef| match cell {
            ValueRef::Integer(number) => Value::Integer(Some(number)),
            ValueRef::Text(text) => Value::Text(Some(String::from_utf8_lossy(text).into())),
            ValueRef::Blob(bytes) => Value::Bytes(Some(bytes.into())),
            ValueRef::Null | ValueRef::Real(_) => Value::Integer(None),
        };
        let mut statement = self.prepare(sql)?;
        let width = statement.column_count();
        let read = |row: &rusqlite::Row| (0..width).map(|column| row.get_ref(column).map(value)).collect();
        Ok(statement.query_map(params_from_iter(params), read)?.collect::<rusqlite::Result<_>>()?)
    }

    fn is_alive(&mut self) -> bool {
        true
    }
}
