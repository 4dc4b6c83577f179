//! Items, names, failure causes and every decision that haul makes, without sockets, files or a clock.
//!
//! Events come in through `handle_*`, actions leave through `poll_*`, and time is an argument.
//!
//! This crate is an inner part of haul. Depend on `haul-engine`, which re-exports the types that are stable.

pub mod address;
pub mod cause;
pub mod checksum;
pub mod content;
pub mod feedback;
pub mod fetch;
pub mod headers;
pub mod host;
pub mod item;
mod latency;
pub mod listing;
pub mod name;
pub mod naming;
pub mod ranges;
pub mod request;
pub mod retry;
pub mod schedule;
mod split;
pub mod text;
pub mod version;
