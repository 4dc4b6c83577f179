//! Decides which pending items are in memory: a bounded window for each of a bounded number of hosts.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::Result;

use crate::ledger::{ItemKey, Ledger};
use crate::mailbox::Mailbox;
use crate::transfer::window::{Window, WindowPermit};

/// The items in memory if there are few hosts: enough to keep the network busy while the coordinator takes a batch of
/// rows. With a higher limit on requests there are this many for each request.
const ITEMS_IN_MEMORY: usize = 2048;
const ITEMS_PER_REQUEST: usize = 4;
/// Many hosts get this many items each, which can add up to more.
const SMALLEST_WINDOW: usize = 8;
/// The hosts that have windows: so many that some are ready while others pause, or two for each request.
const HOSTS_IN_MEMORY: usize = 1024;
const HOSTS_PER_REQUEST: usize = 2;
/// A row of the backlog holds up to this many items, past which its own cost no longer shows.
const LARGEST_BATCH: usize = 128;
/// The backlog's queue of items that another run is working on. No host has this name.
pub(super) const WITH_OTHER_RUNS: &str = "";

struct HostWindow {
    window: Arc<Window>,
    /// Whether some of the host's items wait in the ledger.
    has_backlog: bool,
    /// Whether the host has worked off half a window while it had a backlog.
    is_busy: bool,
}

pub(super) struct Feed {
    max_requests: usize,
    /// How many stalled requests may be in flight beyond those. Each may keep a host in memory.
    spare_requests: usize,
    hosts: HashMap<Arc<str>, HostWindow>,
    /// How many of the hosts are busy.
    busy_hosts: usize,
    /// Items that found no room, by queue, until they are stored.
    unstored: HashMap<Box<str>, Vec<ItemKey>>,
    /// Every batch of the backlog up to this position belongs to a host that has a window.
    position: i64,
    mailbox: Arc<Mailbox>,
}

impl Feed {
    /// A feed that keeps `max_requests` requests busy.
    pub(super) fn new(max_requests: usize, spare_requests: usize, mailbox: Arc<Mailbox>) -> Self {
        Self {
            max_requests,
            spare_requests,
            hosts: HashMap::new(),
            busy_hosts: 0,
            unstored: HashMap::new(),
            position: 0,
            mailbox,
        }
    }

    fn has_room_for_host(&self) -> bool {
        self.hosts.len() < HOSTS_IN_MEMORY.max(HOSTS_PER_REQUEST * self.max_requests) + self.spare_requests
    }

    /// One host gets no more than half, so that a second finds room. A busy host shares only with the other busy ones,
    /// so that thousands of dead hosts do not shrink its window.
    fn window_size(&self, host: &str) -> usize {
        let is_busy = self.hosts.get(host).is_some_and(|entry| entry.is_busy);
        let sharers = if is_busy { self.busy_hosts } else { self.hosts.len() };
        let items = ITEMS_IN_MEMORY.max(ITEMS_PER_REQUEST * self.max_requests);
        SMALLEST_WINDOW.max(items / sharers.max(2))
    }

    fn add_host(&mut self, host: &str) -> &mut HostWindow {
        let host: Arc<str> = host.into();
        let window = Window::new(host.clone(), self.mailbox.clone());
        self.hosts.entry(host).or_insert(HostWindow { window, has_backlog: false, is_busy: false })
    }

    /// A place in the window of `host`. Without one the item goes to the backlog, and [`store`](Self::store) must follow.
    pub(super) fn offer(&mut self, host: &str, key: ItemKey) -> Option<WindowPermit> {
        if self.has_room_for_host() && !self.hosts.contains_key(host) {
            self.add_host(host);
        }
        let size = self.window_size(host);
        if let Some(entry) = self.hosts.get_mut(host).filter(|entry| !entry.has_backlog) {
            if entry.window.items() < size {
                return Some(entry.window.add_item());
            }
            entry.has_backlog = true;
            entry.window.ask_at(size / 2);
        }
        self.add_to_backlog(host, key);
        None
    }

    /// [`store`](Self::store) must follow.
    pub(super) fn add_to_backlog(&mut self, queue: &str, key: ItemKey) {
        if let Some(keys) = self.unstored.get_mut(queue) {
            keys.push(key);
        } else {
            self.unstored.insert(queue.into(), vec![key]);
        }
    }

    pub(super) fn store(&mut self, ledger: &Ledger) -> Result<()> {
        let mut queues = Vec::from_iter(self.unstored.drain());
        queues.sort_unstable_by_key(|(_, keys)| keys[0].id);
        for (queue, keys) in queues {
            let batch_size = (self.window_size(&queue) / 2).clamp(SMALLEST_WINDOW, LARGEST_BATCH);
            keys.chunks(batch_size).try_for_each(|batch| ledger.push_batch(&queue, batch))?;
        }
        Ok(())
    }

    /// Takes more of a host's items out of the backlog, or those of other hosts if it has none left.
    pub(super) fn refill(&mut self, ledger: &Ledger, host: &str) -> Result<Vec<(ItemKey, WindowPermit)>> {
        if let Some(entry) = self.hosts.get_mut(host).filter(|entry| entry.has_backlog && !entry.is_busy) {
            entry.is_busy = true;
            self.busy_hosts += 1;
        }
        let mut taken = Vec::new();
        self.fill_window(ledger, host, &mut taken)?;
        while self.has_room_for_host() {
            let Some((position, host)) = ledger.batch_after(self.position)? else { break };
            self.position = position;
            if host != WITH_OTHER_RUNS && !self.hosts.contains_key(&*host) {
                self.add_host(&host).has_backlog = true;
                self.fill_window(ledger, &host, &mut taken)?;
            }
        }
        Ok(taken)
    }

    fn fill_window(&mut self, ledger: &Ledger, host: &str, taken: &mut Vec<(ItemKey, WindowPermit)>) -> Result<()> {
        let size = self.window_size(host);
        let Some(entry) = self.hosts.get_mut(host) else { return Ok(()) };
        while entry.has_backlog && entry.window.items() < size {
            match ledger.pop_batch(host)? {
                Some(batch) => taken.extend(batch.into_iter().map(|key| (key, entry.window.add_item()))),
                None => entry.has_backlog = false,
            }
        }
        if entry.has_backlog {
            entry.window.ask_at(size / 2);
        } else if entry.window.items() > 0 {
            entry.window.ask_at(0);
        } else {
            self.busy_hosts -= usize::from(entry.is_busy);
            self.hosts.remove(host);
        }
        Ok(())
    }
}
