//! Work in chunks on one machine, with no queue: `haul get` to a bucket or into shards, and `haul verify --repair`.
//!
//! Threads, time and files come only from the [`Downloader`](haul_engine::Downloader) and the store, and no task blocks
//! on another. So a simulation can run all of it on one thread. Only pruning and commands, which need a bucket, start
//! threads of their own to ask it about many objects at once.

mod check;
mod failure_watch;
mod get;
mod listing;
mod monitor;
mod options;
mod prune;
mod repair;
mod scheduler;
mod task;

pub use get::run_local;
pub use monitor::LocalMonitor;
pub use options::{LocalOptions, RunSettings};
pub use repair::repair;
