//! Single files, by path or open.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt as _, MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsHandle;
use std::path::Path;

use windows_sys::Win32::Foundation::{
    ERROR_CANT_RESOLVE_FILENAME, ERROR_DISK_FULL, ERROR_INVALID_FUNCTION, ERROR_INVALID_PARAMETER, ERROR_NOT_SUPPORTED,
};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAGS_AND_ATTRIBUTES};

use super::{calls, held};
use crate::entry::{FileId, SyncOutcome};

/// Reads and writes at an offset. Unlike on Unix, they move the file's own position.
pub trait FileExt {
    /// Reads some bytes from `offset` on, and returns their number.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Fills `buffer` from `offset` on.
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// Writes all of `bytes` at `offset`.
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
}

impl FileExt for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.seek_read(buffer, offset)
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.seek_read(&mut buffer[filled..], offset + filled as u64)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                count => filled += count,
            }
        }
        Ok(())
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut written = 0;
        while written < bytes.len() {
            match self.seek_write(&bytes[written..], offset + written as u64)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                count => written += count,
            }
        }
        Ok(())
    }
}

/// Options for a file with secrets. It gets the permissions of its folder, which in a user's profile are private.
pub fn private_options() -> OpenOptions {
    OpenOptions::new()
}

/// Makes a folder for secrets, and those above it. They get the permissions of the folder above them.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// Makes a file that is open elsewhere survive a power cut, as far as its file system can.
pub fn sync(path: &Path) -> io::Result<()> {
    // Only a handle that may write can be flushed.
    flush(&held::retry(|| File::options().write(true).open(path))?).map(drop)
}

/// Whether the file system of a file that is open for writing has a sync at all.
pub fn can_sync(file: &File) -> bool {
    !matches!(flush(file), Ok(SyncOutcome::Unsupported))
}

pub(super) fn flush(file: &File) -> io::Result<SyncOutcome> {
    match file.sync_all() {
        Ok(()) => Ok(SyncOutcome::Synced),
        Err(error)
            if held::is_one_of(&error, &[ERROR_INVALID_FUNCTION, ERROR_INVALID_PARAMETER, ERROR_NOT_SUPPORTED]) =>
        {
            Ok(SyncOutcome::Unsupported)
        }
        Err(error) => Err(error),
    }
}

/// Whether an open file is a regular one, and not a pipe or a console. The standard library takes a pipe for a file.
pub fn is_regular(file: &File) -> io::Result<bool> {
    Ok(calls::is_on_disk(file) && file.metadata()?.is_file())
}

/// Which file an open one is.
pub fn id(file: &File) -> io::Result<FileId> {
    calls::file_id(file)
}

/// Which file or folder a path leads to.
pub fn id_at(path: &Path) -> io::Result<FileId> {
    id_with(path, 0)
}

pub(super) fn id_with(path: &Path, flags: FILE_FLAGS_AND_ATTRIBUTES) -> io::Result<FileId> {
    // A handle without access can be had whoever holds the file, and with backup semantics for a folder too.
    id(&File::options().access_mode(0).custom_flags(FILE_FLAG_BACKUP_SEMANTICS | flags).open(path)?)
}

/// Two numbers of which one changes whenever the file does.
pub fn change_time(metadata: &Metadata) -> (i64, i64) {
    (metadata.creation_time() as i64, metadata.last_write_time() as i64)
}

/// Standard input or output as a file, without its buffer.
pub fn of_stream(stream: impl AsHandle) -> io::Result<File> {
    stream.as_handle().try_clone_to_owned().map(File::from)
}

/// The error of a full disk, in the system's words.
pub fn disk_full() -> io::Error {
    io::Error::from_raw_os_error(ERROR_DISK_FULL as i32)
}

/// Whether a file system has refused a name for what is in it, or for a loop of links.
pub fn is_refused_name(error: &io::Error) -> bool {
    held::is_one_of(error, &[ERROR_INVALID_PARAMETER, ERROR_CANT_RESOLVE_FILENAME])
}

/// Whether a rename has failed since another program holds the file.
pub fn is_held(error: &io::Error) -> bool {
    error.kind() == ErrorKind::ResourceBusy
}
