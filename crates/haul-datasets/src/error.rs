//! What stops a piece of work.

use std::io;
use std::path::Path;

use haul_engine::Cause;
use haul_engine::sink::SinkError;

/// What stopped a piece of work. The failure of one item is no error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A queue, a bucket, a key or a flag is wrong, so a retry will not help.
    #[error("{0}")]
    Setting(String),
    /// A service is failing, and may come back.
    #[error("{0}")]
    Service(String),
    /// The bucket does not take one object, for its name or its size. It takes others.
    #[error("{0}")]
    Refused(Cause),
    /// This machine is at fault, as with a full disk.
    #[error("{0}")]
    Local(String),
    /// What haul has stored cannot be read.
    #[error("{0}")]
    Damaged(String),
    /// The engine stopped, or the work was cancelled.
    #[error(transparent)]
    Engine(haul_engine::Error),
}

/// The result of a piece of work.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The work was cancelled.
    pub const CANCELLED: Self = Self::Engine(haul_engine::Error::Cancelled);

    /// Whether the work was cancelled.
    pub fn is_cancelled(&self) -> bool {
        matches!(self, Self::Engine(haul_engine::Error::Cancelled))
    }

    pub(crate) fn disk(action: &str, path: &Path, error: io::Error) -> Self {
        Self::Local(format!("cannot {action} {}: {error}", path.display()))
    }

    /// A temporary file or database cannot be used.
    pub fn temporary_file(error: impl std::fmt::Display) -> Self {
        Self::Local(format!("cannot use the temporary folder {}: {error}", std::env::temp_dir().display()))
    }

    /// Takes out the error that a reader or writer of this crate has wrapped in an [`io::Error`].
    pub fn from_io(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::Local(error.to_string()))
    }
}

/// A sink's error comes back from the engine as it went in.
impl From<haul_engine::Error> for Error {
    fn from(error: haul_engine::Error) -> Self {
        let haul_engine::Error::Sink(inner) = error else { return Self::Engine(error) };
        match inner.downcast::<Self>() {
            Ok(own) => *own,
            Err(other) => match other.downcast::<io::Error>() {
                Ok(wrapped) => Self::from_io(*wrapped),
                Err(other) => Self::Engine(haul_engine::Error::Sink(other)),
            },
        }
    }
}

impl From<Error> for SinkError {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(cause) => Self::Item(cause),
            Error::Engine(error) => Self::Fatal(error),
            error => Self::Fatal(haul_engine::Error::Sink(error.into())),
        }
    }
}
