//! Opens a job's destination for a check or a dry run, which make no folder, take no lock and migrate no ledger.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use haul_core::name::STATE_FOLDER;

use super::settings::{Destination, JobSettings};
use crate::error::Error;
use crate::ledger::Ledger;
use crate::platform::disk::{Disk, FileSystem, Metadata};
use crate::platform::read_only_disk::ReadOnlyDisk;
use crate::sink::folder::{FolderOptions, FolderSink, Workspace};
use crate::sink::interface::Sink;
use crate::sink::read_only::{EmptySink, ReadOnlySink};

/// A destination that can only be looked at.
pub(super) struct ReadOnlyDestination {
    pub(super) sink: Arc<dyn Sink>,
    /// Its files, if it is a folder that exists.
    pub(super) disk: Option<Arc<dyn Disk>>,
    /// A copy of its ledger, if it has one.
    pub(super) ledger: Option<Ledger>,
}

impl ReadOnlyDestination {
    pub(super) fn open(
        destination: &Destination,
        settings: &JobSettings,
        file_system: &dyn FileSystem,
    ) -> Result<Self, Error> {
        let mut disk = None;
        let sink = match destination {
            Destination::Sink(sink) => sink.clone(),
            Destination::Folder(path) | Destination::SharedFolder { path, .. } => {
                disk = open_folder(path, file_system)?;
                match &disk {
                    Some(disk) => folder_sink(disk.clone(), path, settings),
                    None => Arc::new(EmptySink),
                }
            }
        };
        let ledger = match destination {
            Destination::Folder(path) => Ledger::copy_of(settings.state.as_ref().unwrap_or(&path.join(STATE_FOLDER)))?,
            Destination::SharedFolder { .. } | Destination::Sink(_) => None,
        };
        if let Some(ledger) = &ledger {
            ledger.agree_on_step(settings.step.as_deref())?;
        }
        Ok(Self { sink: Arc::new(ReadOnlySink(sink)), disk, ledger })
    }
}

/// Opens a folder, if it exists.
fn open_folder(path: &Path, file_system: &dyn FileSystem) -> Result<Option<Arc<dyn Disk>>, Error> {
    let disk = match file_system.open_folder(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(Error::disk("open the folder", path))?,
    };
    if !matches!(disk.metadata(""), Ok(Metadata::Dir)) {
        return Err(Error::disk("open the folder", path)(ErrorKind::NotADirectory.into()));
    }
    Ok(Some(Arc::new(ReadOnlyDisk::new(disk))))
}

fn folder_sink(disk: Arc<dyn Disk>, path: &Path, settings: &JobSettings) -> Arc<dyn Sink> {
    let workspace = Workspace::of_ledger(disk.clone(), settings.state.as_deref());
    let options = FolderOptions {
        run: 0,
        syncs: false,
        writes_attributes: false,
        reads_attributes: settings.reads_attributes(),
        has_other_runs: false,
        hook: None,
    };
    Arc::new(FolderSink::new(disk, path, workspace, options))
}
