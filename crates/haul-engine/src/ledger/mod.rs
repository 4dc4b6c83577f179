//! The record of a folder's items, in SQLite. `docs/ledger.md` describes the format.

mod ahead;
mod backlog;
mod items;
mod lists;
mod lock;
pub(crate) mod records;
mod schema;

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ahead::Ahead;
use haul_core::name::STATE_FOLDER;
pub use items::ItemState;
pub(crate) use items::{Details, Entry, Listing};
pub(crate) use lists::ListId;
use lock::{Hold, Presence};
use rusqlite::Connection;

use crate::Error;
use crate::disk::folder::Parts;

pub(crate) type Result<T> = rusqlite::Result<T>;

const COMMIT_EVERY: Duration = Duration::from_millis(50);
/// The note that has the next run set the ledger aside.
const DAMAGED: &str = "damaged\n";

/// Where a folder's records and unfinished files are.
#[derive(Clone)]
pub(crate) struct Places {
    pub(crate) folder: PathBuf,
    state: PathBuf,
    ledger: PathBuf,
    pub(crate) parts: PathBuf,
}

impl Places {
    pub(crate) fn new(folder: &Path, state: Option<&Path>) -> Self {
        let parts = Parts::path_for(folder, state);
        let state = state.map_or_else(|| folder.join(STATE_FOLDER), Path::to_owned);
        Self { folder: folder.into(), ledger: state.join(schema::FILE), state, parts }
    }
}

/// One run's connection to the ledger. Changes gather in a transaction that is committed many times a second.
pub(crate) struct Ledger {
    connection: Connection,
    places: Places,
    presence: Presence,
    hold: Hold,
    /// The other runs that were alive when the transaction began.
    others: Vec<i64>,
    began: Option<Instant>,
    ahead: RefCell<Ahead>,
    is_damaged: bool,
}

impl Ledger {
    /// Opens the ledger, and says so if a damaged one had to be set aside.
    pub(crate) fn open(places: Places, sync: bool) -> std::result::Result<(Self, Option<String>), Error> {
        let (path, mut prepared, mut warning) = (&places.ledger, None, None);
        let unwritable = |error| Error::disk("write to", &places.state)(error);
        let hold = Hold::join(&places.state, unwritable, |hold| {
            let note = hold.note();
            if path.exists() && (note == DAMAGED || note != schema::seal(path) && schema::is_damaged(path)) {
                schema::set_aside(path).map_err(unwritable)?;
                let copy = schema::damaged_copy(path);
                warning = Some(format!(
                    "the ledger was damaged, and is now {}; files that are there are checked against the server",
                    copy.display()
                ));
            }
            hold.set_note("");
            let connection = prepared.insert(schema::prepare(path)?);
            tidy(connection, hold, &places.parts).map(drop).map_err(|error| schema::fault(path, &error))
        })?;
        // Between being alone and sharing, another run may have come, gone and taken the ledger with it.
        drop(prepared);
        let connection = schema::connect(path).map_err(|error| schema::fault(path, &error))?;
        schema::version(&connection, path)?;
        let settings = format!(
            "PRAGMA synchronous = {}; PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = 8192; {}",
            if sync { "NORMAL" } else { "OFF" },
            backlog::TABLES
        );
        connection.execute_batch(&settings).map_err(|error| schema::fault(path, &error))?;
        let presence = hold.enter().map_err(unwritable)?;
        Ok((
            Self {
                connection,
                places,
                presence,
                hold,
                others: Vec::new(),
                began: None,
                ahead: RefCell::default(),
                is_damaged: false,
            },
            warning,
        ))
    }

    /// This run's number.
    pub(crate) fn run(&self) -> i64 {
        self.presence.number
    }

    /// Whether another run that is alive is working on `entry`.
    pub(crate) fn is_taken(&self, entry: &Entry) -> bool {
        (entry.state == ItemState::Pending || entry.is_updating) && self.others.contains(&entry.run)
    }

    /// Makes sure that a transaction is open. It must come before any reading that a write will rest on.
    pub(crate) fn begin(&mut self) -> Result<()> {
        if self.began.is_none() {
            if !self.others.is_empty() {
                // Gives a run that is waiting the time to step in.
                std::thread::sleep(Duration::from_millis(2));
            }
            self.connection.execute_batch("BEGIN IMMEDIATE")?;
            self.began = Some(Instant::now());
            self.ahead.get_mut().forget();
            self.others = self.hold.live_runs(false);
            self.others.retain(|&run| run != self.presence.number);
        }
        Ok(())
    }

    /// When the open transaction, if any, should be committed.
    pub(crate) fn commit_due(&self) -> Option<Instant> {
        self.began.map(|began| if self.others.is_empty() { began + COMMIT_EVERY } else { began })
    }

    pub(crate) fn commit(&mut self) -> Result<()> {
        self.began.take().map_or(Ok(()), |_| self.connection.execute_batch("COMMIT"))
    }

    /// Gives up the open transaction after `error`, and puts that into words.
    pub(crate) fn fault(&mut self, error: &rusqlite::Error) -> Error {
        self.began = None;
        let _ = self.connection.execute_batch("ROLLBACK");
        if schema::is_damage(error) {
            self.is_damaged = true;
            self.hold.set_note(DAMAGED);
        }
        schema::fault(&self.places.ledger, error)
    }

    /// Ends the run. The last run to leave tidies up, and if `may_remove` takes along a ledger that nothing needs.
    pub(crate) fn close(self, may_remove: bool) {
        let Self { connection, places, presence, hold, is_damaged, .. } = self;
        drop(presence);
        if is_damaged || !hold.try_alone() {
            return;
        }
        let Ok(parts_left) = tidy(&connection, &hold, &places.parts) else { return };
        let _ = fs::remove_dir(&places.parts);
        if may_remove && parts_left == 0 && lists::is_needed(&connection) == Ok(false) {
            let _ = connection.execute_batch("PRAGMA synchronous = OFF");
            drop(connection);
            for file in schema::files(&places.ledger).into_iter().chain([schema::damaged_copy(&places.ledger)]) {
                let _ = fs::remove_file(file);
            }
            hold.remove();
        } else if connection.close().is_ok() {
            hold.set_note(&schema::seal(&places.ledger));
        }
        // This succeeds only if the folder is empty.
        let _ = fs::remove_dir(places.folder.join(STATE_FOLDER));
    }
}

/// Removes what dead runs left and no checkpoint speaks for, and returns the number of parts that stay.
fn tidy(connection: &Connection, hold: &Hold, parts: &Path) -> Result<usize> {
    hold.live_runs(true);
    let wanted: HashSet<String> = items::part_names(connection)?;
    let mut left = 0;
    for part in fs::read_dir(parts).into_iter().flatten().flatten() {
        if part.file_name().to_str().is_some_and(|name| wanted.contains(name)) {
            left += 1;
        } else {
            let _ = fs::remove_file(part.path());
        }
    }
    Ok(left)
}
