//! Finds and opens a server's database.

use std::path::{Path, PathBuf};

use haul_db::Database;

use super::library;
use crate::error::{Error, Result};

const MIGRATIONS: &[&str] = &[
    include_str!("001-server.sql"),
    include_str!("002-forms.sql"),
    include_str!("003-tokens.sql"),
    include_str!("004-progress.sql"),
    include_str!("005-library.sql"),
    include_str!("006-mending.sql"),
];

/// Where a server keeps its state.
#[derive(Clone)]
pub struct DataLocation {
    /// A local folder.
    pub data: PathBuf,
    /// A PostgreSQL database, in place of SQLite in that folder.
    pub database: Option<String>,
}

pub(crate) fn create_private_folder(path: &Path) -> Result<()> {
    let made = haul_os::file::create_private_folder(path);
    made.map_err(|error| Error::Refused(format!("cannot make the folder {}: {error}", path.display())))
}

impl DataLocation {
    pub(crate) fn sqlite_file(&self) -> PathBuf {
        self.data.join("haul.sqlite")
    }

    pub(crate) fn open(&self) -> Result<Database> {
        let unusable = |error: haul_db::Error| Error::Refused(error.to_string());
        let database = match &self.database {
            Some(url) => Database::postgres(url).map_err(unusable)?,
            None => {
                create_private_folder(&self.data)?;
                Database::sqlite(&self.sqlite_file()).map_err(unusable)?
            }
        };
        database.migrate("server", MIGRATIONS).map_err(unusable)?;
        // SQL cannot make these keys. Each batch is committed, so a start that is cut short loses none.
        while database.write(library::make_missing_keys).map_err(unusable)? > 0 {}
        Ok(database)
    }
}
