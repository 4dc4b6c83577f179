//! The ledger's lists, and the rows of theirs that never became items.

use haul_core::cause::{Cause, CauseKind};
use haul_core::item::Place;
use rusqlite::{Result, params};

use super::connection::Ledger;
use super::item::{ListId, ListRow, RowId};

impl Ledger {
    /// Notes that a list is being read from its start.
    pub(crate) fn begin_list(&self, label: &str) -> Result<ListId> {
        let sql = "INSERT INTO list (label, is_complete, is_kept) VALUES (?1, 0, ?2)
                   ON CONFLICT (label) DO UPDATE SET is_complete = 0, is_kept = is_kept OR ?2 RETURNING id";
        self.connection.query_row(sql, params![label, self.is_kept()], |row| row.get(0))
    }

    /// The last of the rows that have been rejected under a list's label, if there are any.
    pub(crate) fn last_rejected(&self, list: ListId) -> Result<Option<RowId>> {
        self.connection.query_row("SELECT max(rowid) FROM rejected WHERE list = ?", [list], |row| row.get(0))
    }

    /// Forgets a list's rejected rows up to `last`.
    pub(crate) fn forget_rejected(&self, list: ListId, last: RowId) -> Result<()> {
        self.execute("DELETE FROM rejected WHERE list = ? AND rowid <= ?", [list, last])
    }

    /// Forgets those of a list's rejected rows up to `last` that have been rejected again since.
    pub(crate) fn forget_rejected_again(&self, list: ListId, last: RowId) -> Result<()> {
        let sql = "DELETE FROM rejected WHERE list = ?1 AND rowid <= ?2 AND (line, url, coalesce(name, '')) IN
                   (SELECT line, url, coalesce(name, '') FROM rejected WHERE list = ?1 AND rowid > ?2)";
        self.execute(sql, [list, last])
    }

    pub(crate) fn complete_list(&self, list: ListId) -> Result<()> {
        self.execute("UPDATE list SET is_complete = 1 WHERE id = ?", [list])
    }

    /// The list and the line that a row came from.
    pub(crate) fn place_in_list(&self, listed: &ListRow) -> Result<Option<Place>> {
        let mut label = self.connection.prepare_cached("SELECT label FROM list WHERE id = ?")?;
        let label: String = label.query_row([listed.list], |row| row.get(0))?;
        Ok((!label.is_empty()).then(|| Place::new(label, listed.line)))
    }

    /// Whether another list had this very row rejected, as when a report of failures is fed back in.
    pub(crate) fn was_rejected_elsewhere(&self, name: Option<&str>, listed: &ListRow) -> Result<bool> {
        // Two ranges of the index, where `!=` would walk through all of this list's equal rows.
        let sql = "SELECT EXISTS (SELECT 1 FROM rejected WHERE url = ?1 AND name IS ?2 AND list < ?3)
                   OR EXISTS (SELECT 1 FROM rejected WHERE url = ?1 AND name IS ?2 AND list > ?3)";
        self.connection.prepare_cached(sql)?.query_row(params![listed.url, name, listed.list], |row| row.get(0))
    }

    /// Forgets that this row was rejected, in any list, because its name had the file of another URL.
    pub(crate) fn forget_name_in_use(&self, name: Option<&str>, listed: &ListRow) -> Result<()> {
        let sql = "DELETE FROM rejected WHERE url = ? AND name IS ? AND cause_kind = ?";
        self.execute(sql, params![listed.url, name, CauseKind::Exists.code()])
    }

    pub(crate) fn reject(&self, name: Option<&str>, listed: &ListRow, cause: &Cause) -> Result<()> {
        if self.was_rejected_elsewhere(name, listed)? {
            return Ok(());
        }
        let ListRow { url, checksum, details, list, line } = listed;
        self.execute(
            "INSERT INTO rejected (list, line, name, url, checksum, details, cause_kind, cause)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![list, line, name, url, checksum, details, cause.kind().code(), cause.to_string()],
        )
    }
}
