//! How a list is cut into chunks, and how their items are fetched.

use haul_core::naming::{DerivedName, Naming};
use haul_datasets::{PictureNames, PictureOptions};
use serde::{Deserialize, Serialize};

/// What an output holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// A file or an object for each item.
    Files,
    /// A tar for each chunk.
    Shards,
}

impl Layout {
    /// The items in a chunk, unless the user says otherwise. A shard has as many as img2dataset puts in one. A chunk of
    /// files has enough that its six requests for records count for little, and few enough to repeat after a crash.
    pub fn default_chunk_size(self) -> u64 {
        match self {
            Self::Files => 1000,
            Self::Shards => 10_000,
        }
    }

    pub(crate) fn picture_names(self) -> PictureNames {
        match self {
            Self::Files => PictureNames::WithExtension,
            Self::Shards => PictureNames::Kept,
        }
    }
}

/// How a list becomes chunks.
#[derive(Clone, Debug)]
pub struct ListOptions {
    /// What the list is called. Its bad rows take the place of those that an earlier list of that name had.
    pub label: String,
    /// What the output holds.
    pub layout: Layout,
    /// Makes the shards uniform: every file has this extension, every sample has the same fields, and no shard is
    /// empty. The output's records keep it for later runs.
    pub uniform_extension: Option<String>,
    /// What is made of pictures, if the list is one of pictures. The output's records keep it for later runs.
    pub pictures: Option<PictureOptions>,
    /// The most items in a chunk.
    pub chunk_size: u64,
    /// Whether a row without a name gets its URL's whole path.
    pub keep_paths: bool,
    /// Whether rows whose items have failed are fetched again.
    pub retry_failed: bool,
}

impl ListOptions {
    /// The options that `haul get` has by default.
    pub fn new(label: impl Into<String>, layout: Layout) -> Self {
        let chunk_size = layout.default_chunk_size();
        Self {
            label: label.into(),
            layout,
            uniform_extension: None,
            pictures: None,
            chunk_size,
            keep_paths: false,
            retry_failed: true,
        }
    }

    pub(crate) fn naming(&self) -> Naming {
        let derived = if self.keep_paths { DerivedName::WholePath } else { DerivedName::FileName };
        let named_pictures = self.pictures.filter(|_| self.layout.picture_names() == PictureNames::WithExtension);
        Naming { derived, extensions: named_pictures.map_or(&[], |pictures| pictures.extensions()) }
    }
}

/// How a chunk's items are fetched. A worker's message stores it, and what that leaves out is for each worker to say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChunkOptions {
    /// The most requests at once to a host, from the worker that has the chunk.
    pub per_host: u32,
    /// The most requests a second to a host, likewise.
    pub rate: Option<f64>,
    /// Retries after a transient failure.
    pub retries: Option<u32>,
    /// How long a server may be silent, in seconds.
    pub timeout: Option<f64>,
    /// How long one file's download may take, in seconds.
    pub max_time: Option<f64>,
    /// The fewest bytes a second that one file's download must bring.
    pub min_speed: Option<u64>,
    /// What haul calls itself.
    pub user_agent: Option<String>,
    /// The largest file.
    pub max_size: Option<u64>,
    /// Whether files that haul did not write are replaced.
    pub overwrite: bool,
    /// Whether the length alone shows that a file has not changed.
    pub assume_unchanged: bool,
    /// Whether a web page is saved where the name promises another kind of file.
    pub allow_html: bool,
    /// Whether the checksums in servers' headers are ignored.
    pub no_server_digest: bool,
    /// Whether files get their names without being synced. Shards and records are synced all the same.
    pub no_sync: bool,
    /// The storage class of the objects and shards in a bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class: Option<String>,
    /// What is made of pictures, if only pictures are saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pictures: Option<PictureOptions>,
}

/// The engine's default.
const DEFAULT_PER_HOST: u32 = 32;

impl Default for ChunkOptions {
    fn default() -> Self {
        Self {
            per_host: DEFAULT_PER_HOST,
            rate: None,
            retries: None,
            timeout: None,
            max_time: None,
            min_speed: None,
            user_agent: None,
            max_size: None,
            overwrite: false,
            assume_unchanged: false,
            allow_html: false,
            no_server_digest: false,
            no_sync: false,
            storage_class: None,
            pictures: None,
        }
    }
}
