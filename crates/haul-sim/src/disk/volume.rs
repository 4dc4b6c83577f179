//! A file system in memory that is no more durable than POSIX demands.
//!
//! Syncing a file saves its bytes and metadata but not its name. Syncing a folder saves the names in it but not its
//! own. A rename is atomic, and the changes to one name reach the disk in order.

use std::collections::{BTreeMap, BTreeSet};

use rustix::io::{Errno, Result};

use super::inode::{FileInode, Survival};
use crate::random::Random;

pub(crate) type InodeId = usize;
pub(crate) const ROOT: InodeId = 0;

/// A name in a folder.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DirEntry {
    dir: InodeId,
    name: String,
}

enum Inode {
    File(FileInode),
    Dir(DirInode),
}

#[derive(Default)]
struct DirInode {
    entries: BTreeMap<String, InodeId>,
    /// The entries when the power last came on.
    at_boot: BTreeMap<String, InodeId>,
    is_removed: bool,
}

/// One atomic change to folders: the entries that it sets or, with `None`, removes.
struct DirChange {
    entries: Vec<(DirEntry, Option<InodeId>)>,
    is_synced: bool,
}

pub(crate) struct Volume {
    /// Inodes are never freed, since an open file outlives its name and a power cut can bring a name back.
    inodes: Vec<Inode>,
    since_boot: Vec<DirChange>,
}

impl Volume {
    pub(crate) fn new() -> Self {
        Self { inodes: vec![Inode::Dir(DirInode::default())], since_boot: Vec::new() }
    }

    pub(crate) fn file(&mut self, id: InodeId) -> Result<&mut FileInode> {
        match &mut self.inodes[id] {
            Inode::File(file) => Ok(file),
            Inode::Dir(_) => Err(Errno::ISDIR),
        }
    }

    pub(crate) fn entries(&self, id: InodeId) -> Result<&BTreeMap<String, InodeId>> {
        match &self.inodes[id] {
            Inode::Dir(dir) if dir.is_removed => Err(Errno::NOENT),
            Inode::Dir(dir) => Ok(&dir.entries),
            Inode::File(_) => Err(Errno::NOTDIR),
        }
    }

    /// What `path` leads to from the folder `base`.
    pub(crate) fn find(&self, base: InodeId, path: &str) -> Result<InodeId> {
        let mut found = base;
        for name in path.split('/').filter(|name| !name.is_empty()) {
            found = *self.entries(found)?.get(name).ok_or(Errno::NOENT)?;
        }
        Ok(found)
    }

    /// The entry for `path`, which need not exist, in a folder that does.
    pub(crate) fn entry(&self, base: InodeId, path: &str) -> Result<DirEntry> {
        let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
        let dir = self.find(base, parent)?;
        self.entries(dir)?;
        Ok(DirEntry { dir, name: name.into() })
    }

    pub(crate) fn get(&self, entry: &DirEntry) -> Result<InodeId> {
        self.entries(entry.dir)?.get(&entry.name).copied().ok_or(Errno::NOENT)
    }

    pub(crate) fn create_file(&mut self, entry: DirEntry) -> Result<InodeId> {
        self.create(entry, Inode::File(FileInode::default()))
    }

    pub(crate) fn create_dir(&mut self, entry: DirEntry) -> Result<InodeId> {
        self.create(entry, Inode::Dir(DirInode::default()))
    }

    /// Makes the folders of `path` that are missing, and syncs their names.
    pub(crate) fn create_dirs_durably(&mut self, path: &str) -> Result<InodeId> {
        let mut dir = ROOT;
        for name in path.split('/').filter(|name| !name.is_empty()) {
            let entry = self.entry(dir, name)?;
            if self.get(&entry).is_err() {
                self.create_dir(entry.clone())?;
                self.sync_dir(dir)?;
            }
            dir = self.get(&entry)?;
        }
        Ok(dir)
    }

