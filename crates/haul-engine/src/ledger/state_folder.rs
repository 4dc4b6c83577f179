//! The life of a ledger that is kept in a folder: opening it beside other runs, syncing it, and tidying up.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use haul_core::name::SafeName;
use rusqlite::{Connection, params};

use super::item::{LedgerItem, select_items};
use super::lock::{RunLock, StateLock};
use super::schema;
use crate::error::Error;
use crate::platform::disk::{FileSystem, Stamp};
use crate::sink::file::JournalEntry;
use crate::sink::folder::Workspace;

/// The text in the lock file that has the next run set the ledger aside.
const DAMAGED: &str = "damaged\n";
/// Pages of 4 KiB that the write-ahead log may reach. SQLite's default of 1,000 would sync many times a second.
const PAGES_BETWEEN_CHECKPOINTS: u32 = 8192;

#[derive(Clone, Copy)]
pub(crate) struct StateOptions {
    pub(crate) syncs: bool,
    /// Whether the ledger stays after a job in which nothing failed.
    pub(crate) is_kept: bool,
    /// Whether the ledger forgets finished files, since the program records them.
    pub(crate) has_keyed_items: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunResult {
    /// Every item is done.
    Complete,
    Incomplete,
}

pub(crate) struct StateFolder {
    pub(super) ledger_path: PathBuf,
    pub(super) options: StateOptions,
    file_system: Arc<dyn FileSystem>,
    workspace: Workspace,
    run_lock: RunLock,
    lock: StateLock,
    /// The journal's entries for the files that were recorded since the last sync.
    pub(super) journal_entries: Vec<Arc<dyn JournalEntry>>,
    /// What to tell the user, if a damaged ledger had to be set aside.
    pub(crate) warning: Option<String>,
    /// Whether syncs were asked for, and the file system has none.
    pub(crate) lacks_sync: bool,
    is_damaged: bool,
}

impl StateFolder {
    /// Joins the runs that use the ledger in `folder`. The first of them checks it, and brings it up to date.
    pub(crate) fn open(
        folder: &Path,
        workspace: Workspace,
        file_system: Arc<dyn FileSystem>,
        options: StateOptions,
    ) -> Result<Self, Error> {
        let ledger_path = folder.join(schema::FILE);
        let unwritable = |error| Error::disk("write to", folder)(error);
        let mut warning = None;
        let mut prepared = None;
        let lock = StateLock::join(folder, unwritable, |lock| {
            if is_damaged(&ledger_path, lock) {
                schema::set_aside(&ledger_path).map_err(unwritable)?;
                warning = Some(format!(
                    "the ledger was damaged, and is now {}; files that are there are checked against the server",
                    schema::damaged_copy(&ledger_path).display()
                ));
            }
            lock.write_text("");
            // SQLite takes a file system without a sync for a broken disk, so there it must not try one.
            let syncs = options.syncs && lock.can_sync();
            let connection = prepared.insert(schema::prepare(&ledger_path, syncs)?);
            let tidied = remove_leftovers(connection, lock, &workspace);
            tidied.map(drop).map_err(|error| schema::explain(&ledger_path, &error))
        })?;
        // The job connects anew: between being alone and sharing, another run may have come, gone and removed the ledger.
        drop(prepared);
        let lacks_sync = options.syncs && !lock.can_sync();
        let options = StateOptions { syncs: options.syncs && !lacks_sync, ..options };
        let run_lock = lock.start_run().map_err(unwritable)?;
        let journal_entries = Vec::new();
        Ok(Self {
            ledger_path,
            options,
            file_system,
            workspace,
            run_lock,
            lock,
            journal_entries,
            warning,
            lacks_sync,
            is_damaged: false,
        })
    }

    pub(super) fn connect(&self) -> Result<Connection, Error> {
        let explain = |error| schema::explain(&self.ledger_path, &error);
        let connection = schema::connect(&self.ledger_path).map_err(explain)?;
        // If a reader or an older haul had the folder, this run was never alone to bring the ledger up to date.
        let version = schema::version(&connection, &self.ledger_path)?;
        if version > 0 {
            schema::migrate(&connection, version).map_err(explain)?;
        }
        let synchronous = if self.options.syncs { "NORMAL" } else { "OFF" };
        let settings =
            format!("PRAGMA synchronous = {synchronous}; PRAGMA wal_autocheckpoint = {PAGES_BETWEEN_CHECKPOINTS}");
        connection.execute_batch(&settings).map_err(explain)?;
        Ok(connection)
    }

    /// This run's number.
    pub(crate) fn run(&self) -> i64 {
        self.run_lock.number
    }

