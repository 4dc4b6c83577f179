//! An item as the ledger stores it.

use std::ops::Range;

use haul_core::cause::{Cause, CauseKind};
use haul_core::naming::{CheckedRow, NameHolder};
use haul_core::version::Version;
use rusqlite::{Result, Row};
use serde::{Deserialize, Serialize};

use crate::platform::disk::Stamp;

/// The number of an item's row. Unlike an [`ItemId`](crate::ItemId), it stays the same from run to run.
pub(crate) type RowId = i64;
/// The number of a list's row.
pub(crate) type ListId = i64;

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) size: Option<u64>,
    /// Of a keyed item, whose name may have changed since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) asked_name: Option<String>,
}

impl Details {
    pub(crate) fn encode(&self) -> Option<String> {
        let has_no_lists = self.mirrors.is_empty() && self.headers.is_empty() && self.columns.is_empty();
        let is_empty = has_no_lists && self.size.is_none() && self.asked_name.is_none();
        if is_empty { None } else { serde_json::to_string(self).ok() }
    }

    pub(crate) fn decode(json: Option<&str>) -> Self {
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }
}

/// What a list says about an item.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct ListRow {
    pub(crate) url: String,
    pub(crate) checksum: Option<String>,
    /// [`Details`], encoded.
    pub(crate) details: Option<String>,
    pub(crate) list: ListId,
    pub(crate) line: u64,
}

/// The synced bytes of an unfinished file. The ledger stores it as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// What the sink finds the part by.
    #[serde(rename = "file")]
    pub(crate) part_key: String,
    /// The identity of the URL that the bytes came from.
    pub(crate) source: String,
    pub(crate) version: Version,
    /// The checksum that the server gave.
    #[serde(rename = "offered")]
    pub(crate) server_checksum: Option<String>,
    pub(crate) extents: Vec<Extent>,
}

/// Bytes of a part that have been written, with their CRC-32.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) range: Range<u64>,
    pub(crate) crc: u32,
}

/// A row of the table `item`. The migrations say what each column holds.
#[derive(Clone)]
pub(crate) struct LedgerItem {
    pub(crate) row: RowId,
    pub(crate) name: String,
    pub(crate) is_derived: bool,
    pub(crate) listed: ListRow,
    pub(crate) run: i64,
    pub(crate) state: ItemState,
    pub(crate) size: Option<u64>,
    pub(crate) modified: Option<i64>,
    /// The modification time of a file that haul did not write, when it was taken for this item's.
    pub(crate) found_modified: Option<i64>,
    /// Whether `run` still has this item although it is done: for an update, or until its name is final.
    pub(crate) is_updating: bool,
    pub(crate) crc32: Option<u32>,
    pub(crate) version: Option<String>,
    pub(crate) checkpoint: Option<String>,
    pub(crate) cause: Option<Cause>,
    /// The key of the hook that the file still waits for.
    pub(crate) hook_due: Option<String>,
    /// Whether the run that last finished it allowed its file to be taken away.
    pub(crate) is_archived: bool,
}

/// A query for the columns that [`LedgerItem::read`] takes, in its order.
macro_rules! select_items {
    ($rest:literal) => {
        concat!(
            "SELECT id, name, is_derived, url, checksum, details, list, line, run, state, size, modified, found, ",
            "is_updating, crc32, version, checkpoint, hook_due, is_archived, cause_kind, cause FROM item ",
            $rest
        )
    };
}
pub(super) use select_items;

/// Reads a row's columns from left to right. A damaged value reads as a missing one, which has the item fetched again.
struct Columns<'a> {
    row: &'a Row<'a>,
    next: usize,
}

impl<'a> Columns<'a> {
    fn value(&mut self) -> rusqlite::types::ValueRef<'a> {
        self.next += 1;
        self.row.get_ref_unwrap(self.next - 1)
    }

    fn text(&mut self) -> Option<String> {
        self.value().as_str().ok().map(str::to_owned)
    }

    fn number(&mut self) -> Option<i64> {
        self.value().as_i64().ok()
    }

    fn cause(&mut self) -> Option<Cause> {
        let kind = CauseKind::from_code(&self.text()?).unwrap_or(CauseKind::BadRow);
        Some(Cause::new(kind, self.text().unwrap_or_default()))
    }
}

impl LedgerItem {
    /// A pending item that is not in the ledger yet.
    pub(crate) fn new(row: &CheckedRow, listed: ListRow) -> Self {
        Self {
            row: 0,
            name: row.name.as_str().into(),
            is_derived: row.is_derived,
            listed,
            run: 0,
            state: ItemState::Pending,
            size: None,
            modified: None,
            found_modified: None,
            is_updating: false,
            crc32: None,
            version: None,
            checkpoint: None,
            cause: None,
            hook_due: None,
            is_archived: false,
        }
    }

    pub(super) fn read(row: &Row<'_>) -> Result<Self> {
        let mut columns = Columns { row, next: 1 };
        Ok(Self {
            row: row.get(0)?,
            name: columns.text().unwrap_or_default(),
            is_derived: columns.number() == Some(1),
            listed: ListRow {
                url: columns.text().unwrap_or_default(),
                checksum: columns.text(),
                details: columns.text(),
                list: columns.number().unwrap_or_default(),
                line: columns.number().unwrap_or_default() as u64,
            },
            run: columns.number().unwrap_or_default(),
            state: match columns.number() {
                Some(1) => ItemState::Done,
                Some(2) => ItemState::Failed,
                _ => ItemState::Pending,
            },
            size: columns.number().map(|size| size as u64),
            modified: columns.number(),
            found_modified: columns.number(),
            is_updating: columns.number() == Some(1),
            crc32: columns.number().map(|crc32| crc32 as u32),
            version: columns.text(),
            checkpoint: columns.text(),
            hook_due: columns.text(),
            is_archived: columns.number() == Some(1),
            cause: columns.cause(),
        })
    }

    /// Whether the item is done but for its hook, which has failed.
    pub(crate) fn has_failed_hook(&self) -> bool {
        self.state == ItemState::Done && self.cause.as_ref().is_some_and(|cause| cause.kind() == CauseKind::Command)
    }

    /// The stamp of the file that haul wrote for this item.
    pub(crate) fn saved_stamp(&self) -> Option<Stamp> {
        Some(Stamp::new(self.size?, self.modified?))
    }

    pub(crate) fn checkpoint(&self) -> Option<Box<Checkpoint>> {
        serde_json::from_str(self.checkpoint.as_ref()?).ok()
    }

    pub(crate) fn version(&self) -> Option<Version> {
        serde_json::from_str(self.version.as_ref()?).ok()
    }
}

impl NameHolder for LedgerItem {
    fn name(&self) -> &str {
        &self.name
    }

    fn url(&self) -> &str {
        &self.listed.url
    }

    fn checksum(&self) -> Option<&str> {
        self.listed.checksum.as_deref()
    }
}
