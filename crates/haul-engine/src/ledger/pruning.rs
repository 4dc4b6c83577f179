//! What pruning asks of the ledger.

use rusqlite::Result;

use super::connection::Ledger;
use super::item::{LedgerItem, RowId};
use crate::error::Error;

/// A page takes about a millisecond to read.
const ITEMS_PER_PAGE: usize = 1024;

impl Ledger {
    /// The next items after `row`. It needs no transaction.
    pub(crate) fn page_after(&self, row: RowId) -> std::result::Result<Vec<LedgerItem>, Error> {
        self.items_from(row + 1, ITEMS_PER_PAGE).map_err(|error| self.explain(&error))
    }

    /// How many items have been given a file, whether or not that is still there.
    pub(crate) fn saved_files(&self) -> Result<u64> {
        self.connection.query_row("SELECT count(size) FROM item", [], |row| row.get(0))
    }

    /// Gives the file of an item that is about to get another name a record of its own, which no list names.
    pub(crate) fn record_former_file(&self, row: RowId) -> Result<()> {
        let sql =
            "INSERT INTO item (name, fold, is_derived, url, list, line, run, state, size, modified, crc32, hook_due)
                   SELECT name, fold, is_derived, url, list, line, run, 1, size, modified, crc32, hook_due
                   FROM item WHERE id = ?";
        self.execute(sql, [row])
    }

    /// Forgets the rejected rows of all lists, but for those whose URL `stays`.
    pub(crate) fn forget_rejected_unless(&self, stays: impl Fn(&str) -> bool) -> Result<()> {
        let mut statement = self.connection.prepare("SELECT rowid, url FROM rejected ORDER BY rowid")?;
        let mut rows = statement.query([])?;
        // SQLite allows a query's current row to be deleted under it (sqlite.org/isolation.html).
        while let Some(row) = rows.next()? {
            if !stays(row.get_ref(1)?.as_str().unwrap_or_default()) {
                self.execute("DELETE FROM rejected WHERE rowid = ?", [row.get::<_, RowId>(0)?])?;
            }
        }
        Ok(())
    }

    pub(crate) fn complete_all_lists(&self) -> Result<()> {
        self.execute("UPDATE list SET is_complete = 1 WHERE NOT is_complete", [])
    }
}
