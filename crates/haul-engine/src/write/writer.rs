//! The threads that call the sink, so that the network never waits for a system call on a file.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use super::buffers::BufferPool;
use super::commit::{CommitQueue, CommitRequest};
use crate::error::Error;
use crate::item_id::ItemId;
use crate::mailbox::Mailbox;
use crate::platform::executor::Executor;

/// The most received bytes that may wait for the sink. Past that, the connections wait instead.
const BUDGET: usize = 8 << 20;
/// What a write counts for beside its bytes, so that tiny files fill the budget too. They must end the gathering before
/// they are a whole window of their host's items, or the network would wait for it.
const BYTES_PER_WRITE: usize = 6 << 10;
/// A thread that writes many small files in a row is far quicker than one that is woken for each. So writes gather for
/// this long, or until they hold this many bytes.
const GATHER_TIME: Duration = Duration::from_millis(12);
const GATHER_BYTES: usize = BUDGET / 4;
/// This many pieces of work are done without gathering, so that a job of a few small files is not held up.
const WORK_BEFORE_GATHERING: u64 = 64;
/// Finished files are passed on after this many pieces of work, while they are still in the processor's cache.
const WORK_PER_SUBMIT: u64 = 128;

/// A call on a sink, which may end in a request to commit.
type Work = Box<dyn FnOnce() -> Option<CommitRequest> + Send>;

/// Runs each item's work in the order given. Its threads end when it is dropped.
pub(crate) struct Writer {
    queues: Vec<WorkQueue>,
    budget: Arc<Semaphore>,
    pub(crate) buffers: BufferPool,
}

struct WorkQueue {
    sender: UnboundedSender<Work>,
    stop_gathering: Arc<Notify>,
}

/// Room for bytes that wait to be written.
pub(crate) type WritePermit = OwnedSemaphorePermit;

struct WriterThread {
    work: UnboundedReceiver<Work>,
    stop_gathering: Arc<Notify>,
    gathers: bool,
    budget: Arc<Semaphore>,
    commits: CommitQueue,
    executor: Arc<dyn Executor>,
}

/// How many threads write, and whether they let work gather.
#[derive(Clone, Copy)]
pub(crate) enum WriterMode {
    /// One thread that writes at once, since each item waits for the one before.
    Sequential,
    Parallel {
        threads: usize,
    },
}

fn has_gathered_enough(budget: &Semaphore) -> bool {
    BUDGET - budget.available_permits() > GATHER_BYTES
}

fn cost(bytes: usize) -> u32 {
    (bytes + BYTES_PER_WRITE).min(BUDGET) as u32
}

impl Writer {
    pub(crate) fn start(
        mode: WriterMode,
        commits: &CommitQueue,
        executor: &Arc<dyn Executor>,
        mailbox: &Arc<Mailbox>,
    ) -> Result<Self, Error> {
        let budget = Arc::new(Semaphore::new(BUDGET));
        let threads = if let WriterMode::Parallel { threads } = mode { threads } else { 1 };
        let mut queues = Vec::new();
        for _ in 0..threads {
            let (sender, work) = unbounded_channel();
            let stop_gathering = Arc::new(Notify::new());
            let mut thread = WriterThread {
                work,
                stop_gathering: stop_gathering.clone(),
                gathers: matches!(mode, WriterMode::Parallel { .. }),
                budget: budget.clone(),
                commits: commits.clone(),
                executor: executor.clone(),
            };
            let mailbox = mailbox.clone();
            let task = async move {
                mailbox.catch_panic_in(thread.run()).await;
            };
            executor.spawn_thread("haul-write", Box::pin(task)).map_err(Error::System)?;
            queues.push(WorkQueue { sender, stop_gathering });
        }
        Ok(Self { queues, budget, buffers: BufferPool::default() })
    }

    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<WritePermit> {
        self.budget.clone().try_acquire_many_owned(cost(bytes)).ok()
    }

    pub(crate) async fn reserve(&self, bytes: usize) -> WritePermit {
        self.budget.clone().acquire_many_owned(cost(bytes)).await.expect("the semaphore is never closed")
    }

    /// Runs `work` after all that was pushed before for the same item.
    pub(crate) fn push(&self, item: ItemId, work: impl FnOnce() -> Option<CommitRequest> + Send + 'static) {
        let queue = &self.queues[item.index() as usize % self.queues.len()];
        // It fails only after a panic, which has stopped the job.
        let _ = queue.sender.send(Box::new(work));
        if has_gathered_enough(&self.budget) {
            queue.stop_gathering.notify_one();
        }
    }
}

impl WriterThread {
    async fn run(&mut self) {
        let mut work_done = 0;
        let mut requests = Vec::new();
        while let Some(first) = self.work.recv().await {
            if self.gathers && work_done > WORK_BEFORE_GATHERING {
                self.gather().await;
            }
            let mut next = Some(first);
            while let Some(work) = next {
                requests.extend(work());
                work_done += 1;
                if work_done % WORK_PER_SUBMIT == 0 {
                    self.commits.submit(&mut requests).await;
                }
                next = self.work.try_recv().ok();
            }
            self.commits.submit(&mut requests).await;
        }
    }

    async fn gather(&self) {
        let deadline = self.executor.now() + GATHER_TIME;
        // A notification may be left from before the last work was done, so the budget is looked at again.
        while !has_gathered_enough(&self.budget) {
            if self.executor.timeout_at(deadline, self.stop_gathering.notified()).await.is_none() {
                return;
            }
        }
    }
}
