//! The extended attribute by which a later update knows a file that haul wrote without keeping a ledger.

use std::path::Path;

use haul_core::address::Address;
use haul_core::name::SafeName;
use haul_core::version::Version;
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use crate::task::{Occupant, Settlement, Stamp};

/// The number is the version of its format.
const ATTRIBUTE: &str = "user.haul.1";

#[derive(Serialize, Deserialize)]
struct Mark {
    /// A hash, since the attribute travels with the file and a URL can be a secret.
    source: String,
    size: u64,
    modified: i64,
    crc32: u32,
    version: Version,
}

fn hash(source: &Address) -> String {
    blake3::hash(source.identity_unnamed().as_bytes()).to_hex()[..32].into()
}

/// Marks a file, if its file system has attributes.
pub(crate) fn set(file: &Path, source: &Address, stamp: Stamp, crc32: u32, version: &Version) {
    let mark =
        Mark { source: hash(source), size: stamp.size, modified: stamp.modified, crc32, version: version.clone() };
    let _ = rustix::fs::setxattr(
        file,
        ATTRIBUTE,
        &serde_json::to_vec(&mark).unwrap_or_default(),
        rustix::fs::XattrFlags::empty(),
    );
}

/// How the file under `name` was saved, if haul fetched it from `source` and nobody has changed it since.
pub(crate) fn get(folder: &Folder, name: &SafeName, source: &Address) -> Option<Settlement> {
    let mut json = [0; 2048];
    let length = rustix::fs::lgetxattr(folder.path().join(name.as_str()), ATTRIBUTE, &mut json[..]).ok()?;
    let mark: Mark = serde_json::from_slice(&json[..length]).ok()?;
    let stamp = Stamp { size: mark.size, modified: mark.modified };
    let holds = mark.source == hash(source) && folder.occupant(name.as_str(), Some(stamp)) == Occupant::Ours(stamp);
    holds.then(|| Settlement::Saved { name: name.clone(), stamp, crc: mark.crc32, version: mark.version })
}
