//! Keeps the downloads and the global options in SQLite. `docs/formats.md` describes the format.
//!
//! A commit is written before its call is answered, which is enough against a kill. A thread syncs it soon after.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Transaction, params};

use crate::download::Download;
use crate::error::Error;
use crate::options::Options;

const FILE: &str = "queue.sqlite";
const LOCK_FILE: &str = "lock";
/// "hrpc" in ASCII.
const APPLICATION_ID: i64 = 0x6872_7063;
const FORMAT: i64 = 1;
const TABLES: &str = "
    CREATE TABLE download (id INTEGER PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE global_options (id INTEGER PRIMARY KEY CHECK (id = 1), options TEXT NOT NULL);
    CREATE TABLE imported (hash BLOB PRIMARY KEY) WITHOUT ROWID;";
/// A power cut loses about this much. Syncing before each answer would cost a script milliseconds for every call.
const SYNC_DELAY: Duration = Duration::from_millis(500);
/// Pages of 4 KiB that the write-ahead log may reach before a commit itself syncs. Mostly the thread has come first.
const PAGES_BETWEEN_CHECKPOINTS: u32 = 16_384;

pub(crate) struct Store {
    connection: Connection,
    path: PathBuf,
    /// Wakes the thread that syncs. One wake-up may wait while it is at work.
    unsynced: SyncSender<()>,
    /// Keeps a second daemon out.
    lock: File,
}

/// The changes of one commit.
pub(crate) struct Changeset<'a>(Transaction<'a>);

/// Makes the folder for the daemon's records, and returns its path without links.
pub(crate) fn create_state_folder(folder: &Path) -> Result<PathBuf, Error> {
    let parent = folder.parent().map_or(Ok(()), std::fs::create_dir_all);
    // URIs, headers and options can hold secrets.
    let created = parent.and_then(|()| haul_os::file::create_private_folder(folder));
    created.and_then(|()| haul_os::paths::canonical(folder)).map_err(Error::folder(folder))
}

fn open_private(path: &Path) -> Result<File, Error> {
    haul_os::file::private_options().write(true).create(true).truncate(false).open(path).map_err(Error::folder(path))
}

fn lock(folder: &Path) -> Result<File, Error> {
    let file = open_private(&folder.join(LOCK_FILE))?;
    match haul_os::lock::try_exclusive(&file) {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::Setting(format!(
            "another daemon is using {}; stop it, or give this one another -d or --state",
            folder.display()
        ))),
        Err(TryLockError::Error(cause)) => Err(Error::folder(folder)(cause)),
    }
}

/// Makes the tables if there are none. The inner error says why the database is not one that this haul can use.
fn prepare(connection: &Connection) -> rusqlite::Result<Result<(), String>> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let version = pragma("user_version")?;
    if version != 0 && pragma("application_id")? != APPLICATION_ID {
        return Ok(Err("it is another program's database".into()));
    }
    if version > FORMAT {
        return Ok(Err(format!("a later haul wrote it, in format {version}; upgrade haul")));
    }
    connection.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = {PAGES_BETWEEN_CHECKPOINTS}"
    ))?;
    if version == 0 {
        let marks = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};");
        connection.execute_batch(&format!("BEGIN; {TABLES} {marks} COMMIT"))?;
    }
    Ok(Ok(()))
}

fn start_syncing(connection: Connection) -> Result<SyncSender<()>, Error> {
    let (sender, unsynced) = sync_channel(1);
    let sync = move || {
        while unsynced.recv().is_ok() {
            std::thread::sleep(SYNC_DELAY);
            // A checkpoint syncs the log first. If the disk is at fault, the next commit will say so.
            let _ = connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        }
    };
    std::thread::Builder::new().name("haul-queue-sync".into()).spawn(sync).map_err(Error::System)?;
    Ok(sender)
}

