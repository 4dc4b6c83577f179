//! What keeps pruning from the files that a run's items can say nothing about.

use std::io;

/// Knows which files may still exist at their source although no item has named them.
pub trait PruneGuard: Send + Sync {
    /// Why the unlisted file under `name` must stay, if it must. It is asked once all items have been read.
    fn reason_to_keep(&self, name: &str) -> io::Result<Option<String>>;
}
