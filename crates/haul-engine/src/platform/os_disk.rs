//! The real file system.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustix::fs::{AtFlags, FallocateFlags, FileType, Mode, OFlags, Stat, XattrFlags};
use rustix::io::Errno;

use super::disk::{Disk, DiskFile, FileId, FileSystem, IfTaken, Metadata, OpenMode, ReadAt, Stamp};
use super::system_calls::{SystemCalls, TMPFS, has_working_syncfs};

/// Several times the length of haul's own attribute.
const LONGEST_ATTRIBUTE: usize = 2048;
/// The umask takes away from these, as for any program.
const FILE_PERMISSIONS: Mode = Mode::from_raw_mode(0o666);
const DIR_PERMISSIONS: Mode = Mode::from_raw_mode(0o777);

/// The file system of the operating system.
pub struct OsFileSystem;

struct OsDisk {
    path: PathBuf,
    root: File,
    file_system_type: Option<u32>,
    calls: &'static SystemCalls,
}

struct OsFile {
    file: File,
    is_in_memory: bool,
    calls: &'static SystemCalls,
}

fn stamp_of(stat: &Stat) -> Stamp {
    // The fields' types differ between systems.
    #[allow(clippy::unnecessary_cast)]
    let modified = (stat.st_mtime as i64).saturating_mul(1_000_000_000).saturating_add(stat.st_mtime_nsec as i64);
    Stamp::new(stat.st_size as u64, modified)
}

impl FileSystem for OsFileSystem {
    fn create_folder(&self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&path)?;
        // A folder that may be written to but not read cannot be opened, and so cannot be synced.
        for parent in path.ancestors().skip(1).take(missing).filter_map(|parent| File::open(parent).ok()) {
            SystemCalls::REAL.sync(&parent)?;
        }
        Ok(rustix::fs::access(&path, rustix::fs::Access::WRITE_OK)?)
    }

    fn open_folder(&self, path: &Path) -> io::Result<Arc<dyn Disk>> {
        Ok(Arc::new(OsDisk::open_with(path, &SystemCalls::REAL)?))
    }

    fn sync_file(&self, path: &Path) -> io::Result<()> {
        SystemCalls::REAL.sync(&File::open(path)?)
    }
}

impl OsDisk {
    fn open_with(path: &Path, calls: &'static SystemCalls) -> io::Result<Self> {
        let root = File::open(path)?;
        let file_system_type = (calls.file_system_type)(&root);
        Ok(Self { path: path.into(), root, file_system_type, calls })
    }

    /// Moves a file within one file system.
    fn rename_path(&self, from: &Path, to: &str, if_taken: IfTaken) -> rustix::io::Result<()> {
        match if_taken {
            IfTaken::Keep => self.calls.rename_unless_taken(&self.root, from, to.as_ref()),
            IfTaken::Replace => rustix::fs::renameat(&self.root, from, &self.root, to),
        }
    }

    /// Moves a file into a subfolder on another file system. The copy is hidden until it is whole and synced.
    fn move_by_copying(&self, from: &str, to: &str, if_taken: IfTaken) -> io::Result<()> {
        let from = self.path.join(from);
        let target = std::path::absolute(self.path.join(to))?;
        let mut copy = tempfile::Builder::new().prefix(".haul-").tempfile_in(target.parent().unwrap_or(&self.path))?;
        let mut original = File::open(&from)?;
        io::copy(&mut original, &mut copy)?;
        let metadata = original.metadata()?;
        // exFAT has no permissions, and not every file system takes a date. The bytes are what matters.
        let _ = copy.as_file().set_permissions(metadata.permissions());
        let _ = copy.as_file().set_modified(metadata.modified()?);
        self.calls.sync(copy.as_file())?;
        self.rename_path(copy.path(), to, if_taken)?;
        copy.disable_cleanup(true);
        fs::remove_file(from)
    }
}

