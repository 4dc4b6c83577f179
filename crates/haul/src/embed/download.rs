//! A run of `haul get` on a thread of its own, for a program.

use std::sync::{Arc, mpsc};
use std::task::{Poll, Waker};

use anyhow::Result;
use haul_engine::Progress;
use parking_lot::Mutex;

use super::error::{Error, Failure};
use super::keywords::with_keywords;
use super::request::Request;
use super::rows::{self, RowSender};
use super::startup;
use crate::caller::Caller;
use crate::commands::get;
use crate::positions::Positions;
use crate::show::{FailedItem, ProgressLine, Relay};

/// A download that is running. Dropping it cancels it, and does not wait.
pub struct Download {
    relay: Arc<Relay>,
    positions: Arc<Mutex<Positions>>,
    end: mpsc::Receiver<Result<()>>,
}

/// What a download has come to.
pub struct DownloadResult {
    /// Its counts.
    pub progress: Progress,
    /// Its failed items, in the input's order.
    pub failures: Vec<Failure>,
    /// What a person should know.
    pub warnings: Vec<String>,
    /// The lines in which the command would have summed it up.
    pub summary: Vec<String>,
    /// What has stopped it before its end, if anything.
    pub error: Option<Error>,
}

impl Download {
    /// Starts the run. The sender is for a request whose source is rows.
    pub fn start(Request { flags, has_rows }: Request, waker: Waker) -> Result<(Self, Option<RowSender>), Error> {
        let relay = Arc::new(Relay::default());
        let positions = Arc::<Mutex<Positions>>::default();
        let (sender, rows) = has_rows.then(|| rows::channel(waker.clone())).unzip();
        let caller =
            Caller { relay: Some(relay.clone()), rows, positions: Some(positions.clone()), ..Caller::default() };
        let end = startup::spawn(waker, move || get::run(flags, caller).map(drop))?;
        Ok((Self { relay, positions, end }, sender))
    }

    /// The run's progress, once it has any.
    pub fn progress(&self) -> Option<ProgressLine> {
        self.relay.relayed.lock().line.clone()
    }

    /// Has the run stop. Returns whether it has a place to save, so that its end is worth waiting for.
    pub fn cancel(&self) -> bool {
        self.relay.cancel()
    }

    /// The result, if the run has ended. It is given once.
    pub fn poll(&self) -> Poll<DownloadResult> {
        let error = match self.end.try_recv() {
            Ok(result) => result.err().map(Error::from),
            Err(mpsc::TryRecvError::Disconnected) => Some(Error::panicked()),
            Err(mpsc::TryRecvError::Empty) => return Poll::Pending,
        };
        let relayed = std::mem::take(&mut *self.relay.relayed.lock());
        let positions = self.positions.lock();
        let failure = |FailedItem { place, url, name, cause, .. }| {
            let index = place.and_then(|place| positions.index(&place));
            Failure { index, url, name, cause }
        };
        let mut failures = Vec::from_iter(relayed.failures.into_iter().map(failure));
        failures.sort_by_key(|failure| failure.index);
        Poll::Ready(DownloadResult {
            progress: relayed.end.unwrap_or_default(),
            failures,
            warnings: with_keywords_in_all(relayed.warnings),
            summary: with_keywords_in_all(relayed.notes),
            error,
        })
    }
}

fn with_keywords_in_all(lines: Vec<String>) -> Vec<String> {
    lines.iter().map(|line| with_keywords(line)).collect()
}

impl Drop for Download {
    fn drop(&mut self) {
        self.cancel();
    }
}
