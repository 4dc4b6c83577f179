//! Whether the file of an unlisted item is haul's to remove, and its removal.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use haul_core::name::SafeName;

use super::guard::PruneGuard;
use super::warning::COMMAND_IS_DUE;
use crate::error::Error;
use crate::hash::read_checksums;
use crate::intake::row::Download;
use crate::ledger::LedgerItem;
use crate::platform::disk::{Disk, FileId, FileReader, Metadata, Stamp, is_absent};
use crate::sink::file::{Existing, Receipt};
use crate::sink::folder::parents;
use crate::sink::interface::Sink;

const EDITED: &str = "it has been changed since haul saved it";
const ADOPTED: &str = "haul did not write it";
const NOT_A_FILE: &str = "a folder or link has taken its place";
const BEHIND_LINK: &str = "it is in a linked folder";

/// What becomes of an item that has left the lists.
pub(crate) enum Verdict {
    /// Its file is haul's own, and is removed.
    Remove(Receipt),
    /// Its file is gone already, and it is forgotten.
    Gone,
    /// It never had a file, and is forgotten.
    NoFile,
    /// It is forgotten, and its file stays for this reason.
    Leave(&'static str),
    /// Its record and its file both stay for this reason, until a later run.
    Postpone(&'static str),
    /// The same, for the reason that the job's guard gives.
    Guarded(String),
    /// Its file could not be looked at or removed, and so its record stays too.
    Failed(io::Error),
}

/// The files of a folder, as pruning sees them.
pub(crate) struct Files {
    pub(crate) disk: Arc<dyn Disk>,
    /// What messages call the folder.
    pub(crate) path: PathBuf,
    /// It knows the files that a run has saved without living to record them.
    pub(crate) sink: Arc<dyn Sink>,
    pub(crate) syncs: bool,
    pub(crate) guard: Option<Arc<dyn PruneGuard>>,
}

impl Files {
    pub(crate) fn error(&self, action: &'static str, name: &str, cause: io::Error) -> Error {
        Error::disk(action, self.path.join(name))(cause)
    }

    pub(super) fn id(&self, name: &str) -> Option<FileId> {
        self.disk.file_id(name).ok()
    }

    /// Whether a folder has `name`, or a file has the name of a folder above it.
    pub(crate) fn is_obstructed(&self, name: &str) -> bool {
        let is_file = |folder| matches!(self.disk.metadata(folder), Ok(Metadata::File(_)));
        matches!(self.disk.metadata(name), Ok(Metadata::Dir)) || parents(name).any(is_file)
    }

    /// The verdict by a file's size and time alone.
    pub(super) fn judge(&self, item: &LedgerItem) -> Verdict {
        // The name comes from a ledger, which may be damaged.
        if !SafeName::from_list(&item.name).is_ok_and(|safe| safe.as_str() == item.name) {
            return Verdict::NoFile;
        }
        match self.look(item) {
            Verdict::Gone | Verdict::Leave(_) if item.size.is_none() => Verdict::NoFile,
            verdict => verdict,
        }
    }

    fn look(&self, item: &LedgerItem) -> Verdict {
        if parents(&item.name).skip(1).any(|folder| matches!(self.disk.metadata(folder), Ok(Metadata::Other))) {
            return Verdict::Leave(BEHIND_LINK);
        }
        let stamp = match self.disk.metadata(&item.name) {
            Ok(Metadata::File(stamp)) => stamp,
            Ok(Metadata::Dir | Metadata::Other) => return Verdict::Leave(NOT_A_FILE),
            Err(error) if is_absent(&error) || item.size.is_none() => return Verdict::Gone,
            Err(error) => return Verdict::Failed(error),
        };
        if item.saved_stamp() == Some(stamp) {
            return Verdict::Remove(Receipt { crc32: item.crc32, ..Receipt::new(stamp) });
        }
        if item.size.is_some() && item.modified.is_none() {
            return Verdict::Leave(ADOPTED);
        }
        let Some(receipt) = self.unrecorded_file(item) else { return Verdict::Leave(EDITED) };
        if self.sink.journal_note(&item.name, stamp).is_some_and(|note| note.hook.is_some()) {
            return Verdict::Postpone(COMMAND_IS_DUE);
        }
        Verdict::Remove(receipt)
    }

    fn unrecorded_file(&self, item: &LedgerItem) -> Option<Receipt> {
        let source = Download::of_item(item).ok()?.source();
        match self.sink.inspect(&item.name, Some(&source)) {
            Ok(Existing::Own(receipt)) => Some(receipt),
            _ => None,
        }
    }

    /// Reads a file that is to be removed, since editors of tags and the like keep a file's size and time.
    pub(super) fn judge_bytes(&self, name: &str, receipt: Receipt, stop: &AtomicBool) -> Verdict {
        let Some(crc32) = receipt.crc32 else { return Verdict::Remove(receipt) };
        match FileReader::open(&*self.disk, name).and_then(|file| read_checksums(file, &[], stop)) {
            Ok(found) if found.crc32 == crc32 => Verdict::Remove(receipt),
            Ok(_) => Verdict::Leave(EDITED),
            Err(error) if is_absent(&error) => Verdict::Gone,
            Err(error) => Verdict::Failed(error),
        }
    }

    /// Removes an item's file if it still has the `stamp` that it was judged by, and says what the verdict is now.
    pub(crate) fn remove(&self, item: &LedgerItem, stamp: Stamp) -> Verdict {
        match self.judge(item) {
            Verdict::Remove(receipt) if receipt.stamp == stamp => {
                self.disk.remove_file(&item.name).map_or_else(Verdict::Failed, |()| Verdict::Gone)
            }
            Verdict::Remove(_) => Verdict::Leave(EDITED),
            verdict => verdict,
        }
    }

    /// Removes the folders that the loss of these files has left empty, and returns the others above the files.
    pub(crate) fn remove_empty_folders<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let folders = BTreeSet::from_iter(names.flat_map(parents));
        // In this order a folder comes after all that is in it.
        folders.into_iter().rev().filter(|folder| folder.is_empty() || self.disk.remove_dir(folder).is_err()).collect()
    }

    pub(crate) fn sync(&self, folders: &[&str]) -> Result<(), Error> {
        if !self.syncs {
            return Ok(());
        }
        for folder in folders {
            match self.disk.sync_dir(folder) {
                Err(error) if !is_absent(&error) => return Err(self.error("sync", folder, error)),
                _ => {}
            }
        }
        Ok(())
    }
}
