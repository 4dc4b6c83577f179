//! One file on the simulated disk: what a reader sees of it, and what a power cut leaves.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bytes::Bytes;

use crate::random::Random;

/// A file's bytes and metadata.
#[derive(Clone, Default)]
pub(crate) struct FileState {
    pub(crate) bytes: Vec<u8>,
    /// Nanoseconds since 1970.
    pub(crate) modified: i64,
    pub(crate) attributes: BTreeMap<String, Vec<u8>>,
}

/// A change to a file. Until the file is synced, each can be lost apart from the others.
pub(crate) enum FileChange {
    Write { offset: usize, bytes: Bytes },
    Resize(usize),
    Modified(i64),
    Attribute { key: String, value: Vec<u8> },
}

#[derive(Default)]
pub(crate) struct FileInode {
    pub(crate) current: FileState,
    synced: FileState,
    unsynced: Vec<FileChange>,
}

/// Decides which of the changes that were not synced outlast one power cut.
pub(crate) struct Survival<'a> {
    pub(crate) random: &'a mut Random,
    /// The share of the changes to files that do.
    pub(crate) file_percent: u32,
    /// The share of the changes to folders that do.
    pub(crate) dir_percent: u32,
    pub(crate) has_lost_any: bool,
}

impl Survival<'_> {
    pub(crate) fn keeps(&mut self, percent: u32) -> bool {
        let is_kept = self.random.chance(percent);
        self.has_lost_any |= !is_kept;
        is_kept
    }
}

impl FileChange {
    pub(crate) fn modified(time: SystemTime) -> Self {
        Self::Modified(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |age| age.as_nanos() as i64))
    }
}

impl FileState {
    fn apply(&mut self, change: &FileChange) {
        match change {
            FileChange::Write { offset, bytes } => self.write(*offset, bytes),
            FileChange::Resize(size) => {
                self.bytes.truncate(*size);
                self.grow_to(*size);
            }
            FileChange::Modified(time) => self.modified = *time,
            FileChange::Attribute { key, value } => drop(self.attributes.insert(key.clone(), value.clone())),
        }
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.grow_to(offset + bytes.len());
        self.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    fn grow_to(&mut self, size: usize) {
        // `Vec::resize` goes byte by byte in a debug build.
        self.bytes.extend_from_slice(&vec![0; size.saturating_sub(self.bytes.len())]);
    }
}

impl FileInode {
    pub(crate) fn change(&mut self, change: FileChange) {
        self.current.apply(&change);
        self.unsynced.push(change);
    }

    pub(crate) fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            self.synced.apply(&change);
        }
    }

    pub(crate) fn cut_power(&mut self, survival: &mut Survival<'_>) {
        if self.unsynced.is_empty() {
            return;
        }
        for change in self.unsynced.drain(..) {
            if survival.keeps(survival.file_percent) {
                self.synced.apply(&change);
            } else if let FileChange::Write { offset, bytes } = change
                && survival.random.chance(survival.file_percent)
            {
                // A torn write: only its start is there. The file may have its new size all the same.
                self.synced.write(offset, &bytes[..survival.random.within(0..bytes.len() + 1)]);
                if survival.random.chance(50) {
                    self.synced.grow_to(offset + bytes.len());
                }
            }
        }
        self.current = self.synced.clone();
    }
}
