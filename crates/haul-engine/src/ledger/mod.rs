//! The record of a job's items, in SQLite. `docs/ledger.md` describes the format.
//!
//! A job into a folder keeps its ledger there for the next run. Any other job has a temporary one.

mod arrivals;
mod backlog;
mod connection;
mod copy;
mod editor;
mod held;
mod hooks;
mod item;
mod items;
mod key_filter;
mod keyed;
mod lists;
mod lock;
mod pruning;
mod reader;
mod schema;
mod state_folder;
mod step;

pub(crate) use arrivals::Arrival;
pub(crate) use backlog::ItemKey;
pub(crate) use connection::Ledger;
pub(crate) use editor::{LedgerEditor, edit, ledger_in_use};
pub(crate) use held::HeldEvent;
pub(crate) use hooks::{AfterHook, QueuedHook};
pub use item::ItemState;
pub(crate) use item::{Checkpoint, Details, Extent, LedgerItem, ListId, ListRow, RowId};
pub(crate) use reader::{LedgerFilter, LedgerReader};
pub(crate) use state_folder::{RunResult, StateFolder, StateOptions};
