//! One run's connection to its ledger, and the transactions in which its changes gather.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, Params, Result};

use super::item::{ItemState, LedgerItem};
use super::key_filter::KeyFilter;
use super::schema;
use super::state_folder::{RunResult, StateFolder};
use super::step::record_or_refuse;
use crate::error::Error;
use crate::platform::executor::Executor;
use crate::sink::file::JournalEntry;
use crate::step::Step;

/// Keeps `haul status` fresh, and is long enough for a thousand files to share one commit.
const COMMIT_EVERY: Duration = Duration::from_millis(50);
/// While other runs are alive, each waits this long between its transactions, so that a waiting one gets its turn.
const PAUSE_FOR_OTHER_RUNS: Duration = schema::BUSY_RETRY.saturating_mul(2);
/// The ledger is synced after this many files, so that the journal stays at a few MiB.
const FILES_BETWEEN_SYNCS: usize = 32_768;
/// SQLite's cache, in KiB. It is most of the memory of a long list.
const CACHE_KIB: u32 = 8192;
/// What messages call a ledger that has no file.
const TEMPORARY: &str = "in the temporary folder";
/// The tables that end with the run.
const TEMPORARY_TABLES: &str = "
    CREATE TEMP TABLE backlog (
        position INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, first_id, last_id, items BLOB NOT NULL);
    CREATE INDEX temp.backlog_by_queue ON backlog (queue);
    CREATE TEMP TABLE held_event (item_row INTEGER PRIMARY KEY, item_id, change);
    CREATE TEMP TABLE hook_queue (position INTEGER PRIMARY KEY, item_row, item_id, change, precedes_fetch);";

pub(crate) struct Ledger {
    pub(super) connection: Connection,
    /// The folder of a ledger that is a copy. It comes after the connection, and so is removed once that is closed.
    pub(super) copy_folder: Option<tempfile::TempDir>,
    /// `None` for a temporary ledger.
    state: Option<StateFolder>,
    /// The other runs that were alive when the transaction began.
    other_runs: Vec<i64>,
    /// Whether any other run has been alive, or has written, since this one began.
    has_met_other_run: bool,
    began: Option<Instant>,
    /// Goes up whenever items that were read earlier may be out of date.
    pub(super) generation: Cell<u64>,
    pub(super) keys: RefCell<KeyFilter>,
    /// SQLite's `data_version` when the last transaction began. It changes when another connection commits.
    data_version: Option<i64>,
    /// What the table `last_run` calls this run.
    pub(super) last_run: i64,
}

impl Ledger {
    /// Opens a folder's ledger for a run with this `step`, unless the folder's files have been through another.
    pub(crate) fn open(state: StateFolder, step: Option<&dyn Step>) -> std::result::Result<Self, Error> {
        let path = state.ledger_path.clone();
        let explain = |error| schema::explain(&path, &error);
        let connection = state.connect()?;
        // This may write, so it comes while the connection still waits for other runs by itself.
        if let Some(refusal) = record_or_refuse(&connection, step).map_err(explain)? {
            return Err(Error::Setting(refusal));
        }
        Self::new(connection, Some(state)).map_err(explain)
    }

    /// Refuses a copy of a ledger as [`open`](Self::open) would refuse the ledger.
    pub(crate) fn agree_on_step(&self, step: Option<&dyn Step>) -> std::result::Result<(), Error> {
        let refusal = record_or_refuse(&self.connection, step).map_err(|error| self.explain(&error))?;
        refusal.map_or(Ok(()), |refusal| Err(Error::Setting(refusal)))
    }

    /// A ledger for one run. It is in one transaction that is never committed.
    pub(crate) fn temporary() -> std::result::Result<Self, Error> {
        let opened = schema::temporary().and_then(Self::temporary_in);
        opened.map_err(|error| schema::explain(Path::new(TEMPORARY), &error))
    }

    pub(super) fn temporary_in(connection: Connection) -> Result<Self> {
        let ledger = Self::new(connection, None)?;
        ledger.connection.execute_batch("BEGIN")?;
        Ok(ledger)
    }

    fn new(connection: Connection, state: Option<StateFolder>) -> Result<Self> {
        connection.execute_batch(&format!("PRAGMA cache_size = -{CACHE_KIB}; {TEMPORARY_TABLES}"))?;
        // `begin` waits for other runs without blocking its thread.
        connection.busy_handler(None)?;
        Ok(Self {
            connection,
            copy_folder: None,
            state,
            other_runs: Vec::new(),
            has_met_other_run: false,
            began: None,
            generation: Cell::new(0),
            keys: KeyFilter::new().into(),
            data_version: None,
            last_run: 0,
        })
    }

    /// This run's number.
    pub(super) fn run(&self) -> i64 {
        self.state.as_ref().map_or(0, StateFolder::run)
    }

