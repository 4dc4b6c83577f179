//! The events of done items whose names may still change. They are in a temporary table, and end with the run.

use rusqlite::{OptionalExtension, Result, Row, params};

use super::backlog::ItemKey;
use super::connection::Ledger;
use super::item::RowId;
use crate::change::Change;
use crate::item_id::ItemId;

/// What a done item's event says beside what its row does.
#[derive(Clone, Copy)]
pub(crate) struct HeldEvent {
    pub(crate) key: ItemKey,
    /// `None` if the file was already there.
    pub(crate) change: Option<Change>,
}

/// Reads the columns `item_row`, `item_id` and `change`.
pub(super) fn read(row: &Row<'_>) -> Result<HeldEvent> {
    let change = row.get::<_, Option<String>>(2)?.and_then(|code| Change::from_code(&code));
    Ok(HeldEvent { key: ItemKey { row: row.get(0)?, id: ItemId::new(row.get(1)?) }, change })
}

impl Ledger {
    /// The item stays this run's own meanwhile, so that no other run reports it under a name that may change.
    pub(crate) fn hold_event(&self, event: HeldEvent) -> Result<()> {
        let HeldEvent { key, change } = event;
        self.execute("UPDATE item SET is_updating = 1 WHERE id = ?", [key.row])?;
        self.execute(
            "INSERT INTO held_event VALUES (?, ?, ?)",
            params![key.row, key.id.index(), change.map(Change::code)],
        )
    }

    /// The held event of the earliest item.
    pub(crate) fn first_held_event(&self) -> Result<Option<HeldEvent>> {
        let sql = "SELECT * FROM held_event ORDER BY item_row LIMIT 1";
        self.connection.prepare_cached(sql)?.query_row([], read).optional()
    }

    pub(crate) fn held_event(&self, row: RowId) -> Result<Option<HeldEvent>> {
        self.connection.prepare_cached("SELECT * FROM held_event WHERE item_row = ?")?.query_row([row], read).optional()
    }

    pub(crate) fn remove_held_event(&self, row: RowId) -> Result<()> {
        self.release(row)?;
        self.execute("DELETE FROM held_event WHERE item_row = ?", [row])
    }
}
