//! Runs a reader on a thread of its own, for those that block, borrow, or come from a library that may panic.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::error::{Problem, Result};

/// The name of the threads that parse. A panic on one is reported as a damaged list, so it need not be printed.
pub const WORKER_THREAD: &str = "haul-parse";

/// What a reader on another thread gives, in order.
pub(crate) struct Worker<T> {
    results: Receiver<Result<T>>,
    early: Option<Result<T>>,
    thread: Option<JoinHandle<()>>,
}

pub(crate) struct Outlet<T>(SyncSender<Result<T>>);

impl<T> Outlet<T> {
    /// Fails once nobody is listening, which ends the reader.
    pub(crate) fn send(&self, value: T) -> Result<()> {
        self.0.send(Ok(value)).map_err(|_| Problem::new("the list is no longer wanted"))
    }
}

impl<T: Send + 'static> Worker<T> {
    pub(crate) fn start(read: impl FnOnce(&Outlet<T>) -> Result<()> + Send + 'static) -> Result<Self> {
        let (sender, results) = sync_channel(2);
        let work = move || {
            let outlet = Outlet(sender);
            if let Err(problem) = read(&outlet) {
                let _ = outlet.0.send(Err(problem));
            }
        };
        Ok(Self { results, early: None, thread: Some(thread::Builder::new().name(WORKER_THREAD.into()).spawn(work)?) })
    }

    /// Whether nothing comes, not even the end, for as long as `patience`.
    pub(crate) fn is_stalled(&mut self, patience: Duration) -> bool {
        if self.early.is_none() {
            match self.results.recv_timeout(patience) {
                Ok(result) => self.early = Some(result),
                Err(why) => return why == RecvTimeoutError::Timeout,
            }
        }
        false
    }
}

impl<T> Iterator for Worker<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let result = self.early.take().or_else(|| self.results.recv().ok());
        result.or_else(|| self.thread.take()?.join().err().map(|_| Err(Problem::new("the file is damaged"))))
    }
}

/// Runs a reader whose values are small and come fast, and so cross over in batches.
pub(crate) fn batched<T: Send + 'static>(
    read: impl FnOnce(&mut dyn FnMut(T) -> Result<()>) -> Result<()> + Send + 'static,
) -> Result<impl Iterator<Item = Result<T>> + Send> {
    let batches = Worker::start(|outlet| {
        let mut batch = Vec::new();
        let ended = read(&mut |value| {
            batch.push(value);
            if batch.len() < 64 { Ok(()) } else { outlet.send(std::mem::take(&mut batch)) }
        });
        outlet.send(batch).and(ended)
    })?;
    Ok(batches.flat_map(|batch| {
        let (values, problem) = batch.map_or_else(|problem| (Vec::new(), Some(problem)), |values| (values, None));
        values.into_iter().map(Ok).chain(problem.map(Err))
    }))
}
