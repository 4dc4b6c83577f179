//! The words for what is in a folder, which are the same on every system.

use std::fmt;
use std::path::{MAIN_SEPARATOR, Path};

/// Several times the length of haul's own attribute.
pub(crate) const LONGEST_ATTRIBUTE: usize = 2048;
/// Windows counts a file's time in steps of this many nanoseconds.
pub(crate) const WINDOWS_TIME_STEP: i64 = 100;

/// What is under a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Dir,
    /// A link or a device.
    Other,
}

/// What the file system says about an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryStatus {
    /// Its kind.
    pub kind: EntryKind,
    /// Its size.
    pub size: u64,
    /// Its modification time, in nanoseconds since 1970.
    pub modified: i64,
}

/// What all the names of one file have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    /// Its file system.
    pub device: u64,
    /// Its number there.
    pub inode: u64,
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.device, self.inode)
    }
}

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenMode {
    /// For reading. The file must exist.
    Read,
    /// For reading and writing. The file must exist.
    Write,
    /// For reading and writing, and empty. The file is made if it is missing.
    Create,
}

/// What a rename does if its new name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfTaken {
    /// It fails.
    Keep,
    /// It replaces the file.
    Replace,
}

/// How a sync has ended that did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncOutcome {
    /// It is done.
    Synced,
    /// The file system has no such call.
    Unsupported,
}

/// A relative path as haul's records have it on every system, with `/` between its parts.
pub fn name_of(path: &Path) -> String {
    path.to_string_lossy().replace(MAIN_SEPARATOR, "/")
}
