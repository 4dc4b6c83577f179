//! A job's ID.

use std::fmt;

use haul_db::{FromValue, Value};

use crate::error::{Error, Result};

/// A job's ID. It is random, so that it tells nothing and its folder is never another database's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct JobId(i64);

impl JobId {
    /// Sorts before every other.
    pub(super) const LOWEST: Self = Self(0);

    pub(super) fn random() -> Self {
        Self(i64::from_le_bytes(crate::secrets::random()) & i64::MAX)
    }
}

impl std::str::FromStr for JobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        i64::from_str_radix(text, 16).map(Self).map_err(|_| Error::Missing("job"))
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl From<JobId> for Value {
    fn from(id: JobId) -> Self {
        id.0.into()
    }
}

impl FromValue for JobId {
    fn from_value(value: Value) -> Option<Self> {
        i64::from_value(value).map(Self)
    }
}
