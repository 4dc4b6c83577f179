//! The real clock and real threads.

use std::io;
use std::sync::LazyLock;
use std::time::Instant;

use futures_util::future::BoxFuture;
use tokio::runtime::{Handle, Runtime};

use super::executor::Executor;
use super::file_limit::MOST_HUNG_LOOKUPS;

/// Half of the cores go to the network, and the others write, hash and keep the ledger. On two cores, HTTP/2 is still
/// about a tenth faster with two threads than with one.
const FEWEST_NETWORK_THREADS: usize = 2;
/// Eight threads that hash outrun a fast SSD.
const MOST_DISK_THREADS: usize = 8;
/// tokio's own limit on threads for work that blocks.
const USUAL_BLOCKING_THREADS: usize = 512;

fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// How many files are read and hashed at once.
pub(crate) fn disk_threads() -> usize {
    cores().min(MOST_DISK_THREADS)
}

/// How many files go through steps at once. A step is nearly all of its job's work.
pub(crate) fn step_threads() -> usize {
    cores()
}

pub(crate) fn writer_threads() -> usize {
    (cores() / 2).max(1)
}

/// Owns the threads of an [`OsExecutor`], which end when it is dropped.
pub(crate) struct Threads(Option<Runtime>);

pub(crate) struct OsExecutor(Handle);

pub(crate) fn start() -> io::Result<(OsExecutor, Threads)> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads((cores() / 2).max(FEWEST_NETWORK_THREADS).min(cores()))
        .max_blocking_threads(USUAL_BLOCKING_THREADS + MOST_HUNG_LOOKUPS)
        .thread_name("haul-net")
        .enable_all()
        .build()?;
    Ok((OsExecutor(runtime.handle().clone()), Threads(Some(runtime))))
}

impl Drop for Threads {
    fn drop(&mut self) {
        // A DNS look-up cannot be interrupted and is not worth waiting for. This is also allowed inside another runtime.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Executor for OsExecutor {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<'static, ()> {
        let _context = self.0.enter();
        Box::pin(tokio::time::sleep_until(deadline.into()))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.0.spawn(task);
    }

    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.0.spawn_blocking(work);
    }

    fn spawn_thread(&self, name: &str, task: BoxFuture<'static, ()>) -> io::Result<()> {
        // The thread is outside of tokio, so that a sink may block on a runtime of its own.
        std::thread::Builder::new().name(name.into()).spawn(|| pollster::block_on(task))?;
        Ok(())
    }
}
