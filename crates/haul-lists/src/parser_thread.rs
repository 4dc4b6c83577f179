//! Runs a parser on a thread of its own, for those that block, borrow, or come from a library that may panic.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::error::{ListProblem, Result};

/// The name of the threads that parse. A panic on one is reported as a damaged list, so it need not be printed.
pub const PARSER_THREAD: &str = "haul-parse";

/// How many values a parser may be ahead: enough for both threads to keep working.
const READ_AHEAD: usize = 2;
/// Rows cross between the threads this many at a time, or this many bytes of them, to save wake-ups.
const BATCH_ROWS: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;

/// The values of a parser on another thread, in order.
pub(crate) struct ParserThread<T> {
    results: Receiver<Result<T>>,
    /// A result that `is_stalled` has received, and that `next` has yet to return.
    peeked: Option<Result<T>>,
    thread: Option<JoinHandle<()>>,
}

/// Where a parser puts its values.
pub(crate) struct ParserOutput<T>(SyncSender<Result<T>>);

impl<T> ParserOutput<T> {
    /// Fails once the `ParserThread` is dropped, which ends the parser.
    pub(crate) fn send(&self, value: T) -> Result<()> {
        self.0.send(Ok(value)).map_err(|_| ListProblem::new("the list is no longer wanted"))
    }
}

impl<T: Send + 'static> ParserThread<T> {
    pub(crate) fn start(parse: impl FnOnce(&ParserOutput<T>) -> Result<()> + Send + 'static) -> Result<Self> {
        let (sender, results) = sync_channel(READ_AHEAD);
        let thread = thread::Builder::new().name(PARSER_THREAD.into()).spawn(move || {
            let output = ParserOutput(sender);
            if let Err(problem) = parse(&output) {
                let _ = output.0.send(Err(problem));
            }
        })?;
        Ok(Self { results, peeked: None, thread: Some(thread) })
    }

    /// Whether nothing comes within `timeout`, not even the end.
    pub(crate) fn is_stalled(&mut self, timeout: Duration) -> bool {
        if self.peeked.is_none() {
            match self.results.recv_timeout(timeout) {
                Ok(result) => self.peeked = Some(result),
                Err(RecvTimeoutError::Timeout) => return true,
                Err(RecvTimeoutError::Disconnected) => {}
            }
        }
        false
    }
}

impl<T> Iterator for ParserThread<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        if let Some(result) = self.peeked.take().or_else(|| self.results.recv().ok()) {
            return Some(result);
        }
        match self.thread.take()?.join() {
            Ok(()) => None,
            Err(_panic) => Some(Err(ListProblem::new("the file is damaged"))),
        }
    }
}

/// Runs a parser whose rows come fast, and so cross over in batches. `bytes` gives the size of one.
pub(crate) fn batched<T: Send + 'static>(
    bytes: fn(&T) -> usize,
    parse: impl FnOnce(&mut dyn FnMut(T) -> Result<()>) -> Result<()> + Send + 'static,
) -> Result<impl Iterator<Item = Result<T>> + Send> {
    let batches = ParserThread::start(move |output| {
        let mut batch = Vec::new();
        let mut batch_bytes = 0;
        let parsed = parse(&mut |value| {
            batch_bytes += bytes(&value);
            batch.push(Ok(value));
            if batch.len() == BATCH_ROWS || batch_bytes >= BATCH_BYTES {
                batch_bytes = 0;
                output.send(std::mem::take(&mut batch))?;
            }
            Ok(())
        });
        // The values before an error still count.
        output.send(batch)?;
        parsed
    })?;
    Ok(batches.flat_map(|batch| batch.unwrap_or_else(|problem| vec![Err(problem)])))
}
