//! Advisory locks on whole files. A lock lasts until its file is closed or the process ends, and takes the place of
//! the one that the file had, also if it cannot be had.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

/// Opens a file that is there to be locked, and makes it if it is missing.
pub fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

/// Waits until nobody else has a lock on the file.
pub fn exclusive(file: &File) -> io::Result<()> {
    file.lock()
}

/// Waits until nobody else has an exclusive lock on the file.
pub fn shared(file: &File) -> io::Result<()> {
    file.lock_shared()
}

/// [`exclusive`] without the wait.
pub fn try_exclusive(file: &File) -> Result<(), TryLockError> {
    file.try_lock()
}

/// [`shared`] without the wait.
pub fn try_shared(file: &File) -> Result<(), TryLockError> {
    file.try_lock_shared()
}

/// Lets go of a lock before its file is closed.
pub fn release(file: &File) -> io::Result<()> {
    file.unlock()
}
