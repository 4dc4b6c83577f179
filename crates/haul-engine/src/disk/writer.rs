//! The threads that write, so that the network never waits for a system call on a file.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::buffers::Buffers;
use crate::Error;

/// The most received bytes that may wait for the disk. Past that, the connections wait instead.
const BUDGET: usize = 8 << 20;
/// What a write costs beside its bytes.
const OVERHEAD: usize = 1 << 10;
/// A thread that writes many small files in a row is far quicker than one that is woken for each. So writes gather
/// for this long, or until they fill a quarter of the budget.
const GATHER: Duration = Duration::from_millis(12);

type Work = Box<dyn FnOnce() + Send>;

/// Runs work in the order given, on one thread for each key. The threads end when it is dropped.
pub(crate) struct Writer {
    queues: Vec<(Sender<Work>, Thread)>,
    budget: Arc<Semaphore>,
    pub(crate) buffers: Buffers,
}

/// Room for bytes that wait to be written.
pub(crate) type Room = Option<OwnedSemaphorePermit>;

fn is_pressing(budget: &Semaphore) -> bool {
    BUDGET - budget.available_permits() > BUDGET / 4
}

impl Writer {
    pub(crate) fn start(threads: usize) -> Result<Self, Error> {
        let budget = Arc::new(Semaphore::new(BUDGET));
        let start = |_| {
            let (queue, inbox) = channel::<Work>();
            let budget = budget.clone();
            let work = move || {
                // The first few do not wait, so that a job of one small file is not held up.
                let mut done = 0_u64;
                while let Ok(first) = inbox.recv() {
                    if done > 64 && !is_pressing(&budget) {
                        thread::park_timeout(GATHER);
                    }
                    done += [first].into_iter().chain(inbox.try_iter()).map(|work| work()).count() as u64;
                }
            };
            let thread = thread::Builder::new().name("haul-write".into()).spawn(work).map_err(Error::System)?;
            Ok((queue, thread.thread().clone()))
        };
        Ok(Self { queues: (0..threads).map(start).collect::<Result<_, _>>()?, budget, buffers: Buffers::default() })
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
        let (queue, thread) = &self.queues[key as usize % self.queues.len()];
        let _ = queue.send(Box::new(work));
        if is_pressing(&self.budget) {
            thread.unpark();
        }
    }
}