    pub(crate) fn other_runs(&self) -> Vec<i64> {
        let mut runs = self.lock.live_runs();
        runs.retain(|&run| run != self.run());
        runs
    }

    pub(super) fn mark_damaged(&mut self) {
        self.is_damaged = true;
        self.lock.write_text(DAMAGED);
    }

    /// Makes what has been committed survive a power cut, after which the journal is not needed for it.
    pub(super) fn sync(&mut self, connection: &Connection) -> Result<(), Error> {
        if self.options.syncs {
            // The checkpoint syncs the main file. It does nothing while another run is at one, so the log is synced too.
            let checkpoint = connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
            checkpoint.map_err(|error| schema::explain(&self.ledger_path, &error))?;
            let log = schema::write_ahead_log(&self.ledger_path);
            self.file_system.sync_file(&log).map_err(Error::disk("sync", &log))?;
        }
        self.release_journal();
        Ok(())
    }

    fn release_journal(&mut self) {
        for entry in self.journal_entries.drain(..) {
            entry.release();
        }
    }

    /// Ends the run. The last run to leave tidies up. What fails here is made up for by the next run.
    pub(super) fn close(mut self, connection: Connection, run: RunResult) {
        if self.is_damaged {
            return;
        }
        if !self.lock.try_alone() {
            let _ = self.sync(&connection);
            return;
        }
        let Ok(parts_left) = remove_leftovers(&connection, &self.lock, &self.workspace) else { return };
        let may_go = run == RunResult::Complete && parts_left == 0 && !self.options.is_kept;
        let is_recorded = |name: &str, stamp| has_file(&connection, name, stamp);
        if may_go && is_needed(&connection) == Ok(false) && !self.workspace.journals_owe_hook(is_recorded) {
            return self.remove(connection);
        }
        if !self.journal_entries.is_empty() && self.sync(&connection).is_err() {
            return;
        }
        let spent =
            self.workspace.spent_journals(|name, stamp| self.options.has_keyed_items || is_recorded(name, stamp));
        if !spent.is_empty() && self.sync(&connection).is_ok() {
            self.workspace.remove_journals(&spent);
        }
        if connection.close().is_ok() {
            self.lock.write_text(&schema::fingerprint(&self.ledger_path));
        }
        self.workspace.remove_empty_folders();
    }

    /// Removes a ledger that nothing needs, with all that belongs to it.
    fn remove(mut self, connection: Connection) {
        self.release_journal();
        self.workspace.remove_journals(&self.workspace.spent_journals(|_, _| true));
        let _ = connection.execute_batch("PRAGMA synchronous = OFF");
        drop(connection);
        for file in schema::files(&self.ledger_path).into_iter().chain([schema::damaged_copy(&self.ledger_path)]) {
            let _ = fs::remove_file(file);
        }
        drop(self.run_lock);
        self.lock.remove();
        self.workspace.remove_empty_folders();
    }
}

/// A ledger that is as the last run left it needs no check.
fn is_damaged(path: &Path, lock: &StateLock) -> bool {
    if !path.exists() {
        return false;
    }
    let left_as = lock.read_text();
    left_as == DAMAGED || (left_as != schema::fingerprint(path) && schema::is_damaged(path))
}

/// Removes the locks of dead runs and the parts that have no checkpoint, and returns the number of parts that stay.
fn remove_leftovers(connection: &Connection, lock: &StateLock, workspace: &Workspace) -> rusqlite::Result<usize> {
    lock.remove_dead_runs();
    let mut wanted = HashSet::new();
    let mut statement = connection.prepare(select_items!("WHERE checkpoint IS NOT NULL"))?;
    for item in statement.query_map([], LedgerItem::read)? {
        wanted.extend(item?.checkpoint().map(|checkpoint| checkpoint.part_key));
    }
    Ok(workspace.remove_parts_except(&wanted))
}

/// Whether any run asked for the ledger to stay, or has left work undone.
fn is_needed(connection: &Connection) -> rusqlite::Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM list WHERE is_kept)
               OR EXISTS (SELECT 1 FROM item WHERE state = 0 OR hook_due NOT NULL)";
    connection.query_row(sql, [], |row| row.get(0))
}

/// Whether the ledger has recorded this file. One that haul only found can match the line of a rename that it refused.
fn has_file(connection: &Connection, name: &str, stamp: Stamp) -> bool {
    let Ok(name) = SafeName::from_list(name) else { return false };
    let sql = "SELECT 1 FROM item WHERE fold = ? AND name = ? AND size = ? AND ? IN (modified, found)";
    let values = params![name.folded(), name.as_str(), stamp.size, stamp.modified];
    connection.prepare_cached(sql).and_then(|mut statement| statement.exists(values)) == Ok(true)
}
