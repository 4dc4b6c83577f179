//! The system calls that some file systems lack, and what is done in their place.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{AtFlags, RenameFlags};
use rustix::io::Errno;

use crate::entry::SyncOutcome;

/// The ways in which a file system says that it does not know a call or a flag. On Linux two of them are the same.
const UNSUPPORTED: [Errno; 5] = [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY];

/// The magic numbers of statfs(2).
pub(super) const TMPFS: u32 = 0x0102_1994;
pub(super) const FUSE: u32 = 0x6573_5546;
const CIFS: u32 = 0xff53_4d42;
const SMB2: u32 = 0xfe53_4d42;

/// The calls whose answers depend on the file system. Tests give their own in place of [`SystemCalls::REAL`].
pub(super) struct SystemCalls {
    /// The strongest sync there is: `F_FULLFSYNC` on macOS, and `fsync` elsewhere.
    pub(super) full_sync: fn(&File) -> io::Result<()>,
    pub(super) fsync: fn(&File) -> io::Result<()>,
    /// A rename that fails if the new name is taken. The paths are relative to the folder.
    pub(super) rename_exclusively: fn(&File, &Path, &Path) -> rustix::io::Result<()>,
    /// The magic number of a file's file system, on Linux.
    pub(super) file_system_type: fn(&File) -> Option<u32>,
}

pub(super) fn is_unsupported(error: &io::Error) -> bool {
    Errno::from_io_error(error).is_some_and(|errno| UNSUPPORTED.contains(&errno))
}

/// Whether `syncfs` makes files durable there. On FUSE and SMB it succeeds without asking the server to sync anything.
pub(super) fn has_working_syncfs(file_system_type: Option<u32>) -> bool {
    !matches!(file_system_type, Some(FUSE | CIFS | SMB2))
}

impl SystemCalls {
    pub(super) const REAL: Self = Self {
        full_sync: File::sync_all,
        fsync: |file| Ok(rustix::fs::fsync(file)?),
        rename_exclusively: |folder, from, to| {
            rustix::fs::renameat_with(folder, from, folder, to, RenameFlags::NOREPLACE)
        },
        file_system_type: |file| {
            if cfg!(target_os = "linux") { Some(rustix::fs::fstatfs(file).ok()?.f_type as u32) } else { None }
        },
    };

    /// Syncs a file or a folder as far as its file system can. SMB and WebDAV have `fsync` but no `F_FULLFSYNC`, and
    /// some cannot sync a folder at all. Any other error stands, since a second sync can succeed with the bytes lost.
    pub(super) fn sync(&self, file: &File) -> io::Result<SyncOutcome> {
        for sync in [self.full_sync, self.fsync] {
            match sync(file) {
                Err(error) if is_unsupported(&error) => {}
                synced => return synced.map(|()| SyncOutcome::Synced),
            }
        }
        Ok(SyncOutcome::Unsupported)
    }

    /// Moves a file unless its new name is taken. NFS and some FUSE drivers cannot do that in one step, and exFAT has
    /// no hard links to do it with. So there it looks first.
    pub(super) fn rename_unless_taken(&self, folder: &File, from: &Path, to: &Path) -> rustix::io::Result<()> {
        match (self.rename_exclusively)(folder, from, to) {
            Err(errno) if UNSUPPORTED.contains(&errno) => {}
            renamed => return renamed,
        }
        match rustix::fs::statat(folder, to, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(_) => Err(Errno::EXIST),
            Err(Errno::NOENT) => rustix::fs::renameat(folder, from, folder, to),
            Err(errno) => Err(errno),
        }
    }
}
