//! Rows on their way from the list's thread, or from a handle, to the coordinator.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use haul_core::item::Item;
use haul_core::naming::Naming;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::row::IncomingRow;
use crate::error::Error;
use crate::item_id::ItemId;
use crate::keyed::KeyedItem;
use crate::mailbox::{Mailbox, ToCoordinator};

/// A list is not read further while this many of its rows wait, or this many bytes of them. The coordinator takes a
/// few milliseconds for such a batch.
const MOST_ROWS: usize = 1024;
const MOST_BYTES: usize = 2 << 20;

/// How a list has ended.
pub(crate) type ListEnd = Result<(), Error>;

/// What ends a job's items.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InboxEnd {
    WithList,
    WhenClosed,
}

pub(crate) struct Inbox {
    ends: InboxEnd,
    naming: Naming,
    mailbox: Arc<Mailbox>,
    next_id: AtomicU64,
    waiting: Mutex<InboxContents>,
    was_emptied: Notify,
}

#[derive(Default)]
struct InboxContents {
    rows: VecDeque<IncomingRow>,
    bytes: usize,
    end: Option<ListEnd>,
    is_closed: bool,
}

impl Inbox {
    pub(crate) fn new(naming: Naming, ends: InboxEnd, mailbox: Arc<Mailbox>) -> Self {
        Self {
            ends,
            naming,
            mailbox,
            next_id: AtomicU64::new(0),
            waiting: Mutex::default(),
            was_emptied: Notify::new(),
        }
    }

    /// Adds an item without waiting for room. It returns `None` once the job has stopped.
    pub(crate) fn add(&self, item: Item, keyed: Option<Arc<KeyedItem>>) -> Option<ItemId> {
        let id = ItemId::new(self.next_id.fetch_add(1, SeqCst));
        let row = IncomingRow { keyed, ..IncomingRow::new(id, item, self.naming) };
        let mut waiting = self.waiting.lock();
        if waiting.is_closed {
            return None;
        }
        waiting.bytes += row.bytes();
        waiting.rows.push_back(row);
        if waiting.rows.len() == 1 {
            self.mailbox.send(ToCoordinator::RowsWaiting);
        }
        Some(id)
    }

    /// Ends the items of a job that has no list to end them.
    pub(crate) fn close_list(&self) {
        if self.ends == InboxEnd::WhenClosed {
            self.end(Ok(()));
        }
    }

    fn end(&self, end: ListEnd) {
        self.waiting.lock().end.get_or_insert(end);
        self.mailbox.send(ToCoordinator::RowsWaiting);
    }

    pub(crate) fn has(&self, id: ItemId) -> bool {
        self.waiting.lock().rows.iter().any(|row| row.origin.id == id)
    }

    fn is_full(&self) -> bool {
        let waiting = self.waiting.lock();
        waiting.rows.len() >= MOST_ROWS || waiting.bytes >= MOST_BYTES
    }

    /// Reads `items` until they end or the job stops. It blocks whenever they do.
    pub(crate) async fn fill(self: Arc<Self>, mut items: impl Iterator<Item = Result<Item, Error>>) {
        let end = loop {
            while self.is_full() {
                self.was_emptied.notified().await;
            }
            let item = match catch_unwind(AssertUnwindSafe(|| items.next())) {
                Ok(Some(Ok(item))) => item,
                Ok(Some(Err(error))) => break Err(error),
                Ok(None) => break Ok(()),
                Err(_) => break Err(Error::List("reading the items panicked".into())),
            };
            if self.add(item, None).is_none() {
                return;
            }
        };
        self.end(end);
    }

    /// Moves the waiting rows to `rows`, and returns how the list ended if they are its last.
    pub(crate) fn take(&self, rows: &mut VecDeque<IncomingRow>) -> Option<ListEnd> {
        let mut waiting = self.waiting.lock();
        if rows.is_empty() {
            std::mem::swap(rows, &mut waiting.rows);
        } else {
            rows.append(&mut waiting.rows);
        }
        waiting.bytes = 0;
        self.was_emptied.notify_one();
        waiting.end.take()
    }

    /// Refuses further rows, unless some are waiting. Returns whether it does.
    pub(crate) fn close_if_empty(&self) -> bool {
        let mut waiting = self.waiting.lock();
        waiting.is_closed |= waiting.rows.is_empty();
        waiting.is_closed
    }

    pub(crate) fn close(&self) {
        *self.waiting.lock() = InboxContents { is_closed: true, ..InboxContents::default() };
        self.was_emptied.notify_one();
    }
}
