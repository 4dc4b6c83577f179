//! How far a job has come, and what it is waiting for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use haul_core::cause::Cause;

use crate::item_id::ItemId;

/// A job at one moment. `total` is always `done + failed + pending()`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// Items read so far. A repeated row counts once.
    pub total: u64,
    /// Items whose file is whole and under its final name.
    pub done: u64,
    /// Those of the done items that were already there.
    pub kept: u64,
    /// Items that failed.
    pub failed: u64,
    /// Rows that repeated an earlier one.
    pub repeated: u64,
    /// Files that were [pruned](crate::JobBuilder::prune). They are not among the items.
    pub pruned: u64,
    /// The size of the done items.
    pub bytes: u64,
    /// Bytes that came over the network in this run.
    pub received: u64,
    /// Requests that a silent server let run into the timeout, even if their items were done in the end.
    pub timeouts: u64,
    /// Whether more items may follow.
    pub is_listing: bool,
    /// The files that are being received, biggest first.
    pub running: Vec<Running>,
    /// What is holding the job up.
    pub waits: Vec<Wait>,
}

impl Progress {
    /// Items that are neither done nor failed.
    pub fn pending(&self) -> u64 {
        self.total - self.done - self.failed
    }
}

/// A file that is being received.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Running {
    /// Its item.
    pub id: ItemId,
    /// Its name in the folder.
    pub name: String,
    /// The bytes that are there, those of earlier runs included.
    pub received: u64,
    /// Its length, if the server gave it.
    pub length: Option<u64>,
    /// The requests that are running for it.
    pub connections: u32,
}

/// A reason why a job is slower than it could be. It displays as a sentence.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Wait {
    /// A host asked for a pause.
    #[non_exhaustive]
    Asked {
        /// The host.
        host: String,
        /// What is left of the pause.
        left: Duration,
    },
    /// A host is failing.
    #[non_exhaustive]
    Failing {
        /// The host.
        host: String,
        /// Its last failure.
        cause: Cause,
        /// The time until it is tried again.
        left: Duration,
    },
    /// A host refuses requests above some rate.
    #[non_exhaustive]
    Paced {
        /// The host.
        host: String,
        /// Requests a second.
        rate: f64,
    },
    /// All that is left are retries.
    #[non_exhaustive]
    Retries {
        /// How many.
        items: u64,
        /// The time until the first is due.
        left: Duration,
    },
    /// Files on disk are being read to check them.
    Checking,
    /// Another run in the same folder is working on some of the items.
    #[non_exhaustive]
    OtherRun {
        /// How many.
        items: u64,
    },
    /// All that is left are the commands for files that have been saved.
    #[doc(hidden)]
    #[non_exhaustive]
    Commands {
        /// How many.
        items: u64,
    },
}

impl std::fmt::Display for Wait {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let seconds = |left: &Duration| left.as_secs_f64().ceil();
        let items = |count: &u64| if *count == 1 { "1 item".into() } else { format!("{count} items") };
        match self {
            Self::Asked { host, left } => write!(f, "{host} asked for a pause; going on in {} s", seconds(left)),
            Self::Failing { host, cause, left } if left.is_zero() => write!(f, "{host}: {cause}; trying again"),
            Self::Failing { host, cause, left } => write!(f, "{host}: {cause}; trying again in {} s", seconds(left)),
            Self::Paced { host, rate } if *rate < 1.0 => {
                write!(f, "{host} allows a request every {:.0} s or so", 1.0 / rate)
            }
            Self::Paced { host, rate } => write!(f, "{host} allows about {rate:.0} requests a second"),
            Self::Retries { items: count, left } => {
                write!(f, "{} to try again, the next in {} s", items(count), seconds(left))
            }
            Self::Checking => f.write_str("checking what is on disk"),
            Self::OtherRun { items: count } => write!(f, "another run in this folder is working on {}", items(count)),
            Self::Commands { items: count } => write!(f, "running the command for {}", items(count)),
        }
    }
}

/// The numbers behind [`Progress`], shared between a job's threads.
#[derive(Debug, Default)]
pub(crate) struct Counters {
    pub(crate) items: parking_lot::Mutex<JobCounts>,
    pub(crate) bytes_received: AtomicU64,
    pub(crate) timeouts: AtomicU64,
    pub(crate) files_being_checked: AtomicU64,
}

/// The counts that must add up, and so change under one lock.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct JobCounts {
    pub(crate) total: u64,
    pub(crate) done: u64,
    pub(crate) kept: u64,
    pub(crate) failed: u64,
    pub(crate) repeated: u64,
    pub(crate) pruned: u64,
    pub(crate) bytes: u64,
    /// The pending items that another run is working on.
    pub(crate) with_other_runs: u64,
    /// The pending items whose hook is queued or running.
    pub(crate) with_hook: u64,
    pub(crate) has_list_ended: bool,
}

impl JobCounts {
    pub(crate) fn pending(&self) -> u64 {
        self.total - self.done - self.failed
    }
}

impl Counters {
    pub(crate) fn progress(&self, running: Vec<Running>, mut waits: Vec<Wait>) -> Progress {
        let JobCounts {
            total,
            done,
            kept,
            failed,
            repeated,
            pruned,
            bytes,
            with_other_runs,
            with_hook,
            has_list_ended,
        } = *self.items.lock();
        if running.is_empty() && self.files_being_checked.load(Relaxed) > 0 {
            waits.push(Wait::Checking);
        }
        if with_other_runs > 0 {
            waits.push(Wait::OtherRun { items: with_other_runs });
        }
        if with_hook > 0 && done + failed + with_hook == total {
            waits.push(Wait::Commands { items: with_hook });
        }
        let received = self.bytes_received.load(Relaxed);
        let timeouts = self.timeouts.load(Relaxed);
        Progress {
            total,
            done,
            kept,
            failed,
            repeated,
            pruned,
            bytes,
            received,
            timeouts,
            is_listing: !has_list_ended,
            running,
            waits,
        }
    }
}
