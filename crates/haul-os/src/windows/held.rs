//! Files that another program holds open, which Windows lets nobody rename, replace or remove.

use std::io::{self, ErrorKind};
use std::time::Duration;

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, WIN32_ERROR};

/// Virus scanners and indexers hold a new file for a moment. The waits are chosen, not measured, and come to a second.
const WAITS: [Duration; 6] = [
    Duration::from_millis(10),
    Duration::from_millis(20),
    Duration::from_millis(70),
    Duration::from_millis(150),
    Duration::from_millis(250),
    Duration::from_millis(500),
];

pub(super) fn is_one_of(error: &io::Error, codes: &[WIN32_ERROR]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as WIN32_ERROR)))
}

pub(super) fn is_denied(error: &io::Error) -> bool {
    is_one_of(error, &[ERROR_ACCESS_DENIED])
}

/// Access is also denied to a file that is to be replaced while it is open, and to one whose removal waits for a close.
pub(super) fn may_be_held(error: &io::Error) -> bool {
    is_one_of(error, &[ERROR_SHARING_VIOLATION, ERROR_ACCESS_DENIED])
}

/// Tries again for a while as long as the file may be held.
pub(super) fn retry<T>(mut action: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for wait in WAITS {
        match action() {
            Err(error) if may_be_held(&error) => std::thread::sleep(wait),
            result => return result,
        }
    }
    action()
}

/// The error for a file that stays held.
pub(super) fn error() -> io::Error {
    io::Error::new(
        ErrorKind::ResourceBusy,
        "another program has the file open, or it is read-only; close it, and run this again",
    )
}
