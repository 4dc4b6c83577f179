//! How the stages of a job, and its handles, reach its coordinator.

use std::any::Any;
use std::io::ErrorKind;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::FutureExt;
use haul_core::cause::{Cause, CauseKind};
use haul_core::name::SafeName;
use haul_core::version::Version;
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use crate::error::Error;
use crate::item_id::ItemId;
use crate::keyed::KeyedItem;
use crate::ledger::{Checkpoint, ItemKey, QueuedHook, RowId};
use crate::outcome::EndedItem;
use crate::sink::file::{Existing, Source};
use crate::sink::interface::{SinkError, name_in_use};

/// What a thread panicked with.
pub(crate) type Panic = Box<dyn Any + Send>;

pub(crate) enum ToCoordinator {
    /// Rows are waiting, or the list has ended.
    RowsWaiting,
    /// A host's window has room.
    WindowHasRoom(Arc<str>),
    /// The program has caught up with the events.
    EventsRead,
    ClaimName(Box<NameClaim>),
    ClaimKeyedName(Box<KeyedClaim>),
    /// Keyed items need the network no more. [`Mailbox::take_fetched`] says which.
    Fetched,
    /// The program is done with the items that have these keys.
    Forget(Vec<String>),
    /// The item that has this key needs its name no more.
    ReleaseName(String),
    Checkpoint(RowId, Box<Checkpoint>),
    Ended(Vec<EndedItem>),
    HookEnded(QueuedHook, Result<(), Cause>),
    Warning(String),
    Command(ItemId, ItemCommand),
    /// The job must stop with this error.
    Stop(Error),
    Panicked(Panic),
    /// Every stage has ended, and so no more outcomes will come.
    Drained,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ItemCommand {
    Pause,
    Resume,
    MoveToFront,
    Cancel,
}

/// Asks for the name that a server has suggested, or else for a variant of it.
pub(crate) struct NameClaim {
    pub(crate) key: ItemKey,
    pub(crate) source: Arc<Source>,
    /// The suggested name, and then its variants.
    pub(crate) names: [SafeName; 4],
    /// What is under each of the names in a remote sink. The coordinator inspects a local one itself.
    pub(crate) inspected: Option<Vec<Existing>>,
    pub(crate) reply: oneshot::Sender<ChosenName>,
}

/// Asks for the name of a keyed item, once a reply has shown its file.
pub(crate) struct KeyedClaim {
    pub(crate) row: RowId,
    pub(crate) keyed: Arc<KeyedItem>,
    pub(crate) wanted: SafeName,
    pub(crate) has_checksum: bool,
    pub(crate) served: Version,
    pub(crate) reply: oneshot::Sender<ChosenName>,
}

/// An item's name and what is under that, or why it gets none.
pub(crate) type ChosenName = Result<(SafeName, Existing), Cause>;

/// The channel has no bound of its own, since each message stands for an item in a window or for a program's call.
pub(crate) struct Mailbox {
    sender: UnboundedSender<ToCoordinator>,
    /// Set once the job is stopping. Long work looks at it between blocks.
    pub(crate) is_stopping: AtomicBool,
    has_keyed_items: AtomicBool,
    /// They gather while the coordinator is busy, so that it tells the program of them together.
    fetched: Mutex<Vec<ItemId>>,
}

impl Mailbox {
    pub(crate) fn new() -> (Arc<Self>, UnboundedReceiver<ToCoordinator>) {
        let (sender, receiver) = unbounded_channel();
        (
            Arc::new(Self {
                sender,
                is_stopping: false.into(),
                has_keyed_items: false.into(),
                fetched: Mutex::default(),
            }),
            receiver,
        )
    }

    /// A message to a job that has ended is dropped.
    pub(crate) fn send(&self, message: ToCoordinator) {
        let _ = self.sender.send(message);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    pub(crate) fn expect_keyed_items(&self) {
        self.has_keyed_items.store(true, SeqCst);
    }

    pub(crate) fn has_keyed_items(&self) -> bool {
        self.has_keyed_items.load(SeqCst)
    }

    pub(crate) fn add_fetched(&self, id: ItemId) {
        let mut fetched = self.fetched.lock();
        fetched.push(id);
        if fetched.len() == 1 {
            self.send(ToCoordinator::Fetched);
        }
    }

    pub(crate) fn take_fetched(&self) -> Vec<ItemId> {
        std::mem::take(&mut self.fetched.lock())
    }

    /// Stops the job, which fails no item.
    pub(crate) fn stop(&self, error: Error) {
        self.is_stopping.store(true, SeqCst);
        self.send(ToCoordinator::Stop(error));
    }

    /// The cause for which a sink's error fails its item. If the sink itself is at fault, this stops the job instead.
    pub(crate) fn item_cause(&self, error: SinkError) -> Option<Cause> {
        match error {
            SinkError::NameTaken => Some(name_in_use()),
            SinkError::Item(cause) => Some(cause),
            // Keyed items have nothing to do with each other, and one that is too large must not stop the rest.
            SinkError::Fatal(error) if self.has_keyed_items() => {
                let is_full = |kind| matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
                let kind = match &error {
                    Error::Disk { cause, .. } if is_full(cause.kind()) => CauseKind::TooLarge,
                    _ => CauseKind::BadName,
                };
                Some(Cause::new(kind, error.to_string()))
            }
            SinkError::Fatal(error) => {
                self.stop(error);
                None
            }
        }
    }

    fn stop_for_panic(&self, panic: Panic) {
        self.is_stopping.store(true, SeqCst);
        self.send(ToCoordinator::Panicked(panic));
    }

    /// Runs `work`. If it panics, the job stops and passes the panic on to whoever waits for it.
    pub(crate) fn catch_panic<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        std::panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| self.stop_for_panic(panic)).ok()
    }

    /// The same for a future. An `async fn` would hold `work` twice, and each request's future passes through here.
    pub(crate) fn catch_panic_in<F: Future>(&self, work: F) -> impl Future<Output = Option<F::Output>> {
        AssertUnwindSafe(work).catch_unwind().map(|result| result.map_err(|panic| self.stop_for_panic(panic)).ok())
    }
}

/// Sends [`ToCoordinator::Drained`] when it is dropped. Every stage holds a share of it.
pub(crate) struct DrainGuard(pub(crate) Arc<Mailbox>);

impl Drop for DrainGuard {
    fn drop(&mut self) {
        self.0.send(ToCoordinator::Drained);
    }
}
