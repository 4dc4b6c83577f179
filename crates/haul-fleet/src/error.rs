//! What stops a piece of work.

use std::path::Path;

/// What stopped a piece of work. The failure of one item is no error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A queue, a bucket, a key or a flag is wrong, and trying again will not help.
    #[error("{0}")]
    Setting(String),
    /// A service is failing, and may come back.
    #[error("{0}")]
    Service(String),
    /// This machine is at fault, as with a full disk.
    #[error("{0}")]
    Local(String),
    /// What haul has stored cannot be read.
    #[error("{0}")]
    Damaged(String),
    /// The engine stopped, or the work was called off.
    #[error(transparent)]
    Engine(#[from] haul_engine::Error),
}

/// The result of a piece of work.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) const CANCELLED: Self = Self::Engine(haul_engine::Error::Cancelled);

    pub(crate) fn disk(action: &str, path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::Local(format!("cannot {action} {}: {error}", path.display()))
    }

    pub(crate) fn scratch(error: impl std::fmt::Display) -> Self {
        Self::Local(format!("cannot use the temporary folder {}: {error}", std::env::temp_dir().display()))
    }

    /// The error that a reader or writer of this crate has wrapped.
    pub(crate) fn unwrapped(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Local(error.to_string()))
    }
}

impl From<haul_db::Error> for Error {
    fn from(error: haul_db::Error) -> Self {
        Self::Service(error.to_string())
    }
}

impl From<haul_queue::Error> for Error {
    fn from(error: haul_queue::Error) -> Self {
        if error.is_transient() { Self::Service(error.to_string()) } else { Self::Setting(error.to_string()) }
    }
}
