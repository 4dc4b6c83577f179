//! A folder as a check sees it, which can never change what is on the disk.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::Mutex;

use super::disk::{Disk, DiskFile, FileId, IfTaken, Metadata, OpenMode};

/// Refuses to write, and only pretends to remove, so that pruning runs as it is and frees names as in a run.
pub(crate) struct ReadOnlyDisk {
    disk: Arc<dyn Disk>,
    removed: Mutex<HashSet<Box<str>>>,
}

fn refusal<T>() -> io::Result<T> {
    Err(ErrorKind::ReadOnlyFilesystem.into())
}

impl ReadOnlyDisk {
    pub(crate) fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, removed: Mutex::default() }
    }

    /// The real disk, unless `name` counts as removed from it.
    fn disk_with(&self, name: &str) -> io::Result<&dyn Disk> {
        if self.removed.lock().contains(name) { Err(ErrorKind::NotFound.into()) } else { Ok(&*self.disk) }
    }
}

impl Disk for ReadOnlyDisk {
    fn metadata(&self, name: &str) -> io::Result<Metadata> {
        self.disk_with(name)?.metadata(name)
    }

    fn file_id(&self, name: &str) -> io::Result<FileId> {
        self.disk_with(name)?.file_id(name)
    }

    fn open(&self, name: &str, mode: OpenMode) -> io::Result<Box<dyn DiskFile>> {
        if mode == OpenMode::Read { self.disk_with(name)?.open(name, mode) } else { refusal() }
    }

    fn rename(&self, _: &str, _: &str, _: IfTaken) -> io::Result<()> {
        refusal()
    }

    fn remove_file(&self, name: &str) -> io::Result<()> {
        self.removed.lock().insert(name.into());
        Ok(())
    }

    fn create_dir(&self, _: &str) -> io::Result<()> {
        refusal()
    }

    fn remove_dir(&self, name: &str) -> io::Result<()> {
        if self.list(name)?.next().is_some() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        self.remove_file(name)
    }

    fn list(&self, name: &str) -> io::Result<Box<dyn Iterator<Item = io::Result<String>> + '_>> {
        let prefix = if name.is_empty() { String::new() } else { format!("{name}/") };
        let is_removed = move |entry: &String| self.disk_with(&format!("{prefix}{entry}")).is_err();
        Ok(Box::new(self.disk_with(name)?.list(name)?.filter(move |entry| !entry.as_ref().is_ok_and(&is_removed))))
    }

    fn resolve(&self, name: &str) -> io::Result<Option<String>> {
        self.disk_with(name)?.resolve(name)
    }

    fn sync_dir(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn sync_all(&self) -> io::Result<()> {
        Ok(())
    }

    fn attribute(&self, name: &str, key: &str) -> io::Result<Vec<u8>> {
        self.disk_with(name)?.attribute(name, key)
    }

    fn is_in_memory(&self) -> bool {
        self.disk.is_in_memory()
    }

    fn capacity(&self) -> u64 {
        self.disk.capacity()
    }
}
