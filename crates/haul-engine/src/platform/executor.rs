//! The clock, and the three ways to run something. Every stage of the pipeline is a future that gets both from here.

use std::io;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, Either, select};

/// Runs tasks and tells the time.
pub trait Executor: Send + Sync {
    /// The time.
    fn now(&self) -> Instant;

    /// A future that is ready at `deadline`.
    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()>;

    /// Runs a task that never blocks.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// Runs work that blocks, on a pool of threads.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>);

    /// Runs a long task that may block, on a thread of its own.
    fn spawn_thread(&self, name: &str, task: BoxFuture<'static, ()>) -> io::Result<()>;
}

impl dyn Executor {
    /// The output of `future`, unless that takes until `deadline`.
    pub async fn timeout_at<T>(&self, deadline: Instant, future: impl Future<Output = T>) -> Option<T> {
        match select(pin!(future), self.sleep_until(deadline)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }

    /// The output of `future`, unless that takes as long as `limit`.
    pub async fn timeout<T>(&self, limit: Duration, future: impl Future<Output = T>) -> Option<T> {
        match self.now().checked_add(limit) {
            Some(deadline) => self.timeout_at(deadline, future).await,
            None => Some(future.await),
        }
    }
}
