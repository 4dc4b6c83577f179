//! Why the server cannot do what it is asked.

/// Why something was not done.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What was given cannot be used. The message is for whoever gave it.
    #[error("{0}")]
    Refused(String),
    /// There is no such thing, or it is someone else's.
    #[error("there is no such {0}")]
    Missing(&'static str),
    /// The database failed.
    #[error(transparent)]
    Database(#[from] haul_db::Error),
    /// The queue failed.
    #[error(transparent)]
    Queue(#[from] haul_queue::Error),
    /// The files or the engine failed.
    #[error(transparent)]
    Storage(#[from] haul_datasets::Error),
    /// The system failed.
    #[error(transparent)]
    System(#[from] std::io::Error),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
