//! Counts one host's items that are out of the ledger and in memory, and asks for more as they finish.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::mailbox::{Mailbox, ToCoordinator};

pub(crate) struct Window {
    host: Arc<str>,
    items: AtomicUsize,
    low_water_mark: AtomicUsize,
    has_asked: AtomicBool,
    mailbox: Arc<Mailbox>,
}

/// One item's place in a [`Window`].
pub(crate) struct WindowPermit(Arc<Window>);

impl Window {
    pub(crate) fn new(host: Arc<str>, mailbox: Arc<Mailbox>) -> Arc<Self> {
        Arc::new(Self { host, items: 0.into(), low_water_mark: 0.into(), has_asked: false.into(), mailbox })
    }

    pub(crate) fn items(&self) -> usize {
        self.items.load(SeqCst)
    }

    pub(crate) fn add_item(self: &Arc<Self>) -> WindowPermit {
        self.items.fetch_add(1, SeqCst);
        WindowPermit(self.clone())
    }

    /// Has [`ToCoordinator::WindowHasRoom`] sent once the window holds no more than `low_water_mark` items.
    pub(crate) fn ask_at(&self, low_water_mark: usize) {
        self.low_water_mark.store(low_water_mark, SeqCst);
        self.has_asked.store(false, SeqCst);
        self.ask_if_low();
    }

    fn ask_if_low(&self) {
        if self.items() <= self.low_water_mark.load(SeqCst) && !self.has_asked.swap(true, SeqCst) {
            self.mailbox.send(ToCoordinator::WindowHasRoom(self.host.clone()));
        }
    }
}

impl Drop for WindowPermit {
    fn drop(&mut self) {
        self.0.items.fetch_sub(1, SeqCst);
        self.0.ask_if_low();
    }
}
