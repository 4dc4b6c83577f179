//! Single files, by path or open.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::os::fd::AsFd;
pub use std::os::unix::fs::FileExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::io::Errno;

use super::system_calls::{SystemCalls, is_unsupported};
use crate::entry::FileId;

/// Options that make a file which only its owner may use.
pub fn private_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// Makes a folder, and those above it, that only their owner may use.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes a file that is open elsewhere survive a power cut, as far as its file system can.
pub fn sync(path: &Path) -> io::Result<()> {
    SystemCalls::REAL.sync(&File::open(path)?).map(drop)
}

/// Whether the file system of an open file has a sync at all.
pub fn can_sync(file: &File) -> bool {
    !(SystemCalls::REAL.fsync)(file).is_err_and(|error| is_unsupported(&error))
}

/// Whether an open file is a regular one, and not a pipe or a terminal.
pub fn is_regular(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.is_file())
}

/// Which file an open one is.
pub fn id(file: &File) -> io::Result<FileId> {
    file.metadata().map(|metadata| id_in(&metadata))
}

/// Which file or folder a path leads to.
pub fn id_at(path: &Path) -> io::Result<FileId> {
    path.metadata().map(|metadata| id_in(&metadata))
}

fn id_in(metadata: &Metadata) -> FileId {
    FileId { device: metadata.dev(), inode: metadata.ino() }
}

/// Two numbers of which one changes whenever the file does.
pub fn change_time(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

/// Standard input or output as a file, without its buffer.
pub fn of_stream(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// The error of a full disk, in the system's words.
pub fn disk_full() -> io::Error {
    Errno::NOSPC.into()
}

/// Whether a file system has refused a name for what is in it, or for a loop of links.
pub fn is_refused_name(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::ILSEQ | Errno::INVAL | Errno::LOOP))
}

/// Whether a rename has failed since another program holds the file, which here is no obstacle.
pub fn is_held(_error: &io::Error) -> bool {
    false
}
