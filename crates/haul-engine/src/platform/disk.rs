//! The calls that haul makes on a file system.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

pub use haul_os::{FileId, IfTaken, OpenMode};

/// Whether `error` shows that nothing has the name. After any other error, a file may well be there.
pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Opens folders.
pub trait FileSystem: Send + Sync {
    /// Makes a folder and those above it, durably, and checks that it can be written to.
    fn create_folder(&self, path: &Path) -> io::Result<()>;

    /// Opens a folder that exists.
    fn open_folder(&self, path: &Path) -> io::Result<Arc<dyn Disk>>;

    /// Syncs a file that somebody else writes. The ledger uses it on SQLite's write-ahead log.
    fn sync_file(&self, path: &Path) -> io::Result<()>;

    /// Whether the file system of a folder has no call that syncs a file. To find out, it may make a file there for a
    /// moment, so the folder should be haul's own.
    fn lacks_sync(&self, _folder: &Path) -> bool {
        false
    }
}

/// A folder and all that is below it. Names are relative to it, with `/` between their parts, and `""` is the folder
/// itself. A link in the last part of a name is never followed.
pub trait Disk: Send + Sync {
    /// What is under a name.
    fn metadata(&self, name: &str) -> io::Result<Metadata>;

    /// Which file a name leads to.
    fn file_id(&self, name: &str) -> io::Result<FileId>;

    /// Opens a file.
    fn open(&self, name: &str, mode: OpenMode) -> io::Result<Box<dyn DiskFile>>;

    /// Moves a file. It fails with `AlreadyExists` if `to` is taken and must be kept.
    fn rename(&self, from: &str, to: &str, if_taken: IfTaken) -> io::Result<()>;

    /// Removes a file.
    fn remove_file(&self, name: &str) -> io::Result<()>;

    /// Makes one folder. It fails with `AlreadyExists` if the name is taken, and `NotFound` if the parent is missing.
    fn create_dir(&self, name: &str) -> io::Result<()>;

    /// Removes a folder that is empty.
    fn remove_dir(&self, name: &str) -> io::Result<()>;

    /// The names in a folder.
    fn list(&self, name: &str) -> io::Result<Box<dyn Iterator<Item = io::Result<String>> + '_>>;

    /// What a name comes to once links are followed, or `None` if that lies outside.
    fn resolve(&self, name: &str) -> io::Result<Option<String>>;

    /// Makes the names in a folder survive a power cut.
    fn sync_dir(&self, name: &str) -> io::Result<()>;

    /// Syncs the whole file system in one call. It fails with `Unsupported` where there is no such call.
    fn sync_all(&self) -> io::Result<()>;

    /// Reads an extended attribute of a file.
    fn attribute(&self, name: &str, key: &str) -> io::Result<Vec<u8>>;

    /// Whether the file system is in memory, where there is nothing to sync.
    fn is_in_memory(&self) -> bool;

    /// The size of the file system in bytes, or 0 if that is not known.
    fn capacity(&self) -> u64;
}

/// What to tell the user of a folder whose file system has no sync.
pub fn no_sync_warning(folder: &Path) -> String {
    let folder = folder.display();
    format!("the file system of `{folder}` cannot sync, so a power cut may leave files there that are not whole")
}

/// An open file.
pub trait DiskFile: ReadAt {
    /// Writes all of `bytes` at `offset`.
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;

    /// Reserves room for `length` bytes, or at least finds out that there is none.
    fn allocate(&self, length: u64) -> io::Result<()>;

    /// The size and the modification time that a file keeps, once it has been written.
    fn stamp(&self) -> io::Result<Stamp>;

    /// Sets the modification time.
    fn set_modified(&self, time: SystemTime) -> io::Result<()>;

    /// Sets an extended attribute.
    fn set_attribute(&self, key: &str, value: &[u8]) -> io::Result<()>;

    /// Makes the file's bytes and metadata survive a power cut. Its name takes [`Disk::sync_dir`].
    fn sync(&self) -> io::Result<()>;

    /// Locks the file until it is closed or the process ends. Returns false if another has the lock.
    fn try_lock(&self) -> io::Result<bool>;
}

/// Bytes that can be read from any offset.
pub trait ReadAt: Send + Sync {
    /// Fills `buffer` from `offset` on.
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// The number of bytes.
    fn size(&self) -> io::Result<u64>;
}

/// Enough of a file's metadata to tell that it has not been changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stamp {
    /// Its size.
    pub size: u64,
    /// Its modification time, in nanoseconds since 1970.
    pub modified: i64,
}

impl Stamp {
    /// Its time in whole seconds since 1970, as servers give theirs.
    pub(crate) fn modified_seconds(self) -> i64 {
        const NANOSECONDS: i64 = 1_000_000_000;
        self.modified / NANOSECONDS
    }

    /// The stamp of a file of `size` bytes that was last changed at `modified`.
    pub fn new(size: u64, modified: i64) -> Self {
        Self { size, modified }
    }
}

/// What is under a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metadata {
    /// A regular file.
    File(Stamp),
    /// A folder.
    Dir,
    /// A link or a device.
    Other,
}

/// Reads an open file from its start to its end.
pub struct FileReader {
    file: Box<dyn DiskFile>,
    offset: u64,
    size: u64,
}

impl FileReader {
    /// Opens the file `name`.
    pub fn open(disk: &dyn Disk, name: &str) -> io::Result<Self> {
        let file = disk.open(name, OpenMode::Read)?;
        Ok(Self { size: file.size()?, file, offset: 0 })
    }

    /// The size of the file when it was opened.
    pub fn size(&self) -> u64 {
        self.size
    }
}

impl io::Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (self.size - self.offset).min(buffer.len() as u64) as usize;
        self.file.read_exact_at(&mut buffer[..count], self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
