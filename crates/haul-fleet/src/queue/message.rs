//! The message that stands for a chunk on a queue. It holds no credentials.

use haul_datasets::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::options::ChunkOptions;

const FORMAT: u64 = 1;
/// Only a chunk of pictures has this format, so that a worker which knows nothing of pictures leaves it on the queue.
const PICTURES_FORMAT: u64 = 2;

#[derive(Serialize, Deserialize)]
pub(super) struct ChunkMessage {
    #[serde(rename = "haul")]
    pub(super) format: u64,
    pub(super) to: String,
    /// That of the records which it was submitted to.
    pub(super) stamp: u32,
    pub(super) chunk: u64,
    pub(super) items: u64,
    /// Whether some of its files may be there already.
    pub(super) is_resumed: bool,
    /// The submit that sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) run: Option<u32>,
    #[serde(rename = "terms")]
    pub(super) options: ChunkOptions,
}

impl ChunkMessage {
    /// The oldest format that can hold `options`.
    pub(super) fn format_for(options: &ChunkOptions) -> u64 {
        if options.pictures.is_some() { PICTURES_FORMAT } else { FORMAT }
    }

    pub(super) fn body(&self) -> String {
        serde_json::to_string(self).expect("a message is text and numbers")
    }

    /// `None` for a message that is not haul's. One that is for another haul is an error, and must stay on the queue.
    pub(super) fn parse(body: &str) -> Result<Option<Self>> {
        let json: serde_json::Value = serde_json::from_str(body).unwrap_or_default();
        if json["haul"].as_u64() > Some(PICTURES_FORMAT) {
            return Err(Error::Setting("the queue has chunks from a newer haul; upgrade this worker".into()));
        }
        if json["haul_server"].is_u64() {
            let why = "the queue is one of `haul serve`; give the workers a queue of their own";
            return Err(Error::Setting(why.into()));
        }
        Ok(serde_json::from_value(json).ok())
    }
}

pub(super) fn queue_error(error: haul_queue::Error) -> Error {
    if error.is_transient() { Error::Service(error.to_string()) } else { Error::Setting(error.to_string()) }
}
