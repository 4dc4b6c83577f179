//! A folder, and the files in it by their names. A link in the last part of a name is never followed.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{Access, AtFlags, FallocateFlags, FileType, Mode, OFlags, Stat, XattrFlags};
use rustix::io::Errno;

use super::system_calls::{SystemCalls, TMPFS, has_working_syncfs, is_unsupported};
use crate::entry::{
    EntryKind, EntryStatus, FileId, IfTaken, LONGEST_ATTRIBUTE, OpenMode, SyncOutcome, WINDOWS_TIME_STEP,
};

/// The umask takes away from these, as for any program.
const FILE_PERMISSIONS: Mode = Mode::from_raw_mode(0o666);
const DIR_PERMISSIONS: Mode = Mode::from_raw_mode(0o777);

/// An open folder.
pub struct Folder {
    path: PathBuf,
    root: File,
    file_system_type: Option<u32>,
    calls: &'static SystemCalls,
}

/// An open file of a [`Folder`].
pub struct FolderFile {
    file: File,
    is_in_memory: bool,
    calls: &'static SystemCalls,
}

fn status_of(stat: &Stat) -> EntryStatus {
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => EntryKind::File,
        FileType::Directory => EntryKind::Dir,
        _ => EntryKind::Other,
    };
    // The fields' types differ between systems.
    #[allow(clippy::unnecessary_cast)]
    let modified = (stat.st_mtime as i64).saturating_mul(1_000_000_000).saturating_add(stat.st_mtime_nsec as i64);
    EntryStatus { kind, size: stat.st_size as u64, modified }
}

/// Fails unless files may be made in the folder at `path`.
pub fn check_is_writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, Access::WRITE_OK)?)
}

impl Folder {
    /// Opens a folder that exists.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::open_with(path, &SystemCalls::REAL)
    }

    fn open_with(path: &Path, calls: &'static SystemCalls) -> io::Result<Self> {
        let root = File::open(path)?;
        let file_system_type = (calls.file_system_type)(&root);
        Ok(Self { path: path.into(), root, file_system_type, calls })
    }

    /// The path of a name.
    pub fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// What is under a name. `""` is the folder itself.
    pub fn status(&self, name: &str) -> io::Result<EntryStatus> {
        let name = if name.is_empty() { "." } else { name };
        Ok(status_of(&rustix::fs::statat(&self.root, name, AtFlags::SYMLINK_NOFOLLOW)?))
    }

    /// Which file a name leads to.
    pub fn file_id(&self, name: &str) -> io::Result<FileId> {
        let stat = rustix::fs::statat(&self.root, name, AtFlags::SYMLINK_NOFOLLOW)?;
        // The fields' types differ between systems.
        #[allow(clippy::unnecessary_cast)]
        Ok(FileId { device: stat.st_dev as u64, inode: stat.st_ino as u64 })
    }

    /// Opens a file.
    pub fn open_file(&self, name: &str, mode: OpenMode) -> io::Result<FolderFile> {
        let flags = match mode {
            // Without NONBLOCK, opening a named pipe would wait for a writer.
            OpenMode::Read => OFlags::RDONLY | OFlags::NONBLOCK,
            OpenMode::Write => OFlags::RDWR,
            OpenMode::Create => OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC,
        };
        let file = rustix::fs::openat(&self.root, name, flags | OFlags::CLOEXEC | OFlags::NOFOLLOW, FILE_PERMISSIONS)?;
        Ok(FolderFile { file: file.into(), is_in_memory: self.is_in_memory(), calls: self.calls })
    }

    /// Moves a file. It fails with `AlreadyExists` if `to` is taken and must be kept, and with `CrossesDevices` if `to`
    /// is on another file system.
    pub fn rename(&self, from: &str, to: &str, if_taken: IfTaken) -> io::Result<()> {
        Ok(match if_taken {
            IfTaken::Keep => self.calls.rename_unless_taken(&self.root, from.as_ref(), to.as_ref()),
            IfTaken::Replace => rustix::fs::renameat(&self.root, from, &self.root, to),
        }?)
    }

    /// Removes a file.
    pub fn remove_file(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.root, name, AtFlags::empty())?)
    }

    /// Makes one folder.
    pub fn create_dir(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::mkdirat(&self.root, name, DIR_PERMISSIONS)?)
    }

    /// Removes a folder that is empty.
    pub fn remove_dir(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.root, name, AtFlags::REMOVEDIR)?)
    }

    /// Makes the names in a folder survive a power cut, if the file system can.
    pub fn sync_dir(&self, name: &str) -> io::Result<SyncOutcome> {
        if name.is_empty() { self.calls.sync(&self.root) } else { self.calls.sync(&File::open(self.path_of(name))?) }
    }

    /// Syncs the whole file system in one call. It fails with `Unsupported` where there is no such call.
    pub fn sync_all(&self) -> io::Result<()> {
        if has_working_syncfs(self.file_system_type) {
            #[cfg(target_os = "linux")]
            match rustix::fs::syncfs(&self.root).map_err(io::Error::from) {
                Err(error) if super::system_calls::is_unsupported(&error) => {}
                synced => return synced,
            }
        }
        Err(ErrorKind::Unsupported.into())
    }

    /// Reads an extended attribute of a file.
    pub fn attribute(&self, name: &str, key: &str) -> io::Result<Vec<u8>> {
        let mut value = [0; LONGEST_ATTRIBUTE];
        let length = rustix::fs::lgetxattr(self.path_of(name), key, &mut value[..])?;
        Ok(value[..length].into())
    }

    /// Whether the file system is in memory, where there is nothing to sync.
    pub fn is_in_memory(&self) -> bool {
        self.file_system_type == Some(TMPFS)
    }

    /// The size of the file system in bytes, or 0 if that is not known.
    pub fn capacity(&self) -> u64 {
        rustix::fs::fstatvfs(&self.root).map_or(0, |system| system.f_blocks.saturating_mul(system.f_frsize))
    }
}

