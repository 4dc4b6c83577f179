//! `haul daemon`: aria2's JSON-RPC in front of the engine. `docs/daemon.md` says what clients get.
//!
//! `web` takes requests, `rpc` turns them into calls, and `queue` holds the downloads in their order and has `store` keep
//! them. The queue only decides which downloads the engine has, as keyed items. Requests, retries and hosts are the engine's.
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod daemon;
mod download;
mod error;
mod error_code;
mod folders;
mod gid;
mod jobs;
mod options;
mod origins;
mod plan;
mod queue;
mod rpc;
mod session;
mod store;
mod web;

pub use daemon::{Daemon, DaemonSettings, Stopper};
pub use error::Error;
pub use origins::AllowedOrigin;
