//! The temporary database of the names that have been given out.

use haul_core::name::SafeName;
use haul_core::naming::{Candidate, ListedBy, NameHolder, NameIndex};
use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::filter::NameFilter;
use crate::item::{ItemResult, StoredItem};

/// SQLite keeps 40 MiB of the database in memory, and the rest in a file that it has unlinked. `name` and `source` are
/// written at random places, so they are kept narrow; `item` is only appended to.
const SCHEMA: &str = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -40960;
    CREATE TABLE item (id INTEGER PRIMARY KEY, name, url, checksum, source_key, mirrors, position, state, is_listed,
                       has_new_urls);
    CREATE TABLE name (folded, id, PRIMARY KEY (folded, id)) WITHOUT ROWID;
    CREATE TABLE source (key_hash PRIMARY KEY, id) WITHOUT ROWID;
    CREATE TABLE rejected (name, url, PRIMARY KEY (name, url)) WITHOUT ROWID;
    CREATE TABLE superseded (position INTEGER PRIMARY KEY);
    BEGIN";
const BY_NAME: &str = "SELECT item.* FROM name JOIN item USING (id) WHERE folded = ?";
const BY_SOURCE: &str = "SELECT item.* FROM source JOIN item USING (id) WHERE key_hash = ?";

/// Where an earlier run stored an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ItemPosition {
    /// The number of its chunk.
    pub chunk: u64,
    /// Its line there, from 0.
    pub line: u32,
}

impl ItemPosition {
    fn pack(self) -> u64 {
        (self.chunk << u32::BITS) | u64::from(self.line)
    }

