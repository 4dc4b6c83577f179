//! Takes over the downloads of aria2's session file.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use haul_lists::{Aria2Entry, Input, ListSource};

use crate::error::{Error, Refusal, Warn};
use crate::options::{Changes, Target};
use crate::queue::{Queue, is_metalink};

/// What an entry is known by at later starts: its id, since aria2 rewrites the rest, or else all that it says.
fn identity(entry: &Aria2Entry) -> blake3::Hash {
    let text = match entry.options.iter().find(|(name, _)| name == "gid") {
        Some((_, gid)) => gid.clone(),
        None => serde_json::json!([entry.uris, entry.options]).to_string(),
    };
    blake3::hash(text.as_bytes())
}

/// Returns how many downloads the entry has become.
fn add_entry(queue: &mut Queue, entry: Aria2Entry) -> Result<usize, Refusal> {
    let mut own = Changes::check(Target::Download, entry.options)?;
    // aria2 saves a Metalink that a client has sent, and lists its path.
    if let [path] = &entry.uris[..]
        && is_metalink(path)
        && !path.contains("://")
    {
        let file = File::open(path).map_err(|error| Refusal(format!("Could not read {path}: {error}.")))?;
        own.take("gid");
        return queue.add_metalink(file, own, None).map(|gids| gids.len());
    }
    queue.add_uris(entry.uris, own, None).map(|_| 1)
}

/// Adds the entries that no earlier start has taken, and returns how many. One that cannot be used gets a warning.
pub(crate) fn import(queue: &mut Queue, path: &Path, warn: &Warn) -> Result<u64, Error> {
    let unreadable = |error: haul_lists::Error| Error::Setting(error.to_string());
    let label = path.display().to_string();
    let file = File::open(path).map_err(|error| Error::Setting(format!("cannot read {label}: {error}")))?;
    let mut added = 0;
    let mut lines = HashMap::new();
    for entry in haul_lists::read_aria2_entries(&ListSource::new(&label), Input::File(file)).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let hash = identity(&entry);
        let line = entry.line;
        if let Some(earlier) = lines.insert(hash, line) {
            warn(format!("{label}:{line} is left out, since it repeats line {earlier}"));
            continue;
        }
        if queue.has_imported(&hash)? {
            continue;
        }
        match add_entry(queue, entry) {
            Ok(count) => {
                added += count as u64;
                queue.mark_imported(hash);
            }
            Err(refusal) => warn(format!("{label}:{line} is left out. {refusal}")),
        }
    }
    Ok(added)
}
