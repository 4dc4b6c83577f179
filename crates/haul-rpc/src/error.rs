//! What stops the daemon, and what fails one call.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// Takes things that the daemon's owner should know.
pub(crate) type Warn = Arc<dyn Fn(String) + Send + Sync>;

/// Why the daemon cannot start, or cannot end well.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A setting or a session file cannot be used.
    #[error("{0}")]
    Setting(String),
    /// A folder cannot be used.
    #[error("cannot use {}: {cause}", path.display())]
    Folder {
        /// The folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The queue's database cannot be read or written.
    #[error("cannot use the queue {}: {message}", path.display())]
    Store {
        /// Its file.
        path: PathBuf,
        /// What is wrong.
        message: String,
    },
    /// The system refused a thread or a similar resource.
    #[error("cannot start: {0}")]
    System(io::Error),
    /// The engine cannot work in a folder.
    #[error(transparent)]
    Engine(haul_engine::Error),
}

impl Error {
    pub(crate) fn folder(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Folder { path: path.into(), cause }
    }
}

/// Why a call is refused. Where aria2 has the same case it has aria2's words, since clients match some of them.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Refusal(pub(crate) String);

pub(crate) fn refuse<T>(why: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(why.into()))
}
