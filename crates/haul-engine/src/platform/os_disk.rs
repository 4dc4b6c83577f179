//! The real file system.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustix::fs::{AtFlags, FallocateFlags, FileType, Mode, OFlags, RenameFlags, Stat, XattrFlags};
use rustix::io::Errno;

use super::disk::{Disk, DiskFile, FileSystem, IfTaken, Metadata, OpenMode, ReadAt, Stamp};

/// `TMPFS_MAGIC` of statfs(2).
const TMPFS: u64 = 0x0102_1994;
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
    is_in_memory: bool,
}

struct OsFile {
    file: File,
    is_in_memory: bool,
}

fn stamp_of(stat: &Stat) -> Stamp {
    // The fields' types differ between systems.
    #[allow(clippy::unnecessary_cast)]
    let modified = (stat.st_mtime as i64).saturating_mul(1_000_000_000).saturating_add(stat.st_mtime_nsec as i64);
    Stamp::new(stat.st_size as u64, modified)
}

fn sync_dir(dir: &File) -> io::Result<()> {
    match dir.sync_all() {
        // Some network file systems cannot sync a folder, and need not.
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
        synced => synced,
    }
}

impl FileSystem for OsFileSystem {
    fn create_folder(&self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&path)?;
        // A folder that may be written to but not read cannot be opened, and so cannot be synced.
        for parent in path.ancestors().skip(1).take(missing).filter_map(|parent| File::open(parent).ok()) {
            sync_dir(&parent)?;
        }
        Ok(rustix::fs::access(&path, rustix::fs::Access::WRITE_OK)?)
    }

    fn open_folder(&self, path: &Path) -> io::Result<Arc<dyn Disk>> {
        let root = File::open(path)?;
        let is_in_memory =
            cfg!(target_os = "linux") && rustix::fs::fstatfs(&root).is_ok_and(|system| system.f_type as u64 == TMPFS);
        Ok(Arc::new(OsDisk { path: path.into(), root, is_in_memory }))
    }

    fn sync_file(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }
}

impl OsDisk {
    fn rename_unless_taken(&self, from: &str, to: &str) -> rustix::io::Result<()> {
        match rustix::fs::renameat_with(&self.root, from, &self.root, to, RenameFlags::NOREPLACE) {
            // NFS and some FUSE file systems do not know the flag.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) if self.metadata(to).is_ok() => Err(Errno::EXIST),
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => rustix::fs::renameat(&self.root, from, &self.root, to),
            renamed => renamed,
        }
    }

    /// Moves a file into a subfolder on another file system. The copy is hidden until it is whole and synced.
    fn move_by_copying(&self, from: &str, to: &str, if_taken: IfTaken) -> io::Result<()> {
        let from = self.path.join(from);
        let to = self.path.join(to);
        let mut copy = tempfile::Builder::new().prefix(".haul-").tempfile_in(to.parent().unwrap_or(&self.path))?;
        let mut original = File::open(&from)?;
        io::copy(&mut original, &mut copy)?;
        copy.as_file().set_permissions(original.metadata()?.permissions())?;
        copy.as_file().set_modified(original.metadata()?.modified()?)?;
        copy.as_file().sync_all()?;
        match if_taken {
            IfTaken::Keep => copy.persist_noclobber(to)?,
            IfTaken::Replace => copy.persist(to)?,
        };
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

    fn open(&self, name: &str, mode: OpenMode) -> io::Result<Box<dyn DiskFile>> {
        let flags = match mode {
            // Without NONBLOCK, opening a named pipe would wait for a writer.
            OpenMode::Read => OFlags::RDONLY | OFlags::NONBLOCK,
            OpenMode::Write => OFlags::RDWR,
            OpenMode::Create => OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC,
        };
        let file = rustix::fs::openat(&self.root, name, flags | OFlags::CLOEXEC | OFlags::NOFOLLOW, FILE_PERMISSIONS)?;
        Ok(Box::new(OsFile { file: file.into(), is_in_memory: self.is_in_memory }))
    }

    fn rename(&self, from: &str, to: &str, if_taken: IfTaken) -> io::Result<()> {
        let renamed = match if_taken {
            IfTaken::Keep => self.rename_unless_taken(from, to),
            IfTaken::Replace => rustix::fs::renameat(&self.root, from, &self.root, to),
        };
        match renamed {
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
        if name.is_empty() { sync_dir(&self.root) } else { sync_dir(&File::open(self.path.join(name))?) }
    }

    #[cfg(target_os = "linux")]
    fn sync_all(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.root)?)
    }

    #[cfg(not(target_os = "linux"))]
    fn sync_all(&self) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn attribute(&self, name: &str, key: &str) -> io::Result<Vec<u8>> {
        let mut value = [0; LONGEST_ATTRIBUTE];
        let length = rustix::fs::lgetxattr(self.path.join(name), key, &mut value[..])?;
        Ok(value[..length].into())
    }

    fn is_in_memory(&self) -> bool {
        self.is_in_memory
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
        self.file.sync_all()
    }

    fn try_lock(&self) -> io::Result<bool> {
        match self.file.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}
