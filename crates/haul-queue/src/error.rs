//! Why a queue cannot be used.

/// Why a queue cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The queue's URL or the credentials are wrong, so a retry will not help.
    #[error("{0}")]
    Setting(String),
    /// SQS is out of reach, is failing or has hit a rate limit.
    #[error("{0}")]
    Unavailable(String),
    /// The database that holds the queue failed.
    #[error(transparent)]
    Database(#[from] haul_db::Error),
}

/// The result of using a queue.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Whether a retry may succeed.
    pub fn is_transient(&self) -> bool {
        !matches!(self, Self::Setting(_))
    }
}
