//! What happens in a job, and the stream on which a program reads it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use haul_core::address::redact;
use haul_core::cause::Cause;
use haul_core::item::Place;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::change::Change;
use crate::item_id::ItemId;
use crate::planned::PlannedItem;
use crate::sink::file::Receipt;
use crate::step::Processed;

/// A job starts no more items while the unread events of its stream hold this many bytes.
const MOST_UNREAD_BYTES: usize = 8 << 20;
/// What an event counts for beside its data. With the limit above, it allows 8,192 unread events.
const BYTES_PER_EVENT: usize = 1 << 10;

/// Something that happened in a job. Each item ends with exactly one of `Done`, `Failed` and `Repeated`, unless the job
/// stops first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// An item's file is whole and under its final name.
    ///
    /// If the server named the file, this waits for the unnamed items before it, since the first of them to be offered
    /// that name gets it.
    #[non_exhaustive]
    Done {
        /// The item.
        id: ItemId,
        /// Its name in the folder.
        name: String,
        /// Its size.
        bytes: u64,
        /// Whether it was already there.
        kept: bool,
        /// What saving it has changed, unless it was already there.
        change: Option<Change>,
        /// Its CRC-32, if haul has seen its bytes.
        crc32: Option<u32>,
        /// Its bytes, in a job that [fetches into memory](crate::Downloader::fetch).
        data: Option<Bytes>,
        /// What the job's step has made of it, if it was saved now and no hook or server's name has held it up.
        #[doc(hidden)]
        processed: Option<Arc<Processed>>,
    },
    /// An item failed.
    Failed(Failure),
    /// Something that a person should know, but that fails nothing.
    Warning(String),
    /// An item is the same as an earlier one, whose event speaks for both.
    #[non_exhaustive]
    Repeated {
        /// The later item.
        id: ItemId,
    },
    /// A file that has left the lists is gone, and [forgotten](crate::JobBuilder::prune).
    #[non_exhaustive]
    Pruned {
        /// The name that it had in the folder.
        name: String,
    },
    /// In a check: what a run would do with an item. Its `Done` or `Failed` follows.
    #[doc(hidden)]
    Planned(Box<PlannedItem>),
    /// A file has arrived, and its item ends after any hook. Only a job that asks for these events has them.
    #[doc(hidden)]
    Saved(SavedFile),
    /// Keyed items need the network no more. Each one's `Done` or `Failed` follows after the next sync.
    #[doc(hidden)]
    Fetched {
        /// The items.
        ids: Vec<ItemId>,
    },
    /// The first event of a job with keyed items.
    #[doc(hidden)]
    Recorded {
        /// The keys that earlier runs have left in the ledger.
        keys: Vec<String>,
    },
}

/// A file that haul has written, and that is whole under its final name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SavedFile {
    /// Its name in the folder.
    pub name: String,
    /// Its URL, with any login, signature or token hidden.
    pub url: String,
    /// Its size.
    pub bytes: u64,
    /// Whether it has taken the place of another.
    pub change: Change,
}

impl SavedFile {
    /// Hides the secrets in `url`.
    pub fn new(name: String, url: &str, bytes: u64, change: Change) -> Self {
        Self { name, url: redact(url), bytes, change }
    }
}

/// An item that failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The item.
    pub id: ItemId,
    /// Where in a list it came from.
    pub place: Option<Place>,
    /// Its URL, with any login, signature or token hidden.
    pub url: String,
    /// The name that it was given, if any.
    pub name: Option<String>,
    /// Why it failed.
    pub cause: Cause,
    /// The file that stays after a failed update, if the sink itself knows it for the item's.
    #[doc(hidden)]
    pub earlier_file: Option<Box<Receipt>>,
}

/// The events of one job, in order. It ends when the job has.
///
/// A thread reads it as an iterator, and a task with [`recv`](Self::recv). The job starts no more items while 8,192
/// events or 8 MiB of their data are unread, so read it to its end, or drop it, before waiting for the job.
pub struct Events {
    batches: UnboundedReceiver<Vec<QueuedEvent>>,
    batch: VecDeque<QueuedEvent>,
    unread: Arc<Unread>,
    on_caught_up: Box<dyn Fn() + Send + Sync>,
}

/// The job's end of [`Events`].
pub(crate) struct EventSender {
    /// `None` if the program did not ask for events.
    batches: Option<UnboundedSender<Vec<QueuedEvent>>>,
    /// Events are sent in batches, so that the reader is not woken for each.
    batch: Vec<QueuedEvent>,
    unread: Arc<Unread>,
}