impl FolderFile {
    /// The file itself.
    pub fn as_file(&self) -> &File {
        &self.file
    }

    /// Reserves room for `length` bytes, or at least finds out that there is none.
    pub fn allocate(&self, length: u64) -> io::Result<()> {
        // In memory, allocating would touch every page twice, so the free space is only looked at.
        if self.is_in_memory {
            let system = rustix::fs::fstatvfs(&self.file)?;
            let is_short = system.f_blocks > 0 && system.f_bavail.saturating_mul(system.f_frsize) < length;
            return if is_short { Err(Errno::NOSPC.into()) } else { Ok(()) };
        }
        match rustix::fs::fallocate(&self.file, FallocateFlags::empty(), 0, length).map_err(io::Error::from) {
            Err(error) if is_unsupported(&error) || error.kind() == ErrorKind::Interrupted => Ok(()),
            allocated => allocated,
        }
    }

    /// The file's size and time.
    pub fn status(&self) -> io::Result<EntryStatus> {
        Ok(status_of(&rustix::fs::fstat(&self.file)?))
    }

    /// The size and time that the file keeps once it is closed. The time is one that every system reads the same.
    pub fn final_status(&self) -> io::Result<EntryStatus> {
        let status = self.status()?;
        let excess = status.modified % WINDOWS_TIME_STEP;
        if excess <= 0 {
            return Ok(status);
        }
        // Not every file system takes a date, and then it stays as it is.
        let _ =
            self.file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos((status.modified - excess) as u64));
        self.status()
    }

    /// Sets an extended attribute.
    pub fn set_attribute(&self, key: &str, value: &[u8]) -> io::Result<()> {
        Ok(rustix::fs::fsetxattr(&self.file, key, value, XattrFlags::empty())?)
    }

    /// Makes the file's bytes and metadata survive a power cut, if the file system can.
    pub fn sync(&self) -> io::Result<SyncOutcome> {
        self.calls.sync(&self.file)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::fs;

    use super::*;
    use crate::unix::system_calls::FUSE;

    thread_local! {
        static FSYNCS: Cell<usize> = const { Cell::new(0) };
    }

    /// An SMB share as macOS mounts it.
    const SMB: SystemCalls = SystemCalls {
        full_sync: |_| Err(Errno::NOTSUP.into()),
        fsync: |_| {
            FSYNCS.set(FSYNCS.get() + 1);
            Ok(())
        },
        ..SystemCalls::REAL
    };

    /// exFAT through FUSE.
    const EXFAT: SystemCalls = SystemCalls {
        rename_exclusively: |_, _, _| Err(Errno::INVAL),
        file_system_type: |_| Some(FUSE),
        ..SystemCalls::REAL
    };

    fn sync_a_file_and_its_folder(calls: &'static SystemCalls) -> io::Result<SyncOutcome> {
        let scratch = tempfile::tempdir()?;
        let folder = Folder::open_with(scratch.path(), calls)?;
        folder.open_file("file", OpenMode::Create)?.sync()?;
        folder.sync_dir("")
    }

    #[test]
    fn without_a_full_sync_files_and_folders_get_an_fsync() {
        assert_eq!(sync_a_file_and_its_folder(&SMB).unwrap(), SyncOutcome::Synced);
        assert_eq!(FSYNCS.get(), 2);
    }

    #[test]
    fn a_file_system_that_cannot_sync_is_used_but_a_sync_that_fails_is_an_error() {
        let outcome = sync_a_file_and_its_folder(&SystemCalls { fsync: |_| Err(Errno::INVAL.into()), ..SMB });
        assert_eq!(outcome.unwrap(), SyncOutcome::Unsupported);
        sync_a_file_and_its_folder(&SystemCalls { fsync: |_| Err(Errno::IO.into()), ..SMB }).unwrap_err();
        sync_a_file_and_its_folder(&SystemCalls { full_sync: |_| Err(Errno::IO.into()), ..SMB }).unwrap_err();
    }

    #[test]
    fn fuse_has_no_sync_of_the_whole_file_system() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder::open_with(scratch.path(), &EXFAT).unwrap();
        assert_eq!(folder.sync_all().unwrap_err().kind(), ErrorKind::Unsupported);
    }

    #[test]
    fn without_an_exclusive_rename_a_free_name_is_taken_and_a_used_one_kept() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder::open_with(scratch.path(), &EXFAT).unwrap();
        fs::write(folder.path_of("part"), "new").unwrap();
        fs::write(folder.path_of("used"), "mine").unwrap();
        assert_eq!(folder.rename("part", "used", IfTaken::Keep).unwrap_err().kind(), ErrorKind::AlreadyExists);
        folder.rename("part", "free", IfTaken::Keep).unwrap();
        assert_eq!(["used", "free"].map(|name| fs::read_to_string(folder.path_of(name)).unwrap()), ["mine", "new"]);
    }

    #[test]
    fn a_finished_file_has_a_time_that_windows_reads_the_same() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder::open(scratch.path()).unwrap();
        let file = folder.open_file("file", OpenMode::Create).unwrap();
        file.as_file().set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos(1_000_000_199)).unwrap();
        assert_eq!(file.final_status().unwrap().modified, 1_000_000_100);
        assert_eq!(folder.status("file").unwrap().modified, 1_000_000_100);
    }
}
