//! Files in a folder that several machines may share. Every sync of a record or a shard is in this file.
//!
//! A file is written under a hidden name, synced, and renamed. Then the folder that holds its new name is synced. Any
//! folder on the way there has had its own name synced before.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use haul_core::name::STATE_FOLDER;
use haul_engine::internals::{Disk, DiskFile, FileReader, FileSystem, IfTaken, Metadata, OpenMode, no_sync_warning};
use parking_lot::Mutex;
use tracing::debug;

use super::file::{IfExists, StoredFile, Written};
use super::outage::WarningHandler;
use crate::error::{Error, Result};

/// Only folders with names of up to this many parts are remembered as synced. That covers `.haul/fleet/chunks`, and
/// leaves out the folder of each chunk, of which there can be millions.
const REMEMBERED_DEPTH: usize = 3;

/// A lock that ends when it is dropped, or with its process.
pub struct FileLock {
    _file: Option<Box<dyn DiskFile>>,
}

impl FileLock {
    /// Stands in where there are no locks.
    pub(super) const UNSUPPORTED: Self = Self { _file: None };
}

pub(super) struct FolderStore {
    file_system: Arc<dyn FileSystem>,
    path: PathBuf,
    disk: OnceLock<Arc<dyn Disk>>,
    /// Set once the folder and its `.haul` are known to exist.
    is_created: OnceLock<()>,
    /// The folders whose names this process has synced.
    synced_folders: Mutex<BTreeSet<String>>,
    /// Tells the user if the folder cannot be synced. The first write takes it, also one to a subfolder.
    warn: Arc<Mutex<Option<WarningHandler>>>,
}

