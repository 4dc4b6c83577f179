//! Queues of items that wait outside memory. They are in temporary tables, and end with the run.

use rusqlite::{OptionalExtension, params};

use super::{Ledger, Result};
use crate::task::ItemId;

pub(super) const TABLES: &str = "
    CREATE TEMP TABLE backlog (turn INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, items BLOB NOT NULL);
    CREATE INDEX temp.backlog_by_queue ON backlog (queue);";

impl Ledger {
    /// Adds a chunk of items to the end of a queue.
    pub(crate) fn push_chunk(&self, queue: &str, items: &[ItemId]) -> Result<()> {
        let items: Vec<u8> = items.iter().flat_map(|id| id.to_le_bytes()).collect();
        self.change("INSERT INTO backlog (queue, items) VALUES (?, ?)", params![queue, items])
    }

    /// Takes the first chunk of a queue.
    pub(crate) fn pop_chunk(&self, queue: &str) -> Result<Option<Vec<ItemId>>> {
        let mut first =
            self.connection.prepare_cached("SELECT turn, items FROM backlog WHERE queue = ? ORDER BY turn LIMIT 1")?;
        let chunk: Option<(i64, Vec<u8>)> = first.query_row([queue], |row| row.try_into()).optional()?;
        let Some((turn, items)) = chunk else { return Ok(None) };
        self.change("DELETE FROM backlog WHERE turn = ?", [turn])?;
        Ok(Some(items.as_chunks().0.iter().map(|&id| ItemId::from_le_bytes(id)).collect()))
    }

    /// The turn and the queue of the first chunk that was pushed after `turn`.
    pub(crate) fn chunk_after(&self, turn: i64) -> Result<Option<(i64, String)>> {
        let mut next =
            self.connection.prepare_cached("SELECT turn, queue FROM backlog WHERE turn > ? ORDER BY turn LIMIT 1")?;
        next.query_row([turn], |row| row.try_into()).optional()
    }
}
