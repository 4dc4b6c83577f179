//! Finding the ledger's items, and every change to one. In the SQL, state 0 is pending, 1 done and 2 failed.

use std::ops::RangeInclusive;

use haul_core::cause::Cause;
use haul_core::name::SafeName;
use haul_core::version::Version;
use rusqlite::{OptionalExtension, Params, Result, params};
use serde::Serialize;

use super::connection::Ledger;
use super::item::{Checkpoint, ItemState, LedgerItem, ListId, ListRow, RowId, select_items};
use crate::platform::disk::Stamp;
use crate::sink::file::Receipt;

fn json(value: &impl Serialize) -> Option<String> {
    serde_json::to_string(value).ok()
}

impl Ledger {
    pub(super) fn items(&self, sql: &str, values: impl Params) -> Result<Vec<LedgerItem>> {
        self.connection.prepare_cached(sql)?.query_map(values, LedgerItem::read)?.collect()
    }

    pub(crate) fn item(&self, row: RowId) -> Result<LedgerItem> {
        self.connection.prepare_cached(select_items!("WHERE id = ?"))?.query_row([row], LedgerItem::read)
    }

    /// The first `count` items from `row` on. Reading neighbours together is far cheaper than one by one.
    pub(crate) fn items_from(&self, row: RowId, count: usize) -> Result<Vec<LedgerItem>> {
        let mut statement = self.connection.prepare_cached(select_items!("WHERE id >= ? ORDER BY id"))?;
        statement.query_map([row], LedgerItem::read)?.take(count).collect()
    }

    /// The items that have `name`, in any letter case.
    pub(crate) fn holders(&self, name: &SafeName) -> Result<Vec<LedgerItem>> {
        let folded = name.folded();
        if !self.keys.borrow().may_contain(&folded) {
            return Ok(Vec::new());
        }
        self.items(select_items!("WHERE fold = ?"), [folded])
    }

    pub(crate) fn holder_of_source(&self, key: &str) -> Result<Option<LedgerItem>> {
        if !self.keys.borrow().may_contain(key) {
            return Ok(None);
        }
        self.connection.prepare_cached(select_items!("WHERE source = ?"))?.query_row([key], LedgerItem::read).optional()
    }

    /// The next of a list's items after `row` that are not done and wait for no hook. It returns a page of them.
    pub(crate) fn unfinished(&self, list: ListId, row: RowId) -> Result<Vec<LedgerItem>> {
        self.items(
            select_items!("WHERE id > ? AND state != 1 AND list = ? AND hook_due IS NULL ORDER BY id LIMIT 1024"),
            [row, list],
        )
    }

