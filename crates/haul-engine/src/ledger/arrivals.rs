//! Which run has saved an item's file, and whether that file may be taken away.

use rusqlite::{Result, params};

use super::connection::Ledger;
use super::item::RowId;
use crate::sink::file::Receipt;

/// A file that haul has written.
pub(crate) struct Arrival<'a> {
    pub(crate) receipt: &'a Receipt,
    /// The key of the hook that it waits for. Without one, a hook that its predecessor waited for stays due.
    pub(crate) hook_due: Option<&'a str>,
    pub(crate) is_archived: bool,
}

impl Ledger {
    /// Makes this run the last one, so that the files of those before it no longer count as changed.
    pub(crate) fn count_run(&self) -> Result<()> {
        self.execute("UPDATE last_run SET number = number + 1", [])
    }

    /// Has this run's files recorded as the last run's.
    pub(crate) fn join_last_run(&mut self) -> Result<()> {
        self.last_run = self.connection.query_row("SELECT number FROM last_run", [], |row| row.get(0))?;
        Ok(())
    }

    /// Records a file that this run has saved. Its hook is due in the same statement, so that no crash can part them.
    pub(crate) fn record_arrival(&self, row: RowId, arrival: &Arrival<'_>) -> Result<()> {
        let Arrival { receipt: Receipt { stamp, crc32, validators }, hook_due, is_archived } = arrival;
        let sql = "UPDATE item SET state = 1, size = ?, modified = ?, crc32 = ?, version = ?, checkpoint = NULL,
                   is_updating = NULL, cause_kind = NULL, cause = NULL, saved_in = ?,
                   hook_due = coalesce(?, hook_due), is_archived = ? WHERE id = ?";
        let version = validators.as_ref().map(ToString::to_string);
        self.execute(
            sql,
            params![stamp.size, stamp.modified, crc32, version, self.last_run, hook_due, is_archived, row],
        )
    }

    /// Records a file that a run has saved just before it died, and leaves the item's state alone.
    pub(crate) fn record_recovered(&self, row: RowId, receipt: &Receipt, hook_due: Option<&str>) -> Result<()> {
        self.record_earlier_file(row, receipt)?;
        let sql = "UPDATE item SET saved_in = ?, hook_due = coalesce(?, hook_due), is_archived = NULL WHERE id = ?";
        self.execute(sql, params![self.last_run, hook_due, row])
    }

    /// Records that the server still has the file that was taken away.
    pub(crate) fn record_still_archived(&self, row: RowId) -> Result<()> {
        self.execute("UPDATE item SET state = 1, checkpoint = NULL, is_updating = NULL WHERE id = ?", [row])
    }

    pub(crate) fn set_archived(&self, row: RowId, is_archived: bool) -> Result<()> {
        self.execute("UPDATE item SET is_archived = ? WHERE id = ?", params![is_archived, row])
    }
}
