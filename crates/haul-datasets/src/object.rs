//! The object under an item's name, and whether it is the one that haul wrote for the item.

use haul_core::name::SafeName;
use haul_core::version::Version;

use crate::error::Result;
use crate::item::StoredItem;
use crate::store::Store;

/// What a bucket says of an object.
pub struct StoredObject {
    /// Its size.
    pub size: u64,
    /// When it was written, in nanoseconds since 1970 by the store's clock.
    pub modified: i64,
    /// Its CRC-32, if haul has noted that on it.
    pub crc32: Option<u32>,
    /// Its validators, likewise.
    pub version: Option<String>,
    /// The fingerprint of its source, likewise.
    pub source: Option<String>,
}

impl StoredObject {
    /// Asks for the object under `item`'s name. A folder has no objects, and neither has a row without a valid name.
    pub fn look_up(store: &Store, item: &StoredItem) -> Result<Option<Self>> {
        let is_valid = SafeName::from_list(&item.name).is_ok();
        let Some(bucket) = store.as_bucket().filter(|_| is_valid) else { return Ok(None) };
        Ok(bucket.head(&item.name)?.map(|object| Self {
            size: object.size,
            modified: object.modified,
            crc32: object.metadata.crc32,
            version: object.metadata.validators,
            source: object.metadata.source,
        }))
    }

    /// Whether haul wrote it for `item`, and nobody has replaced it since.
    ///
    /// Most writers replace the metadata along with the bytes. Those that keep it are found out by the size.
    pub fn is_unchanged_file_of(&self, item: &StoredItem) -> bool {
        let Some(source) = &self.source else { return false };
        if !item.former_sources.contains(source) && item.source_fingerprint().as_ref() != Some(source) {
            return false;
        }
        // The object is newer than its record if an update was killed.
        let version = self.version.as_deref().and_then(|text| serde_json::from_str::<Version>(text).ok());
        let sizes = [item.stored_size(), version.and_then(|version| version.length)];
        sizes.contains(&Some(self.size)) || sizes == [None, None]
    }
}
