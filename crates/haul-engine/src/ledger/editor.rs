//! Deletes records from a folder's ledger while no job is running.

use rusqlite::{Connection, Params, Result, params};

use super::item::RowId;
use super::schema;
use super::state_folder::{RunResult, StateFolder};
use crate::error::Error;

/// A transaction in a ledger. A job that starts meanwhile waits for its end.
pub(crate) struct LedgerEditor<'a>(&'a Connection);

/// Makes all of `change` or none of it, durably.
pub(crate) fn edit<T>(
    mut state: StateFolder,
    change: impl FnOnce(&LedgerEditor<'_>) -> Result<T>,
) -> std::result::Result<T, Error> {
    let connection = state.connect()?;
    let path = state.ledger_path.clone();
    let explain = |error| schema::explain(&path, &error);
    connection.execute_batch("BEGIN IMMEDIATE").map_err(explain)?;
    // A job that misses one of its records takes the ledger for damaged.
    if !state.other_runs().is_empty() {
        return Err(ledger_in_use());
    }
    let result = change(&LedgerEditor(&connection)).map_err(explain)?;
    connection.execute_batch("COMMIT").map_err(explain)?;
    state.sync(&connection)?;
    state.close(connection, RunResult::Incomplete);
    Ok(result)
}

pub(crate) fn ledger_in_use() -> Error {
    Error::Setting("a download is running in this folder; wait for its end, or stop it".into())
}

/// Each method returns how many records it has deleted.
impl LedgerEditor<'_> {
    fn delete(&self, sql: &str, values: impl Params) -> Result<u64> {
        Ok(self.0.prepare_cached(sql)?.execute(values)? as u64)
    }

    /// `folded` is the name in lower case.
    pub(crate) fn delete_named(&self, name: &str, folded: &str) -> Result<u64> {
        let items = self.delete("DELETE FROM item WHERE fold = ? AND name = ?", params![folded, name])?;
        Ok(items + self.delete("DELETE FROM rejected WHERE name = ?", [name])?)
    }

    pub(crate) fn delete_failed(&self) -> Result<u64> {
        Ok(self.delete("DELETE FROM item WHERE state = 2 OR cause_kind = 'command'", [])?
            + self.delete("DELETE FROM rejected", [])?)
    }

    /// Deletes the items that have had a file, if its name `is_missing`.
    pub(crate) fn delete_missing(&self, is_missing: impl Fn(&str) -> bool) -> Result<u64> {
        let mut deleted = 0;
        let mut statement = self.0.prepare("SELECT id, name FROM item WHERE size NOT NULL ORDER BY id")?;
        let mut rows = statement.query([])?;
        // SQLite allows a query's current row to be deleted under it (sqlite.org/isolation.html).
        while let Some(row) = rows.next()? {
            if row.get_ref(1)?.as_str().is_ok_and(&is_missing) {
                deleted += self.delete("DELETE FROM item WHERE id = ?", [row.get::<_, RowId>(0)?])?;
            }
        }
        Ok(deleted)
    }
}
