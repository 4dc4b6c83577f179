//! An item as a chunk, a report and the server's database store it: one line of JSON.

use haul_core::naming::usable_sources;
use haul_engine::sink::Source;
use haul_engine::{Cause, CauseKind, Item, Place};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::stored_picture::{EarlierRow, StoredPicture};

/// An item that has its name. `docs/formats.md` describes the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredItem {
    /// Where it is saved. A bad row may have no name.
    pub name: String,
    /// Where it comes from.
    pub url: String,
    /// What it must hash to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// How many bytes it must have.
    #[serde(rename = "size", default, skip_serializing_if = "Option::is_none")]
    pub listed_size: Option<u64>,
    /// Other URLs of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mirrors: Vec<String>,
    /// Its own request headers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    /// The list's other columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<(String, String)>,
    /// The indexes of the columns whose text is JSON, in order. An empty one is null.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub json_columns: Vec<usize>,
    /// The index of the column that is its sample's caption.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caption_column: Option<usize>,
    /// In a picture set: what a later list finds it by. Names do not tell the rows of a picture set apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_id: Option<String>,
    /// In a picture set: its sample's key, which it keeps when it is retried in a later chunk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// In a picture set: the row that fetches its picture.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub same_as: Option<EarlierRow>,
    /// In a picture set: its picture, if it is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub picture: Option<Box<StoredPicture>>,
    /// Its list and line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<(String, u64)>,
    /// Whether the name comes from the URL's last part, so that the server may suggest another.
    #[serde(rename = "derived", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_derived: bool,
    /// What a later list finds it by, if its URL does not lead to its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_key: Option<String>,
    /// The name that it has in its chunk, if the server gave it another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed_name: Option<String>,
    /// How it ended, if it has.
    #[serde(rename = "outcome", default, skip_serializing_if = "Option::is_none")]
    pub result: Option<ItemResult>,
    /// If it is not done: the size of the file that it has from earlier, as after a failed update.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_size: Option<u64>,
    /// The CRC-32 of its file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crc32: Option<u32>,
    /// In a shard, the CRC-32 of the members that describe its file: the JSON, and then any caption.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata_crc32: Option<u32>,
    /// The validators of its object, by which an update can ask about one that was taken away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The fingerprints of the sources from which haul may have saved an object that is still under its name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_sources: Vec<String>,
    /// The run that saved its file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved_in: Option<u32>,
    /// Whether it is pending and has failed in an earlier run.
    #[serde(rename = "failed_before", default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed_before: bool,
    /// The command that its file still waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<DueCommand>,
    /// Whether the last run that finished it allowed its file to be taken away.
    #[serde(rename = "archived", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_archived: bool,
}

/// A command that has yet to succeed for a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DueCommand {
    /// A hash of its words.
    pub key: String,
    /// Why its last try failed, if it has had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// How an item ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ItemResult {
    /// Its file is whole, and has this size.
    Done(u64),
    /// It failed.
    Failed {
        /// The code of the cause's kind.
        code: String,
        /// The cause, for people.
        cause: String,
    },
}

impl ItemResult {
    /// Why the item failed, if it did.
    pub fn cause(&self) -> Option<Cause> {
        let Self::Failed { code, cause } = self else { return None };
        Some(Cause::new(CauseKind::from_code(code).unwrap_or(CauseKind::BadRow), cause.as_str()))
    }
}

impl From<Cause> for ItemResult {
    fn from(cause: Cause) -> Self {
        Self::Failed { code: cause.kind().code(), cause: cause.to_string() }
    }
}

impl StoredItem {
    pub(crate) fn new(item: Item, name: String) -> Self {
        Self {
            name,
            url: item.url,
            checksum: item.checksum.map(|checksum| checksum.to_string()),
            listed_size: item.size,
            mirrors: item.mirrors,
            headers: item.headers,
            columns: item.columns.into_iter().map(|(heading, cell)| (heading.to_string(), cell)).collect(),
            json_columns: item.json_columns,
            caption_column: item.caption_column,
            row: item.place.map(|place| (place.list.to_string(), place.line)),
            ..Self::default()
        }
    }

    /// The item with all that its list said of it.
    pub fn to_item(&self) -> Item {
        let mut item = self.to_job_item();
        item.columns = self.columns.iter().map(|(heading, cell)| (heading.as_str().into(), cell.clone())).collect();
        item.json_columns.clone_from(&self.json_columns);
        item.caption_column = self.caption_column;
        item.name = Some(self.name.clone()).filter(|name| !name.is_empty());
        item.place = self.place();
        item
    }

    /// The caption that its list's reader has found for it.
    pub fn caption(&self) -> Option<&str> {
        self.columns.get(self.caption_column?).map(|(_, cell)| cell.as_str())
    }

    /// What tells it from the other items of its output.
    pub(crate) fn unique_name(&self) -> &str {
        self.row_id.as_deref().unwrap_or(&self.name)
    }

    /// Takes the name that the table of names has for it, unless that is its `row_id`.
    pub(crate) fn take_unique_name(&mut self, name: String) {
        if self.row_id.is_none() {
            self.name = name;
        }
    }

    /// Where in a list it is.
    pub fn place(&self) -> Option<Place> {
        self.row.as_ref().map(|(list, line)| Place::new(list.as_str(), *line))
    }

