//! What differs between Linux, macOS and Windows. `unix` and `windows` have the same modules with the same items, so
//! the other crates never ask which system they are on.
//!
//! This crate is an inner part of haul, and its interface changes with it.

mod entry;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use entry::{EntryKind, EntryStatus, FileId, IfTaken, OpenMode, SyncOutcome, name_of};
#[cfg(unix)]
pub use unix::{file, folder, lock, paths, process, signals};
#[cfg(windows)]
pub use windows::{file, folder, lock, paths, process, signals};