fn parent_of(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

fn create_dir_if_missing(disk: &dyn Disk, name: &str) -> io::Result<()> {
    match disk.create_dir(name) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

fn names_in(disk: &dyn Disk, folder: &str) -> io::Result<Vec<String>> {
    let Some(names) = unless_missing(disk.list(folder))? else { return Ok(Vec::new()) };
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort_unstable();
    Ok(names)
}

fn walk(disk: &dyn Disk, folder: &str, each: &mut dyn FnMut(&str)) -> io::Result<()> {
    for name in names_in(disk, folder)? {
        let name = format!("{folder}/{name}");
        match unless_missing(disk.metadata(&name))? {
            Some(Metadata::Dir) => walk(disk, &name, each)?,
            Some(_) => each(&name),
            None => {}
        }
    }
    Ok(())
}

fn remove_tree(disk: &dyn Disk, name: &str) -> io::Result<()> {
    if unless_missing(disk.metadata(name))? != Some(Metadata::Dir) {
        return unless_missing(disk.remove_file(name)).map(drop);
    }
    for child in names_in(disk, name)? {
        remove_tree(disk, &format!("{name}/{child}"))?;
    }
    unless_missing(disk.remove_dir(name)).map(drop)
}

/// How the unfinished files of `owner` begin in `.haul`. The engine names the parts of a shared job so too.
fn unfinished_prefix(owner: &str) -> String {
    format!("parts-{owner}-")
}

impl FolderStore {
    pub(super) fn new(file_system: Arc<dyn FileSystem>, path: PathBuf) -> Self {
        Self {
            file_system,
            path,
            disk: OnceLock::new(),
            is_created: OnceLock::new(),
            synced_folders: Mutex::default(),
            warn: Arc::default(),
        }
    }

    /// The same folder, which tells `warn` if its file system turns out to have no sync.
    pub(super) fn with_warnings(&self, warn: WarningHandler) -> Self {
        Self { warn: Arc::new(Mutex::new(Some(warn))), ..Self::new(self.file_system.clone(), self.path.clone()) }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn subfolder(&self, name: &str) -> Self {
        Self { warn: self.warn.clone(), ..Self::new(self.file_system.clone(), self.path.join(name)) }
    }

    pub(super) fn sync_warning(&self) -> Option<String> {
        self.file_system.lacks_sync(&self.path.join(STATE_FOLDER)).then(|| no_sync_warning(&self.path))
    }

    fn warn_of_missing_sync(&self) {
        let Some(warn) = self.warn.lock().take() else { return };
        if let Some(warning) = self.sync_warning() {
            warn(warning);
        }
    }

    fn fault(&self, action: &str, name: &str, error: io::Error) -> Error {
        let path = if name.is_empty() { self.path.clone() } else { self.path.join(name) };
        Error::disk(action, &path, error)
    }

    fn open_disk(&self) -> io::Result<&dyn Disk> {
        if let Some(disk) = self.disk.get() {
            return Ok(&**disk);
        }
        let disk = self.file_system.open_folder(&self.path)?;
        Ok(&**self.disk.get_or_init(|| disk))
    }

    /// Opens the folder, and makes it if it is missing.
    fn writable_disk(&self) -> io::Result<&dyn Disk> {
        if self.is_created.get().is_none() {
            self.file_system.create_folder(&self.path)?;
            create_dir_if_missing(self.open_disk()?, STATE_FOLDER)?;
            self.is_created.get_or_init(|| ());
            self.warn_of_missing_sync();
        }
        self.open_disk()
    }

    /// Makes a folder and those above it, so that they survive a power cut. One that exists is synced all the same,
    /// since the run that made it may have been killed before it could.
    fn create_synced_folder(&self, folder: &str) -> io::Result<()> {
        if folder.is_empty() || self.synced_folders.lock().contains(folder) {
            return Ok(());
        }
        let disk = self.writable_disk()?;
        self.create_synced_folder(parent_of(folder))?;
        create_dir_if_missing(disk, folder)?;
        disk.sync_dir(parent_of(folder))?;
        if folder.split('/').count() <= REMEMBERED_DEPTH {
            self.synced_folders.lock().insert(folder.into());
        }
        Ok(())
    }

    /// Makes the names in `folder` survive a power cut, whichever run gave them.
    pub(super) fn sync_names(&self, folder: &str) -> Result<()> {
        self.open_disk().and_then(|disk| disk.sync_dir(folder)).map_err(|error| self.fault("sync", folder, error))
    }

    pub(super) fn exists(&self, name: &str) -> Result<bool> {
        let found = unless_missing(self.open_disk().and_then(|disk| disk.metadata(name)));
        Ok(found.map_err(|error| self.fault("read", name, error))?.is_some())
    }

    pub(super) fn read(&self, name: &str) -> Result<Option<StoredFile>> {
        let open = |disk: &dyn Disk| {
            let file = FileReader::open(disk, name)?;
            let modified = if let Metadata::File(stamp) = disk.metadata(name)? { stamp.modified } else { 0 };
            Ok(StoredFile { size: file.size(), modified, reader: Box::new(file) })
        };
        unless_missing(self.open_disk().and_then(open)).map_err(|error| self.fault("read", name, error))
    }

    pub(super) fn read_range(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        let read = |disk: &dyn Disk| {
            let file = disk.open(name, OpenMode::Read)?;
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start)?;
            Ok(bytes)
        };
        unless_missing(self.open_disk().and_then(read)).map_err(|error| self.fault("read", name, error))
    }

    pub(super) fn list(&self, folder: &str, each: &mut dyn FnMut(&str)) -> Result<()> {
        let listed = self.open_disk().and_then(|disk| walk(disk, folder, &mut |name| each(&name[folder.len() + 1..])));
        unless_missing(listed).map(drop).map_err(|error| self.fault("read", folder, error))
    }

    /// Makes an empty file in a folder that exists, with no sync.
    pub(super) fn write_hint(&self, name: &str) -> Result<()> {
        let file = self.open_disk().and_then(|disk| disk.open(name, OpenMode::Create));
        file.map(drop).map_err(|error| self.fault("write to", name, error))
    }

    pub(super) fn remove(&self, name: &str) -> Result<()> {
        let removed = unless_missing(self.open_disk().and_then(|disk| disk.remove_file(name)));
        removed.map(drop).map_err(|error| self.fault("remove", name, error))
    }

    pub(super) fn remove_all(&self, folder: &str) -> Result<()> {
        let removed = unless_missing(self.open_disk().and_then(|disk| remove_tree(disk, folder)));
        removed.map(drop).map_err(|error| self.fault("remove", folder, error))
    }

    pub(super) fn try_lock(&self, name: &str) -> Result<Option<FileLock>> {
        let open = || {
            self.create_synced_folder(parent_of(name))?;
            self.writable_disk()?.open(name, OpenMode::Create)
        };
        let file = open().map_err(|error| self.fault("write to", "", error))?;
        Ok(match file.try_lock() {
            Ok(true) => Some(FileLock { _file: Some(file) }),
            Ok(false) => None,
            Err(error) => {
                debug!(%error, "the file system has no locks; going on without one");
                Some(FileLock::UNSUPPORTED)
            }
        })
    }

    /// Removes the unfinished files of `owner`, but not one that a live process holds locked.
    pub(super) fn sweep(&self, owner: &str) {
        let Ok(disk) = self.open_disk() else { return };
        let prefix = unfinished_prefix(owner);
        for name in names_in(disk, STATE_FOLDER).unwrap_or_default().iter().filter(|name| name.starts_with(&prefix)) {
            let name = format!("{STATE_FOLDER}/{name}");
            // The file stays open, and so locked, until it is gone.
            let file = disk.open(&name, OpenMode::Write);
            if file.as_ref().is_ok_and(|file| matches!(file.try_lock(), Ok(false))) {
                debug!(name, "leaving an unfinished file that another run is writing");
            } else if let Err(error) = remove_tree(disk, &name) {
                debug!(name, %error, "cannot remove an unfinished file");
            }
        }
    }
}

/// A locked file under a hidden name. It is removed unless it is committed.
pub(crate) struct HiddenFile {
    folder: Arc<FolderStore>,
    name: String,
    file: Box<dyn DiskFile>,
    size: u64,
    is_committed: bool,
}

impl HiddenFile {
    pub(super) fn create(folder: &Arc<FolderStore>, owner: &str) -> Result<Self> {
        let create = || loop {
            let disk = folder.writable_disk()?;
            let name = format!("{STATE_FOLDER}/{}{:016x}", unfinished_prefix(owner), fastrand::u64(..));
            let file = disk.open(&name, OpenMode::Create)?;
            // A sweep can take the file in the moment before it is locked.
            let is_locked_by_sweep = matches!(file.try_lock(), Ok(false));
            if !is_locked_by_sweep && unless_missing(disk.metadata(&name))?.is_some() {
                return Ok(Self { folder: folder.clone(), name, file, size: 0, is_committed: false });
            }
        };
        create().map_err(|error| folder.fault("write to", "", error))
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, self.size).map_err(|error| self.folder.fault("write to", "", error))?;
        self.size += bytes.len() as u64;
        Ok(())
    }

    pub(super) fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.file.read_exact_at(buffer, offset).map_err(|error| self.folder.fault("read", &self.name, error))
    }

    /// Gives the file its name. Either way, what has the name afterwards survives a power cut.
    pub(super) fn commit(mut self, name: &str, if_exists: IfExists) -> Result<Written> {
        let folder = self.folder.clone();
        let fault = |error| folder.fault("write to", name, error);
        let if_taken = match if_exists {
            IfExists::Keep => IfTaken::Keep,
            IfExists::Replace => IfTaken::Replace,
        };
        self.file.sync().map_err(fault)?;
        folder.create_synced_folder(parent_of(name)).map_err(fault)?;
        let written = match folder.open_disk().and_then(|disk| disk.rename(&self.name, name, if_taken)) {
            Ok(()) => Written::Stored,
            Err(error) if error.kind() == ErrorKind::AlreadyExists && if_exists == IfExists::Keep => Written::NameTaken,
            // Where locks do not reach from one machine to the next, a sweep can take a file that is being written.
            Err(error) if error.kind() == ErrorKind::NotFound && !folder.exists(&self.name)? => {
                let path = folder.path.join(name);
                return Err(Error::Service(format!("another run removed the unfinished {}", path.display())));
            }
            Err(error) => return Err(fault(error)),
        };
        self.is_committed = written == Written::Stored;
        folder.sync_names(parent_of(name))?;
        Ok(written)
    }
}

