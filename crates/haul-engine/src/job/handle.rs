//! Changes what a job does while it runs.

use std::sync::Arc;

use haul_core::item::Item;

use crate::intake::inbox::Inbox;
use crate::item_id::ItemId;
use crate::keyed::KeyedItem;
use crate::mailbox::{ItemCommand, Mailbox, ToCoordinator};

/// Adds, pauses, resumes, reorders and cancels a job's items, from any thread or task.
///
/// No method blocks, and the calls on one handle take effect in their order. A call for an item that has ended, or that
/// the job has not read from its list yet, does nothing.
#[derive(Clone)]
pub struct Handle {
    pub(super) inbox: Arc<Inbox>,
    pub(super) mailbox: Arc<Mailbox>,
}

impl Handle {
    /// Adds an item after those that the job has, and returns its id. It returns `None` if the job has ended.
    pub fn add(&self, item: Item) -> Option<ItemId> {
        self.inbox.add(item, None)
    }

    /// Starts an item at once, in a job that is [keyed](crate::JobBuilder::keyed). No running item may have its key.
    ///
    /// If it is [cancelled](Self::cancel) or fails, its part stays for the next item with that key.
    #[doc(hidden)]
    pub fn add_keyed(&self, item: Item, keyed: Arc<KeyedItem>) -> Option<ItemId> {
        self.inbox.add(item, Some(keyed))
    }

    /// Lets other items have the name of a keyed item that is not running, or has been [withdrawn](KeyedItem::withdraw).
    #[doc(hidden)]
    pub fn release_name(&self, key: String) {
        self.mailbox.send(ToCoordinator::ReleaseName(key));
    }

    /// Drops the records and the parts of keyed items that are not running. A finished file stays.
    #[doc(hidden)]
    pub fn forget(&self, keys: Vec<String>) {
        self.mailbox.send(ToCoordinator::Forget(keys));
    }

    /// Stops an item's requests until it is resumed. Its bytes so far are kept if the server allows resuming.
    ///
    /// The job does not end while an item is paused. In a sink that buffers, a paused file gives its share of the
    /// [memory budget](crate::sink::MemoryBudget) to others and keeps its bytes, so it adds to the memory.
    pub fn pause(&self, item: ItemId) {
        self.mailbox.send(ToCoordinator::Command(item, ItemCommand::Pause));
    }

    /// Lets a paused item go on.
    pub fn resume(&self, item: ItemId) {
        self.mailbox.send(ToCoordinator::Command(item, ItemCommand::Resume));
    }

    /// Has a waiting item start before the others of its host.
    pub fn move_to_front(&self, item: ItemId) {
        self.mailbox.send(ToCoordinator::Command(item, ItemCommand::MoveToFront));
    }

    /// Fails an item as [`Abandoned`](crate::CauseKind::Abandoned), and discards the bytes that this job has for it.
    pub fn cancel(&self, item: ItemId) {
        self.mailbox.send(ToCoordinator::Command(item, ItemCommand::Cancel));
    }

    /// Lets a job that was [opened](crate::JobBuilder::open) end once it has no pending items.
    pub fn close(&self) {
        self.inbox.close_list();
    }
}
