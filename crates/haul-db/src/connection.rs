//! What each kind of database does in its own way, and how its connections are pooled.

use crate::error::{Error, Result};
use crate::value::Value;

/// What a transaction may do, and which others may run beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TxMode {
    /// It reads a snapshot.
    Read,
    /// It writes. Where other writers can run beside it, it may fail with [`Error::Conflict`].
    Write,
    /// It writes while all other writers wait, so it cannot collide with them.
    WriteAlone,
    /// It changes the schema, which may be empty still. Migrations run one at a time.
    Migrate,
}

pub(crate) trait SqlConnection: Send {
    /// Begins a transaction, and returns the database's time in milliseconds since 1970.
    fn begin(&mut self, mode: TxMode) -> Result<i64>;
    /// Runs statements that have no parameters.
    fn run_script(&mut self, sql: &str) -> Result<()>;
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64>;
    fn query(&mut self, sql: &str, params: &[Value]) -> Result<Vec<Vec<Value>>>;
    fn is_alive(&mut self) -> bool;
}

/// Opens connections for the pool.
pub(crate) struct Opener(pub(crate) Box<dyn Fn() -> Result<Box<dyn SqlConnection>> + Send + Sync>);

impl r2d2::ManageConnection for Opener {
    type Connection = Box<dyn SqlConnection>;
    type Error = Error;

    fn connect(&self) -> Result<Self::Connection> {
        (self.0)()
    }

    fn is_valid(&self, connection: &mut Self::Connection) -> Result<()> {
        if connection.is_alive() { Ok(()) } else { Err(Error::Connect("the connection was closed".into())) }
    }

    fn has_broken(&self, _: &mut Self::Connection) -> bool {
        false
    }
}
