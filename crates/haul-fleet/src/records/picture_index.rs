//! Tells how one row of a picture set's chunk ended, for a later chunk that repeats its URL.
//!
//! A chunk's repeats may lead to thousands of earlier chunks, whose reports would take longer to read than the pictures
//! to fetch. So each row has a line of fixed length here, which one small read finds.

use haul_datasets::{IfExists, ItemResult, Result, StoredItem, StoredPicture};
use serde::{Deserialize, Serialize};

use super::file_names::ChunkId;
use super::storage::ChunkRecords;

const PICTURE_INDEX: &str = "pictures.jsonl";
/// Room for any picture and for all but the longest causes. It is part of the records' format.
const LINE_LENGTH: usize = 384;

/// How a row ended.
#[derive(Serialize, Deserialize)]
pub(crate) struct IndexedRow {
    pub(crate) outcome: ItemResult,
    pub(crate) crc32: Option<u32>,
    pub(crate) picture: Option<Box<StoredPicture>>,
    /// The run that stored the index.
    pub(crate) run: Option<u32>,
}

impl IndexedRow {
    pub(crate) fn of(item: &StoredItem, run: Option<u32>) -> Option<Self> {
        Some(Self { outcome: item.result.clone()?, crc32: item.crc32, picture: item.picture.clone(), run })
    }
}

impl ChunkRecords {
    /// Stores the index of a chunk with these `listed` items, which have their results.
    pub(crate) fn store_picture_index(&self, number: u64, listed: &[StoredItem]) -> Result<()> {
        let mut index = Vec::with_capacity(listed.len() * LINE_LENGTH);
        for item in listed {
            let mut line = serde_json::to_vec(&IndexedRow::of(item, self.run)).expect("a row is text and numbers");
            if line.len() >= LINE_LENGTH {
                line = b"null".into();
            }
            line.resize(LINE_LENGTH - 1, b' ');
            index.extend(line);
            index.push(b'\n');
        }
        self.store.write(&ChunkId::numbered(number).file(PICTURE_INDEX), index, IfExists::Replace).map(drop)
    }

    /// How the row on `line` of a chunk ended, if that is known.
    pub(crate) fn indexed_row(&self, number: u64, line: usize) -> Result<Option<IndexedRow>> {
        let start = (line * LINE_LENGTH) as u64;
        let name = ChunkId::numbered(number).file(PICTURE_INDEX);
        let json = self.store.read_range(&name, start..start + LINE_LENGTH as u64)?;
        Ok(json.and_then(|json| serde_json::from_slice(&json).ok()))
    }
}
