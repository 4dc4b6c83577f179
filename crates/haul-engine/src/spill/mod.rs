//! A map that outgrows memory into temporary files, for the names of a list that has no ledger.
//!
//! Nearly every name of a list is new. So adding a name and finding that one is absent cost no system call, and only
//! finding one that is there reads a file.

mod filter;
mod index;
mod log;
mod map;
mod run;

pub(crate) use filter::HashFilter;
pub use map::SpillMap;
