//! The ledger's file: opening it, its format versions, and telling whether it is damaged.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use crate::error::Error;

pub(super) const FILE: &str = "ledger.sqlite";
/// "haul" in ASCII.
const APPLICATION_ID: i64 = 0x6861_756c;
/// A ledger's `user_version` is the number of these that it has been through.
const MIGRATIONS: &[&str] = &[include_str!("migrations/001-first.sql"), include_str!("migrations/002-arrivals.sql")];
/// Makes a ledger of format 1 look like one of today's. Temporary views hide the tables of the same name.
const FORMAT_1_VIEWS: &str = "
    CREATE TEMP VIEW item AS SELECT NULL AS saved_in, NULL AS hook_due, NULL AS is_archived, * FROM main.item;
    CREATE TEMP VIEW last_run AS SELECT 0 AS number;";
/// Runs take turns at the ledger many times a second, which SQLite's own back-off would keep missing. So a run that
/// finds it busy tries again this often, and gives up after two minutes.
pub(super) const BUSY_RETRY: Duration = Duration::from_millis(1);
pub(super) const BUSY_TRIES: i32 = 120_000;
/// More than the number of statements that a job uses.
const CACHED_STATEMENTS: usize = 64;
/// A version up to this one is taken for that of a later haul, and a higher one for damage.
const HIGHEST_LIKELY_VERSION: i64 = 999;
/// With the statistics that `ANALYZE` took of a small ledger, SQLite would go on scanning whole tables as it grows.
const DROP_STATISTICS: &str = "DROP TABLE IF EXISTS sqlite_stat1; DROP TABLE IF EXISTS sqlite_stat4";

pub(super) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    // A relative path that starts with `file:` would be taken for a URI.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(haul_os::paths::for_library(&Path::new(".").join(path)), flags)?;
    connection.busy_handler(Some(|tries| {
        std::thread::sleep(BUSY_RETRY);
        tries < BUSY_TRIES
    }))?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    Ok(connection)
}

fn pragma(connection: &Connection, name: &str) -> rusqlite::Result<i64> {
    connection.pragma_query_value(None, name, |row| row.get(0))
}

/// The ledger's format version, unless a later haul wrote it.
pub(super) fn version(connection: &Connection, path: &Path) -> Result<usize, Error> {
    let version = pragma(connection, "user_version").map_err(|error| explain(path, &error))? as usize;
    if version <= MIGRATIONS.len() {
        return Ok(version);
    }
    let message = format!("a later haul wrote it, in format {version}; upgrade haul, or use another --state folder");
    Err(Error::Ledger { path: path.into(), message })
}

/// Brings a ledger that was found in format `from` up to date.
pub(super) fn migrate(connection: &Connection, from: usize) -> rusqlite::Result<()> {
    let latest = MIGRATIONS.len();
    if from == latest {
        return Ok(());
    }
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    // Another run may have been quicker.
    let from = pragma(connection, "user_version")? as usize;
    if from < latest {
        let marks = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {latest};");
        connection.execute_batch(&(MIGRATIONS[from..].concat() + &marks))?;
    }
    transaction.commit()
}

/// Lets today's queries read a ledger of an older `version`, without a change to its file.
pub(super) fn read_as_current(connection: &Connection, version: usize) -> rusqlite::Result<()> {
    if version == 1 { connection.execute_batch(FORMAT_1_VIEWS) } else { Ok(()) }
}

/// A ledger that lasts as long as its connection. SQLite keeps it in its cache, and beyond that in a file without a name.
pub(super) fn temporary() -> rusqlite::Result<Connection> {
    let connection = Connection::open("")?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.execute_batch("PRAGMA journal_mode = OFF")?;
    migrate(&connection, 0)?;
    Ok(connection)
}

/// Opens the ledger at `path` in today's format, making it if there is none. No other run may be using it.
pub(super) fn prepare(path: &Path, syncs: bool) -> Result<Connection, Error> {
    // URLs and headers can hold secrets.
    match haul_os::file::private_options().write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(Error::disk("create", path)(error)),
        _ => {}
    }
    let connection = connect(path).map_err(|error| explain(path, &error))?;
    let from = version(&connection, path)?;
    // An empty ledger has nothing to lose, so it is not worth a sync.
    let sync = if syncs && from > 0 { "FULL" } else { "OFF" };
    let prepared = connection.execute_batch(&format!("PRAGMA synchronous = {sync}; PRAGMA journal_mode = WAL;"));
    prepared.and_then(|()| migrate(&connection, from)).map_err(|error| explain(path, &error))?;
    connection.execute_batch(DROP_STATISTICS).map_err(|error| explain(path, &error))?;
    Ok(connection)
}

