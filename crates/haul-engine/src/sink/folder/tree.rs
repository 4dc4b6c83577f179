//! The folder and its subfolders: moving a file to its name without ever leaving the folder.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use haul_core::cause::{Cause, CauseKind};
use haul_core::name::STATE_FOLDER;
use parking_lot::Mutex;

use crate::error::Error;
use crate::platform::disk::{Disk, IfTaken, Metadata, Stamp};
use crate::sink::interface::SinkError;

/// Bounds the memory for a list with a subfolder for each row. A forgotten subfolder costs one more look.
const REMEMBERED_FOLDERS: usize = 16_384;
/// Windows replaces no file that another program holds. Up to this size the item then fails alone, and loses its part.
/// For a larger one the job stops, which keeps the part for the next run. Chosen, not measured.
const LARGEST_DISCARDED_PART: u64 = 64 << 20;

pub(super) struct Tree {
    pub(super) disk: Arc<dyn Disk>,
    path: PathBuf,
    /// Subfolders that are known to exist and to lie inside.
    known_folders: Mutex<HashSet<Box<str>>>,
}

/// The folders above `name`, from the root down.
pub(crate) fn parents(name: &str) -> impl Iterator<Item = &str> {
    std::iter::once("").chain(name.match_indices('/').map(|(end, _)| &name[..end]))
}

fn folder_in_the_way() -> Cause {
    Cause::new(CauseKind::Exists, "a folder has this name")
}

impl Tree {
    pub(super) fn new(disk: Arc<dyn Disk>, path: &Path) -> Self {
        Self { disk, path: path.into(), known_folders: Mutex::default() }
    }

    /// The error that stops the job when `action` on `name` has failed.
    pub(super) fn fatal(&self, action: &'static str, name: &str, cause: io::Error) -> SinkError {
        let path = if name.is_empty() { self.path.clone() } else { self.path.join(name) };
        Error::disk(action, path)(cause).into()
    }

    /// Whether the folder holds nothing but haul's own records.
    pub(super) fn is_empty(&self) -> bool {
        self.disk.list("").is_ok_and(|mut names| names.all(|name| name.is_ok_and(|name| name == STATE_FOLDER)))
    }

    pub(super) fn has_file(&self, name: &str, stamp: Stamp) -> bool {
        self.disk.metadata(name).is_ok_and(|found| found == Metadata::File(stamp))
    }

    /// Tells what [`move_into_place`](Self::move_into_place) would find in the way of `name`, other than a file.
    pub(super) fn check_name(&self, name: &str) -> Result<(), Cause> {
        for folder in parents(name).skip(1) {
            if self.disk.metadata(folder).is_err() {
                return Ok(());
            }
            self.check_is_inner_folder(folder)?;
        }
        match self.disk.metadata(name) {
            Ok(Metadata::Dir) => Err(folder_in_the_way()),
            _ => Ok(()),
        }
    }

    /// Moves a part to its final name, and makes the subfolders that the name needs.
    pub(super) fn move_into_place(&self, part: &str, name: &str, if_taken: IfTaken) -> Result<(), SinkError> {
        match self.try_move(part, name, if_taken) {
            // Somebody has deleted a subfolder since it was made.
            Err(SinkError::Fatal(Error::Disk { cause, .. })) if cause.kind() == ErrorKind::NotFound => {
                self.known_folders.lock().clear();
                self.try_move(part, name, if_taken)
            }
            result => result,
        }
    }

    fn try_move(&self, part: &str, name: &str, if_taken: IfTaken) -> Result<(), SinkError> {
        if let Some((parent, _)) = name.rsplit_once('/') {
            self.make_folder(parent)?;
        }
        match self.disk.rename(part, name, if_taken) {
            Err(error) if haul_os::file::is_held(&error) && self.is_small(part) => {
                Err(Cause::new(CauseKind::Exists, error.to_string()).into())
            }
            renamed => renamed.map_err(|error| self.classify(error, name)),
        }
    }

    fn is_small(&self, part: &str) -> bool {
        matches!(self.disk.metadata(part), Ok(Metadata::File(stamp)) if stamp.size <= LARGEST_DISCARDED_PART)
    }

    /// Makes one level at a time, so that a link out of the folder is found before it is followed.
    fn make_folder(&self, folder: &str) -> Result<(), SinkError> {
        if self.known_folders.lock().contains(folder) {
            return Ok(());
        }
        if let Some((parent, _)) = folder.rsplit_once('/') {
            self.make_folder(parent)?;
        }
        match self.disk.create_dir(folder) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.check_is_inner_folder(folder)?,
            Err(error) => return Err(self.classify(error, folder)),
        }
        let mut known = self.known_folders.lock();
        if known.len() >= REMEMBERED_FOLDERS {
            known.clear();
        }
        known.insert(folder.into());
        Ok(())
    }

    fn check_is_inner_folder(&self, name: &str) -> Result<(), Cause> {
        let inside = self.disk.resolve(name).ok().flatten();
        let Some(real) = inside.filter(|real| !Path::new(real).starts_with(STATE_FOLDER)) else {
            return Err(Cause::new(CauseKind::BadName, format!("`{name}` is a link that leaves the folder")));
        };
        match self.disk.metadata(&real) {
            Ok(Metadata::Dir) => Ok(()),
            _ => Err(Cause::new(CauseKind::Exists, format!("`{name}` is a file, so it cannot be a folder too"))),
        }
    }

    /// Tells a fault of one name from a fault of the disk.
    fn classify(&self, error: io::Error, name: &str) -> SinkError {
        let is_bad_name = haul_os::file::is_refused_name(&error)
            || matches!(error.kind(), ErrorKind::NotADirectory | ErrorKind::InvalidFilename);
        match error.kind() {
            ErrorKind::AlreadyExists => SinkError::NameTaken,
            ErrorKind::IsADirectory | ErrorKind::DirectoryNotEmpty => folder_in_the_way().into(),
            _ if is_bad_name => {
                Cause::new(CauseKind::BadName, format!("the file system refuses the name: {error}")).into()
            }
            _ => self.fatal("write to", name, error),
        }
    }
}
