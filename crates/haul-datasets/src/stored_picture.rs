//! What the records of a picture set know of a sample's picture.

use serde::{Deserialize, Serialize};

/// What a sample's JSON says of its picture, under img2dataset's names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PictureFacts {
    /// Its width as it is stored.
    pub width: u32,
    /// Its height as it is stored.
    pub height: u32,
    /// Its width as it was fetched.
    pub original_width: u32,
    /// Its height as it was fetched.
    pub original_height: u32,
    /// The SHA-256 of the file that was fetched, in hex.
    pub sha256: String,
}

/// A picture in a shard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredPicture {
    /// The number of its shard and chunk.
    pub chunk: u64,
    /// The line of its row in that chunk, from 0.
    pub line: usize,
    /// Where its bytes start in the tar.
    pub offset: u64,
    /// The extension of its format.
    pub extension: String,
    /// Its sizes and hash.
    #[serde(flatten)]
    pub facts: PictureFacts,
}

/// An earlier row with the same URL, whose picture a row takes without a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierRow {
    /// The number of its chunk, unless both rows are in the same one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chunk: Option<u64>,
    /// Its line there, from 0.
    pub line: usize,
}
