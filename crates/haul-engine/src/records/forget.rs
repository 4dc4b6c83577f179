//! Drops records, and leaves their files.

use std::sync::Arc;

use haul_core::name::{STATE_FOLDER, SafeName};

use super::status::Records;
use crate::error::Error;
use crate::ledger::{LedgerEditor, StateFolder, StateOptions, edit, ledger_in_use};
use crate::platform::disk::{FileSystem, is_absent};
use crate::platform::os_disk::OsFileSystem;
use crate::sink::folder::Workspace;

/// Which records to drop.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Forget {
    /// Those with these names in the folder.
    Names(Vec<String>),
    /// Those that have failed.
    Failed,
    /// Those whose file is gone.
    Missing,
}

/// What [`Records::forget`] has done.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Forgotten {
    /// How many records it has dropped.
    pub items: u64,
    /// The names that no record had.
    pub unknown: Vec<String>,
}

impl Records {
    /// Drops records with their unfinished parts. Finished files stay, and are from then on like any that haul did not
    /// write. It fails while a job is running in the folder.
    pub fn forget(self, selection: &Forget) -> Result<Forgotten, Error> {
        let Self { ledger, folder, state } = self;
        // This is asked again later, but by then a job that prunes would have taken this for another run.
        if ledger.has_live_run() {
            return Err(ledger_in_use());
        }
        drop(ledger);
        let disk = OsFileSystem.open_folder(&folder).map_err(Error::disk("open the folder", &folder))?;
        let workspace = Workspace::of_ledger(disk.clone(), state.as_deref());
        let state = state.unwrap_or_else(|| folder.join(STATE_FOLDER));
        let options = StateOptions { syncs: true, is_kept: true, has_keyed_items: false };
        let state = StateFolder::open(&state, workspace, Arc::new(OsFileSystem), options)?;
        let is_missing = |name: &str| disk.metadata(name).is_err_and(|error| is_absent(&error));
        edit(state, |ledger| {
            let items = match selection {
                Forget::Names(names) => return forget_names(ledger, names),
                Forget::Failed => ledger.delete_failed()?,
                Forget::Missing => ledger.delete_missing(is_missing)?,
            };
            Ok(Forgotten { items, unknown: Vec::new() })
        })
    }
}

fn forget_names(ledger: &LedgerEditor<'_>, names: &[String]) -> rusqlite::Result<Forgotten> {
    let mut forgotten = Forgotten::default();
    for name in names {
        let deleted = match SafeName::from_list(name) {
            Ok(safe) => ledger.delete_named(safe.as_str(), &safe.folded())?,
            Err(_) => ledger.delete_named(name, name)?,
        };
        forgotten.items += deleted;
        if deleted == 0 {
            forgotten.unknown.push(name.clone());
        }
    }
    Ok(forgotten)
}
