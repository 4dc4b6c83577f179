//! The names that have been given out, in temporary files.

use std::collections::BTreeMap;
use std::io::{self, Result};

use haul_core::name::SafeName;
use haul_core::naming::{Candidate, ListedBy, NameHolder, NameIndex};
use haul_engine::internals::SpillMap;
use serde::{Deserialize, Serialize};

use super::columns::EarlierColumns;
use crate::item::{ItemResult, StoredItem};

/// Where an earlier run stored an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ItemPosition {
    /// The number of its chunk.
    pub chunk: u64,
    /// Its line there, from 0.
    pub line: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum StoredState {
    #[default]
    Pending,
    Done,
    Failed,
}

/// What this run has made of an earlier run's item.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Fate {
    #[default]
    Unlisted,
    Listed,
    /// It has a second record, with the list's URLs.
    ListedWithNewUrls,
    /// A later item has replaced it.
    Superseded,
}

/// An item that has a name.
#[derive(Debug)]
pub(super) struct IndexedItem {
    pub(super) name: String,
    pub(super) url: String,
    pub(super) details: ItemDetails,
    /// Whether this run's list has it.
    pub(super) is_listed: bool,
}

/// What most new items lack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ItemDetails {
    pub(super) checksum: Option<String>,
    pub(super) source_key: Option<String>,
    pub(super) mirrors: Vec<String>,
    /// `None` for an item that is new in this run.
    pub(super) position: Option<ItemPosition>,
    pub(super) state: StoredState,
    /// Whether this run's list has it with other URLs than those stored, such as fresh signatures.
    pub(super) has_new_urls: bool,
    /// What earlier runs have made of it.
    pub(super) history: Option<Box<StoredItem>>,
    /// Of an earlier run's row in a picture set.
    pub(super) columns: Option<EarlierColumns>,
}

impl IndexedItem {
    /// Its source, and what earlier runs have made of it.
    pub(super) fn to_stored(&self) -> StoredItem {
        StoredItem {
            url: self.url.clone(),
            checksum: self.details.checksum.clone(),
            mirrors: self.details.mirrors.clone(),
            ..self.details.history.as_deref().cloned().unwrap_or_default()
        }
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
        self.details.checksum.as_deref()
    }
}

/// Each record has a name, a URL, and [`ItemDetails`] as JSON or else nothing.
#[derive(Default)]
pub(super) struct ItemIndex {
    by_folded_name: SpillMap<3>,
    by_source_key: SpillMap<3>,
    rejected: SpillMap<0>,
    /// By chunk and line.
    fates: BTreeMap<u64, Vec<Fate>>,
}

/// A valid name has no line break.
fn rejected_key(name: &str, url: &str) -> String {
    format!("{name}\n{url}")
}

impl ItemIndex {
    /// Adds an item of an earlier run, which has a `position`, or one of this run's list.
    pub(super) fn insert(&mut self, name: &SafeName, item: &StoredItem, position: Option<ItemPosition>) -> Result<()> {
        let details = ItemDetails {
            checksum: item.checksum.clone(),
            source_key: item.source_key.clone(),
            mirrors: item.mirrors.clone(),
            position,
            state: match item.result {
                None => StoredState::Pending,
                Some(ItemResult::Done(_)) => StoredState::Done,
                Some(ItemResult::Failed { .. }) => StoredState::Failed,
            },
            has_new_urls: false,
            history: position.map(|_| Box::new(item.history())),
            columns: (position.is_some() && item.row_id.is_some()).then(|| EarlierColumns::of(item)),
        };
        self.insert_record(name, &item.url, &details)
    }

    fn insert_record(&mut self, name: &SafeName, url: &str, details: &ItemDetails) -> Result<()> {
        let json = if *details == ItemDetails::default() { String::new() } else { serde_json::to_string(details)? };
        let fields = [name.as_str(), url, &json];
        self.by_folded_name.insert(&name.folded(), fields)?;
        details.source_key.as_ref().map_or(Ok(()), |key| self.by_source_key.insert(key, fields))
    }

