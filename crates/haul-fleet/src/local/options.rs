//! The settings of a run on one machine.

use std::sync::Arc;
use std::time::SystemTime;

use haul_datasets::{ReplaceDone, Store};
use haul_engine::internals::{FailureRules, Hook, PruneGuard};
use haul_engine::{JobBuilder, PruneLimit};

use crate::observer::Observer;
use crate::options::{ChunkOptions, ListOptions};
use crate::plan::Retries;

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
    /// What each saved object goes through. It needs a bucket without shards.
    pub hook: Option<Arc<dyn Hook>>,
    /// Whether a finished item needs no object. Likewise.
    pub archive: bool,
    /// Which failures are not retried, and how many stop the run.
    pub failure_rules: FailureRules,
}

impl Default for RunSettings {
    fn default() -> Self {
        Self {
            fetch: ChunkOptions::default(),
            capacity: DEFAULT_CAPACITY,
            started_at: SystemTime::now(),
            authorize: Arc::new(|job| job),
            observer: Arc::new(()),
            hook: None,
            archive: false,
            failure_rules: FailureRules::default(),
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
    /// Has the objects that have left the list removed, within this limit. It needs a bucket without shards.
    pub prune: Option<PruneLimit>,
    /// Knows which of those objects must stay all the same.
    pub prune_guard: Option<Arc<dyn PruneGuard>>,
    /// Whether the run only finds out what it would do, and changes nothing.
    pub check: bool,
}

impl LocalOptions {
    /// The options that `haul get` has by default.
    pub fn new(store: Store, list: ListOptions) -> Self {
        Self {
            store,
            list,
            run: RunSettings::default(),
            update: false,
            trust_server_names: false,
            prune: None,
            prune_guard: None,
            check: false,
        }
    }

    pub(super) fn retries(&self) -> Retries {
        if self.update {
            return Retries { replace_done: ReplaceDone::AlsoPending, accepted: FailureRules::default() };
        }
        let replace_done = if self.run.fetch.overwrite { ReplaceDone::Allowed } else { ReplaceDone::Never };
        Retries { replace_done, accepted: self.run.failure_rules.clone() }
    }
}
