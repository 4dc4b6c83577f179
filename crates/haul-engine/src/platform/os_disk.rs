//! The real file system.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use haul_os::file::FileExt;
use haul_os::folder::{Folder, FolderFile};
use haul_os::{EntryKind, EntryStatus, SyncOutcome};

use super::disk::{Disk, DiskFile, FileId, FileSystem, IfTaken, Metadata, OpenMode, ReadAt, Stamp};

/// The empty file that is synced to see whether that can be done. Its name is fixed, so one that a kill has left goes
/// with the next try.
const SYNC_PROBE: &str = "sync-probe";

/// The file system of the operating system.
pub struct OsFileSystem;

struct OsDisk {
    folder: Folder,
}

struct OsFile {
    file: FolderFile,
}

fn stamp_of(status: EntryStatus) -> Stamp {
    Stamp::new(status.size, status.modified)
}

impl FileSystem for OsFileSystem {
    fn create_folder(&self, path: &Path) -> io::Result<()> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&path)?;
        // A folder that may be written to but not read cannot be opened, and so cannot be synced.
        for parent in path.ancestors().skip(1).take(missing).filter_map(|parent| Folder::open(parent).ok()) {
            parent.sync_dir("")?;
        }
        haul_os::folder::check_is_writable(&path)
    }

    fn open_folder(&self, path: &Path) -> io::Result<Arc<dyn Disk>> {
        Ok(Arc::new(OsDisk::open_folder(path)?))
    }

    fn sync_file(&self, path: &Path) -> io::Result<()> {
        haul_os::file::sync(path)
    }

    fn lacks_sync(&self, folder: &Path) -> bool {
        let Ok(folder) = Folder::open(folder) else { return false };
        // A sync of the folder would not tell: some file systems sync files and not folders.
        let outcome = folder.open_file(SYNC_PROBE, OpenMode::Create).and_then(|file| file.sync());
        let _ = folder.remove_file(SYNC_PROBE);
        // Any other error shows when a real file is written.
        matches!(outcome, Ok(SyncOutcome::Unsupported))
    }
}

impl OsDisk {
    fn open_folder(path: &Path) -> io::Result<Self> {
        Ok(Self { folder: Folder::open(path)? })
    }

    /// Moves a file into a subfolder on another file system. The copy is hidden until it is whole and synced.
    fn move_by_copying(&self, from: &str, to: &str, if_taken: IfTaken) -> io::Result<()> {
        let subfolder = to.rsplit_once('/').map_or("", |(subfolder, _)| subfolder);
        let create = |path: &Path| File::create_new(path);
        let mut copy = tempfile::Builder::new().prefix(".haul-").make_in(self.folder.path_of(subfolder), create)?;
        let copy_name = haul_os::name_of(&Path::new(subfolder).join(copy.path().file_name().unwrap_or_default()));
        let mut original = File::open(self.folder.path_of(from))?;
        io::copy(&mut original, &mut copy)?;
        // Not every file system takes a date, and the bytes are what matters.
        let _ = copy.as_file().set_modified(original.metadata()?.modified()?);
        self.open(&copy_name, OpenMode::Write)?.sync()?;
        self.folder.rename(&copy_name, to, if_taken)?;
        copy.disable_cleanup(true);
        self.folder.remove_file(from)
    }
}

impl Disk for OsDisk {
    fn metadata(&self, name: &str) -> io::Result<Metadata> {
        let status = self.folder.status(name)?;
        Ok(match status.kind {
            EntryKind::File => Metadata::File(stamp_of(status)),
            EntryKind::Dir => Metadata::Dir,
            EntryKind::Other => Metadata::Other,
        })
    }

    fn file_id(&self, name: &str) -> io::Result<FileId> {
        self.folder.file_id(name)
    }

    fn open(&self, name: &str, mode: OpenMode) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OsFile { file: self.folder.open_file(name, mode)? }))
    }

    fn rename(&self, from: &str, to: &str, if_taken: IfTaken) -> io::Result<()> {
        match self.folder.rename(from, to, if_taken) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => self.move_by_copying(from, to, if_taken),
            renamed => renamed,
        }
    }

    fn remove_file(&self, name: &str) -> io::Result<()> {
        self.folder.remove_file(name)
    }

    fn create_dir(&self, name: &str) -> io::Result<()> {
        self.folder.create_dir(name)
    }

    fn remove_dir(&self, name: &str) -> io::Result<()> {
        self.folder.remove_dir(name)
    }

    fn list(&self, name: &str) -> io::Result<Box<dyn Iterator<Item = io::Result<String>> + '_>> {
        let entries = fs::read_dir(self.folder.path_of(name))?;
        Ok(Box::new(entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))))
    }

    fn resolve(&self, name: &str) -> io::Result<Option<String>> {
        let root = haul_os::paths::canonical(&self.folder.path_of(""))?;
        let real = haul_os::paths::canonical(&self.folder.path_of(name))?;
        Ok(real.strip_prefix(root).ok().map(haul_os::name_of))
    }

    fn sync_dir(&self, name: &str) -> io::Result<()> {
        // If a name is lost for want of this call, its file is only fetched again.
        self.folder.sync_dir(name).map(drop)
    }

    fn sync_all(&self) -> io::Result<()> {
        self.folder.sync_all()
    }

    fn attribute(&self, name: &str, key: &str) -> io::Result<Vec<u8>> {
        self.folder.attribute(name, key)
    }

    fn is_in_memory(&self) -> bool {
        self.folder.is_in_memory()
    }

    fn capacity(&self) -> u64 {
        self.folder.capacity()
    }
}

impl ReadAt for OsFile {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.as_file().read_exact_at(buffer, offset)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.status()?.size)
    }
}

impl DiskFile for OsFile {
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.as_file().write_all_at(bytes, offset)
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        self.file.allocate(length)
    }

    fn stamp(&self) -> io::Result<Stamp> {
        self.file.final_status().map(stamp_of)
    }

    fn set_modified(&self, time: SystemTime) -> io::Result<()> {
        self.file.as_file().set_modified(time)
    }

    fn set_attribute(&self, key: &str, value: &[u8]) -> io::Result<()> {
        self.file.set_attribute(key, value)
    }

    fn sync(&self) -> io::Result<()> {
        // A missing call is no error. `lacks_sync` tells of it.
        self.file.sync().map(drop)
    }

    fn try_lock(&self) -> io::Result<bool> {
        match haul_os::lock::try_exclusive(self.file.as_file()) {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_move_by_copying_takes_a_free_name_and_keeps_a_used_one() {
        let folder = haul_testkit::Folder::new();
        folder.write("part", "new");
        folder.write("mounted/used", "mine");
        let disk = OsDisk::open_folder(folder.path()).unwrap();
        let refusal = disk.move_by_copying("part", "mounted/used", IfTaken::Keep).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::AlreadyExists);
        disk.move_by_copying("part", "mounted/free", IfTaken::Keep).unwrap();
        assert_eq!([folder.read("mounted/used"), folder.read("mounted/free")], [&b"mine"[..], b"new"]);
        assert_eq!(["", "mounted"].map(|name| disk.list(name).unwrap().count()), [1, 2]);
    }
}
