//! A run as Python holds it: from any thread, and perhaps in a forked process.

use haul::embed::RowSender;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::convert::UsageError;

/// A download or a fetch, and the way in for its rows.
pub(crate) struct Running<T> {
    pub(crate) work: T,
    /// `None` if it takes no rows, or no more.
    pub(crate) rows: Option<RowSender>,
}

impl<T> Running<T> {
    pub(crate) fn send(&self, rows: Vec<String>) {
        if let Some(sender) = &self.rows {
            sender.send(rows);
        }
    }

    pub(crate) fn end_rows(&mut self, is_whole: bool) {
        if let Some(sender) = self.rows.take().filter(|_| is_whole) {
            sender.finish();
        }
    }
}

/// A forked process gets a copy of this without the run's threads. It must not wait for them, nor take their locks.
pub(crate) struct Run<T> {
    process: u32,
    running: Mutex<Option<Running<T>>>,
}

impl<T> Run<T> {
    pub(crate) fn new((work, rows): (T, Option<RowSender>)) -> Self {
        Self { process: std::process::id(), running: Mutex::new(Some(Running { work, rows })) }
    }

    fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// `act` must not call into Python, which could let another thread in that waits for the lock with the GIL.
    pub(crate) fn with<R>(&self, act: impl FnOnce(&mut Running<T>) -> R) -> PyResult<R> {
        if self.is_inherited() {
            return Err(UsageError::new_err("this was started before the fork; start another in this process"));
        }
        self.running.lock().as_mut().map(act).ok_or_else(|| UsageError::new_err("this has been closed"))
    }

    /// Takes the run out, for the caller to drop.
    pub(crate) fn take(&self) -> Option<Running<T>> {
        if self.is_inherited() { None } else { self.running.lock().take() }
    }
}

impl<T> Drop for Run<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.running.get_mut().take());
        }
    }
}
