//! Queues of items that wait outside memory, in batches. They are in a temporary table, and end with the run.

use rusqlite::{OptionalExtension, Result, params};

use super::connection::Ledger;
use super::item::RowId;
use crate::item_id::ItemId;

/// An item's number in the ledger and its number in the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ItemKey {
    pub(crate) row: RowId,
    pub(crate) id: ItemId,
}

fn encode(keys: &[ItemKey]) -> Vec<u8> {
    keys.iter().flat_map(|key| [key.row.to_le_bytes(), key.id.index().to_le_bytes()]).flatten().collect()
}

fn decode(bytes: &[u8]) -> Vec<ItemKey> {
    let (numbers, _) = bytes.as_chunks();
    let (pairs, _) = numbers.as_chunks();
    let key = |&[row, id]: &[_; 2]| ItemKey { row: RowId::from_le_bytes(row), id: ItemId::new(u64::from_le_bytes(id)) };
    pairs.iter().map(key).collect()
}

impl Ledger {
    /// Adds a batch of items to the end of a queue.
    pub(crate) fn push_batch(&self, queue: &str, keys: &[ItemKey]) -> Result<()> {
        let ids = || keys.iter().map(|key| key.id.index());
        let sql = "INSERT INTO backlog (queue, first_id, last_id, items) VALUES (?, ?, ?, ?)";
        self.execute(sql, params![queue, ids().min(), ids().max(), encode(keys)])
    }

    /// Takes the first batch of a queue.
    pub(crate) fn pop_batch(&self, queue: &str) -> Result<Option<Vec<ItemKey>>> {
        let sql = "SELECT position, items FROM backlog WHERE queue = ? ORDER BY position LIMIT 1";
        let first = self.connection.prepare_cached(sql)?.query_row([queue], |row| row.try_into()).optional()?;
        let Some((position, items)): Option<(i64, Vec<u8>)> = first else { return Ok(None) };
        self.execute("DELETE FROM backlog WHERE position = ?", [position])?;
        Ok(Some(decode(&items)))
    }

    /// The position and the queue of the first batch that was pushed after `position`.
    pub(crate) fn batch_after(&self, position: i64) -> Result<Option<(i64, String)>> {
        let sql = "SELECT position, queue FROM backlog WHERE position > ? ORDER BY position LIMIT 1";
        self.connection.prepare_cached(sql)?.query_row([position], |row| row.try_into()).optional()
    }

    /// Takes one item out of its batch, and returns it with its queue.
    pub(crate) fn remove_from_backlog(&self, id: ItemId) -> Result<Option<(ItemKey, String)>> {
        let sql = "SELECT position, queue, items FROM backlog WHERE ? BETWEEN first_id AND last_id";
        let mut statement = self.connection.prepare_cached(sql)?;
        for batch in statement.query_map([id.index()], |row| row.try_into())? {
            let (position, queue, items): (i64, String, Vec<u8>) = batch?;
            let mut keys = decode(&items);
            if let Some(index) = keys.iter().position(|key| key.id == id) {
                let key = keys.remove(index);
                self.execute("UPDATE backlog SET items = ? WHERE position = ?", params![encode(&keys), position])?;
                return Ok(Some((key, queue)));
            }
        }
        Ok(None)
    }
}
