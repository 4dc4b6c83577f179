//! The settings of a walk.

use std::sync::Arc;

use haul_core::naming::DerivedName;

use crate::filter::Filter;
use crate::unseen::Unseen;

/// How many folders deep a walk goes below its start. Real trees have a few dozen levels at most. docs/trees.md gives
/// it as a limit.
pub const MAX_DEPTH: usize = 100;

/// What a walk looks for, and whom it tells.
pub struct WalkOptions {
    /// Which files are wanted.
    pub filter: Filter,
    /// Whether a web server's `robots.txt` is obeyed.
    pub obeys_robots: bool,
    /// Whether files are named by their URLs' whole paths, or by their paths below the start.
    pub derived_name: DerivedName,
    /// Whether it is an error to find nothing at all.
    pub needs_files: bool,
    /// Where to note the parts of the tree that pruning must leave alone.
    pub unseen: Option<Unseen>,
    /// Is told of what is passed over and fails nothing.
    pub warn: Arc<dyn Fn(String) + Send + Sync>,
}
