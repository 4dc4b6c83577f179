//! The files that wait for a hook. The items' rows say which those are, and a temporary table holds this run's queue.

use haul_core::cause::Cause;
use rusqlite::{OptionalExtension, Result, Row, params};

use super::connection::Ledger;
use super::held::{self, HeldEvent};
use super::item::{LedgerItem, RowId, select_items};
use crate::change::Change;

/// A file's turn at the hook.
#[derive(Clone, Copy)]
pub(crate) struct QueuedHook {
    pub(crate) event: HeldEvent,
    pub(crate) next: AfterHook,
}

/// What becomes of an item after its hook.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AfterHook {
    End,
    /// The file is from an earlier run, and this one may replace it.
    Fetch,
}

fn read(row: &Row<'_>) -> Result<QueuedHook> {
    let next = if row.get(3)? { AfterHook::Fetch } else { AfterHook::End };
    Ok(QueuedHook { event: held::read(row)?, next })
}

impl Ledger {
    /// The item stays this run's own meanwhile, so that no other run replaces its file or runs its hook.
    pub(crate) fn push_hook(&self, hook: QueuedHook) -> Result<()> {
        let HeldEvent { key, change } = hook.event;
        self.execute("UPDATE item SET is_updating = 1, run = ? WHERE id = ?", [self.run(), key.row])?;
        let sql = "INSERT INTO hook_queue (item_row, item_id, change, precedes_fetch) VALUES (?, ?, ?, ?)";
        self.execute(sql, params![key.row, key.id.index(), change.map(Change::code), hook.next == AfterHook::Fetch])
    }

    pub(crate) fn pop_hook(&self) -> Result<Option<QueuedHook>> {
        let sql = "DELETE FROM hook_queue WHERE position = (SELECT min(position) FROM hook_queue)
                   RETURNING item_row, item_id, change, precedes_fetch";
        self.connection.prepare_cached(sql)?.query_row([], read).optional()
    }

    pub(crate) fn record_hook_done(&self, row: RowId) -> Result<()> {
        self.execute("UPDATE item SET hook_due = NULL WHERE id = ?", [row])
    }

    /// The hook stays due, and the item keeps its state, so that the next run does not fetch it again.
    pub(crate) fn record_hook_failed(&self, row: RowId, cause: &Cause) -> Result<()> {
        let sql = "UPDATE item SET cause_kind = ?, cause = ? WHERE id = ?";
        self.execute(sql, params![cause.kind().code(), cause.to_string(), row])
    }

    pub(crate) fn forget_hook_failure(&self, row: RowId) -> Result<()> {
        self.execute("UPDATE item SET cause_kind = NULL, cause = NULL WHERE id = ? AND cause_kind = 'command'", [row])
    }

    /// A page of the items after `row` whose hook is due, or whose file a run may have saved just before it died.
    pub(crate) fn may_await_hook(&self, row: RowId) -> Result<Vec<LedgerItem>> {
        self.items(
            select_items!("WHERE id > ? AND (hook_due NOT NULL OR state != 1 OR is_updating) ORDER BY id LIMIT 1024"),
            [row],
        )
    }
}