    /// The item with only what a job needs to fetch it.
    pub(crate) fn to_job_item(&self) -> Item {
        let mut item = Item::new(&self.url);
        // The name of a picture set's row is only text.
        if !self.name.is_empty() && self.row_id.is_none() {
            item.name = Some(self.name.clone());
        }
        match self.checksum.as_deref().map(str::parse).transpose() {
            Ok(checksum) => item.checksum = checksum,
            Err(error) => item.problem = Some(format!("{error}")),
        }
        item.size = self.listed_size;
        item.mirrors = self.mirrors.clone();
        item.headers = self.headers.clone();
        item
    }

    /// The size of its file, if it is done.
    pub fn size(&self) -> Option<u64> {
        match self.result {
            Some(ItemResult::Done(size)) => Some(size),
            _ => None,
        }
    }

    /// The size of the file that it has: as a done item, or from before a failed update.
    pub fn stored_size(&self) -> Option<u64> {
        self.size().or(self.earlier_size)
    }

    /// Whether it has failed.
    pub fn has_failed(&self) -> bool {
        matches!(self.result, Some(ItemResult::Failed { .. }))
    }

    /// Why it failed, if it did.
    pub fn cause(&self) -> Option<Cause> {
        self.result.as_ref()?.cause()
    }

    /// Marks it as failed.
    pub fn fail(&mut self, cause: Cause) {
        self.result = Some(cause.into());
        self.has_failed_before = false;
        self.earlier_size = None;
        self.crc32 = None;
        self.metadata_crc32 = None;
        self.picture = None;
        self.version = None;
    }

    /// Why its command failed, if its file is done and that is all that is wrong.
    pub fn command_failure(&self) -> Option<Cause> {
        self.size()?;
        Some(Cause::new(CauseKind::Command, self.command.as_ref()?.failure.as_deref()?))
    }

    /// The item as a person is told of it, for whom a failed command is the item's failure.
    #[must_use]
    pub fn with_command_failure(mut self) -> Self {
        if let Some(cause) = self.command_failure() {
            self.earlier_size = self.size();
            self.result = Some(cause.into());
        }
        self
    }

    /// Makes it pending again, and keeps what its result has shown.
    pub fn reopen(&mut self) {
        self.earlier_size = self.stored_size();
        self.has_failed_before |= self.has_failed();
        self.result = None;
    }

    /// Whether the records know of a file under its name, from its present source or a former one.
    pub fn has_recorded_file(&self) -> bool {
        self.stored_size().is_some() || !self.former_sources.is_empty()
    }

    /// What haul writes on the item's object to know it again. A bad row has none.
    pub fn source_fingerprint(&self) -> Option<String> {
        let sources = usable_sources(&self.url, &self.mirrors).ok()?;
        let checksum = self.checksum.as_deref().and_then(|checksum| checksum.parse().ok());
        Some(Source::fingerprint_of(&sources[0], checksum.as_ref()))
    }

    /// What runs have made of the item, without what its list says.
    pub(crate) fn history(&self) -> Self {
        Self::default().with_history(self)
    }

    /// The item with what runs have made of `earlier`.
    pub(crate) fn with_history(self, earlier: &Self) -> Self {
        Self {
            key: earlier.key.clone(),
            result: earlier.result.clone(),
            earlier_size: earlier.earlier_size,
            crc32: earlier.crc32,
            version: earlier.version.clone(),
            former_sources: earlier.former_sources.clone(),
            has_failed_before: earlier.has_failed_before,
            command: earlier.command.clone(),
            is_archived: earlier.is_archived,
            ..self
        }
    }

    /// The item as the pending successor of `earlier`, whose name it takes and whose file it may find there.
    pub(crate) fn succeeding(self, earlier: &Self) -> Self {
        let mut item = self.with_history(earlier);
        item.reopen();
        let earlier_source = earlier.source_fingerprint();
        if earlier_source != item.source_fingerprint() {
            // A run that was killed may have saved a pending item.
            let may_have_file = item.earlier_size.is_some() || earlier.result.is_none();
            item.former_sources.extend(earlier_source.filter(|_| may_have_file));
            item.earlier_size = None;
            item.crc32 = None;
            item.version = None;
        }
        item
    }

    /// What tells it from the other items in its chunk's list.
    pub fn name_in_chunk(&self) -> &str {
        self.listed_name.as_deref().unwrap_or(self.unique_name())
    }

    /// Takes the name that it ended under. If a server has changed that, the item can still be found by its URL.
    pub fn set_final_name(&mut self, name: &str) {
        if name == self.name || self.row_id.is_some() {
            return;
        }
        let former = std::mem::replace(&mut self.name, name.into());
        self.listed_name.get_or_insert(former);
        self.source_key.get_or_insert_with(|| haul_core::naming::source_key(&self.url));
    }

    /// Adds it to `lines`.
    pub fn write_line(&self, lines: &mut Vec<u8>) {
        serde_json::to_writer(&mut *lines, self).expect("an item is text and numbers");
        lines.push(b'\n');
    }

    /// A line for each item.
    pub fn to_lines(items: &[Self]) -> Vec<u8> {
        let mut lines = Vec::new();
        for item in items {
            item.write_line(&mut lines);
        }
        lines
    }

    /// Reads the `lines` of the record called `file`.
    pub fn parse_lines(lines: &[u8], file: &str) -> Result<Vec<Self>> {
        let items = serde_json::Deserializer::from_slice(lines).into_iter().collect::<serde_json::Result<_>>();
        items.map_err(|error| Error::Damaged(format!("{file} is damaged at line {}", error.line())))
    }
}
