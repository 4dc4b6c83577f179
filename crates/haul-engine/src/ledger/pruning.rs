//! What pruning asks of the ledger.

use rusqlite::{OptionalExtension, Result};

use super::connection::Ledger;
use super::item::{LedgerItem, RowId};
use crate::error::Error;

impl Ledger {
    /// Visits the row and the lower-case name of every item, in no order. It needs no transaction. SQLite answers from
    /// the index of names, which is a small part of the ledger.
    pub(crate) fn each_folded_name(
        &self,
        mut visit: impl FnMut(RowId, &str) -> std::result::Result<(), Error>,
    ) -> std::result::Result<(), Error> {
        let explain = |error| self.explain(&error);
        let mut statement = self.connection.prepare("SELECT id, fold FROM item").map_err(explain)?;
        let mut rows = statement.query([]).map_err(explain)?;
        while let Some(row) = rows.next().map_err(explain)? {
            visit(row.get(0).map_err(explain)?, row.get_ref_unwrap(1).as_str().unwrap_or_default())?;
        }
        Ok(())
    }

    /// The item in `row`, unless another run has deleted it. It needs no transaction.
    pub(crate) fn find_item(&self, row: RowId) -> std::result::Result<Option<LedgerItem>, Error> {
        self.item(row).optional().map_err(|error| self.explain(&error))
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
