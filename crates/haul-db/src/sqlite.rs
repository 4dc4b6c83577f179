//! SQLite behind the common interface.

use std::path::Path;
use std::time::{Duration, SystemTime};

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, ToSql, params_from_iter};

use crate::connection::{SqlConnection, TxMode};
use crate::error::{Error, Result};
use crate::value::Value;

/// How long a writer waits for one in another process. Chosen, not measured.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// About as many as the server has statements.
const CACHED_STATEMENTS: usize = 128;
/// A log that a large upload has grown is cut back to this many bytes. Chosen, not measured.
const JOURNAL_SIZE_LIMIT: u64 = 64 << 20;

struct Sqlite(rusqlite::Connection);

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Statement(error.to_string())
    }
}

pub(crate) fn open(path: &Path) -> Result<Box<dyn SqlConnection>> {
    let unusable = |error: rusqlite::Error| Error::Open { path: path.into(), reason: error.to_string() };
    // Only its owner may read it. A file that exists is not opened here, since closing it would drop SQLite's locks.
    let _ = haul_os::file::private_options().write(true).create_new(true).open(path);
    let connection = rusqlite::Connection::open(haul_os::paths::for_library(path)).map_err(unusable)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    let settings = format!(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
                    PRAGMA journal_size_limit = {JOURNAL_SIZE_LIMIT}"
    );
    connection.execute_batch(&settings).map_err(unusable)?;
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

impl SqlConnection for Sqlite {
    fn begin(&mut self, mode: TxMode) -> Result<i64> {
        self.0.execute_batch(if mode == TxMode::Read { "BEGIN" } else { "BEGIN IMMEDIATE" })?;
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
