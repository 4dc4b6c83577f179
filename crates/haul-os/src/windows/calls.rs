//! The calls of Windows that Rust's standard library lacks. This is all of haul's unsafe code.
//!
//! Each call is given a handle that is borrowed from an open file, strings that end in a zero, and buffers on the stack.
//! No file is opened for overlapped I/O, so each call is done with them when it returns.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_TYPE_DISK, GetDiskFreeSpaceExW, GetFileInformationByHandle, GetFileType,
    LOCK_FILE_FLAGS, LockFileEx, MoveFileExW, UnlockFile,
};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::IO::{DeviceIoControl, OVERLAPPED};
use windows_sys::Win32::System::Ioctl::{FILE_SET_SPARSE_BUFFER, FSCTL_SET_SPARSE};
use windows_sys::core::BOOL;

use crate::entry::FileId;

/// A lock keeps others from the bytes that it covers. So it covers one byte, at this offset times 2³², which no file has.
const LOCKED_BYTE_HIGH: u32 = 1 << 30;

/// The bytes of a volume.
pub(super) struct Space {
    pub(super) total: u64,
    /// What this user may still write.
    pub(super) available: u64,
}

fn check(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn wide(path: &Path) -> io::Result<Vec<u16>> {
    let mut units = Vec::from_iter(path.as_os_str().encode_wide());
    if units.contains(&0) {
        return Err(ErrorKind::InvalidFilename.into());
    }
    units.push(0);
    Ok(units)
}

/// Moves a file within its volume, unless the new name is taken.
pub(super) fn rename_unless_taken(from: &Path, to: &Path) -> io::Result<()> {
    let from = wide(from)?;
    let to = wide(to)?;
    // SAFETY: see the top of the module.
    check(unsafe { MoveFileExW(from.as_ptr(), to.as_ptr(), 0) })
}

pub(super) fn space(folder: &Path) -> io::Result<Space> {
    // The path of a share must end in a backslash.
    let folder = wide(&folder.join(""))?;
    let mut space = Space { total: 0, available: 0 };
    // SAFETY: see the top of the module. The last figure is optional.
    check(unsafe { GetDiskFreeSpaceExW(folder.as_ptr(), &mut space.available, &mut space.total, null_mut()) })?;
    Ok(space)
}

pub(super) fn file_id(file: &File) -> io::Result<FileId> {
    let mut information = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: see the top of the module.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut information) })?;
    let inode = (u64::from(information.nFileIndexHigh) << u32::BITS) | u64::from(information.nFileIndexLow);
    Ok(FileId { device: information.dwVolumeSerialNumber.into(), inode })
}

pub(super) fn is_on_disk(file: &File) -> bool {
    // SAFETY: see the top of the module.
    unsafe { GetFileType(file.as_raw_handle()) == FILE_TYPE_DISK }
}

pub(super) fn set_sparse(file: &File, is_sparse: bool) -> io::Result<()> {
    let input = FILE_SET_SPARSE_BUFFER { SetSparse: is_sparse };
    let length = size_of_val(&input) as u32;
    let input = (&raw const input).cast();
    let mut returned = 0;
    // SAFETY: see the top of the module. This control has no output.
    check(unsafe {
        DeviceIoControl(file.as_raw_handle(), FSCTL_SET_SPARSE, input, length, null_mut(), 0, &mut returned, null_mut())
    })
}

pub(super) fn lock(file: &File, flags: LOCK_FILE_FLAGS) -> io::Result<()> {
    let mut position = OVERLAPPED::default();
    position.Anonymous.Anonymous.OffsetHigh = LOCKED_BYTE_HIGH;
    // SAFETY: see the top of the module.
    check(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut position) })
}

pub(super) fn unlock(file: &File) -> io::Result<()> {
    // SAFETY: see the top of the module.
    check(unsafe { UnlockFile(file.as_raw_handle(), 0, LOCKED_BYTE_HIGH, 1, 0) })
}

/// Has Windows call `handler` on a new thread for each event of the console.
pub(super) fn add_console_handler(handler: extern "system" fn(u32) -> BOOL) -> io::Result<()> {
    // SAFETY: a safe function lasts as long as the process, and may be called on any thread.
    check(unsafe { SetConsoleCtrlHandler(Some(handler), true.into()) })
}
