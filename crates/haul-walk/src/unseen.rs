//! The parts of a tree that a walk has not looked at. That a file there was not listed does not mean that it is gone.

use std::io;
use std::sync::Arc;

use haul_core::name::SafeName;
use haul_engine::internals::{PruneGuard, SpillMap};
use parking_lot::Mutex;

/// The names of those files and folders, each with the reason. Clones share them.
#[derive(Clone, Default)]
pub struct Unseen(Arc<Mutex<SpillMap<1>>>);

impl Unseen {
    /// The empty name stands for the whole destination.
    pub(crate) fn add(&self, name: &str, reason: &str) -> io::Result<()> {
        match SafeName::from_list(name) {
            Ok(name) => self.0.lock().insert(name.as_str(), [reason]),
            Err(_) if name.is_empty() => self.0.lock().insert("", [reason]),
            // No file was ever saved under it.
            Err(_) => Ok(()),
        }
    }
}

impl PruneGuard for Unseen {
    fn reason_to_keep(&self, name: &str) -> io::Result<Option<String>> {
        let reasons = self.0.lock();
        let folders = name.match_indices('/').map(|(slash, _)| &name[..slash]);
        for part in folders.chain([name, ""]) {
            if let Some([reason]) = reasons.get(part)?.pop() {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_keeps_all_that_is_below_it_and_no_neighbour() {
        let unseen = Unseen::default();
        unseen.add("a/b?", "why").unwrap();
        let is_kept = |name| unseen.reason_to_keep(name).unwrap().is_some();
        assert_eq!(["a/b_", "a/b_/c/d", "a/b_c", "a/c"].map(is_kept), [true, true, false, false]);
        unseen.add("", "why").unwrap();
        assert!(is_kept("a/c"));
    }
}
