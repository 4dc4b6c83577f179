//! Fetches one chunk, for a worker and a local run alike.

mod commands;
mod demand;
mod pictures;
mod runner;
mod running_chunks;
mod server_names;
mod shards;
mod sinks;

pub(crate) use commands::{Commands, recover_arrivals};
pub(crate) use runner::{ChunkListener, ChunkRunner, ChunkTry, MOST_CHUNKS_AT_ONCE, RunMode, weight_of};
pub(crate) use running_chunks::RunningChunks;
pub(crate) use shards::adopt_shard;
