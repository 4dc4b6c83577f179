//! The ledger's items: finding them, and every change to one.

use std::collections::HashSet;

use haul_core::cause::{Cause, CauseKind};
use haul_core::name::SafeName;
use haul_core::version::Version;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::{Deserialize, Serialize};

use super::{Ledger, ListId, Result};
use crate::task::{Checkpoint, ItemId, Occupant, Settlement, Stamp};

/// Where an item stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ItemState {
    /// It has not been fetched yet.
    Pending,
    /// Its file is whole and under its final name.
    Done,
    /// It failed in the last run that tried it.
    Failed,
}

/// What few items have. The ledger stores it as JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Details {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) mirrors: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) headers: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) columns: Vec<(String, String)>,
}

impl Details {
    pub(crate) fn encode(&self) -> Option<String> {
        let is_empty = self.mirrors.is_empty() && self.headers.is_empty() && self.columns.is_empty();
        if is_empty { None } else { serde_json::to_string(self).ok() }
    }

    pub(crate) fn decode(json: Option<&str>) -> Self {
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }
}

/// What a list says about an item, as the ledger stores it.
#[derive(Clone, Default)]
pub(crate) struct Listing {
    pub(crate) url: String,
    pub(crate) checksum: Option<String>,
    pub(crate) details: Option<String>,
    pub(crate) list: ListId,
    pub(crate) line: u64,
}

/// An item's row.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) id: ItemId,
    pub(crate) name: String,
    pub(crate) is_derived: bool,
    pub(crate) listing: Listing,
    pub(crate) run: i64,
    pub(crate) state: ItemState,
    pub(crate) size: Option<u64>,
    pub(crate) modified: Option<i64>,
    pub(crate) found: Option<i64>,
    pub(crate) is_updating: bool,
    pub(crate) crc: Option<u32>,
    pub(crate) version: Option<String>,
    pub(crate) checkpoint: Option<String>,
    pub(crate) cause: Option<Cause>,
}

/// A query for the columns that [`Entry::read`] takes.
macro_rules! entries {
    ($rest:literal) => {
        concat!(
            "SELECT id, name, is_derived, url, checksum, details, list, line, run, state, size, modified, crc32, ",
            "version, checkpoint, cause_kind, cause, found, is_updating FROM item ",
            $rest
        )
    };
}
pub(super) use entries;

impl Entry {
    /// A damaged value reads as a missing one, which has the item fetched again.
    pub(super) fn read(row: &Row<'_>) -> Result<Self> {
        let text = |index: usize| row.get_ref_unwrap(index).as_str().ok();
        let owned = |index| text(index).map(str::to_owned);
        let number = |index: usize| row.get_ref_unwrap(index).as_i64().ok();
        let cause =
            |kind| Cause::new(CauseKind::from_code(kind).unwrap_or(CauseKind::BadRow), text(16).unwrap_or_default());
        Ok(Self {
            id: row.get(0)?,
            name: owned(1).unwrap_or_default(),
            is_derived: number(2) == Some(1),
            listing: Listing {
                url: owned(3).unwrap_or_default(),
                checksum: owned(4),
                details: owned(5),
                list: number(6).unwrap_or_default(),
                line: number(7).unwrap_or_default() as u64,
            },
            run: number(8).unwrap_or_default(),
            state: match number(9) {
                Some(1) => ItemState::Done,
                Some(2) => ItemState::Failed,
                _ => ItemState::Pending,
            },
            size: number(10).map(|size| size as u64),
            modified: number(11),
            found: number(17),
            is_updating: number(18) == Some(1),
            crc: number(12).map(|crc| crc as u32),
            version: owned(13),
            checkpoint: owned(14),
            cause: text(15).map(cause),
        })
    }

    /// The stamp of the file that haul wrote for this item.
    pub(crate) fn written(&self) -> Option<Stamp> {
        Some(Stamp { size: self.size?, modified: self.modified? })
    }

    pub(crate) fn checkpoint(&self) -> Option<Box<Checkpoint>> {
        let checkpoint: Box<Checkpoint> = serde_json::from_str(self.checkpoint.as_ref()?).ok()?;
        checkpoint.file.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-').then_some(checkpoint)
    }

    pub(crate) fn version(&self) -> Option<Box<Version>> {
        serde_json::from_str(self.version.as_ref()?).ok()
    }
}

fn json(value: &impl Serialize) -> Option<String> {
    serde_json::to_string(value).ok()
}

/// The parts that checkpoints speak for.
pub(super) fn part_names(connection: &Connection) -> Result<HashSet<String>> {
    let mut statement = connection.prepare(entries!("WHERE checkpoint IS NOT NULL"))?;
    let names = statement.query_map([], |row| Ok(Entry::read(row)?.checkpoint().map(|checkpoint| checkpoint.file)))?;
    names.filter_map(Result::transpose).collect()
}

