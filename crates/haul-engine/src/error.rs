//! What can stop a whole job.

use std::io;
use std::path::PathBuf;

use haul_core::cause::Cause;

use crate::prune::limit::PruneRefusal;

/// What stopped a job. The failure of one item does not stop a job, and is an [`Event`](crate::Event).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot be used.
    #[error("{0}")]
    Setting(String),
    /// The items could not be read to their end. Those before the break have been worked on.
    #[error("{0}")]
    List(Box<dyn std::error::Error + Send + Sync>),
    /// A file or folder could not be written or read, as on a full disk. No item has failed for it.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Disk {
        /// What was tried, such as `write to`.
        action: &'static str,
        /// Where.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A [sink](crate::sink::Sink) other than a folder or a pipe has failed. No item has failed for it.
    #[error("{0}")]
    Sink(Box<dyn std::error::Error + Send + Sync>),
    /// The ledger cannot be used.
    #[error("cannot use the ledger {}: {message}", path.display())]
    #[non_exhaustive]
    Ledger {
        /// The ledger's file.
        path: PathBuf,
        /// What is wrong, and what to do.
        message: String,
    },
    /// The job has worked on all its items, but found it unsafe to [prune](crate::JobBuilder::prune).
    #[error("not pruning: {0}")]
    NotPruned(PruneRefusal),
    /// No job has left records in this folder.
    #[error("haul has no records in {}", .0.display())]
    NoRecords(PathBuf),
    /// The system refused a thread or a similar resource.
    #[error("cannot start: {0}")]
    System(io::Error),
    /// The job was cancelled, and has saved its place.
    #[error("cancelled")]
    Cancelled,
    /// The job has stopped at its limit of this many failures, and has saved its place.
    #[doc(hidden)]
    #[error("stopped at the limit of {}", haul_core::text::count(*.0, "new failure"))]
    TooManyFailures(u64),
    /// The one file of [`download`](crate::download) failed.
    #[error("{0}")]
    Failed(Cause),
}

impl Error {
    /// The error for a temporary file that cannot be written or read.
    #[doc(hidden)]
    pub fn temporary_file(cause: io::Error) -> Self {
        Self::disk("write to", std::env::temp_dir())(cause)
    }

    pub(crate) fn disk(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Disk { action, path: path.into(), cause }
    }
}
