//! What a folder and a bucket both say about a file.

use std::io::Read;

/// What a write does if its name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    /// It leaves the file that is there.
    Keep,
    /// It replaces that file.
    Replace,
}

/// How a write ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// The file is stored.
    Stored,
    /// Another file has the name, and stays.
    NameTaken,
}

/// A file that is open for reading.
pub struct StoredFile {
    /// Its size.
    pub size: u64,
    /// When it was modified, in nanoseconds since 1970.
    pub modified: i64,
    /// Its bytes.
    pub reader: Box<dyn Read + Send>,
}
