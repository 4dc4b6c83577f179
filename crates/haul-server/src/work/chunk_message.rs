//! The body of a chunk's message on the queue.

use serde::{Deserialize, Serialize};

const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
struct ServerMessageBody {
    #[serde(rename = "haul_server")]
    format: u64,
    chunk: i64,
}

pub(super) fn encode(chunk: i64) -> String {
    serde_json::to_string(&ServerMessageBody { format: FORMAT, chunk }).unwrap_or_default()
}

/// The chunk's ID, or none if the message is not from a server of this format.
pub(super) fn decode(body: &str) -> Option<i64> {
    let body: ServerMessageBody = serde_json::from_str(body).ok()?;
    if body.format == FORMAT { Some(body.chunk) } else { None }
}
