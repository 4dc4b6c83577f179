//! Reads a folder's ledger from outside, also while a job is running.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::Connection;

use super::item::{LedgerItem, ListId, select_items};
use super::lock::StateLock;
use super::schema;
use crate::error::Error;
use crate::step::StepRecord;

/// Each query reads a page of 1,024 rows, which takes about a millisecond,
/// so that a slow reader holds no transaction open under a running job.
const ITEMS: &str = select_items!("WHERE id > ? ORDER BY id LIMIT 1024");
const FAILED_ITEMS: &str =
    select_items!("WHERE id > ? AND (state = 2 OR state = 1 AND cause_kind = 'command') ORDER BY id LIMIT 1024");
const CHANGED_ITEMS: &str =
    select_items!("WHERE id > ? AND saved_in = (SELECT number FROM last_run) ORDER BY id LIMIT 1024");
/// Those that had a file when they failed. With a checksum, or without its version, that was not the item's any more.
const FAILED_UPDATES: &str = select_items!(
    "WHERE id > ? AND state = 2 AND size NOT NULL AND version NOT NULL AND checksum IS NULL ORDER BY id LIMIT 1024"
);
const WITH_CHECKPOINT: &str = select_items!("WHERE id > ? AND checkpoint IS NOT NULL ORDER BY id LIMIT 1024");
/// Rejected rows, in the shape of failed items.
const REJECTED_ROWS: &str = "
    SELECT rowid, name, 0, url, checksum, details, list, line, 0, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
    NULL, NULL, cause_kind, cause FROM rejected WHERE rowid > ? ORDER BY rowid LIMIT 1024";

pub(crate) struct LedgerReader {
    connection: Connection,
    path: PathBuf,
    lock: Option<StateLock>,
}

#[derive(Clone, Copy)]
pub(crate) enum LedgerFilter {
    All,
    Failed,
}

pub(crate) struct LedgerTotals {
    pub(crate) items: u64,
    pub(crate) done: u64,
    pub(crate) failed: u64,
    pub(crate) bytes: u64,
    pub(crate) rejected_rows: u64,
    /// These count as failed, and not as done.
    pub(crate) failed_hooks: u64,
    pub(crate) hooks_due: u64,
    pub(crate) archived: u64,
}

impl LedgerReader {
    /// Opens the ledger in a state folder, if there is one.
    pub(crate) fn open(state: &Path) -> Result<Option<Self>, Error> {
        let lock = StateLock::for_reading(state).ok();
        let path = state.join(schema::FILE);
        if !path.try_exists().map_err(Error::disk("read", &path))? {
            return Ok(None);
        }
        let connection = schema::connect(&path).map_err(|error| schema::explain(&path, &error))?;
        let version = schema::version(&connection, &path)?;
        if version == 0 {
            return Ok(None);
        }
        schema::read_as_current(&connection, version).map_err(|error| schema::explain(&path, &error))?;
        Ok(Some(Self { connection, path, lock }))
    }

    fn explain(&self, error: rusqlite::Error) -> Error {
        schema::explain(&self.path, &error)
    }

    pub(crate) fn has_live_run(&self) -> bool {
        self.lock.as_ref().is_some_and(|lock| !lock.live_runs().is_empty())
    }

    pub(crate) fn step(&self) -> Result<Option<StepRecord>, Error> {
        super::step::recorded(&self.connection).map_err(|error| self.explain(error))
    }

    pub(crate) fn totals(&self) -> Result<LedgerTotals, Error> {
        let sql =
            "SELECT count(*), count(*) FILTER (WHERE is_done), count(*) FILTER (WHERE state = 2 OR has_failed_hook),
                   coalesce(sum(size) FILTER (WHERE is_done), 0), (SELECT count(*) FROM rejected),
                   count(*) FILTER (WHERE has_failed_hook), count(hook_due), count(*) FILTER (WHERE is_archived)
                   FROM (SELECT *, state = 1 AND cause_kind IS NOT 'command' AS is_done,
                         state = 1 AND cause_kind IS 'command' AS has_failed_hook FROM item)";
        let totals = self.connection.query_row(sql, [], |row| row.try_into());
        let (items, done, failed, bytes, rejected_rows, failed_hooks, hooks_due, archived) =
            totals.map_err(|error| self.explain(error))?;
        Ok(LedgerTotals { items, done, failed, bytes, rejected_rows, failed_hooks, hooks_due, archived })
    }

    /// The labels of the lists that have not been read to their end, in order.
    pub(crate) fn unread_lists(&self) -> Result<Vec<String>, Error> {
        let sql = "SELECT label FROM list WHERE NOT is_complete ORDER BY label";
        let read = || self.connection.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>();
        read().map_err(|error| self.explain(error))
    }

    pub(crate) fn list_labels(&self) -> Result<HashMap<ListId, Arc<str>>, Error> {
        let sql = "SELECT id, label FROM list WHERE label != ''";
        let read =
            || self.connection.prepare(sql)?.query_map([], |row| row.try_into())?.collect::<rusqlite::Result<_>>();
        read().map_err(|error| self.explain(error))
    }

    /// The selected items in the order in which they were first listed, and then the rows that never became items.
    pub(crate) fn items(&self, selection: LedgerFilter) -> impl Iterator<Item = Result<LedgerItem, Error>> {
        let sql = match selection {
            LedgerFilter::All => ITEMS,
            LedgerFilter::Failed => FAILED_ITEMS,
        };
        self.pages(sql).chain(self.pages(REJECTED_ROWS))
    }

    /// The items whose files the last run saved.
    pub(crate) fn changed_items(&self) -> impl Iterator<Item = Result<LedgerItem, Error>> {
        self.pages(CHANGED_ITEMS)
    }

    /// The failed items that may still have their file from an earlier run.
    pub(crate) fn failed_updates(&self) -> impl Iterator<Item = Result<LedgerItem, Error>> {
        self.pages(FAILED_UPDATES)
    }

    /// The bytes of unfinished files that a run can resume from.
    pub(crate) fn partial_bytes(&self) -> Result<u64, Error> {
        let mut bytes = 0_u64;
        for item in self.pages(WITH_CHECKPOINT) {
            for extent in item?.checkpoint().into_iter().flat_map(|checkpoint| checkpoint.extents) {
                bytes = bytes.saturating_add(extent.range.end.saturating_sub(extent.range.start));
            }
        }
        Ok(bytes)
    }

    fn pages(&self, sql: &'static str) -> impl Iterator<Item = Result<LedgerItem, Error>> {
        let mut after = Some(0);
        let next_page = move || {
            let read = |after| self.connection.prepare_cached(sql)?.query_map([after], LedgerItem::read)?.collect();
            let page: rusqlite::Result<Vec<LedgerItem>> = read(after.take()?);
            Some(match page {
                Ok(page) => {
                    after = page.last().map(|last| last.row);
                    page.into_iter().map(Ok).collect()
                }
                Err(error) => vec![Err(self.explain(error))],
            })
        };
        std::iter::from_fn(next_page).flatten()
    }
}
