//! One unfinished file, under its hidden name.

use std::io;
use std::sync::Arc;

use super::attribute;
use super::journal::JournalWriter;
use super::tree::Tree;
use super::unsynced::Unsynced;
use crate::platform::disk::{DiskFile, IfTaken, OpenMode, ReadAt, Stamp};
use crate::sink::file::{Commit, Committed, JournalEntry, Replace};
use crate::sink::interface::{Part, SinkError};

/// A file above this size gets its room at once. That finds a full disk before the download, and keeps ranges from
/// fragmenting the file. For a smaller one it is not worth the system call.
const ALLOCATE_ABOVE: u64 = 1 << 20;

/// What the parts of one job share.
pub(super) struct PartContext {
    pub(super) tree: Tree,
    pub(super) journal: JournalWriter,
    /// What must be synced before the next renames, and after them. A job that does not sync has neither.
    pub(super) unsynced_parts: Option<Arc<Unsynced>>,
    pub(super) unsynced_names: Option<Unsynced>,
    pub(super) writes_attributes: bool,
    /// The key of the job's hook.
    pub(super) hook: Option<String>,
}

pub(super) struct FolderPart {
    context: Arc<PartContext>,
    /// Its name in the folder.
    name: String,
    /// Open only while the part is being written, so that waiting parts hold no descriptor.
    file: Option<Box<dyn DiskFile>>,
    was_suspended: bool,
    sealed: Option<(Stamp, Arc<dyn JournalEntry>)>,
}

impl FolderPart {
    pub(super) fn create(context: Arc<PartContext>, name: String, length: Option<u64>) -> Result<Self, SinkError> {
        let mut part = Self::existing(context, name);
        let file = part.context.tree.disk.open(&part.name, OpenMode::Create).map_err(|error| part.fatal(error))?;
        if let Some(length) = length.filter(|&length| length > ALLOCATE_ABOVE) {
            file.allocate(length).map_err(|error| part.fatal(error))?;
        }
        part.file = Some(file);
        Ok(part)
    }

    pub(super) fn existing(context: Arc<PartContext>, name: String) -> Self {
        Self { context, name, file: None, was_suspended: false, sealed: None }
    }

    fn fatal(&self, error: io::Error) -> SinkError {
        self.context.tree.fatal("write to", &self.name, error)
    }

    fn take_file(&mut self) -> io::Result<Box<dyn DiskFile>> {
        match self.file.take() {
            Some(file) => Ok(file),
            None => self.context.tree.disk.open(&self.name, OpenMode::Write),
        }
    }

    fn close_and_stamp(&mut self, commit: &Commit) -> io::Result<Stamp> {
        let file = self.take_file()?;
        if let Some(modified) = commit.file.modified().filter(|_| commit.file.takes_servers_date) {
            // Not every file system can, and the bytes are what matters.
            let _ = file.set_modified(modified);
        }
        let stamp = file.stamp()?;
        if stamp.size != commit.size {
            return Err(io::Error::other("the file does not hold what was written to it"));
        }
        if self.context.writes_attributes {
            attribute::write(&*file, commit, stamp);
        }
        Ok(stamp)
    }

    fn rename(&self, commit: &Commit) -> Result<(), SinkError> {
        let tree = &self.context.tree;
        let name = commit.file.name();
        self.context.journal.flush().map_err(|error| self.fatal(error))?;
        let if_taken = match commit.replace {
            Replace::Always => IfTaken::Replace,
            // The user may have edited haul's file while its successor was on the way.
            Replace::IfUnchanged(stamp) if tree.has_file(name, stamp) => IfTaken::Replace,
            Replace::IfUnchanged(_) | Replace::Never => IfTaken::Keep,
        };
        tree.move_into_place(&self.name, name, if_taken)
    }
}

impl Part for FolderPart {
    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), SinkError> {
        let file = self.take_file().map_err(|error| self.fatal(error))?;
        let written = self.file.insert(file).write_all_at(bytes, offset);
        written.map_err(|error| self.fatal(error))
    }

    fn seal(&mut self, commit: &Commit) -> Result<(), SinkError> {
        let stamp = self.close_and_stamp(commit).map_err(|error| self.fatal(error))?;
        let name = commit.file.name();
        // A copy that somebody else has put there will stay, but it matches the journal's line and must get no hook.
        let has_copy = || commit.replace == Replace::Never && self.context.tree.has_file(name, stamp);
        let hook = self.context.hook.as_deref().filter(|_| !has_copy());
        let entry = self.context.journal.add(name, commit.file.source(), &commit.receipt(stamp), hook);
        self.sealed = Some((stamp, entry.map_err(|error| self.fatal(error))?));
        if let Some(unsynced) = &self.context.unsynced_parts {
            unsynced.add_bytes(&self.name);
        }
        Ok(())
    }

    fn commit(mut self: Box<Self>, commit: &Commit) -> Result<Committed, SinkError> {
        let (stamp, journal_entry) = self.sealed.take().expect("a part is sealed before it is committed");
        match self.rename(commit) {
            Ok(()) => {}
            // The part stays, so that the next run can resume it once the disk is in order.
            Err(fatal @ SinkError::Fatal(_)) => return Err(fatal),
            Err(refusal) => {
                journal_entry.release();
                self.discard();
                return Err(refusal);
            }
        }
        if let Some(unsynced) = &self.context.unsynced_names {
            unsynced.add_name(commit.file.name());
        }
        Ok(Committed { modified: stamp.modified, data: None, journal_entry: Some(journal_entry) })
    }

    fn discard(self: Box<Self>) {
        // A part that stays is removed by the next run.
        let _ = self.context.tree.disk.remove_file(&self.name);
    }

    fn suspend(&mut self) -> Option<String> {
        self.file = None;
        if let Some(unsynced) = &self.context.unsynced_parts {
            unsynced.add_bytes(&self.name);
            if !self.was_suspended {
                unsynced.add_name(&self.name);
            }
        }
        self.was_suspended = true;
        self.name.rsplit('/').next().map(str::to_owned)
    }

    fn reader(&mut self) -> io::Result<Box<dyn ReadAt>> {
        Ok(self.context.tree.disk.open(&self.name, OpenMode::Read)?)
    }
}