    fn unpack(packed: u64) -> Self {
        Self { chunk: packed >> u32::BITS, line: packed as u32 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StoredState {
    Pending = 0,
    Done = 1,
    Failed = 2,
}

/// An item that has a name.
#[derive(Debug)]
pub(super) struct IndexedItem {
    id: i64,
    pub(super) name: String,
    pub(super) url: String,
    pub(super) checksum: Option<String>,
    pub(super) source_key: Option<String>,
    pub(super) mirrors: Vec<String>,
    /// `None` for an item that is new in this run.
    pub(super) position: Option<ItemPosition>,
    pub(super) state: StoredState,
    /// Whether this run's list has it.
    pub(super) is_listed: bool,
    /// Whether this run's list has it with other URLs than those stored, such as fresh signatures.
    pub(super) has_new_urls: bool,
}

impl IndexedItem {
    fn from_row(row: &Row) -> Result<Self> {
        let mirrors: Option<String> = row.get(5)?;
        Ok(Self {
            id: row.get(0)?,
            name: row.get(1)?,
            url: row.get(2)?,
            checksum: row.get(3)?,
            source_key: row.get(4)?,
            mirrors: mirrors.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default(),
            position: row.get::<_, Option<u64>>(6)?.map(ItemPosition::unpack),
            state: match row.get::<_, u8>(7)? {
                0 => StoredState::Pending,
                1 => StoredState::Done,
                _ => StoredState::Failed,
            },
            is_listed: row.get(8)?,
            has_new_urls: row.get(9)?,
        })
    }
}

impl NameHolder for IndexedItem {
    fn name(&self) -> &str {
        &self.name
    }

    fn url(&self) -> &str {
        &self.url
    }

    fn checksum(&self) -> Option<&str> {
        self.checksum.as_deref()
    }
}

/// Half of a BLAKE3 hash, which is enough that two keys never share one.
fn key_hash(key: &str) -> [u8; 16] {
    let mut hash = [0; 16];
    blake3::Hasher::new().update(key.as_bytes()).finalize_xof().fill(&mut hash);
    hash
}

fn mirrors_json(item: &StoredItem) -> Option<String> {
    if item.mirrors.is_empty() { None } else { serde_json::to_string(&item.mirrors).ok() }
}

pub(super) struct ItemIndex {
    connection: Connection,
    filter: NameFilter,
}

impl ItemIndex {
    pub(super) fn new() -> Result<Self> {
        let connection = Connection::open("")?;
        connection.execute_batch(SCHEMA)?;
        Ok(Self { connection, filter: NameFilter::new() })
    }

    fn execute(&self, sql: &str, values: impl rusqlite::Params) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute(values).map(drop)
    }

    /// Adds an item of an earlier run, which has a `position`, or one of this run's list.
    pub(super) fn insert(&mut self, name: &SafeName, item: &StoredItem, position: Option<ItemPosition>) -> Result<()> {
        let state = match item.result {
            None => StoredState::Pending,
            Some(ItemResult::Done(_)) => StoredState::Done,
            Some(ItemResult::Failed { .. }) => StoredState::Failed,
        };
        self.execute(
            "INSERT INTO item VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
            params![
                name.as_str(),
                item.url,
                item.checksum,
                item.source_key,
                mirrors_json(item),
                position.map(ItemPosition::pack),
                state as u8,
                position.is_none(),
            ],
        )?;
        let id = self.connection.last_insert_rowid();
        self.filter.insert(&name.folded());
        self.execute("INSERT INTO name VALUES (?, ?)", params![name.folded(), id])?;
        if let Some(key) = &item.source_key {
            self.execute("REPLACE INTO source VALUES (?, ?)", params![key_hash(key), id])?;
        }
        Ok(())
    }

    /// The item that has exactly this name.
    pub(super) fn find(&self, name: &SafeName) -> Result<Option<IndexedItem>> {
        Ok(self.holders(name)?.into_iter().find(|holder| holder.name == name.as_str()))
    }

    /// Notes that this run's list has an earlier run's item, with the URLs of `row`.
    pub(super) fn relist(&self, holder: &IndexedItem, row: &StoredItem) -> Result<()> {
        if holder.url == row.url && holder.mirrors == row.mirrors {
            return self.execute("UPDATE item SET is_listed = 1 WHERE id = ?", [holder.id]);
        }
        let sql = "UPDATE item SET is_listed = 1, has_new_urls = 1, url = ?, mirrors = ? WHERE id = ?";
        self.execute(sql, params![row.url, mirrors_json(row), holder.id])
    }

    /// Frees the name of an item that a later one replaces, and remembers where it is stored.
    pub(super) fn supersede(&self, name: &SafeName, holder: &IndexedItem) -> Result<()> {
        self.execute("DELETE FROM name WHERE folded = ? AND id = ?", params![name.folded(), holder.id])?;
        if let Some(key) = &holder.source_key {
            self.execute("DELETE FROM source WHERE key_hash = ? AND id = ?", params![key_hash(key), holder.id])?;
        }
        if let Some(position) = holder.position {
            self.execute("REPLACE INTO superseded VALUES (?)", [position.pack()])?;
        }
        Ok(())
    }

    /// The lines of the superseded items in a chunk, in order.
    pub(super) fn superseded_lines(&self, chunk: u64) -> Result<Vec<u32>> {
        let bounds = [0, u32::MAX].map(|line| ItemPosition { chunk, line }.pack());
        let sql = "SELECT position FROM superseded WHERE position BETWEEN ? AND ? ORDER BY position";
        self.connection
            .prepare_cached(sql)?
            .query_map(bounds, |row| Ok(ItemPosition::unpack(row.get(0)?).line))?
            .collect()
    }

    pub(super) fn insert_rejected(&self, item: &StoredItem) -> Result<()> {
        self.execute("REPLACE INTO rejected VALUES (?, ?)", [&item.name, &item.url])
    }
}

impl NameIndex for ItemIndex {
    type Holder = IndexedItem;
    type Error = rusqlite::Error;

    fn holders(&self, name: &SafeName) -> Result<Vec<IndexedItem>> {
        if !self.filter.may_contain(&name.folded()) {
            return Ok(Vec::new());
        }
        self.connection.prepare_cached(BY_NAME)?.query_map([name.folded()], IndexedItem::from_row)?.collect()
    }

    fn holder_of_source(&self, key: &str) -> Result<Option<IndexedItem>> {
        self.connection.prepare_cached(BY_SOURCE)?.query_row([key_hash(key)], IndexedItem::from_row).optional()
    }

    fn listed_by(&self, holder: &IndexedItem) -> ListedBy {
        if holder.is_listed { ListedBy::ThisRun } else { ListedBy::EarlierRun }
    }

    fn has_file(&self, holder: &IndexedItem) -> bool {
        holder.state != StoredState::Failed
    }

    fn was_rejected(&self, row: Candidate<'_>) -> Result<bool> {
        let sql = "SELECT 1 FROM rejected WHERE name = ? AND url = ?";
        self.connection.prepare_cached(sql)?.exists([row.checked.name.as_str(), row.url])
    }
}
