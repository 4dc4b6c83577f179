//! Transactions of plain SQL that run alike on SQLite and PostgreSQL.
//!
//! SQL is written in the dialect that the two share, with parameters as `$1`. Columns are `BIGINT`, `TEXT` or `BYTEA`.
//! Writing transactions run one at a time on both, so no caller has to reason about locks or isolation.
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod postgres;
mod sqlite;
mod value;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
pub use value::{FromRow, FromValue, Value};

const CONNECTIONS: u32 = 8;
const CONNECTION_WAIT: Duration = Duration::from_secs(10);
/// Both databases allow over 32,000 parameters in a statement, but a short statement is parsed faster.
const ROWS_A_STATEMENT: usize = 256;

/// The database cannot be reached, or has refused something.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// The result of using a database.
pub type Result<T> = std::result::Result<T, Error>;

/// A statement's parameters.
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::Value::from($value)),*] };
}

/// What each kind of database does in its own way.
trait Connection: Send {
    /// Returns the database's time.
    fn begin(&mut self, writes: bool) -> Result<i64>;
    /// Runs statements that have no parameters.
    fn run_script(&mut self, sql: &str) -> Result<()>;
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64>;
    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Vec<Value>>>;
    fn is_alive(&mut self) -> bool;
}

struct Opener(Box<dyn Fn() -> Result<Box<dyn Connection>> + Send + Sync>);

impl r2d2::ManageConnection for Opener {
    type Connection = Box<dyn Connection>;
    type Error = Error;

    fn connect(&self) -> Result<Self::Connection> {
        (self.0)()
    }

    fn is_valid(&self, connection: &mut Self::Connection) -> Result<()> {
        if connection.is_alive() { Ok(()) } else { Err(Error("the connection was closed".into())) }
    }

    fn has_broken(&self, _: &mut Self::Connection) -> bool {
        false
    }
}

/// A pool of connections. Its calls block, and it is cheap to clone.
#[derive(Clone)]
pub struct Database {
    pool: r2d2::Pool<Opener>,
    /// Writers of one process queue here, so that they neither poll nor take the readers' connections.
    writing: Arc<Mutex<()>>,
}

impl Database {
    /// Opens a SQLite file, which is made if it is missing.
    pub fn sqlite(path: &Path) -> Result<Self> {
        let path = path.to_owned();
        Self::open(Opener(Box::new(move || sqlite::open(&path))))
    }

    /// Connects to a `postgres://` URL.
    pub fn postgres(url: &str) -> Result<Self> {
        let settings = postgres::Settings::parse(url)?;
        Self::open(Opener(Box::new(move || settings.connect())))
    }

    fn open(opener: Opener) -> Result<Self> {
        // The pool would keep trying, where a wrong address should be told at once.
        (opener.0)()?;
        let pool = r2d2::Pool::builder().max_size(CONNECTIONS).min_idle(Some(1)).connection_timeout(CONNECTION_WAIT);
        let pool = pool.error_handler(Box::new(r2d2::NopErrorHandler)).build_unchecked(opener);
        Ok(Self { pool, writing: Arc::default() })
    }

    /// Brings one part of the schema up to date. A part that has been through more migrations than these is refused.
    pub fn migrate(&self, part: &str, migrations: &[&str]) -> Result<()> {
        self.write(|tx| {
            tx.connection.run_script(
                "CREATE TABLE IF NOT EXISTS haul_format (part TEXT PRIMARY KEY, version BIGINT NOT NULL)",
            )?;
            let version = tx.first::<i64>("SELECT version FROM haul_format WHERE part = $1", params![part])?;
            let missing = migrations.get(version.unwrap_or(0) as usize..);
            let missing = missing.ok_or_else(|| Error("the database is from a newer haul; upgrade this one".into()))?;
            missing.iter().try_for_each(|migration| tx.connection.run_script(migration))?;
            let record = "INSERT INTO haul_format VALUES ($1, $2) ON CONFLICT (part) DO UPDATE SET version = $2";
            tx.execute(record, params![part, migrations.len() as u64]).map(drop)
        })
    }

    /// Runs `work` on a snapshot.
    pub fn read<T>(&self, work: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        self.transaction(false, work)
    }

    /// Runs `work` as the only writer, and commits unless it fails.
    pub fn write<T>(&self, work: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        let _turn = self.writing.lock();
        self.transaction(true, work)
    }

    fn transaction<T>(&self, writes: bool, work: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        let connection = self.pool.get().map_err(|error| Error(format!("the database is out of reach: {error}")))?;
        let mut tx = Tx { connection, now: 0, is_open: true };
        tx.now = tx.connection.begin(writes)?;
        let result = work(&mut tx)?;
        tx.connection.run_script("COMMIT")?;
        tx.is_open = false;
        Ok(result)
    }
}

/// An open transaction.
pub struct Tx {
    connection: r2d2::PooledConnection<Opener>,
    now: i64,
    is_open: bool,
}

impl Tx {
    /// When it began, in milliseconds since 1970. This is the database's clock, which all machines then agree on.
    pub fn now(&self) -> i64 {
        self.now
    }

    /// Runs a statement, and returns the number of rows that it changed.
    pub fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64> {
        self.connection.execute(sql, params)
    }

    /// The rows of a query.
    pub fn all<T: FromRow>(&mut self, sql: &str, params: &[Value]) -> Result<Vec<T>> {
        let unexpected = || Error(format!("the database holds an unexpected value for: {sql}"));
        self.connection.query(sql, params)?.into_iter().map(|row| T::from_row(row).ok_or_else(unexpected)).collect()
    }

    /// The first row of a query.
    pub fn first<T: FromRow>(&mut self, sql: &str, params: &[Value]) -> Result<Option<T>> {
        Ok(self.all(sql, params)?.into_iter().next())
    }

    /// The row of a query that always has one.
    pub fn one<T: FromRow>(&mut self, sql: &str, params: &[Value]) -> Result<T> {
        self.first(sql, params)?.ok_or_else(|| Error(format!("the database has no row for: {sql}")))
    }

    /// Inserts many rows into `table`, which is written with its columns: `book (isbn, title)`.
    pub fn insert_all<const N: usize>(&mut self, table: &str, rows: impl Iterator<Item = [Value; N]>) -> Result<()> {
        let statement = |rows: usize| {
            let row = |row| Vec::from_iter((1..=N).map(|column| format!("${}", row * N + column))).join(",");
            format!("INSERT INTO {table} VALUES ({})", Vec::from_iter((0..rows).map(row)).join("),("))
        };
        // Only two lengths of statement are used, since each is kept once it has been prepared.
        let (many, one, mut values) = (statement(ROWS_A_STATEMENT), statement(1), Vec::new());
        for row in rows {
            values.extend(row);
            if values.len() == N * ROWS_A_STATEMENT {
                self.execute(&many, &std::mem::take(&mut values))?;
            }
        }
        values.chunks(N).try_for_each(|row| self.execute(&one, row).map(drop))
    }
}

impl Drop for Tx {
    fn drop(&mut self) {
        if self.is_open {
            let _ = self.connection.run_script("ROLLBACK");
        }
    }
}
