//! Advisory locks on whole files. A lock lasts until its file is closed or the process ends, and takes the place of
//! the one that the file had, also if it cannot be had.
//!
//! The standard library's locks would keep the file from being written, and would pile up on one another.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use windows_sys::Win32::Foundation::ERROR_LOCK_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{LOCK_FILE_FLAGS, LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY};

use super::{calls, held};

const SHARED: LOCK_FILE_FLAGS = 0;

fn lock(file: &File, flags: LOCK_FILE_FLAGS) -> io::Result<()> {
    // This fails if the file has no lock yet.
    let _ = calls::unlock(file);
    calls::lock(file, flags)
}

fn try_lock(file: &File, flags: LOCK_FILE_FLAGS) -> Result<(), TryLockError> {
    match lock(file, flags | LOCKFILE_FAIL_IMMEDIATELY) {
        Err(error) if held::is_one_of(&error, &[ERROR_LOCK_VIOLATION]) => Err(TryLockError::WouldBlock),
        locked => locked.map_err(TryLockError::Error),
    }
}

/// Opens a file that is there to be locked, and makes it if it is missing.
pub fn open(path: &Path) -> io::Result<File> {
    // On FAT and SMB, a removed file keeps its name until the last program has closed it.
    held::retry(|| File::options().read(true).write(true).create(true).truncate(false).open(path))
}

/// Waits until nobody else has a lock on the file.
pub fn exclusive(file: &File) -> io::Result<()> {
    lock(file, LOCKFILE_EXCLUSIVE_LOCK)
}

/// Waits until nobody else has an exclusive lock on the file.
pub fn shared(file: &File) -> io::Result<()> {
    lock(file, SHARED)
}

/// [`exclusive`] without the wait.
pub fn try_exclusive(file: &File) -> Result<(), TryLockError> {
    try_lock(file, LOCKFILE_EXCLUSIVE_LOCK)
}

/// [`shared`] without the wait.
pub fn try_shared(file: &File) -> Result<(), TryLockError> {
    try_lock(file, SHARED)
}

/// Lets go of a lock before its file is closed.
pub fn release(file: &File) -> io::Result<()> {
    calls::unlock(file)
}
