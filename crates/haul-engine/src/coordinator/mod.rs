//! The one task of a job that owns its ledger: rows come in, transfers go out, and outcomes become records and events.

mod arrivals;
mod check;
mod commands;
mod feed;
mod hooks;
mod keyed_items;
mod keyed_names;
mod marked_file;
mod other_runs;
mod outcomes;
mod pruning;
mod rows;
mod run_loop;
mod server_names;
mod state;
mod transfers;

pub use state::SharedNames;
pub(crate) use state::{Coordinator, CoordinatorParts, JobEnd};
