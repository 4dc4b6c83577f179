//! The ledger's folder. SQLite needs real files, so a crash is simulated by putting back a copy of them.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, Row};
use serde::Deserialize;

use crate::random::Random;

const DATABASE: &str = "ledger.sqlite";
const WRITE_AHEAD_LOG: &str = "ledger.sqlite-wal";
/// SQLite rebuilds this index of the log after a crash.
const SHARED_MEMORY: &str = "ledger.sqlite-shm";
const SCRATCH: &str = "the scratch folder can be read and written";

/// The folder's files at one moment.
#[derive(Clone, Default, PartialEq)]
struct Snapshot(Vec<(PathBuf, Vec<u8>)>);

pub(crate) struct LedgerFolder {
    path: PathBuf,
    synced: Snapshot,
    /// Moments after the last sync, up to which the system may have written of its own accord.
    written_back: Vec<Snapshot>,
    /// The moment of a crash. Dropping the dead run closes its connection, which a real crash would not.
    at_crash: Option<Snapshot>,
}

/// The ledger's record of an unfinished file.
#[derive(Deserialize)]
pub(crate) struct StoredCheckpoint {
    pub(crate) file: String,
    pub(crate) extents: Vec<StoredExtent>,
}

#[derive(Deserialize)]
pub(crate) struct StoredExtent {
    pub(crate) range: Range<usize>,
    pub(crate) crc: u32,
}

impl LedgerFolder {
    pub(crate) fn create(path: PathBuf) -> Self {
        fs::create_dir(&path).expect(SCRATCH);
        Self { path, synced: Snapshot::default(), written_back: Vec::new(), at_crash: None }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn files(&self) -> Vec<PathBuf> {
        let mut files =
            Vec::from_iter(fs::read_dir(&self.path).expect(SCRATCH).map(|file| file.expect(SCRATCH).path()));
        files.sort();
        files
    }

    fn snapshot(&self) -> Snapshot {
        let files = self.files().into_iter().filter(|file| !file.ends_with(SHARED_MEMORY));
        Snapshot(files.map(|file| (file.clone(), fs::read(file).expect(SCRATCH))).collect())
    }

    fn restore(&self, snapshot: &Snapshot) {
        for file in self.files() {
            fs::remove_file(file).expect(SCRATCH);
        }
        for (file, bytes) in &snapshot.0 {
            fs::write(file, bytes).expect(SCRATCH);
        }
    }

    /// Handles the sync of one of the folder's files. Commits are in the log, so only its sync saves them.
    pub(crate) fn sync_file(&mut self, file: &Path) {
        if file.ends_with(WRITE_AHEAD_LOG) {
            self.sync();
        }
    }

    fn sync(&mut self) {
        self.synced = self.snapshot();
        self.written_back.clear();
    }

    pub(crate) fn write_back(&mut self) {
        self.written_back.push(self.snapshot());
    }

    /// Handles the orderly end of a run. The last connection to close syncs the database and removes the log.
    pub(crate) fn handle_exit(&mut self) {
        if !self.path.join(WRITE_AHEAD_LOG).exists() {
            self.sync();
        }
    }

    /// Notes that the last run has died at this moment.
    pub(crate) fn handle_crash(&mut self) {
        self.at_crash = Some(self.snapshot());
    }

    /// Undoes what the destructors of dead runs did after [`handle_crash`](Self::handle_crash).
    pub(crate) fn return_to_crash(&mut self) {
        if let Some(snapshot) = self.at_crash.take() {
            self.restore(&snapshot);
        }
    }

    /// Goes back to the last sync or a later moment, and returns whether anything was lost. No run may be alive.
    pub(crate) fn cut_power(&mut self, random: &mut Random) -> bool {
        let latest = self.snapshot();
        random.shuffle(&mut self.written_back);
        let written_back = std::mem::take(&mut self.written_back).pop().unwrap_or_else(|| self.synced.clone());
        self.synced = random.pick(&[&self.synced, &written_back, &latest]).clone();
        self.restore(&self.synced);
        self.synced != latest
    }

    /// The checkpoints in the ledger. No run may be alive.
    pub(crate) fn checkpoints(&self) -> rusqlite::Result<Vec<StoredCheckpoint>> {
        let parse = |json: String| serde_json::from_str(&json).expect("a checkpoint has the format of docs/ledger.md");
        self.query("SELECT checkpoint FROM item WHERE checkpoint IS NOT NULL", &[], |row| row.get(0).map(parse))
    }

    /// The name and URL of each item that is done in any state that a power cut could leave. No run may be alive.
    pub(crate) fn done_items(&self) -> rusqlite::Result<Vec<(String, String)>> {
        let earlier = Vec::from_iter(self.written_back.iter().chain([&self.synced]));
        self.query("SELECT name, url FROM item WHERE state = 1", &earlier, |row| row.try_into())
    }

    /// Runs a query on the ledger as it is, and as it was at `earlier` moments.
    fn query<T>(
        &self,
        sql: &str,
        earlier: &[&Snapshot],
        read: impl Fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        let latest = self.snapshot();
        let mut found = Vec::new();
        for snapshot in earlier.iter().copied().chain([&latest]) {
            self.restore(snapshot);
            let connection = Connection::open(self.path.join(DATABASE))?;
            if connection.table_exists(None, "item")? {
                found.extend(connection.prepare(sql)?.query_map([], &read)?);
            }
        }
        // Recovering the log is left to the next run.
        self.restore(&latest);
        found.into_iter().collect()
    }
}
