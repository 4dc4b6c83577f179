//! Pauses, resumes, reorders and cancels an item, wherever it is at that moment.

use rusqlite::Result;
use tracing::debug;

use super::feed::WITH_OTHER_RUNS;
use super::state::Coordinator;
use crate::intake::row::Start;
use crate::item_id::ItemId;
use crate::ledger::ItemKey;
use crate::mailbox::ItemCommand;
use crate::outcome::{EndedItem, Outcome, cancelled};

/// When an item that has no transfer should start after `command`.
fn start_after(command: ItemCommand, before: Start) -> Start {
    match (command, before) {
        (ItemCommand::Cancel, _) | (_, Start::Cancelled) => Start::Cancelled,
        (ItemCommand::Pause, _) | (ItemCommand::MoveToFront, Start::WhenResumed) => Start::WhenResumed,
        (ItemCommand::MoveToFront, _) | (ItemCommand::Resume, Start::First) => Start::First,
        (ItemCommand::Resume, _) => Start::InTurn,
    }
}

impl Coordinator {
    /// A command for an item that has ended, or has not been listed yet, does nothing.
    pub(super) fn handle_command(&mut self, id: ItemId, command: ItemCommand) -> Result<()> {
        debug!(item = id.index(), ?command, "the program has given a command");
        if self.command_transfer(id, command) || self.command_incoming_row(id, command) {
            return Ok(());
        }
        if let Some(row) = self.paused.remove(&id) {
            self.enqueue_from_ledger(ItemKey { row, id }, start_after(command, Start::WhenResumed))?;
        } else if command != ItemCommand::Resume {
            self.command_backlog(id, command)?;
        }
        self.feed.store(&self.ledger)
    }

    /// Returns whether the item has a transfer.
    fn command_transfer(&mut self, id: ItemId, command: ItemCommand) -> bool {
        let Some(transfer) = self.transfers.get(id) else { return false };
        match command {
            ItemCommand::Pause => {
                self.dispatcher.pause(transfer);
                // It must not hold up the events of later items, so it loses its right to a name before them.
                self.names.handle_end(transfer.key.row);
            }
            ItemCommand::Resume => self.dispatcher.resume(transfer),
            ItemCommand::MoveToFront => self.dispatcher.move_to_front(transfer),
            ItemCommand::Cancel => self.dispatcher.cancel(transfer, cancelled()),
        }
        true
    }

    /// Returns whether the item is a row that has not been admitted yet.
    fn command_incoming_row(&mut self, id: ItemId, command: ItemCommand) -> bool {
        if self.rows.inbox.has(id) {
            self.empty_inbox();
        }
        let rows = &mut self.rows.taken;
        let Some(position) = rows.iter().position(|row| row.origin.id == id) else { return false };
        rows[position].start = start_after(command, rows[position].start);
        if command == ItemCommand::MoveToFront
            && let Some(row) = rows.remove(position)
        {
            rows.push_front(row);
        }
        true
    }

    fn command_backlog(&mut self, id: ItemId, command: ItemCommand) -> Result<()> {
        let Some((key, queue)) = self.ledger.remove_from_backlog(id)? else { return Ok(()) };
        if queue != WITH_OTHER_RUNS {
            self.names.handle_end(key.row);
            return self.enqueue_from_ledger(key, start_after(command, Start::InTurn));
        }
        // The item and its record are the other run's. This one can only stop waiting for it.
        if command == ItemCommand::Cancel {
            self.counts.with_other_runs -= 1;
            return self.report_failed_item(key, cancelled());
        }
        self.feed.add_to_backlog(WITH_OTHER_RUNS, key);
        Ok(())
    }

    pub(super) fn record_cancelled(&mut self, key: ItemKey) -> Result<()> {
        self.record(EndedItem::new(key, Outcome::Failed(cancelled())))
    }
}
