//! The folder in which an import keeps its catalogue from run to run.

use std::fs::{File, TryLockError};
use std::path::Path;

use haul_db::Database;

use crate::error::Error;

const MIGRATIONS: &[&str] = &[include_str!("001-books.sql")];

/// An open state folder. Other imports wait until it is dropped.
pub(super) struct CatalogueFolder {
    pub(super) database: Database,
    _lock: File,
}

impl CatalogueFolder {
    pub(super) fn open(state: &Path, warn: &dyn Fn(String)) -> Result<Self, Error> {
        // A folder of its own keeps the database apart from a server's, which has the same file name.
        let folder = state.join("books");
        let made = haul_os::file::create_private_folder(&folder);
        made.map_err(|error| Error::Refused(format!("cannot make the folder {}: {error}", folder.display())))?;
        let lock = File::create(folder.join("lock"))?;
        if let Err(TryLockError::WouldBlock) = haul_os::lock::try_exclusive(&lock) {
            warn("another `haul books` is running; this one goes on after it".into());
        }
        haul_os::lock::exclusive(&lock)?;
        let unusable = |error: haul_db::Error| Error::Refused(error.to_string());
        let database = Database::sqlite(&folder.join("haul.sqlite")).map_err(unusable)?;
        database.migrate("books", MIGRATIONS).map_err(unusable)?;
        Ok(Self { database, _lock: lock })
    }
}
