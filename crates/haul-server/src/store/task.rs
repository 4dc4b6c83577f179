//! What a waiting row or a chunk needs done.

use haul_db::{FromValue, Value};

/// What a waiting row or a chunk needs done. It is stored in the columns called `service`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum JobTask {
    /// Files are to be fetched.
    Download,
    /// The look-up service with this key is to be asked.
    Lookup(String),
}

impl JobTask {
    pub(crate) fn as_stored(&self) -> &str {
        match self {
            Self::Download => "download",
            Self::Lookup(service) => service,
        }
    }
}

impl From<&JobTask> for Value {
    fn from(task: &JobTask) -> Self {
        task.as_stored().into()
    }
}

impl FromValue for JobTask {
    fn from_value(value: Value) -> Option<Self> {
        let stored = String::from_value(value)?;
        Some(if stored == Self::Download.as_stored() { Self::Download } else { Self::Lookup(stored) })
    }
}