impl Ledger {
    pub(super) fn change(&self, sql: &str, values: impl Params) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute(values).map(drop)
    }

    fn all(&self, sql: &str, values: impl Params) -> Result<Vec<Entry>> {
        self.connection.prepare_cached(sql)?.query_map(values, Entry::read)?.collect()
    }

    pub(crate) fn entry(&self, id: ItemId) -> Result<Entry> {
        self.connection.prepare_cached(entries!("WHERE id = ?"))?.query_row([id], Entry::read)
    }

    /// The first `count` items from `id` on. Reading neighbours together is far cheaper than one by one.
    pub(crate) fn entries_from(&self, id: ItemId, count: usize) -> Result<Vec<Entry>> {
        let mut statement = self.connection.prepare_cached(entries!("WHERE id >= ? ORDER BY id"))?;
        statement.query_map([id], Entry::read)?.take(count).collect()
    }

    /// The items that have `name`, in any letter case.
    pub(crate) fn holders(&self, name: &SafeName) -> Result<Vec<Entry>> {
        self.all(entries!("WHERE fold = ?"), [name.folded()])
    }

    /// The item of a URL whose derived name is not the URL's own.
    pub(crate) fn entry_of_source(&self, identity: &str) -> Result<Option<Entry>> {
        self.connection.prepare_cached(entries!("WHERE source = ?"))?.query_row([identity], Entry::read).optional()
    }

    /// Adds a pending item that belongs to this run.
    pub(crate) fn insert(
        &self,
        name: &SafeName,
        is_derived: bool,
        source: Option<&str>,
        listing: Listing,
    ) -> Result<Entry> {
        let Listing { url, checksum, details, list, line } = &listing;
        self.change(
            "INSERT INTO item (name, fold, is_derived, source, url, checksum, details, list, line, run, state)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            params![name.as_str(), name.folded(), is_derived, source, url, checksum, details, list, line, self.run()],
        )?;
        Ok(Entry {
            id: self.connection.last_insert_rowid(),
            name: name.as_str().into(),
            is_derived,
            listing,
            run: self.run(),
            state: ItemState::Pending,
            size: None,
            modified: None,
            found: None,
            is_updating: false,
            crc: None,
            version: None,
            checkpoint: None,
            cause: None,
        })
    }

    /// Stores what a list now says about an item.
    pub(crate) fn relist(&self, id: ItemId, listing: &Listing) -> Result<()> {
        let Listing { url, checksum, details, list, line } = listing;
        let sql = "UPDATE item SET url = ?, checksum = ?, details = ?, list = ?, line = ? WHERE id = ?";
        self.change(sql, params![url, checksum, details, list, line, id])
    }

    /// Makes an item this run's own, and pending unless it `stays_done`, with what `entry` says about its name and its file.
    pub(crate) fn take(&self, entry: &Entry, stays_done: bool) -> Result<()> {
        let sql = "UPDATE item SET run = ?1, state = ?2, is_updating = ?2, cause_kind = NULL, cause = NULL,
                   is_derived = ?3, modified = ?4, version = ?5 WHERE id = ?6";
        self.change(sql, params![self.run(), stays_done, entry.is_derived, entry.modified, entry.version, entry.id])
    }

    /// Gives an item another name. From now on it is found by `source`, unless it has one already.
    pub(crate) fn rename(&self, id: ItemId, name: &SafeName, source: &str) -> Result<()> {
        let sql = "UPDATE item SET name = ?, fold = ?, source = coalesce(source, ?) WHERE id = ?";
        self.change(sql, params![name.as_str(), name.folded(), source, id])
    }

    pub(crate) fn delete(&self, id: ItemId) -> Result<()> {
        self.ahead.borrow_mut().forget();
        self.change("DELETE FROM item WHERE id = ?", [id])
    }

    pub(crate) fn save_checkpoint(&self, id: ItemId, checkpoint: &Checkpoint) -> Result<()> {
        self.change("UPDATE item SET checkpoint = ? WHERE id = ?", params![json(checkpoint), id])
    }

    pub(crate) fn settle(&self, id: ItemId, settlement: &Settlement) -> Result<()> {
        match settlement {
            Settlement::Saved { stamp, crc, version, .. } => self.change(
                "UPDATE item SET state = 1, size = ?, modified = ?, crc32 = ?, version = ?, checkpoint = NULL, is_updating = NULL
                 WHERE id = ?",
                params![stamp.size, stamp.modified, crc, json(version), id],
            ),
            Settlement::Kept { target, crc, version } => {
                let version = version.as_ref().and_then(json);
                match target.occupant {
                    Occupant::Foreign(stamp) => self.change(
                        "UPDATE item SET state = 1, size = ?, found = ?, modified = NULL, crc32 = ?, checkpoint = NULL, is_updating = NULL,
                         version = coalesce(?, iif(modified IS NULL, version, NULL)) WHERE id = ?",
                        params![stamp.size, stamp.modified, crc, version, id],
                    ),
                    _ => self.change("UPDATE item SET state = 1, checkpoint = NULL, is_updating = NULL
                                      WHERE id = ?", [id]),
                }
            }
            Settlement::Failed(cause) => self.change(
                "UPDATE item SET state = 2, is_updating = NULL, cause_kind = ?, cause = ? WHERE id = ?",
                params![cause.kind().code(), cause.to_string(), id],
            ),
        }
    }

    /// The next of a list's items after `after` that are not done.
    pub(crate) fn unfinished(&self, list: ListId, after: ItemId) -> Result<Vec<Entry>> {
        self.all(entries!("WHERE id > ? AND state != 1 AND list = ? ORDER BY id LIMIT 1024"), [after, list])
    }
}
