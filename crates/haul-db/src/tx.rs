//! An open transaction, and the statements that run in it.

use std::cell::LazyCell;
use std::ops::Range;

use crate::connection::{Opener, TxMode};
use crate::error::{Error, Result};
use crate::value::{FromRow, Value};

/// The rows or keys in one statement. Both databases allow over 32,000 parameters, but parse a short statement faster.
/// Chosen, not measured.
const BATCH_SIZE: usize = 256;

/// An open transaction. Dropping it rolls it back.
pub struct Tx {
    connection: r2d2::PooledConnection<Opener>,
    now: i64,
    is_open: bool,
}

/// `$1,$2,$3` for the range `0..3`.
fn placeholders(positions: Range<usize>) -> String {
    Vec::from_iter(positions.map(|position| format!("${}", position + 1))).join(",")
}

impl Tx {
    pub(crate) fn begin(connection: r2d2::PooledConnection<Opener>, mode: TxMode) -> Result<Self> {
        // Beginning can fail halfway, which needs a rollback too.
        let mut tx = Self { connection, now: 0, is_open: true };
        tx.now = tx.connection.begin(mode)?;
        Ok(tx)
    }

    pub(crate) fn commit(mut self) -> Result<()> {
        self.run_script("COMMIT")?;
        self.is_open = false;
        Ok(())
    }

    pub(crate) fn run_script(&mut self, sql: &str) -> Result<()> {
        self.connection.run_script(sql)
    }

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
        let rows = self.connection.query(sql, params)?;
        rows.into_iter().map(|row| T::from_row(row).ok_or_else(|| Error::UnexpectedValue { sql: sql.into() })).collect()
    }

    /// The first row of a query.
    pub fn first<T: FromRow>(&mut self, sql: &str, params: &[Value]) -> Result<Option<T>> {
        Ok(self.all(sql, params)?.into_iter().next())
    }

    /// The row of a query that always has one.
    pub fn one<T: FromRow>(&mut self, sql: &str, params: &[Value]) -> Result<T> {
        self.first(sql, params)?.ok_or_else(|| Error::NoRow { sql: sql.into() })
    }

    /// The rows of a query that ends in `IN`, for any number of `keys`. A repeated key may repeat its rows.
    pub fn all_in<T: FromRow>(&mut self, sql: &str, keys: &[Value]) -> Result<Vec<T>> {
        self.all_in_with(sql, &[], keys)
    }

    /// As [`all_in`](Self::all_in), for a query that has `params` of its own.
    pub fn all_in_with<T: FromRow>(&mut self, sql: &str, params: &[Value], keys: &[Value]) -> Result<Vec<T>> {
        // Each statement is kept once it has been prepared, so only two lengths of statement are used.
        let batches = keys.chunks_exact(BATCH_SIZE);
        let rest = batches.remainder().chunks(1);
        let mut rows = Vec::new();
        for keys in batches.chain(rest) {
            let values = [params, keys].concat();
            rows.extend(self.all(&format!("{sql} ({})", placeholders(params.len()..values.len())), &values)?);
        }
        Ok(rows)
    }

    /// Inserts many rows into `table`, which is written with its columns: `book (isbn, title)`.
    pub fn insert_all<const N: usize>(&mut self, table: &str, rows: impl Iterator<Item = [Value; N]>) -> Result<()> {
        self.upsert_all(table, "", rows)
    }

    /// As [`insert_all`](Self::insert_all), with an `ON CONFLICT` clause. It must not update one row twice.
    pub fn upsert_all<const N: usize>(
        &mut self,
        table: &str,
        on_conflict: &str,
        rows: impl Iterator<Item = [Value; N]>,
    ) -> Result<()> {
        let statement = |rows: usize| {
            let rows = Vec::from_iter((0..rows).map(|row| placeholders(row * N..(row + 1) * N)));
            format!("INSERT INTO {table} VALUES ({}) {on_conflict}", rows.join("),("))
        };
        // As above, only two lengths of statement are used.
        let insert_batch = LazyCell::new(|| statement(BATCH_SIZE));
        let insert_one = statement(1);
        let mut values = Vec::new();
        for row in rows {
            values.extend(row);
            if values.len() == N * BATCH_SIZE {
                self.execute(&insert_batch, &values)?;
                values.clear();
            }
        }
        for row in values.chunks(N) {
            self.execute(&insert_one, row)?;
        }
        Ok(())
    }
}

impl Drop for Tx {
    fn drop(&mut self) {
        if self.is_open {
            let _ = self.run_script("ROLLBACK");
        }
    }
}