    /// The items of those `records` that still hold.
    fn current(&self, records: Vec<[String; 3]>) -> Result<Vec<IndexedItem>> {
        let mut items = Vec::new();
        for [name, url, json] in records {
            let details = if json.is_empty() { ItemDetails::default() } else { serde_json::from_str(&json)? };
            let is_listed = match details.position.map_or(Fate::Listed, |position| self.fate(position)) {
                Fate::Unlisted => false,
                Fate::Listed => true,
                Fate::ListedWithNewUrls if details.has_new_urls => true,
                Fate::ListedWithNewUrls | Fate::Superseded => continue,
            };
            items.push(IndexedItem { name, url, details, is_listed });
        }
        Ok(items)
    }

    fn fate(&self, position: ItemPosition) -> Fate {
        self.fates.get(&position.chunk).and_then(|lines| lines.get(position.line as usize)).copied().unwrap_or_default()
    }

    fn set_fate(&mut self, holder: &IndexedItem, fate: Fate) {
        if let Some(position) = holder.details.position {
            *self.fate_mut(position) = fate;
        }
    }

    fn fate_mut(&mut self, ItemPosition { chunk, line }: ItemPosition) -> &mut Fate {
        let lines = self.fates.entry(chunk).or_default();
        lines.resize(lines.len().max(line as usize + 1), Fate::Unlisted);
        &mut lines[line as usize]
    }

    /// Notes that an earlier run has an item at `position`, which this run's list has not named so far.
    pub(super) fn add_unlisted(&mut self, position: ItemPosition) {
        *self.fate_mut(position) = Fate::Unlisted;
    }

    /// The chunks that have such an item still.
    pub(super) fn chunks_with_unlisted(&self) -> Vec<u64> {
        self.fates.iter().filter(|(_, lines)| lines.contains(&Fate::Unlisted)).map(|(&chunk, _)| chunk).collect()
    }

    /// The item that has exactly this name.
    pub(super) fn find(&self, name: &SafeName) -> Result<Option<IndexedItem>> {
        Ok(self.holders(name)?.into_iter().find(|holder| holder.name == name.as_str()))
    }

    /// Notes that this run's list has an earlier run's item, with the URLs of `row`.
    pub(super) fn relist(&mut self, holder: &IndexedItem, row: &StoredItem) -> Result<()> {
        if holder.url == row.url && holder.details.mirrors == row.mirrors {
            self.set_fate(holder, Fate::Listed);
            return Ok(());
        }
        self.set_fate(holder, Fate::ListedWithNewUrls);
        let name = SafeName::from_list(&holder.name).map_err(|cause| io::Error::other(cause.to_string()))?;
        let details = ItemDetails { mirrors: row.mirrors.clone(), has_new_urls: true, ..holder.details.clone() };
        self.insert_record(&name, &row.url, &details)
    }

    /// Frees the name of an earlier run's item that a later one replaces.
    pub(super) fn supersede(&mut self, holder: &IndexedItem) {
        self.set_fate(holder, Fate::Superseded);
    }

    /// The lines of the superseded items in a chunk, in order.
    pub(super) fn superseded_lines(&self, chunk: u64) -> Vec<u32> {
        let fates = self.fates.get(&chunk).into_iter().flatten();
        (0..).zip(fates).filter(|&(_, &fate)| fate == Fate::Superseded).map(|(line, _)| line).collect()
    }

    pub(super) fn insert_rejected(&mut self, item: &StoredItem) -> Result<()> {
        let key = rejected_key(&item.name, &item.url);
        if self.rejected.get(&key)?.is_empty() { self.rejected.insert(&key, []) } else { Ok(()) }
    }
}

impl NameIndex for ItemIndex {
    type Holder = IndexedItem;
    type Error = io::Error;

    fn holders(&self, name: &SafeName) -> Result<Vec<IndexedItem>> {
        self.current(self.by_folded_name.get(&name.folded())?)
    }

    fn holder_of_source(&self, key: &str) -> Result<Option<IndexedItem>> {
        Ok(self.current(self.by_source_key.get(key)?)?.pop())
    }

    fn listed_by(&self, holder: &IndexedItem) -> ListedBy {
        if holder.is_listed { ListedBy::ThisRun } else { ListedBy::EarlierRun }
    }

    fn has_file(&self, holder: &IndexedItem) -> bool {
        holder.details.state != StoredState::Failed
    }

    fn was_rejected(&self, row: Candidate<'_>) -> Result<bool> {
        Ok(!self.rejected.get(&rejected_key(row.checked.name.as_str(), row.url))?.is_empty())
    }
}