impl Drop for HiddenFile {
    fn drop(&mut self) {
        if !self.is_committed {
            // What cannot be removed now is swept later.
            let _ = self.folder.remove(&self.name);
        }
    }
}

#[cfg(test)]
mod tests {
    use haul_engine::internals::OsFileSystem;
    use haul_testkit::Folder;

    use super::*;

    fn store_in(folder: &Folder) -> Arc<FolderStore> {
        Arc::new(FolderStore::new(Arc::new(OsFileSystem), folder.path().into()))
    }

    #[test]
    fn a_sweep_takes_a_dead_run_s_file_and_leaves_a_live_one() {
        let folder = Folder::new();
        folder.write(".haul/parts-chunk-2-dead", "half a shard");
        folder.write(".haul/parts-chunk-2-folder/part", "half a file");
        folder.write(".haul/parts-chunk-20-other", "another chunk's");
        let mut live = HiddenFile::create(&store_in(&folder), "chunk-2").unwrap();
        live.append(b"whole").unwrap();

        store_in(&folder).sweep("chunk-2");
        assert_eq!(live.commit("shard", IfExists::Keep).unwrap(), Written::Stored);
        assert_eq!(folder.read("shard"), b"whole");
        assert_eq!(folder.names(".haul"), ["parts-chunk-20-other"]);
    }

    #[test]
    fn a_file_that_was_swept_all_the_same_is_no_fault_of_this_machine() {
        let folder = Folder::new();
        let live = HiddenFile::create(&store_in(&folder), "chunk-2").unwrap();
        std::fs::remove_file(folder.join(&live.name)).unwrap();
        assert!(matches!(live.commit("shard", IfExists::Keep), Err(Error::Service(_))));
    }
}
