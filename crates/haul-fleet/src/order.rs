//! The message that stands for a chunk on a queue. It holds no credentials.

use serde::{Deserialize, Serialize};

use crate::{Error, Records, Result};

const FORMAT: u64 = 1;

/// How a chunk's items are to be fetched. What is left out is for each worker to say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// The most requests at once to a host, from the worker that has the chunk.
    pub per_host: u32,
    /// The most requests a second to a host, likewise.
    pub rate: Option<f64>,
    /// Retries after a passing failure.
    pub retries: Option<u32>,
    /// How long a server may be silent, in seconds.
    pub timeout: Option<f64>,
    /// What haul calls itself.
    pub user_agent: Option<String>,
    /// The largest file.
    pub max_size: Option<u64>,
    /// Whether files that haul did not write are replaced.
    pub overwrite: bool,
    /// Whether the length alone shows that a file has not changed.
    pub assume_unchanged: bool,
    /// Whether files get their names without being synced.
    pub no_sync: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    /// The number of this format.
    haul: u64,
    pub(crate) to: String,
    /// That of the records which it was submitted to.
    pub(crate) stamp: u32,
    pub(crate) chunk: u64,
    pub(crate) items: u64,
    /// Whether some of its files may be there already.
    pub(crate) is_resumed: bool,
    pub(crate) terms: Terms,
}

impl Order {
    pub(crate) fn new(records: &Records, chunk: u64, items: u64, is_resumed: bool, terms: Terms) -> Self {
        Self { haul: FORMAT, to: records.output.to_string(), stamp: records.stamp, chunk, items, is_resumed, terms }
    }

    pub(crate) fn body(&self) -> String {
        serde_json::to_string(self).expect("an order is text and numbers")
    }

    /// None for a message that is not haul's. One that is for another haul is an error, and must stay on the queue.
    pub(crate) fn parse(body: &str) -> Result<Option<Self>> {
        let json: serde_json::Value = serde_json::from_str(body).unwrap_or_default();
        if json["haul"].as_u64() > Some(FORMAT) {
            return Err(Error::Setting("the queue has chunks from a newer haul; upgrade this worker".into()));
        }
        if json["haul_server"].is_u64() {
            return Err(Error::Setting(
                "the queue is one of `haul serve`; give the workers a queue of their own".into(),
            ));
        }
        Ok(serde_json::from_value(json).ok())
    }
}