/// Whether the ledger at `path` is damaged. This reads all of it.
pub(super) fn is_damaged(path: &Path) -> bool {
    let is_sound = || {
        let connection = connect(path)?;
        let version = pragma(&connection, "user_version")?;
        let owner = pragma(&connection, "application_id")?;
        if version == 0 {
            return connection.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0));
        }
        if owner != APPLICATION_ID || version > MIGRATIONS.len() as i64 {
            return Ok(owner == APPLICATION_ID && version <= HIGHEST_LIKELY_VERSION);
        }
        let model = Connection::open_in_memory()?;
        model.execute_batch(&MIGRATIONS[..version.max(0) as usize].concat())?;
        // Whoever looks into a ledger may add statistics, indexes, views or tables of their own.
        if !definitions(&connection)?.is_superset(&definitions(&model)?) {
            return Ok(false);
        }
        Ok(connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))? == "ok")
    };
    match is_sound() {
        Ok(is_sound) => !is_sound,
        Err(error) => is_damage(&error),
    }
}

/// The statements that made a database's tables, indexes and views.
fn definitions(database: &Connection) -> rusqlite::Result<HashSet<String>> {
    let mut statement = database.prepare("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL")?;
    statement.query_map([], |row| row.get(0))?.collect()
}

pub(super) fn is_damage(error: &rusqlite::Error) -> bool {
    use ErrorCode::{ConstraintViolation, DatabaseCorrupt, NotADatabase, Unknown};
    matches!(error.sqlite_error_code(), None | Some(DatabaseCorrupt | NotADatabase | ConstraintViolation | Unknown))
}

/// The ledger's file and SQLite's two beside it.
pub(super) fn files(path: &Path) -> [PathBuf; 3] {
    [path.into(), write_ahead_log(path), path.with_extension("sqlite-shm")]
}

pub(super) fn write_ahead_log(path: &Path) -> PathBuf {
    path.with_extension("sqlite-wal")
}

pub(super) fn damaged_copy(path: &Path) -> PathBuf {
    path.with_extension("damaged")
}

pub(super) fn set_aside(path: &Path) -> io::Result<()> {
    for file in &files(path)[1..] {
        match fs::remove_file(file) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    fs::rename(path, damaged_copy(path))
}

/// Text that changes whenever the ledger's files do. A ledger that is as a run left it needs no check.
pub(super) fn fingerprint(path: &Path) -> String {
    let stamp = |file: &PathBuf| fs::metadata(file).ok().map(|file| (file.len(), haul_os::file::change_time(&file)));
    format!("{:?}\n", files(path).each_ref().map(stamp))
}

/// Puts an error of SQLite into words, with what to do about it.
pub(super) fn explain(path: &Path, error: &rusqlite::Error) -> Error {
    let message = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => return Error::disk("write to", path)(haul_os::file::disk_full()),
        Some(ErrorCode::SystemIoFailure) => {
            format!("{error}; if the disk is full make room, and on a network file system use --state")
        }
        Some(ErrorCode::DatabaseBusy) => "another run has held it for minutes; end that run, or wait for it".into(),
        _ if is_damage(error) => {
            format!("it is damaged ({error}); the next download into this folder starts a new one")
        }
        _ => format!("{error}; use --state to keep it in another folder"),
    };
    Error::Ledger { path: path.into(), message }
}

#[cfg(test)]
mod tests {
    use haul_testkit::Folder;

    use super::*;

    fn ledger_after(folder: &Folder, sql: &str) -> PathBuf {
        let path = folder.join(FILE);
        prepare(&path, true).unwrap().execute_batch(sql).unwrap();
        path
    }

    #[test]
    fn upkeep_and_additions_are_no_damage() {
        let additions =
            ["CREATE INDEX mine ON item (url)", "CREATE VIEW mine AS SELECT name FROM item", "CREATE TABLE mine (a)"];
        for sql in ["ANALYZE", "VACUUM", "REINDEX", "PRAGMA journal_mode = DELETE"].into_iter().chain(additions) {
            assert!(!is_damaged(&ledger_after(&Folder::new(), sql)), "{sql}");
        }
    }

    #[test]
    fn a_missing_table_or_column_is_damage() {
        for sql in ["DROP TABLE rejected", "ALTER TABLE item DROP COLUMN crc32"] {
            assert!(is_damaged(&ledger_after(&Folder::new(), sql)), "{sql}");
        }
    }

    #[test]
    fn a_run_starts_without_statistics() {
        let folder = Folder::new();
        let ledger = prepare(&ledger_after(&folder, "ANALYZE"), true).unwrap();
        assert!(!definitions(&ledger).unwrap().iter().any(|sql| sql.contains("sqlite_stat")));
    }
}