/// Who reads a job's events.
#[derive(Clone, Copy)]
pub(crate) enum EventReader {
    /// The program, at its own pace.
    Stream,
    /// A listener. No item starts while it has an event, so that one which cancels the job does so in time.
    Listener,
}

/// The bytes of the events that the reader has not dealt with.
#[derive(Default)]
struct Unread {
    bytes: AtomicUsize,
    /// From this many on, the job waits.
    limit: usize,
}

struct QueuedEvent {
    event: Event,
    /// The file's share of its sink's memory budget, which is in use until the program has the data.
    _memory: Option<OwnedSemaphorePermit>,
}

impl QueuedEvent {
    fn bytes(&self) -> usize {
        match &self.event {
            Event::Done { data: Some(data), .. } => BYTES_PER_EVENT + data.len(),
            _ => BYTES_PER_EVENT,
        }
    }
}

/// `on_caught_up` is called when a job that was held back by unread events may go on.
pub(crate) fn event_stream(
    reader: EventReader,
    on_caught_up: impl Fn() + Send + Sync + 'static,
) -> (EventSender, Events) {
    let (sender, batches) = unbounded_channel();
    let limit = match reader {
        EventReader::Stream => MOST_UNREAD_BYTES,
        EventReader::Listener => BYTES_PER_EVENT,
    };
    let unread = Arc::new(Unread { bytes: AtomicUsize::new(0), limit });
    let sender = EventSender { batches: Some(sender), batch: Vec::new(), unread: unread.clone() };
    (sender, Events { batches, batch: VecDeque::new(), unread, on_caught_up: Box::new(on_caught_up) })
}

impl Events {
    /// Waits for the next event. It can be used with any async runtime, and loses no event if it is cancelled.
    pub async fn recv(&mut self) -> Option<Event> {
        if self.batch.is_empty() {
            self.batch = self.batches.recv().await?.into();
        }
        self.pop()
    }

    /// The next event, if there is one now.
    pub fn try_recv(&mut self) -> Option<Event> {
        if self.batch.is_empty() {
            self.batch = self.batches.try_recv().ok()?.into();
        }
        self.pop()
    }

    /// Calls `listener` for each event, which counts as unread until the call has returned.
    pub(crate) async fn listen(mut self, mut listener: impl FnMut(Event)) {
        while let Some(batch) = self.batches.recv().await {
            for queued in batch {
                let bytes = queued.bytes();
                listener(queued.event);
                self.mark_read(bytes);
            }
        }
    }

    fn pop(&mut self) -> Option<Event> {
        let queued = self.batch.pop_front()?;
        self.mark_read(queued.bytes());
        Some(queued.event)
    }

    fn mark_read(&self, bytes: usize) {
        let before = self.unread.bytes.fetch_sub(bytes, SeqCst);
        if before >= self.unread.limit && before - bytes < self.unread.limit {
            (self.on_caught_up)();
        }
    }
}

impl Iterator for Events {
    type Item = Event;

    /// Blocks until the next event.
    fn next(&mut self) -> Option<Event> {
        self.try_recv().or_else(|| pollster::block_on(tokio::task::unconstrained(self.recv())))
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.batches.close();
        (self.on_caught_up)();
    }
}

impl EventSender {
    /// A sender for a job whose events nobody reads.
    pub(crate) fn without_reader() -> Self {
        Self { batches: None, batch: Vec::new(), unread: Arc::default() }
    }

    fn has_reader(&self) -> bool {
        self.batches.as_ref().is_some_and(|batches| !batches.is_closed())
    }

    pub(crate) fn push(&mut self, event: Event) {
        self.push_with_memory(event, None);
    }

    pub(crate) fn push_with_memory(&mut self, event: Event, memory: Option<OwnedSemaphorePermit>) {
        if self.has_reader() {
            let queued = QueuedEvent { event, _memory: memory };
            self.unread.bytes.fetch_add(queued.bytes(), SeqCst);
            self.batch.push(queued);
        }
    }

    /// Lets the reader have the events that were pushed.
    pub(crate) fn flush(&mut self) {
        if let Some(batches) = self.batches.as_ref().filter(|_| !self.batch.is_empty()) {
            let _ = batches.send(std::mem::take(&mut self.batch));
        }
    }

    /// Whether the job should wait for its reader.
    pub(crate) fn is_reader_behind(&self) -> bool {
        self.unread.bytes.load(SeqCst) >= self.unread.limit && self.has_reader()
    }
}
