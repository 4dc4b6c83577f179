//! Why a database cannot be used.

use std::path::PathBuf;

/// Why a database cannot be used. No message repeats a database's URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The database's URL, or a TLS setting in it, is wrong.
    #[error("{0}")]
    Setting(String),
    /// A SQLite file cannot be opened.
    #[error("cannot use {}: {reason}", path.display())]
    Open {
        /// The file.
        path: PathBuf,
        /// What SQLite says.
        reason: String,
    },
    /// PostgreSQL does not accept a connection.
    #[error("cannot connect to the database: {0}")]
    Connect(String),
    /// The pool had no working connection before its timeout.
    #[error("the database is out of reach: {0}")]
    Unreachable(String),
    /// The transaction collided with another and was rolled back. A write is retried when this happens.
    #[error("the database failed: {0}")]
    Conflict(String),
    /// A statement failed for any other reason, such as a full disk or a lost connection.
    #[error("the database failed: {0}")]
    Statement(String),
    /// The schema has been through migrations that this version does not know.
    #[error("the database is from a newer haul; upgrade this one")]
    NewerFormat,
    /// A row does not have the types that its query is read as.
    #[error("the database holds an unexpected value for: {sql}")]
    UnexpectedValue {
        /// The query.
        sql: String,
    },
    /// A query that must have a row has none.
    #[error("the database has no row for: {sql}")]
    NoRow {
        /// The query.
        sql: String,
    },
}

/// The result of using a database.
pub type Result<T> = std::result::Result<T, Error>;
