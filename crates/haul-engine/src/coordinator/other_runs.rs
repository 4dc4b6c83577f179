//! The items that another run in the same folder is working on.

use std::time::Duration;

use rusqlite::Result;
use tracing::debug;

use super::feed::WITH_OTHER_RUNS;
use super::state::Coordinator;
use crate::intake::row::Start;
use crate::ledger::{ItemKey, ItemState};

/// Runs share nothing but the ledger, since they are most often other processes. So their items are looked at this often.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// One look keeps the ledger from the other run for only a few milliseconds.
const ITEMS_PER_LOOK: u64 = 2048;

impl Coordinator {
    /// Counts what the other run has finished, and takes over what it has failed at or left.
    pub(super) fn look_at_other_runs(&mut self) -> Result<()> {
        let waiting = self.counts.with_other_runs;
        if waiting == 0 || self.other_runs_due > self.now() {
            return Ok(());
        }
        let mut looked_at = 0;
        while looked_at < ITEMS_PER_LOOK
            && let Some(batch) = self.ledger.pop_batch(WITH_OTHER_RUNS)?
        {
            looked_at += batch.len() as u64;
            batch.into_iter().try_for_each(|key| self.look_at(key))?;
        }
        let may_find_more = self.counts.with_other_runs < waiting && looked_at < waiting;
        self.other_runs_due = self.now() + if may_find_more { Duration::ZERO } else { LOOK_EVERY };
        self.feed.store(&self.ledger)
    }

    fn look_at(&mut self, key: ItemKey) -> Result<()> {
        let item = self.ledger.item(key.row)?;
        if self.ledger.is_taken(&item) {
            self.feed.add_to_backlog(WITH_OTHER_RUNS, key);
            return Ok(());
        }
        self.counts.with_other_runs -= 1;
        self.sink_options.expects_free_names = false;
        if self.intake.is_done(&item) {
            return self.report_already_done(key.id, item);
        }
        debug!(name = item.name, "taking an item over from another run");
        self.ledger.take(&item, ItemState::Pending)?;
        self.enqueue_from_ledger(key, Start::InTurn)
    }
}
