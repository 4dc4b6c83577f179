//! The threads on which the steps of all of a downloader's jobs run, and the bounds on their memory.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::platform::executor::Executor;
use crate::sink::options::MemoryBudget;
use crate::step::StepMemory;

/// While the files that wait for a thread hold this much for each thread, no further reply is read. It is a few dozen
/// photographs from the web.
const BACKLOG_PER_THREAD: u64 = 4 << 20;
/// What a waiting file counts for beside its bytes, so that tiny files fill the backlog too.
const BYTES_PER_FILE: u64 = 4 << 10;
/// The bound on large files, from their first byte until their result is committed.
const LARGE_FILES: u64 = 256 << 20;
/// The steps' working memory. A thread's share holds the pixels of a photograph of 20 megapixels.
const WORKING_MEMORY_PER_THREAD: u64 = 64 << 20;

type Work = Box<dyn FnOnce(&StepMemory) + Send>;

/// It has threads only while it has work.
pub(crate) struct StepPool {
    most_threads: usize,
    queue: Mutex<Queue>,
    has_room: watch::Sender<bool>,
    working_memory: StepMemory,
    pub(crate) large_files: MemoryBudget,
}

#[derive(Default)]
struct Queue {
    /// Each with what it adds to `bytes`.
    work: VecDeque<(Work, u64)>,
    bytes: u64,
    threads: usize,
}

impl StepPool {
    pub(crate) fn new(most_threads: usize) -> Arc<Self> {
        Arc::new(Self {
            most_threads,
            queue: Mutex::default(),
            has_room: watch::Sender::new(true),
            working_memory: StepMemory::new(WORKING_MEMORY_PER_THREAD * most_threads as u64),
            large_files: MemoryBudget::new(LARGE_FILES, LARGE_FILES),
        })
    }

    pub(crate) fn has_room(&self) -> bool {
        *self.has_room.borrow()
    }

    /// Waits until the backlog is within its bound. The replies that are being read by then can take it past that.
    pub(crate) async fn wait_for_room(&self) {
        // It fails only once the sender is gone, which is a part of `self`.
        let _ = self.has_room.subscribe().wait_for(|&has_room| has_room).await;
    }

    /// Queues `work` on a file of `size` bytes. It must not panic.
    pub(crate) fn push(self: &Arc<Self>, executor: &dyn Executor, size: u64, work: Work) {
        let mut queue = self.queue.lock();
        let bytes = size + BYTES_PER_FILE;
        queue.work.push_back((work, bytes));
        queue.bytes += bytes;
        self.announce_room(&queue);
        if queue.threads == self.most_threads {
            return;
        }
        queue.threads += 1;
        drop(queue);
        let pool = self.clone();
        executor.spawn_blocking(Box::new(move || {
            while let Some(work) = pool.take_or_leave() {
                work(&pool.working_memory);
            }
        }));
    }

    /// The next piece of work. Without one, the calling thread no longer counts.
    fn take_or_leave(&self) -> Option<Work> {
        let mut queue = self.queue.lock();
        let Some((work, bytes)) = queue.work.pop_front() else {
            queue.threads -= 1;
            return None;
        };
        queue.bytes -= bytes;
        self.announce_room(&queue);
        Some(work)
    }

    fn announce_room(&self, queue: &Queue) {
        let has_room = queue.bytes < BACKLOG_PER_THREAD * self.most_threads as u64;
        self.has_room.send_if_modified(|had_room| std::mem::replace(had_room, has_room) != has_room);
    }
}
