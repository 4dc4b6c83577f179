//! The ledger's lists, and the rows of theirs that never became items.

use haul_core::cause::Cause;
use haul_core::item::Place;
use rusqlite::{Connection, params};

use super::{Ledger, Listing, Result};

/// A list's row in the ledger.
pub(crate) type ListId = i64;

/// Whether any run asked for the ledger to stay, or has left work undone.
pub(super) fn is_needed(connection: &Connection) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM list WHERE is_kept) OR EXISTS (SELECT 1 FROM item WHERE state = 0)";
    connection.query_row(sql, [], |row| row.get(0))
}

impl Ledger {
    /// Notes that a list is being read from its start.
    pub(crate) fn begin_list(&self, label: &str, is_kept: bool) -> Result<ListId> {
        let sql = "INSERT INTO list (label, is_complete, is_kept) VALUES (?1, 0, ?2)
                   ON CONFLICT (label) DO UPDATE SET is_complete = 0, is_kept = is_kept OR ?2 RETURNING id";
        let list = self.connection.query_row(sql, params![label, is_kept], |row| row.get(0))?;
        self.change("DELETE FROM rejected WHERE list = ?", [list])?;
        Ok(list)
    }

    pub(crate) fn complete_list(&self, list: ListId) -> Result<()> {
        self.change("UPDATE list SET is_complete = 1 WHERE id = ?", [list])
    }

    pub(crate) fn place(&self, listing: &Listing) -> Result<Option<Place>> {
        let mut label = self.connection.prepare_cached("SELECT label FROM list WHERE id = ?")?;
        let label: String = label.query_row([listing.list], |row| row.get(0))?;
        Ok((!label.is_empty()).then(|| Place::new(label, listing.line)))
    }

    /// Whether another list had this very row rejected, as when a report of failures is fed back in.
    pub(crate) fn was_rejected_elsewhere(&self, name: Option<&str>, listing: &Listing) -> Result<bool> {
        // Two ranges of the index, where `!=` would walk through all of this list's equal rows.
        let sql = "SELECT EXISTS (SELECT 1 FROM rejected WHERE url = ?1 AND name IS ?2 AND list < ?3)
                   OR EXISTS (SELECT 1 FROM rejected WHERE url = ?1 AND name IS ?2 AND list > ?3)";
        self.connection.prepare_cached(sql)?.query_row(params![listing.url, name, listing.list], |row| row.get(0))
    }

    pub(crate) fn reject(&self, name: Option<&str>, listing: &Listing, cause: &Cause) -> Result<()> {
        if self.was_rejected_elsewhere(name, listing)? {
            return Ok(());
        }
        let Listing { url, checksum, details, list, line } = listing;
        self.change(
            "INSERT INTO rejected (list, line, name, url, checksum, details, cause_kind, cause)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![list, line, name, url, checksum, details, cause.kind().code(), cause.to_string()],
        )
    }
}
