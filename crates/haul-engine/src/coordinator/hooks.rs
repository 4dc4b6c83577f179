//! Has each saved file go through the job's hook, a few at a time and at least once.
//!
//! The journal, and then the ledger, says that a file's hook is due from before the file has its name until the hook
//! has succeeded. So a crash can repeat a hook, and never skips one.

use haul_core::cause::Cause;
use rusqlite::Result;
use tracing::debug;

use super::state::Coordinator;
use crate::error::Error;
use crate::existing::{Purpose, inspect};
use crate::intake::row::{Download, Start};
use crate::item_id::ItemId;
use crate::ledger::{AfterHook, HeldEvent, ItemKey, ItemState, LedgerItem, QueuedHook, RowId};
use crate::mailbox::ToCoordinator;
use crate::sink::file::Existing;

/// The id of an item that this run's lists do not name. It is the highest that the ledger can hold.
const UNLISTED: u64 = i64::MAX as u64;

impl Coordinator {
    pub(super) fn hook_key(&self) -> Option<&str> {
        self.hooks.as_ref().map(|hooks| hooks.key.as_str())
    }

    pub(super) fn awaits_hook(&self, row: RowId) -> Result<bool> {
        Ok(self.hooks.is_some() && self.ledger.item(row)?.hook_due.is_some())
    }

    pub(super) fn queue_hook(&mut self, event: HeldEvent, next: AfterHook) -> Result<()> {
        // The hook has failed for this very file before its update, and one try in a run is enough.
        if self.ledger.item(event.key.row)?.has_failed_hook() {
            return self.end_after_hook(event);
        }
        self.counts.with_hook += 1;
        self.ledger.push_hook(QueuedHook { event, next })
    }

    /// Gives an earlier run's file its turn at the hook before a fetch can replace it, and returns whether it needs one.
    pub(super) fn queue_hook_before_fetch(
        &mut self,
        key: ItemKey,
        item: &LedgerItem,
        existing: &Existing,
    ) -> Result<bool> {
        let Some(hooks) = &mut self.hooks else { return Ok(false) };
        let may_be_replaced = match existing {
            Existing::Replaceable(_) => true,
            Existing::Own(_) => self.policy.purpose != Purpose::Fetch,
            _ => false,
        };
        if !may_be_replaced || item.hook_due.is_none() || hooks.tried.contains(key.row) {
            return Ok(false);
        }
        hooks.tried.insert(key.row);
        self.queue_hook(HeldEvent { key, change: None }, AfterHook::Fetch)?;
        Ok(true)
    }

    /// Takes up the files that wait for a hook although this run's lists do not name them. Each counts as an item.
    pub(super) fn queue_unlisted_hooks(&mut self) -> Result<()> {
        if self.hooks.is_none() {
            return Ok(());
        }
        let mut after = 0;
        loop {
            let page = self.ledger.may_await_hook(after)?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.row;
            for item in page {
                if self.intake.is_unlisted(&self.ledger, &item) {
                    self.queue_unlisted_hook(item)?;
                }
            }
        }
    }

    fn queue_unlisted_hook(&mut self, mut item: LedgerItem) -> Result<()> {
        let key = ItemKey { row: item.row, id: ItemId::new(UNLISTED) };
        let Ok(mut download) = Download::of_item(&item) else { return Ok(()) };
        self.recover_name(key, &mut item, &mut download)?;
        let Ok(existing) = inspect(&*self.sink, &item.name, &download.source(), item.saved_stamp()) else {
            return Ok(());
        };
        self.recover_arrival(&mut item, &existing)?;
        // Another list may go into this folder with a command of its own, which this one cannot stand in for.
        let is_ours = |due: &str| Some(due) == self.hook_key() || self.intake.lists.contains(item.listed.list);
        if !item.hook_due.as_deref().is_some_and(is_ours) {
            return Ok(());
        }
        if existing.stamp().is_none_or(|stamp| Some(stamp.size) != item.size) {
            debug!(name = item.name, "a file that waited for its command is gone, and no list names it");
            self.ledger.forget_hook_failure(item.row)?;
            return self.ledger.record_hook_done(item.row);
        }
        if item.cause.is_some() {
            self.failures.exempt(key.id);
        }
        self.counts.total += 1;
        self.ledger.take(&item, ItemState::Done)?;
        self.queue_hook(HeldEvent { key, change: None }, AfterHook::End)
    }

    pub(super) fn can_start_hook(&self) -> bool {
        let Some(hooks) = &self.hooks else { return false };
        hooks.running < self.counts.with_hook.min(hooks.hook.at_once() as u64) && !self.mailbox.is_stopping()
    }

    pub(super) fn start_hooks(&mut self) -> Result<()> {
        while self.can_start_hook()
            && let (Some(job), Some(hooks)) = (&self.job, &mut self.hooks)
            && let Some(queued) = self.ledger.pop_hook()?
        {
            let name = self.ledger.item(queued.event.key.row)?.name;
            debug!(name, "running the command");
            let hook = hooks.hook.clone();
            // The job does not end while this is held, so the result is recorded also after Ctrl-C.
            let drain = job._drain.clone();
            let task = async move {
                let mailbox = &drain.0;
                if let Some(result) = mailbox.catch_panic_in(hook.run(&name)).await {
                    mailbox.send(ToCoordinator::HookEnded(queued, result));
                }
            };
            match self.dispatcher.executor.spawn_thread("haul-hook", Box::pin(task)) {
                Ok(()) => hooks.running += 1,
                Err(error) => self.mailbox.stop(Error::System(error)),
            }
        }
        Ok(())
    }

    pub(super) fn handle_hook_end(&mut self, hook: QueuedHook, result: std::result::Result<(), Cause>) -> Result<()> {
        let key = hook.event.key;
        self.counts.with_hook -= 1;
        if let Some(hooks) = &mut self.hooks {
            hooks.running -= 1;
        }
        match result {
            Ok(()) => self.ledger.record_hook_done(key.row)?,
            // What has stopped the job has most likely ended the hook too, so the item stays pending.
            Err(_) if self.mailbox.is_stopping() => return Ok(()),
            Err(cause) => self.ledger.record_hook_failed(key.row, &cause)?,
        }
        match hook.next {
            AfterHook::End => self.end_after_hook(hook.event),
            AfterHook::Fetch => {
                self.enqueue_from_ledger(key, Start::InTurn)?;
                self.feed.store(&self.ledger)
            }
        }
    }
}