    fn create(&mut self, entry: DirEntry, inode: Inode) -> Result<InodeId> {
        if self.get(&entry).is_ok() {
            return Err(Errno::EXIST);
        }
        let id = self.inodes.len();
        self.inodes.push(inode);
        self.change(vec![(entry, Some(id))]);
        Ok(id)
    }

    /// Moves a file, over any that has the new name.
    pub(crate) fn rename(&mut self, from: DirEntry, to: DirEntry) -> Result<()> {
        let id = self.get(&from)?;
        self.file(id)?;
        if let Ok(replaced) = self.get(&to) {
            self.file(replaced)?;
        }
        self.change(vec![(from, None), (to, Some(id))]);
        Ok(())
    }

    pub(crate) fn remove_file(&mut self, entry: DirEntry) -> Result<()> {
        self.file(self.get(&entry)?)?;
        self.change(vec![(entry, None)]);
        Ok(())
    }

    pub(crate) fn remove_dir(&mut self, entry: DirEntry) -> Result<()> {
        let id = self.get(&entry)?;
        if !self.entries(id)?.is_empty() {
            return Err(Errno::NOTEMPTY);
        }
        self.dir(id).is_removed = true;
        self.change(vec![(entry, None)]);
        Ok(())
    }

    fn dir(&mut self, id: InodeId) -> &mut DirInode {
        match &mut self.inodes[id] {
            Inode::Dir(dir) => dir,
            Inode::File(_) => unreachable!("entries are made only for folders"),
        }
    }

    fn change(&mut self, entries: Vec<(DirEntry, Option<InodeId>)>) {
        self.apply(&entries);
        self.since_boot.push(DirChange { entries, is_synced: false });
    }

    fn apply(&mut self, entries: &[(DirEntry, Option<InodeId>)]) {
        for (entry, target) in entries {
            let dir = self.dir(entry.dir);
            match target {
                Some(id) => dir.entries.insert(entry.name.clone(), *id),
                None => dir.entries.remove(&entry.name),
            };
        }
    }

    pub(crate) fn sync_dir(&mut self, id: InodeId) -> Result<()> {
        self.entries(id)?;
        // A rename is saved with the folder of its new name, which is its last entry.
        for change in self.since_boot.iter_mut().filter(|change| !change.is_synced) {
            change.is_synced = change.entries.last().is_some_and(|(entry, _)| entry.dir == id);
        }
        Ok(())
    }

    pub(crate) fn sync_all(&mut self) {
        for change in &mut self.since_boot {
            change.is_synced = true;
        }
        for inode in &mut self.inodes {
            if let Inode::File(file) = inode {
                file.sync();
            }
        }
    }

    /// Takes back some or all of what was not synced, and returns whether anything was lost.
    pub(crate) fn cut_power(&mut self, random: &mut Random) -> bool {
        // Names without their bytes, and bytes without their names, are the cases that most often do harm.
        let file_percent = random.pick(&[0, 0, 50, 90]);
        let dir_percent = random.pick(&[0, 0, 50, 50, 100, 100]);
        self.keep_only(&mut Survival { random, file_percent, dir_percent, has_lost_any: false })
    }

    fn keep_only(&mut self, survival: &mut Survival<'_>) -> bool {
        // A change that survives needs the earlier ones to the same names, so the latest are decided first.
        let mut needed = BTreeSet::new();
        let mut surviving = Vec::new();
        for DirChange { entries, is_synced } in self.since_boot.drain(..).rev() {
            let is_needed = entries.iter().any(|(entry, _)| needed.contains(entry));
            if is_synced || is_needed || survival.keeps(survival.dir_percent) {
                needed.extend(entries.iter().map(|(entry, _)| entry.clone()));
                surviving.push(entries);
            }
        }
        for inode in &mut self.inodes {
            match inode {
                Inode::File(file) => file.cut_power(survival),
                Inode::Dir(dir) => {
                    dir.entries = dir.at_boot.clone();
                    dir.is_removed = false;
                }
            }
        }
        for entries in surviving.iter().rev() {
            self.apply(entries);
        }
        for inode in &mut self.inodes {
            if let Inode::Dir(dir) = inode {
                dir.at_boot = dir.entries.clone();
            }
        }
        survival.has_lost_any
    }