    pub(crate) fn is_temporary(&self) -> bool {
        self.state.is_none()
    }

    pub(super) fn is_kept(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.options.is_kept)
    }

    pub(crate) fn is_alone(&self) -> bool {
        self.other_runs.is_empty()
    }

    /// Whether another run that is alive is working on `item`.
    pub(crate) fn is_taken(&self, item: &LedgerItem) -> bool {
        (item.state == ItemState::Pending || item.is_updating) && self.other_runs.contains(&item.run)
    }

    pub(crate) fn has_met_other_run(&self) -> bool {
        self.has_met_other_run
    }

    pub(crate) fn generation(&self) -> u64 {
        self.generation.get()
    }

    pub(super) fn execute(&self, sql: &str, values: impl Params) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute(values).map(drop)
    }

    /// Makes sure that a transaction is open. It must come before any reading that a write will rest on.
    pub(crate) async fn begin(&mut self, executor: &dyn Executor) -> Result<()> {
        if self.state.is_none() || self.began.is_some() {
            return Ok(());
        }
        if !self.other_runs.is_empty() {
            executor.sleep_until(executor.now() + PAUSE_FOR_OTHER_RUNS).await;
        }
        // SQLite has no way to wait for another process but to try again.
        let mut tries = 0;
        while let Err(error) = self.connection.execute_batch("BEGIN IMMEDIATE") {
            tries += 1;
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || tries >= schema::BUSY_TRIES {
                return Err(error);
            }
            executor.sleep_until(executor.now() + schema::BUSY_RETRY).await;
        }
        self.began = Some(executor.now());
        self.other_runs = self.state.as_ref().map(StateFolder::other_runs).unwrap_or_default();
        self.notice_other_writers()
    }

    /// Stops relying on what is in memory if anybody else has written to the ledger.
    fn notice_other_writers(&mut self) -> Result<()> {
        let number = |sql| self.connection.prepare_cached(sql)?.query_row([], |row| row.get::<_, i64>(0));
        let version = number("PRAGMA data_version")?;
        let has_foreign_items = match self.data_version {
            Some(before) => before != version,
            None => number("SELECT EXISTS (SELECT 1 FROM item)")? == 1,
        };
        self.has_met_other_run |=
            !self.other_runs.is_empty() || self.data_version.is_some_and(|before| before != version);
        self.data_version = Some(version);
        self.generation.update(|generation| generation + 1);
        if has_foreign_items {
            self.keys.get_mut().give_up();
        }
        Ok(())
    }

    /// When the open transaction, if any, should be committed.
    pub(crate) fn commit_due(&self) -> Option<Instant> {
        let began = self.began?;
        Some(if self.other_runs.is_empty() { began + COMMIT_EVERY } else { began })
    }

    /// Commits the open transaction, if any. That is enough against a kill.
    pub(crate) fn commit(&mut self) -> std::result::Result<(), Error> {
        if self.began.take().is_some() {
            self.connection.execute_batch("COMMIT").map_err(|error| self.fail(&error))?;
        }
        match &mut self.state {
            Some(state) if state.journal_entries.len() >= FILES_BETWEEN_SYNCS => state.sync(&self.connection),
            _ => Ok(()),
        }
    }

    /// Commits the open transaction so that it survives a power cut.
    pub(crate) fn commit_and_sync(&mut self) -> std::result::Result<(), Error> {
        self.commit()?;
        self.state.as_mut().map_or(Ok(()), |state| state.sync(&self.connection))
    }

    /// Keeps a sink's journal entry until the record that was just made is durable. A temporary ledger never releases it.
    pub(crate) fn release_when_durable(&mut self, entry: Option<Arc<dyn JournalEntry>>) {
        if let Some(state) = &mut self.state {
            state.journal_entries.extend(entry);
        }
    }

    /// Puts an error into words that came outside a transaction.
    pub(super) fn explain(&self, error: &rusqlite::Error) -> Error {
        schema::explain(self.state.as_ref().map_or(Path::new(TEMPORARY), |state| &state.ledger_path), error)
    }

    /// Gives up the open transaction after `error`, and puts the error into words.
    pub(crate) fn fail(&mut self, error: &rusqlite::Error) -> Error {
        self.began = None;
        let Some(state) = &mut self.state else { return schema::explain(Path::new(TEMPORARY), error) };
        let _ = self.connection.execute_batch("ROLLBACK");
        // Their records may have been rolled back, so the journal must stay.
        state.journal_entries.clear();
        if schema::is_damage(error) {
            state.mark_damaged();
        }
        schema::explain(&state.ledger_path, error)
    }

    /// Ends the run. After a complete one, a ledger that nobody asked to keep is removed.
    pub(crate) fn close(self, run: RunResult) {
        if let Some(state) = self.state {
            state.close(self.connection, run);
        }
    }
}