fn to_json(value: &impl serde::Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

impl Store {
    pub(crate) fn open(folder: &Path) -> Result<Self, Error> {
        let lock = lock(folder)?;
        let path = folder.join(FILE);
        drop(open_private(&path)?);
        let unusable = |message| Error::Store { path: path.clone(), message };
        let explain = |error: rusqlite::Error| unusable(format!("{error}; to start with an empty queue, move it away"));
        let connection = Connection::open(haul_os::paths::for_library(&path)).map_err(explain)?;
        prepare(&connection).map_err(explain)?.map_err(unusable)?;
        let for_syncing = Connection::open(haul_os::paths::for_library(&path)).map_err(explain)?;
        // SQLite opens the log by its path at the first read. Later, that could be the log of a new store.
        for_syncing.query_row("SELECT count(*) FROM global_options", [], |_| Ok(())).map_err(explain)?;
        let unsynced = start_syncing(for_syncing)?;
        Ok(Self { connection, path, unsynced, lock })
    }

    /// The database, its write-ahead log, and the log's index.
    fn files(&self) -> [PathBuf; 3] {
        ["sqlite", "sqlite-wal", "sqlite-shm"].map(|extension| self.path.with_extension(extension))
    }

    /// Whether somebody has deleted its files, so that commits go nowhere.
    pub(crate) fn is_deleted(&self) -> bool {
        let [database, log, _] = self.files();
        [database, log].iter().any(|file| matches!(file.try_exists(), Ok(false)))
    }

    /// Takes the place of a store whose file is gone with an empty one.
    pub(crate) fn start_again(&mut self, folder: &Path) -> Result<(), Error> {
        // The lock's file may still be there.
        let _ = haul_os::lock::release(&self.lock);
        for file in self.files() {
            // What is left of them would not fit the new ones.
            let _ = std::fs::remove_file(file);
        }
        *self = Self::open(&create_state_folder(folder)?)?;
        Ok(())
    }

    fn explain(&self, error: impl ToString) -> Error {
        Error::Store { path: self.path.clone(), message: error.to_string() }
    }

    pub(crate) fn for_each_download(&self, mut take: impl FnMut(Download)) -> Result<(), Error> {
        let mut read = || -> Result<(), Box<dyn std::error::Error>> {
            let mut statement = self.connection.prepare("SELECT id, record FROM download")?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                let id = row.get(0)?;
                // The parser's message could repeat a secret.
                let damaged = |_| format!("its row {id} is damaged");
                take(Download { row: id, ..serde_json::from_str(row.get_ref(1)?.as_str()?).map_err(damaged)? });
            }
            Ok(())
        };
        read().map_err(|error| self.explain(error))
    }

    pub(crate) fn global_options(&self) -> Result<Options, Error> {
        let stored = self.connection.query_row("SELECT options FROM global_options", [], |row| row.get::<_, String>(0));
        let Some(json) = stored.optional().map_err(|error| self.explain(error))? else { return Ok(Options::default()) };
        serde_json::from_str(&json).map_err(|_| self.explain("its global options are damaged"))
    }

    /// Whether the entry of a session file with this hash has been taken over.
    pub(crate) fn has_imported(&self, hash: &blake3::Hash) -> Result<bool, Error> {
        let statement = self.connection.prepare_cached("SELECT 1 FROM imported WHERE hash = ?");
        statement.and_then(|mut statement| statement.exists([hash.as_bytes()])).map_err(|error| self.explain(error))
    }

    /// Makes all of the changes, or none.
    pub(crate) fn commit(&self, change: impl FnOnce(&Changeset<'_>) -> rusqlite::Result<()>) -> Result<(), Error> {
        let committed = self.connection.unchecked_transaction().and_then(|transaction| {
            let changeset = Changeset(transaction);
            change(&changeset)?;
            changeset.0.commit()
        });
        let _ = self.unsynced.try_send(());
        committed.map_err(|error| self.explain(error))
    }

    /// Makes every commit so far survive a power cut.
    pub(crate) fn sync(&self) -> Result<(), Error> {
        // A checkpoint would do nothing while the thread is at one.
        let [_, log, _] = self.files();
        haul_os::file::sync(&log).map_err(|error| self.explain(error))
    }
}

impl Changeset<'_> {
    fn execute(&self, sql: &str, values: impl rusqlite::Params) -> rusqlite::Result<()> {
        self.0.prepare_cached(sql)?.execute(values).map(drop)
    }

    pub(crate) fn put(&self, download: &Download) -> rusqlite::Result<()> {
        self.execute("REPLACE INTO download (id, record) VALUES (?, ?)", params![download.row, to_json(download)?])
    }

    pub(crate) fn delete(&self, row: i64) -> rusqlite::Result<()> {
        self.execute("DELETE FROM download WHERE id = ?", [row])
    }

    pub(crate) fn put_global_options(&self, options: &Options) -> rusqlite::Result<()> {
        self.execute("REPLACE INTO global_options (id, options) VALUES (1, ?)", [to_json(options)?])
    }

    pub(crate) fn put_imported(&self, hash: &blake3::Hash) -> rusqlite::Result<()> {
        self.execute("REPLACE INTO imported (hash) VALUES (?)", [hash.as_bytes()])
    }
}

#[cfg(test)]
mod tests {
    use haul_testkit::Folder;

    use super::*;
    use crate::download::Status;

    #[test]
    fn a_record_of_format_1_is_read() {
        let record = r#"{"key":{"gid":255,"nonce":1},"status":"error","rank":-5,"uris":["http://a/b"],
            "options":{"out":"c"},"size":9,"following":1,"followed_by":[2],"error":{"code":3,"message":"gone"},
            "file":{"path":"/d/c","length":9,"completed":4,"written":[{"start":0,"end":4}]}}"#;
        let folder = Folder::new();
        let store = Store::open(folder.path()).unwrap();
        store.connection.execute("INSERT INTO download VALUES (7, ?)", [record]).unwrap();
        let mut downloads = Vec::new();
        store.for_each_download(|download| downloads.push(download)).unwrap();
        let [download] = &downloads[..] else { panic!("{} downloads", downloads.len()) };
        assert_eq!((download.row, download.status), (7, Status::Error));
        assert_eq!(serde_json::to_value(download).unwrap(), record.parse::<serde_json::Value>().unwrap());
    }

    #[test]
    fn a_later_format_is_refused() {
        let folder = Folder::new();
        Store::open(folder.path()).unwrap().connection.execute_batch("PRAGMA user_version = 2").unwrap();
        assert!(Store::open(folder.path()).is_err_and(|error| error.to_string().contains("upgrade haul")));
    }
}