    /// The bytes of the file at `path`.
    pub(crate) fn read(&self, path: &str) -> Option<&[u8]> {
        match &self.inodes[self.find(ROOT, path).ok()?] {
            Inode::File(file) => Some(&file.current.bytes),
            Inode::Dir(_) => None,
        }
    }

    /// The path and the bytes of every file.
    pub(crate) fn files(&self) -> Vec<(String, &[u8])> {
        let mut files = Vec::new();
        let mut to_visit = vec![(String::new(), ROOT)];
        while let Some((path, id)) = to_visit.pop() {
            match &self.inodes[id] {
                Inode::File(file) => files.push((path, &file.current.bytes[..])),
                Inode::Dir(dir) => to_visit.extend(dir.entries.iter().map(|(name, id)| (join(&path, name), *id))),
            }
        }
        files
    }
}

/// The path of `name` in the folder `dir`. Either may be empty.
pub(crate) fn join(dir: &str, name: &str) -> String {
    if dir.is_empty() || name.is_empty() { format!("{dir}{name}") } else { format!("{dir}/{name}") }
}

#[cfg(test)]
mod tests {
    use super::super::inode::FileChange;
    use super::*;

    fn write(volume: &mut Volume, path: &str, bytes: &'static [u8]) -> InodeId {
        let id = volume.create_file(volume.entry(ROOT, path).unwrap()).unwrap();
        volume.file(id).unwrap().change(FileChange::Write { offset: 0, bytes: bytes.into() });
        id
    }

    fn rename(volume: &mut Volume, from: &str, to: &str) {
        volume.rename(volume.entry(ROOT, from).unwrap(), volume.entry(ROOT, to).unwrap()).unwrap();
    }

    /// Every state that many power cuts leave of what `prepare` has done, as `path=text` for each file.
    fn after_power_cuts(prepare: impl Fn(&mut Volume)) -> Vec<String> {
        let mut states = BTreeSet::new();
        for seed in 0..500 {
            let mut volume = Volume::new();
            prepare(&mut volume);
            volume.cut_power(&mut Random::new(seed));
            let files = volume.files().into_iter().map(|(path, bytes)| format!("{path}={}", bytes.escape_ascii()));
            states.insert(Vec::from_iter(BTreeSet::from_iter(files)).join(" "));
        }
        Vec::from_iter(states)
    }

    #[test]
    fn syncing_a_folder_does_not_save_the_bytes_of_its_files() {
        let states = after_power_cuts(|volume| {
            write(volume, "f", b"ab");
            volume.sync_dir(ROOT).unwrap();
        });
        assert_eq!(states, ["f=", r"f=\x00\x00", "f=a", r"f=a\x00", "f=ab"]);
    }

    #[test]
    fn syncing_a_file_and_its_folder_does_not_save_the_name_of_that_folder() {
        let states = after_power_cuts(|volume| {
            let dir = volume.create_dir(volume.entry(ROOT, "d").unwrap()).unwrap();
            let file = write(volume, "d/f", b"x");
            volume.file(file).unwrap().sync();
            volume.sync_dir(dir).unwrap();
        });
        assert_eq!(states, ["", "d/f=x"]);
    }

    #[test]
    fn renames_are_atomic_and_those_of_one_name_keep_their_order() {
        let states = after_power_cuts(|volume| {
            write(volume, "a", b"1");
            write(volume, "b", b"2");
            volume.sync_all();
            rename(volume, "b", "c");
            rename(volume, "a", "b");
        });
        assert_eq!(states, ["a=1 b=2", "a=1 c=2", "b=1 c=2"]);
    }
}
