//! Decides which pending items are in memory: a bounded window for each of a bounded number of hosts.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use crate::ledger::{Ledger, Result};
use crate::task::{ItemId, Note, Seat, Window};

/// The items in memory, if there are few hosts. Many hosts get a few each, which can add up to more.
const ITEMS: usize = 2048;
const LONGEST_CHUNK: usize = 128;
/// The queue of items that another run is working on. No host has this name.
pub(super) const CONTESTED: &str = "";

struct Queue {
    window: Arc<Window>,
    /// Whether some of the host's items wait in the ledger.
    has_backlog: bool,
}

pub(super) struct Feed {
    slots: usize,
    active: HashMap<Arc<str>, Queue>,
    /// Items that have no seat, until they are stored.
    parked: HashMap<Box<str>, Vec<ItemId>>,
    /// Every chunk up to this one belongs to an active host.
    turn: i64,
    notes: Sender<Note>,
}

impl Feed {
    /// A feed that keeps `slots` requests busy.
    pub(super) fn new(slots: usize, notes: Sender<Note>) -> Self {
        Self { slots, active: HashMap::new(), parked: HashMap::new(), turn: 0, notes }
    }

    fn has_room_for_host(&self) -> bool {
        self.active.len() < (2 * self.slots).max(1024)
    }

    fn window_size(&self) -> usize {
        (ITEMS.max(4 * self.slots) / self.active.len().max(2)).max(8)
    }

    fn activate(&mut self, host: &str, has_backlog: bool) {
        let host: Arc<str> = host.into();
        self.active.insert(host.clone(), Queue { window: Window::new(host, self.notes.clone()), has_backlog });
    }

    /// A seat for an item of `host`. Without one the item is parked, and [`store`](Self::store) must follow.
    pub(super) fn offer(&mut self, host: &str, id: ItemId) -> Option<Seat> {
        if self.has_room_for_host() && !self.active.contains_key(host) {
            self.activate(host, false);
        }
        let size = self.window_size();
        match self.active.get_mut(host) {
            Some(queue) if !queue.has_backlog && queue.window.seated() < size => return Some(queue.window.seat()),
            Some(queue) if !queue.has_backlog => {
                queue.has_backlog = true;
                queue.window.ask_at(size / 2);
            }
            _ => {}
        }
        self.park(host, id);
        None
    }

    pub(super) fn park(&mut self, queue: &str, id: ItemId) {
        match self.parked.get_mut(queue) {
            Some(parked) => parked.push(id),
            None => drop(self.parked.insert(queue.into(), vec![id])),
        }
    }

    pub(super) fn store(&mut self, ledger: &Ledger) -> Result<()> {
        let length = (self.window_size() / 2).clamp(8, LONGEST_CHUNK);
        let mut parked: Vec<_> = self.parked.drain().collect();
        parked.sort_unstable_by_key(|(_, items)| items[0]);
        for (queue, items) in parked {
            items.chunks(length).try_for_each(|chunk| ledger.push_chunk(&queue, chunk))?;
        }
        Ok(())
    }

    /// Seats more of a host's items, or those of other hosts if it has none left.
    pub(super) fn refill(&mut self, ledger: &Ledger, host: &str) -> Result<Vec<(ItemId, Seat)>> {
        let mut seated = Vec::new();
        self.seat_backlog(ledger, host, &mut seated)?;
        while self.has_room_for_host() {
            let Some((turn, host)) = ledger.chunk_after(self.turn)? else { break };
            self.turn = turn;
            if host != CONTESTED && !self.active.contains_key(&*host) {
                self.activate(&host, true);
                self.seat_backlog(ledger, &host, &mut seated)?;
            }
        }
        Ok(seated)
    }

    fn seat_backlog(&mut self, ledger: &Ledger, host: &str, seated: &mut Vec<(ItemId, Seat)>) -> Result<()> {
        let size = self.window_size();
        let Some(queue) = self.active.get_mut(host) else { return Ok(()) };
        while queue.has_backlog && queue.window.seated() < size {
            let chunk = ledger.pop_chunk(host)?;
            queue.has_backlog = chunk.is_some();
            seated.extend(chunk.into_iter().flatten().map(|id| (id, queue.window.seat())));
        }
        match queue.has_backlog {
            true => queue.window.ask_at(size / 2),
            false if queue.window.seated() > 0 => queue.window.ask_at(0),
            false => drop(self.active.remove(host)),
        }
        Ok(())
    }
}
