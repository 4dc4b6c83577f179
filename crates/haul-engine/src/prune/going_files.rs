//! The files that are to be pruned, kept so that another name for one of them is found.
//!
//! Two names lead to one file where the file system ignores case, or where a folder is a link to another. Either way
//! their last parts are alike, so few names need a look at the disk. A hard link needs none: it outlives the other name.

use std::io;

use crate::ledger::{LedgerItem, RowId};
use crate::platform::disk::FileId;
use crate::spill::SpillMap;

#[derive(Default)]
pub(super) struct GoingFiles {
    rows_by_file: SpillMap<1>,
    /// What [`plain_last_part`] gives for their names.
    last_parts: SpillMap<0>,
    /// Whether it gives nothing for one of them.
    has_unusual_name: bool,
}

/// The last part of a name, if letter case is the only other way to spell it. File systems differ in which Unicode
/// names they take for equal, and FAT has a short name with a `~` for each long one.
fn plain_last_part(name: &str) -> Option<&str> {
    let last_part = name.rsplit_once('/').map_or(name, |(_, last_part)| last_part);
    let is_plain = !last_part.is_empty() && last_part.is_ascii() && !last_part.contains('~');
    is_plain.then_some(last_part)
}

impl GoingFiles {
    pub(super) fn insert(&mut self, item: &LedgerItem, file: FileId) -> io::Result<()> {
        self.insert_name(&item.name)?;
        self.rows_by_file.insert(&file.to_string(), [&item.row.to_string()])
    }

    fn insert_name(&mut self, name: &str) -> io::Result<()> {
        match plain_last_part(&name.to_lowercase()) {
            Some(last_part) if self.last_parts.get(last_part)?.is_empty() => self.last_parts.insert(last_part, [])?,
            Some(_) => {}
            None => self.has_unusual_name = true,
        }
        Ok(())
    }

    /// Whether a name, given in lower case, could lead to one of the files.
    pub(super) fn may_include(&self, folded_name: &str) -> io::Result<bool> {
        match plain_last_part(folded_name) {
            Some(last_part) if !self.has_unusual_name => Ok(!self.last_parts.get(last_part)?.is_empty()),
            _ => Ok(true),
        }
    }

    /// The rows of the items whose file this is.
    pub(super) fn rows_of(&self, file: FileId) -> io::Result<Vec<RowId>> {
        Ok(self.rows_by_file.get(&file.to_string())?.iter().filter_map(|[row]| row.parse().ok()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_be_one_file(going_name: &str, folded_name: &str) -> bool {
        let mut going = GoingFiles::default();
        going.insert_name(going_name).unwrap();
        going.may_include(folded_name).unwrap()
    }

    #[test]
    fn only_plain_names_with_different_last_parts_are_sure_to_be_two_files() {
        assert!(!may_be_one_file("a/1.txt", "a/2.txt"));
        assert!(may_be_one_file("real/Notes.txt", "link/notes.txt"));
        assert!(may_be_one_file("caf\u{e9}", "cafe\u{301}"));
        assert!(may_be_one_file("stra\u{df}e", "strasse"));
        assert!(may_be_one_file("a long name.txt", "alongn~1.txt"));
    }
}
