//! Transactions of plain SQL that run alike on SQLite and PostgreSQL.
//!
//! SQL is written in the dialect that the two share, with parameters as `$1`. Columns are `BIGINT`, `TEXT` or `BYTEA`.
//!
//! Writes are serializable: the result is as if they had run one at a time, so no caller has to reason about locks.
//! SQLite does run them one at a time. PostgreSQL runs them side by side and rolls back one of two that collide, which
//! [`Database::write`] then retries.
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod connection;
mod database;
mod error;
mod postgres;
mod postgres_tls;
mod sqlite;
mod tx;
mod value;

pub use database::Database;
pub use error::{Error, Result};
pub use tx::Tx;
pub use value::{FromRow, FromValue, Value};

/// A statement's parameters.
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::Value::from($value)),*] };
}
