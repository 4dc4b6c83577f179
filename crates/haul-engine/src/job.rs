//! A job that is running, and the handles on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::Sender;
use std::thread::JoinHandle;

use crate::progress::{Counters, Progress};
use crate::task::Note;
use crate::{Downloader, Error};

/// A job that is running. Dropping it cancels the job and waits until its place is saved.
#[must_use = "a job that is dropped is cancelled"]
pub struct Job {
    pub(crate) monitor: Monitor,
    pub(crate) thread: Option<JoinHandle<Result<(), Error>>>,
}

/// Watches or cancels a job from any thread.
#[derive(Clone)]
pub struct Monitor {
    pub(crate) downloader: Downloader,
    pub(crate) counters: Arc<Counters>,
    pub(crate) stop: Arc<AtomicBool>,
    pub(crate) notes: Sender<Note>,
}

impl Job {
    /// A handle for watching and cancelling the job.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_finished(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Blocks until the job ends. Items that failed are no error: they are counted in the result.
    pub fn wait(mut self) -> Result<Progress, Error> {
        let ended = self.thread.take().map_or(Ok(Ok(())), JoinHandle::join);
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| self.monitor.progress())
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.monitor.cancel();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl Monitor {
    /// The job as it is now, or as it ended.
    pub fn progress(&self) -> Progress {
        let (running, waits) = self.downloader.0.dispatcher.activity(&self.counters);
        self.counters.progress(running, waits)
    }

    /// Has the job save its place and end with [`Error::Cancelled`]. This returns at once.
    pub fn cancel(&self) {
        self.stop.store(true, SeqCst);
        self.downloader.0.dispatcher.withdraw();
        let _ = self.notes.send(Note::Stop(Error::Cancelled));
    }
}
