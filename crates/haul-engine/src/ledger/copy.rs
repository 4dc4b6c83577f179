//! A private copy of a folder's ledger, in which a check or a dry run may do all that a run does.

use std::fs::File;
use std::io;
use std::path::Path;

use super::connection::Ledger;
use super::schema;
use crate::error::Error;

impl Ledger {
    /// A temporary ledger that starts as the one in the `state` folder, in today's format. There is none if the folder
    /// has no ledger, or a damaged one, which a run would set aside.
    pub(crate) fn copy_of(state: &Path) -> Result<Option<Self>, Error> {
        let original = state.join(schema::FILE);
        if !original.try_exists().map_err(Error::disk("read", &original))? {
            return Ok(None);
        }
        let mut folder = tempfile::tempdir().map_err(Error::temporary_file)?;
        let copy = folder.path().join(schema::FILE);
        copy_database(&original, &copy)?;
        if schema::is_damaged(&copy) {
            return Ok(None);
        }
        let syncs = false;
        let connection = schema::prepare(&copy, syncs).map_err(|error| match error {
            Error::Ledger { message, .. } => Error::Ledger { path: original.clone(), message },
            other => other,
        })?;
        let open = || {
            connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")?;
            Self::temporary_in(connection)
        };
        let mut ledger = open().map_err(|error| schema::explain(&copy, &error))?;
        ledger.keys.get_mut().give_up();
        // A copy without a name leaves no secrets after a kill. Windows removes no open file, so there it goes later.
        if std::fs::remove_dir_all(folder.path()).is_ok() {
            folder.disable_cleanup(true);
        }
        ledger.copy_folder = Some(folder);
        Ok(Some(ledger))
    }
}

/// Even to read a ledger, SQLite makes files beside it, and then folds a killed run's log into it. So the files are
/// copied as they are. Only while a run is changing them does it take SQLite to get one consistent state.
fn copy_database(original: &Path, copy: &Path) -> Result<(), Error> {
    let before = schema::fingerprint(original);
    let copied = copy_files(original, copy);
    if schema::fingerprint(original) == before {
        return copied.map_err(Error::disk("make a temporary copy of", original));
    }
    for file in schema::files(copy) {
        let _ = std::fs::remove_file(file);
    }
    let snapshot = || schema::connect(original)?.execute("VACUUM INTO ?", [copy.to_string_lossy()]);
    snapshot().map(drop).map_err(|error| schema::explain(original, &error))
}

fn copy_files(original: &Path, copy: &Path) -> io::Result<()> {
    io::copy(&mut File::open(original)?, &mut File::create(copy)?)?;
    let log = schema::write_ahead_log(original);
    if log.try_exists()? {
        io::copy(&mut File::open(log)?, &mut File::create(schema::write_ahead_log(copy))?)?;
    }
    Ok(())
}
