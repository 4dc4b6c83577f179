//! What stops an import.

/// What stops an import. The failure of one row is no error.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The list or the state folder cannot be used. The message is for whoever gave it.
    #[error("{0}")]
    Refused(String),
    /// The catalogue's database failed.
    #[error(transparent)]
    Database(#[from] haul_db::Error),
    /// The state folder cannot be locked.
    #[error(transparent)]
    System(#[from] std::io::Error),
}

impl From<haul_lists::Error> for Error {
    fn from(error: haul_lists::Error) -> Self {
        Self::Refused(error.to_string())
    }
}
