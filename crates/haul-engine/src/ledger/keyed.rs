//! The records of keyed items. The column `source` holds the key, and so does `name` until the name is settled.

use haul_core::cause::CauseKind;
use rusqlite::{Result, params};

use super::connection::Ledger;
use super::item::{LedgerItem, RowId, select_items};

impl Ledger {
    /// The keys of all items.
    pub(crate) fn all_keys(&self) -> Result<Vec<String>> {
        let mut statement = self.connection.prepare("SELECT source FROM item WHERE source IS NOT NULL")?;
        statement.query_map([], |row| row.get(0))?.collect()
    }

    /// An item with this URL that has a part, and that has failed and not just been cancelled.
    pub(crate) fn failed_with_part(&self, url: &str) -> Result<Option<LedgerItem>> {
        let sql = select_items!(
            "INDEXED BY item_with_checkpoint WHERE checkpoint IS NOT NULL AND state = 2 AND url = ? AND cause_kind != ?"
        );
        Ok(self.items(sql, params![url, CauseKind::Abandoned.code()])?.pop())
    }

    /// Hands a record, with its part, over to the item that has `key`.
    pub(crate) fn set_key(&self, row: RowId, key: &str) -> Result<()> {
        self.keys.borrow_mut().insert(key);
        self.execute("UPDATE item SET source = ? WHERE id = ?", params![key, row])
    }
}