    /// Adds `item` as a pending one of this run, and gives it its row.
    pub(crate) fn insert(&self, item: &mut LedgerItem, name: &SafeName, source_key: Option<&str>) -> Result<()> {
        let ListRow { url, checksum, details, list, line } = &item.listed;
        item.run = self.run();
        self.note_keys(name, source_key);
        self.execute(
            "INSERT INTO item (name, fold, is_derived, source, url, checksum, details, list, line, run, state)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            params![
                item.name,
                name.folded(),
                item.is_derived,
                source_key,
                url,
                checksum,
                details,
                list,
                line,
                item.run
            ],
        )?;
        item.row = self.connection.last_insert_rowid();
        Ok(())
    }

    fn note_keys(&self, name: &SafeName, source_key: Option<&str>) {
        let mut keys = self.keys.borrow_mut();
        keys.insert(&name.folded());
        if let Some(key) = source_key {
            keys.insert(key);
        }
    }

    /// Stores what a list now says about an item.
    pub(crate) fn update_listed(&self, row: RowId, listed: &ListRow) -> Result<()> {
        let ListRow { url, checksum, details, list, line } = listed;
        let sql = "UPDATE item SET url = ?, checksum = ?, details = ?, list = ?, line = ? WHERE id = ?";
        self.execute(sql, params![url, checksum, details, list, line, row])
    }

    /// Makes an item this run's own, with what `item` says about its name and its file. In `state` done, the run only
    /// asks whether the file has changed.
    pub(crate) fn take(&self, item: &LedgerItem, state: ItemState) -> Result<()> {
        let sql = "UPDATE item SET run = ?1, state = ?2, is_updating = ?2, cause_kind = NULL, cause = NULL,
                   is_derived = ?3, modified = ?4, version = ?5 WHERE id = ?6";
        let is_done = state == ItemState::Done;
        self.execute(sql, params![self.run(), is_done, item.is_derived, item.modified, item.version, item.row])
    }

    /// Makes neighbouring done items this run's own, to ask whether their files have changed. Their list now has
    /// them `lines_moved` lines further down.
    pub(crate) fn take_for_update(&self, rows: RangeInclusive<RowId>, lines_moved: i64) -> Result<()> {
        // `OR FAIL` spares SQLite a copy of each page to undo the statement with. An error undoes the whole transaction.
        let sql = "UPDATE OR FAIL item SET run = ?, is_updating = 1, line = line + ? WHERE id BETWEEN ? AND ?";
        self.execute(sql, params![self.run(), lines_moved, rows.start(), rows.end()])
    }

    /// Ends the update of neighbouring done items whose records still hold.
    pub(crate) fn record_up_to_date(&self, rows: RangeInclusive<RowId>) -> Result<()> {
        let sql = "UPDATE OR FAIL item SET checkpoint = NULL, is_updating = NULL WHERE id BETWEEN ? AND ?";
        self.execute(sql, [rows.start(), rows.end()])
    }

    /// Records that an item which this run has taken as done is not.
    pub(crate) fn record_pending(&self, row: RowId) -> Result<()> {
        self.execute("UPDATE item SET state = 0, is_updating = 0 WHERE id = ?", [row])
    }

    /// Lets other runs have a done item.
    pub(crate) fn release(&self, row: RowId) -> Result<()> {
        self.execute("UPDATE item SET is_updating = NULL WHERE id = ?", [row])
    }

    /// Records the name that an item's file has, which a step may have given another extension.
    pub(crate) fn record_final_name(&self, row: RowId, name: &SafeName) -> Result<()> {
        self.note_keys(name, None);
        let sql = "UPDATE item SET name = ?1, fold = ?2 WHERE id = ?3 AND name != ?1";
        self.execute(sql, params![name.as_str(), name.folded(), row])
    }

    /// Gives an item another name. From now on it is found by `source_key`, unless it has one already.
    pub(crate) fn rename(&self, row: RowId, name: &SafeName, source_key: &str) -> Result<()> {
        self.note_keys(name, Some(source_key));
        let sql = "UPDATE item SET name = ?, fold = ?, source = coalesce(source, ?) WHERE id = ?";
        self.execute(sql, params![name.as_str(), name.folded(), source_key, row])
    }

    pub(crate) fn delete(&self, row: RowId) -> Result<()> {
        self.generation.update(|generation| generation + 1);
        self.execute("DELETE FROM item WHERE id = ?", [row])
    }

    pub(crate) fn record_checkpoint(&self, row: RowId, checkpoint: &Checkpoint) -> Result<()> {
        self.execute("UPDATE item SET checkpoint = ? WHERE id = ?", params![json(checkpoint), row])
    }

    /// Records that a file which haul has written earlier is the item's.
    pub(crate) fn record_saved(&self, row: RowId, receipt: &Receipt) -> Result<()> {
        let sql = "UPDATE item SET state = 1, size = ?, modified = ?, crc32 = ?, version = ?, checkpoint = NULL,
                   is_updating = NULL WHERE id = ?";
        let version = receipt.validators.as_ref().and_then(|validators| json(&validators.0));
        self.execute(sql, params![receipt.stamp.size, receipt.stamp.modified, receipt.crc32, version, row])
    }

    /// Records that haul's earlier file stays. What the ledger knows of its bytes holds if it is about that very file.
    pub(crate) fn record_unchanged(&self, row: RowId, stamp: Stamp) -> Result<()> {
        let sql = "UPDATE item SET state = 1, size = ?1, modified = ?2, checkpoint = NULL, is_updating = NULL,
                   crc32 = iif(size = ?1 AND modified = ?2, crc32, NULL),
                   version = iif(size = ?1 AND modified = ?2, version, NULL) WHERE id = ?3";
        self.execute(sql, params![stamp.size, stamp.modified, row])
    }

    /// Records that a file which haul did not write counts as the item's. If only its length shows that, the CRC-32
    /// of the file that had this length stays, so that `verify` still finds a damaged one.
    pub(crate) fn record_found(
        &self,
        row: RowId,
        stamp: Stamp,
        crc32: Option<u32>,
        version: Option<&Version>,
    ) -> Result<()> {
        let sql = "UPDATE item SET state = 1, size = ?1, found = ?2, modified = NULL, checkpoint = NULL,
                   is_updating = NULL, crc32 = coalesce(?3, iif(size = ?1, crc32, NULL)),
                   version = coalesce(?4, iif(modified IS NULL, version, NULL)) WHERE id = ?5";
        self.execute(sql, params![stamp.size, stamp.modified, crc32, version.and_then(json), row])
    }

    /// Records the file that an item has from an earlier run, and leaves its state and its checkpoint alone.
    pub(crate) fn record_earlier_file(&self, row: RowId, receipt: &Receipt) -> Result<()> {
        let sql = "UPDATE item SET size = ?, modified = ?, crc32 = ?, version = ? WHERE id = ?";
        let version = receipt.validators.as_ref().and_then(|validators| json(&validators.0));
        self.execute(sql, params![receipt.stamp.size, receipt.stamp.modified, receipt.crc32, version, row])
    }

    pub(crate) fn record_failed(&self, row: RowId, cause: &Cause) -> Result<()> {
        let sql = "UPDATE item SET state = 2, is_updating = NULL, cause_kind = ?, cause = ? WHERE id = ?";
        self.execute(sql, params![cause.kind().code(), cause.to_string(), row])
    }
}
