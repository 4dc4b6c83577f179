//! What shards and their members are called, and what describes a sample. `docs/formats.md` promises all of it.

use std::path::Path;

use serde_json::{Map, Value};

use super::picture_json::describe_picture;
use crate::item::{ItemResult, StoredItem};

/// A tar is made of blocks of this size, and ends with two that are all zeros.
pub(super) const BLOCK: usize = 512;
pub(super) const END_MARKER: [u8; 2 * BLOCK] = [0; 2 * BLOCK];
/// The field that describes a sample.
pub(super) const JSON_FIELD: &str = "json";
/// Training code expects a caption in this field, where img2dataset puts it.
pub(super) const CAPTION_FIELD: &str = "txt";
/// Anything longer is taken to be a part of the name, and not an extension.
const LONGEST_EXTENSION: usize = 9;

/// One shard of one output.
#[derive(Clone, Copy, Debug)]
pub struct ShardId {
    /// The number of its chunk.
    pub number: u64,
    /// The stamp of the records that it belongs to.
    pub stamp: u32,
}

impl ShardId {
    /// The name of the tar.
    pub fn tar_name(self) -> String {
        tar_name(self.number)
    }

    /// The name of the report beside it.
    pub fn report_name(self) -> String {
        format!("shard-{:06}.jsonl", self.number)
    }

    /// The group that owns its members, by which a run knows its own shards.
    pub(super) fn group(self) -> String {
        format!("haul-{}", self.stamp)
    }

    /// What the members of the sample for a line of the chunk have before their first dot.
    pub fn key(self, line: usize) -> String {
        format!("{:06}{line:06}", self.number)
    }

    /// The key of the item on `line`. A retried row of a picture set has that of the chunk which it was first in.
    pub(super) fn key_of(self, line: usize, item: &StoredItem) -> String {
        item.key.clone().unwrap_or_else(|| self.key(line))
    }

    /// The line that `key` stands for.
    pub(super) fn line_of(self, key: &str) -> Option<usize> {
        key.strip_prefix(&format!("{:06}", self.number))?.parse().ok()
    }

    /// An item as its sample's `json`, and as its line in the shard's report.
    pub fn describe(self, line: usize, item: &StoredItem) -> Vec<u8> {
        if item.row_id.is_some() {
            return describe_picture(&self.key_of(line, item), item);
        }
        let mut fields = Map::new();
        let mut set = |name: &str, value: Value| _ = fields.insert(name.into(), value);
        set("key", self.key(line).into());
        set("name", item.name.as_str().into());
        set("url", item.url.as_str().into());
        if let Some(checksum) = &item.checksum {
            set("checksum", checksum.as_str().into());
        }
        match &item.result {
            Some(ItemResult::Done(bytes)) => {
                set("status", "done".into());
                set("bytes", (*bytes).into());
            }
            Some(ItemResult::Failed { code, cause }) => {
                set("status", "failed".into());
                set("cause_code", code.as_str().into());
                set("cause", cause.as_str().into());
            }
            None => set("status", "pending".into()),
        }
        for (heading, cell) in &item.columns {
            let mut heading = heading.clone();
            while fields.contains_key(&heading) {
                heading.insert_str(0, "list_");
            }
            fields.insert(heading, cell.as_str().into());
        }
        format!("{}\n", Value::Object(fields)).into()
    }

    /// Reads the report of a chunk that has no shard, since all of its `items` failed, and returns them with their
    /// causes. Returns `None` for a report that says anything else.
    pub fn read_failures(self, report: &[u8], items: &[StoredItem]) -> Option<Vec<StoredItem>> {
        let mut lines = serde_json::Deserializer::from_slice(report).into_iter::<Value>();
        let mut failed = Vec::new();
        for (line, item) in items.iter().enumerate() {
            let fields = lines.next()?.ok()?;
            if fields["key"] != self.key_of(line, item) || fields["status"] != "failed" {
                return None;
            }
            let code = fields["cause_code"].as_str()?.into();
            let cause = fields["cause"].as_str()?.into();
            failed.push(StoredItem { result: Some(ItemResult::Failed { code, cause }), ..item.clone() });
        }
        lines.next().is_none().then_some(failed)
    }
}

/// The name of the tar of the chunk with this `number`.
pub fn tar_name(number: u64) -> String {
    format!("shard-{number:06}.tar")
}

/// Whether a file can have this extension in a shard.
pub fn is_usable_extension(extension: &str) -> bool {
    (1..=LONGEST_EXTENSION).contains(&extension.len()) && extension.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// The field that holds the file called `name`: the `known_extension`, or else the name's. Readers decode by it,
/// and `json` is taken.
pub(super) fn file_field(name: &str, known_extension: Option<&str>) -> String {
    let own_extension = Path::new(name).extension().unwrap_or_default().to_string_lossy();
    let extension = known_extension.unwrap_or(&own_extension).to_ascii_lowercase();
    if extension == JSON_FIELD {
        "data.json".into()
    } else if is_usable_extension(&extension) {
        extension
    } else {
        "bin".into()
    }
}

/// The zeros that follow a member of `size` bytes, up to the end of its last block.
pub(super) fn padding(size: u64) -> usize {
    (size.wrapping_neg() % BLOCK as u64) as usize
}
