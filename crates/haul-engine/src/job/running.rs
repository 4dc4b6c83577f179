//! A job that is running, and waiting for its end.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::unconstrained;

use super::handle::Handle;
use crate::coordinator::JobEnd;
use crate::error::Error;
use crate::mailbox::Mailbox;
use crate::progress::{Counters, Progress};
use crate::shared::Shared;

/// A job that is running. Dropping it cancels the job and waits until its place is saved.
///
/// A thread waits for it with [`wait`](Self::wait), and a task with `.await`. Dropping that future cancels the job
/// too, but does not block.
#[must_use = "a job that is dropped is cancelled"]
pub struct Job {
    pub(super) monitor: Monitor,
    pub(super) handle: Handle,
    /// Whether dropping the job waits for its end.
    pub(super) waits_on_drop: bool,
}

/// Watches or cancels a job from any thread.
#[derive(Clone)]
pub struct Monitor {
    pub(super) shared: Arc<Shared>,
    pub(super) counters: Arc<Counters>,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) completion: Arc<Completion>,
}

/// How a job's threads tell that they have ended. Each holds a receiver, and the job has ended when none is left.
#[derive(Default)]
pub(super) struct Completion {
    threads: watch::Sender<()>,
    end: Mutex<Option<JobEnd>>,
}

impl Completion {
    /// Keeps the job from counting as ended until the result is dropped.
    pub(super) fn add_thread(&self) -> watch::Receiver<()> {
        self.threads.subscribe()
    }

    /// A panic is not replaced by a later result.
    pub(super) fn set(&self, end: JobEnd) {
        let mut known = self.end.lock();
        if !matches!(*known, Some(JobEnd::Panicked(_))) {
            *known = Some(end);
        }
    }
}

impl Job {
    /// A handle for watching and cancelling the job.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// A handle for changing the job's items.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_finished(&self) -> bool {
        self.monitor.completion.threads.is_closed()
    }

    /// Blocks until the job ends. Items that failed are no error: they are counted in the result.
    ///
    /// # Panics
    ///
    /// If a sink or a listener has panicked, which stops the job, the panic goes on from here.
    pub fn wait(self) -> Result<Progress, Error> {
        pollster::block_on(unconstrained(self.into_future()))
    }
}

impl IntoFuture for Job {
    type Output = Result<Progress, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        self.waits_on_drop = false;
        Box::pin(async move {
            let job = self;
            job.monitor.ended().await;
            let end = job.monitor.completion.end.lock().take();
            match end {
                Some(JobEnd::Returned(result)) => result.map(|()| job.monitor.progress()),
                Some(JobEnd::Panicked(panic)) => std::panic::resume_unwind(panic),
                None => Err(Error::Cancelled),
            }
        })
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !self.is_finished() {
            self.monitor.cancel();
        }
        if self.waits_on_drop {
            pollster::block_on(unconstrained(self.monitor.ended()));
        }
    }
}

impl Monitor {
    /// The job as it is now, or as it ended.
    pub fn progress(&self) -> Progress {
        let (running, waits) = self.shared.dispatcher.activity(&self.counters);
        self.counters.progress(running, waits)
    }

    /// Has the job save its place and end with [`Error::Cancelled`]. This returns at once.
    pub fn cancel(&self) {
        self.mailbox.stop(Error::Cancelled);
    }

    /// Blocks until the job has ended or `timeout` has passed, and returns whether it has ended.
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        pollster::block_on(unconstrained(self.shared.dispatcher.executor.timeout(timeout, self.ended()))).is_some()
    }

    async fn ended(&self) {
        self.completion.threads.closed().await;
    }
}
