//! The settings of a run on one machine.

use std::sync::Arc;
use std::time::SystemTime;

use haul_datasets::Store;
use haul_engine::JobBuilder;

use crate::observer::Observer;
use crate::options::{ChunkOptions, ListOptions};

/// The engine's default for `-j`.
const DEFAULT_CAPACITY: u64 = 256;

/// How chunks are run.
#[derive(Clone)]
pub struct RunSettings {
    /// How items are fetched. The limits on hosts are the downloader's own; `per_host` only has to match it.
    pub fetch: ChunkOptions,
    /// Chunks overlap while together they can keep fewer requests than this busy.
    pub capacity: u64,
    /// The date of the members of shards.
    pub started_at: SystemTime,
    /// Adds headers and credentials to each job.
    pub authorize: Arc<dyn Fn(JobBuilder) -> JobBuilder + Send + Sync>,
    /// Is told of warnings and failures.
    pub observer: Arc<dyn Observer>,
}

impl Default for RunSettings {
    fn default() -> Self {
        Self {
            fetch: ChunkOptions::default(),
            capacity: DEFAULT_CAPACITY,
            started_at: SystemTime::now(),
            authorize: Arc::new(|job| job),
            observer: Arc::new(()),
        }
    }
}

/// What [`run_local`](crate::run_local) is to do.
#[derive(Clone)]
pub struct LocalOptions {
    /// Where the files and records go.
    pub store: Store,
    /// How the list becomes chunks.
    pub list: ListOptions,
    /// How the chunks are run.
    pub run: RunSettings,
    /// Whether finished items are asked about too, and replaced if they have changed. Shards cannot be.
    pub update: bool,
    /// Whether an item without a name takes the one that its server suggests.
    pub trust_server_names: bool,
}

impl LocalOptions {
    /// The options that `haul get` has by default.
    pub fn new(store: Store, list: ListOptions) -> Self {
        Self { store, list, run: RunSettings::default(), update: false, trust_server_names: false }
    }
}
