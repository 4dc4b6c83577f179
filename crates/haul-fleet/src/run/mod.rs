//! Fetches one chunk, for a worker and a local run alike.

mod runner;
mod server_names;
mod shards;

pub(crate) use runner::{ChunkListener, ChunkRunner, ChunkTry, MOST_CHUNKS_AT_ONCE, weight_of};
pub(crate) use shards::adopt_shard;
