//! Reads and checks a list's items on a thread of their own, for those who name them without running a job.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use haul_core::cause::Cause;
use haul_core::item::Item;
use haul_core::naming::{CheckedRow, Naming};
use parking_lot::{Condvar, Mutex};

use super::row::check_item;

/// Items cross between the threads this many at a time, or this many bytes of them. Chosen, not measured.
const BATCH_ITEMS: usize = 512;
const BATCH_BYTES: usize = 2 << 20;
/// A batch that is not full is taken after this long, so that a slow pipe's rows show as they come.
const GATHER_TIME: Duration = Duration::from_millis(2);

/// An item that has been checked as every job checks it.
pub struct CheckedItem {
    /// The item.
    pub item: Item,
    /// Its URLs and its name, or why it fails.
    pub checked: Result<CheckedRow, Cause>,
}

/// The items of a list, in order. The list is read no further than its first error.
pub struct CheckedItems<E> {
    taken: VecDeque<Result<CheckedItem, E>>,
    handover: Arc<Handover<E>>,
    thread: Option<JoinHandle<()>>,
}

struct Handover<E> {
    batch: Mutex<Batch<E>>,
    has_changed: Condvar,
}

struct Batch<E> {
    items: VecDeque<Result<CheckedItem, E>>,
    bytes: usize,
    /// Whether either side has left.
    is_closed: bool,
}

/// Closes the handover when the reading ends, in a panic too.
struct Reader<E>(Arc<Handover<E>>);

impl CheckedItem {
    /// Checks `item`.
    pub fn new(item: Item, naming: Naming) -> Self {
        Self { checked: check_item(&item, naming), item }
    }

    /// Roughly the memory that it takes beyond a short row's.
    fn bytes(&self) -> usize {
        let Item { url, mirrors, columns, .. } = &self.item;
        let cells = columns.iter().map(|(_, cell)| cell);
        [url].into_iter().chain(mirrors).chain(cells).map(String::len).sum()
    }
}

impl<E> Batch<E> {
    fn is_full(&self) -> bool {
        self.items.len() >= BATCH_ITEMS || self.bytes >= BATCH_BYTES
    }
}

impl<E> Handover<E> {
    fn close(&self) {
        self.batch.lock().is_closed = true;
        self.has_changed.notify_all();
    }
}

impl<E> Reader<E> {
    fn read(&self, items: impl Iterator<Item = Result<Item, E>>, naming: Naming) {
        let Handover { batch, has_changed } = &*self.0;
        for item in items {
            let item = item.map(|item| CheckedItem::new(item, naming));
            let is_error = item.is_err();
            let mut batch = batch.lock();
            batch.bytes += item.as_ref().map_or(0, CheckedItem::bytes);
            batch.items.push_back(item);
            if batch.items.len() == 1 || batch.is_full() {
                has_changed.notify_one();
            }
            has_changed.wait_while(&mut batch, |batch| batch.is_full() && !batch.is_closed);
            if is_error || batch.is_closed {
                return;
            }
        }
    }
}

impl<E> Drop for Reader<E> {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl<E: Send + 'static> CheckedItems<E> {
    /// Starts to read `items`.
    pub fn start(items: impl Iterator<Item = Result<Item, E>> + Send + 'static, naming: Naming) -> io::Result<Self> {
        let batch = Mutex::new(Batch { items: VecDeque::new(), bytes: 0, is_closed: false });
        let handover = Arc::new(Handover { batch, has_changed: Condvar::new() });
        let reader = Reader(handover.clone());
        let thread = std::thread::Builder::new().name("haul-list".into()).spawn(move || reader.read(items, naming))?;
        Ok(Self { taken: VecDeque::new(), handover, thread: Some(thread) })
    }
}

impl<E> CheckedItems<E> {
    fn take_batch(&mut self) {
        let Handover { batch, has_changed } = &*self.handover;
        let mut batch = batch.lock();
        has_changed.wait_while(&mut batch, |batch| batch.items.is_empty() && !batch.is_closed);
        has_changed.wait_while_for(&mut batch, |batch| !batch.is_full() && !batch.is_closed, GATHER_TIME);
        std::mem::swap(&mut self.taken, &mut batch.items);
        batch.bytes = 0;
        has_changed.notify_one();
    }
}

impl<E> Iterator for CheckedItems<E> {
    type Item = Result<CheckedItem, E>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.taken.is_empty() {
            self.take_batch();
        }
        if self.taken.is_empty()
            && let Err(panic) = self.thread.take()?.join()
        {
            // A list whose reader has panicked must not pass for one that has ended.
            std::panic::resume_unwind(panic);
        }
        self.taken.pop_front()
    }
}

/// The thread is not waited for, since it may be reading a pipe that never ends.
impl<E> Drop for CheckedItems<E> {
    fn drop(&mut self) {
        self.handover.close();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn row(number: usize) -> Result<Item, &'static str> {
        Ok(Item::new(format!("http://a.test/{number}")))
    }

    fn name(item: Result<CheckedItem, &str>) -> String {
        item.map_or_else(str::to_owned, |item| item.checked.unwrap().name.into())
    }

    #[test]
    fn items_come_in_order_up_to_the_first_error() {
        let count = 3 * BATCH_ITEMS + 7;
        let list = (0..count).map(row).chain([Err("broken"), row(0)]);
        let names = CheckedItems::start(list, Naming::default()).unwrap().map(name);
        assert!(names.eq((0..count).map(|number| number.to_string()).chain(["broken".into()])));
    }

    #[test]
    fn an_item_comes_although_the_next_is_still_awaited() {
        let (pipe, list) = mpsc::channel();
        let mut items = CheckedItems::start(list.into_iter(), Naming::default()).unwrap();
        for number in 0..3 {
            pipe.send(row(number)).unwrap();
            assert_eq!(name(items.next().unwrap()), number.to_string());
        }
        drop(pipe);
        assert!(items.next().is_none());
    }
}
