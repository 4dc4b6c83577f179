//! The files and folders that have changed since they were last synced, and the cheapest way to sync them.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};

use parking_lot::Mutex;

use super::tree::parents;
use crate::platform::disk::{Disk, OpenMode};

/// Up to this many are synced one by one, which spares other programs' files. Each fsync waits for the device, so
/// for more, one sync of the whole file system is far cheaper. The number is chosen, not measured.
const MOST_SINGLE_SYNCS: usize = 16;

#[derive(Default)]
pub(super) struct Unsynced {
    names: Mutex<Names>,
    /// Held during a sync, so that a second one does not return while the first still has its names. It is true once
    /// a sync has failed, since what that one had taken may never reach the disk.
    has_failed: Mutex<bool>,
}

#[derive(Default)]
struct Names {
    files: Vec<String>,
    folders: BTreeSet<String>,
}

impl Unsynced {
    /// Notes that a file's bytes must be synced.
    pub(super) fn add_bytes(&self, file: &str) {
        self.names.lock().files.push(file.into());
    }

    /// Notes that a file's name must be synced. Any folder above it may be new too.
    pub(super) fn add_name(&self, file: &str) {
        let folders = &mut self.names.lock().folders;
        for parent in parents(file) {
            if !folders.contains(parent) {
                folders.insert(parent.into());
            }
        }
    }

    pub(super) fn sync(&self, disk: &dyn Disk) -> io::Result<()> {
        let mut has_failed = self.has_failed.lock();
        if *has_failed {
            return Err(io::Error::other("an earlier sync has failed"));
        }
        let names = std::mem::take(&mut *self.names.lock());
        names.sync(disk).inspect_err(|_| *has_failed = true)
    }
}

impl Names {
    fn sync(self, disk: &dyn Disk) -> io::Result<()> {
        let Self { files, folders } = self;
        if files.len() + folders.len() > MOST_SINGLE_SYNCS {
            match disk.sync_all() {
                Err(error) if error.kind() == ErrorKind::Unsupported => {}
                synced => return synced,
            }
        }
        for file in files {
            match disk.open(&file, OpenMode::Write) {
                // The part has been discarded since.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                opened => opened?.sync()?,
            }
        }
        folders.iter().try_for_each(|folder| disk.sync_dir(folder))
    }
}