impl Disk for OsDisk {
    fn metadata(&self, name: &str) -> io::Result<Metadata> {
        let name = if name.is_empty() { "." } else { name };
        let stat = rustix::fs::statat(&self.root, name, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Metadata::File(stamp_of(&stat)),
            FileType::Directory => Metadata::Dir,
            _ => Metadata::Other,
        })
    }

    fn file_id(&self, name: &str) -> io::Result<FileId> {
        let stat = rustix::fs::statat(&self.root, name, AtFlags::SYMLINK_NOFOLLOW)?;
        // The fields' types differ between systems.
        #[allow(clippy::unnecessary_cast)]
        Ok(FileId { device: stat.st_dev as u64, inode: stat.st_ino as u64 })
    }

    fn open(&self, name: &str, mode: OpenMode) -> io::Result<Box<dyn DiskFile>> {
        let flags = match mode {
            // Without NONBLOCK, opening a named pipe would wait for a writer.
            OpenMode::Read => OFlags::RDONLY | OFlags::NONBLOCK,
            OpenMode::Write => OFlags::RDWR,
            OpenMode::Create => OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC,
        };
        let file = rustix::fs::openat(&self.root, name, flags | OFlags::CLOEXEC | OFlags::NOFOLLOW, FILE_PERMISSIONS)?;
        Ok(Box::new(OsFile { file: file.into(), is_in_memory: self.is_in_memory(), calls: self.calls }))
    }

    fn rename(&self, from: &str, to: &str, if_taken: IfTaken) -> io::Result<()> {
        match self.rename_path(from.as_ref(), to, if_taken) {
            Err(Errno::XDEV) => self.move_by_copying(from, to, if_taken),
            renamed => Ok(renamed?),
        }
    }

    fn remove_file(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.root, name, AtFlags::empty())?)
    }

    fn create_dir(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::mkdirat(&self.root, name, DIR_PERMISSIONS)?)
    }

    fn remove_dir(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.root, name, AtFlags::REMOVEDIR)?)
    }

    fn list(&self, name: &str) -> io::Result<Box<dyn Iterator<Item = io::Result<String>> + '_>> {
        let entries = fs::read_dir(self.path.join(name))?;
        Ok(Box::new(entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))))
    }

    fn resolve(&self, name: &str) -> io::Result<Option<String>> {
        let root = fs::canonicalize(&self.path)?;
        let real = fs::canonicalize(self.path.join(name))?;
        Ok(real.strip_prefix(root).ok().map(|inside| inside.to_string_lossy().into_owned()))
    }

    fn sync_dir(&self, name: &str) -> io::Result<()> {
        if name.is_empty() { self.calls.sync(&self.root) } else { self.calls.sync(&File::open(self.path.join(name))?) }
    }

    fn sync_all(&self) -> io::Result<()> {
        if has_working_syncfs(self.file_system_type) {
            #[cfg(target_os = "linux")]
            return Ok(rustix::fs::syncfs(&self.root)?);
        }
        Err(ErrorKind::Unsupported.into())
    }

    fn attribute(&self, name: &str, key: &str) -> io::Result<Vec<u8>> {
        let mut value = [0; LONGEST_ATTRIBUTE];
        let length = rustix::fs::lgetxattr(self.path.join(name), key, &mut value[..])?;
        Ok(value[..length].into())
    }

    fn is_in_memory(&self) -> bool {
        self.file_system_type == Some(TMPFS)
    }

    fn capacity(&self) -> u64 {
        rustix::fs::fstatvfs(&self.root).map_or(0, |system| system.f_blocks.saturating_mul(system.f_frsize))
    }
}

impl ReadAt for OsFile {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.stamp()?.size)
    }
}

impl DiskFile for OsFile {
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        // In memory, allocating would touch every page twice, so the free space is only looked at.
        if self.is_in_memory {
            let system = rustix::fs::fstatvfs(&self.file)?;
            let is_short = system.f_blocks > 0 && system.f_bavail.saturating_mul(system.f_frsize) < length;
            return if is_short { Err(Errno::NOSPC.into()) } else { Ok(()) };
        }
        match rustix::fs::fallocate(&self.file, FallocateFlags::empty(), 0, length) {
            Ok(()) | Err(Errno::NOTSUP | Errno::NOSYS | Errno::INVAL | Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn stamp(&self) -> io::Result<Stamp> {
        Ok(stamp_of(&rustix::fs::fstat(&self.file)?))
    }

    fn set_modified(&self, time: SystemTime) -> io::Result<()> {
        self.file.set_modified(time)
    }

    fn set_attribute(&self, key: &str, value: &[u8]) -> io::Result<()> {
        Ok(rustix::fs::fsetxattr(&self.file, key, value, XattrFlags::empty())?)
    }

    fn sync(&self) -> io::Result<()> {
        self.calls.sync(&self.file)
    }

    fn try_lock(&self) -> io::Result<bool> {
        match self.file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use haul_testkit::Folder;

    use super::*;
    use crate::platform::system_calls::FUSE;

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

    fn sync_a_file_and_its_folder(calls: &'static SystemCalls) -> io::Result<()> {
        let folder = Folder::new();
        let disk = OsDisk::open_with(folder.path(), calls)?;
        disk.open("file", OpenMode::Create)?.sync()?;
        disk.sync_dir("")
    }

    #[test]
    fn without_a_full_sync_files_and_folders_get_an_fsync() {
        sync_a_file_and_its_folder(&SMB).unwrap();
        assert_eq!(FSYNCS.get(), 2);
    }

    #[test]
    fn a_file_system_that_cannot_sync_is_used_but_a_sync_that_fails_is_an_error() {
        sync_a_file_and_its_folder(&SystemCalls { fsync: |_| Err(Errno::INVAL.into()), ..SMB }).unwrap();
        sync_a_file_and_its_folder(&SystemCalls { fsync: |_| Err(Errno::IO.into()), ..SMB }).unwrap_err();
        sync_a_file_and_its_folder(&SystemCalls { full_sync: |_| Err(Errno::IO.into()), ..SMB }).unwrap_err();
    }

    #[test]
    fn fuse_has_no_sync_of_the_whole_file_system() {
        let folder = Folder::new();
        let disk = OsDisk::open_with(folder.path(), &EXFAT).unwrap();
        assert_eq!(disk.sync_all().unwrap_err().kind(), ErrorKind::Unsupported);
    }

    #[test]
    fn without_an_exclusive_rename_a_free_name_is_taken_and_a_used_one_kept() {
        for move_file in [OsDisk::rename, OsDisk::move_by_copying] {
            let folder = Folder::new();
            folder.write("part", "new");
            folder.write("used", "mine");
            let disk = OsDisk::open_with(folder.path(), &EXFAT).unwrap();
            assert_eq!(move_file(&disk, "part", "used", IfTaken::Keep).unwrap_err().kind(), ErrorKind::AlreadyExists);
            move_file(&disk, "part", "free", IfTaken::Keep).unwrap();
            assert_eq!([folder.read("used"), folder.read("free")], [&b"mine"[..], b"new"]);
            assert_eq!(disk.list("").unwrap().count(), 2);
        }
    }
}
