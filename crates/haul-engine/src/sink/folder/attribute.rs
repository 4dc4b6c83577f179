//! The extended attribute by which a later update knows a file that haul wrote without keeping a ledger.

use haul_core::version::Version;
use serde::{Deserialize, Serialize};

use crate::platform::disk::{Disk, DiskFile, Stamp};
use crate::sink::file::{Commit, Existing, Receipt, Source, Validators};

/// The number is the version of its format.
const KEY: &str = "user.haul.1";

#[derive(Serialize, Deserialize)]
struct Attribute {
    /// A hash, since the attribute travels with the file and a URL can be a secret.
    source: String,
    size: u64,
    modified: i64,
    crc32: u32,
    version: Version,
}

/// Gives a file the attribute, if its file system has those.
pub(super) fn write(file: &dyn DiskFile, commit: &Commit, stamp: Stamp) {
    let attribute = Attribute {
        source: commit.file.source.url_hash(),
        size: stamp.size,
        modified: stamp.modified,
        crc32: commit.crc32,
        version: commit.file.validators.0.clone(),
    };
    let _ = file.set_attribute(KEY, &serde_json::to_vec(&attribute).unwrap_or_default());
}

/// What the file under `name` is, if haul fetched it from `source` and it still has the stamp that it had then.
pub(super) fn recognize(disk: &dyn Disk, name: &str, stamp: Stamp, source: &Source) -> Option<Existing> {
    let attribute: Attribute = serde_json::from_slice(&disk.attribute(name, KEY).ok()?).ok()?;
    if attribute.source != source.url_hash() || Stamp::new(attribute.size, attribute.modified) != stamp {
        return None;
    }
    // The attribute does not say which checksum the file had.
    if source.checksum.is_some() {
        return Some(Existing::Replaceable(stamp));
    }
    Some(Existing::Own(Receipt {
        stamp,
        crc32: Some(attribute.crc32),
        validators: Some(Validators(attribute.version)),
    }))
}
