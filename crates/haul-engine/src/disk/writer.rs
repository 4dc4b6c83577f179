//! The threads that write, so that the network never waits for a system call on a file.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Error;

/// The most received bytes that may wait for the disk. Past that, the connections wait instead.
const BUDGET: usize = 8 << 20;
/// What a write costs beside its bytes.
const OVERHEAD: usize = 1 << 10;
/// Waking a thread costs as much as writing a small file, so small writes gather for a moment.
const GATHER: Duration = Duration::from_millis(1);

type Work = Box<dyn FnOnce() + Send>;

/// Runs work in the order given, on one thread for each key. The threads end when it is dropped.
pub(crate) struct Writer {
    queues: Vec<Sender<Work>>,
    budget: Arc<Semaphore>,
}

/// Room for bytes that wait to be written.
pub(crate) type Room = Option<OwnedSemaphorePermit>;

impl Writer {
    pub(crate) fn start(threads: usize) -> Result<Self, Error> {
        let budget = Arc::new(Semaphore::new(BUDGET));
        let start = |_| {
            let (queue, inbox) = channel::<Work>();
            let budget = budget.clone();
            let work = move || {
                while let Ok(first) = inbox.recv() {
                    if BUDGET - budget.available_permits() < 64 << 10 {
                        thread::sleep(GATHER);
                    }
                    [first].into_iter().chain(inbox.try_iter()).for_each(|work| work());
                }
            };
            thread::Builder::new().name("haul-write".into()).spawn(work).map(|_| queue).map_err(Error::System)
        };
        Ok(Self { queues: (0..threads).map(start).collect::<Result<_, _>>()?, budget })
    }

    fn cost(bytes: usize) -> u32 {
        (bytes + OVERHEAD).min(BUDGET) as u32
    }

    pub(crate) fn try_room(&self, bytes: usize) -> Room {
        self.budget.clone().try_acquire_many_owned(Self::cost(bytes)).ok()
    }

    pub(crate) async fn room(&self, bytes: usize) -> Room {
        self.budget.clone().acquire_many_owned(Self::cost(bytes)).await.ok()
    }

    /// Runs `work` after all that was given before under the same `key`.
    pub(crate) fn push(&self, key: i64, work: impl FnOnce() + Send + 'static) {
        let _ = self.queues[key as usize % self.queues.len()].send(Box::new(work));
    }
}
