//! Packs a chunk's files into one tar in WebDataset's layout, with a report beside it.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use serde_json::{Map, Value};

use crate::{Carrier, Entry, Error, Outcome, Output, Result};

/// The name of a chunk's shard or report.
pub(crate) fn name(number: u64, extension: &str) -> String {
    format!("shard-{number:06}.{extension}")
}

/// What a sample's members have before their first dot.
fn key(number: u64, place: usize) -> String {
    format!("{number:06}{place:06}")
}

/// The field that holds the file itself. Readers decode by it, and `json` is taken.
fn field(name: &str) -> String {
    let extension = Path::new(name).extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    match &*extension {
        "json" => "data.json".into(),
        _ if (1..10).contains(&extension.len()) && extension.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            extension
        }
        _ => "bin".into(),
    }
}

/// An entry as a sample's `json` and its line in the report. The list's own columns give way where names clash.
fn described(key: String, entry: &Entry, outcome: &Outcome) -> Vec<u8> {
    let mut fields = Map::from_iter(
        [("key", key), ("name", entry.name.clone()), ("url", entry.url.clone())]
            .map(|(name, text)| (name.into(), text.into())),
    );
    fields.extend(entry.checksum.clone().map(|checksum| ("checksum".into(), checksum.into())));
    fields.extend(match outcome {
        Outcome::Done(bytes) => vec![("status".into(), "done".into()), ("bytes".into(), (*bytes).into())],
        Outcome::Failed { code, cause } => [("status", "failed"), ("cause_code", code), ("cause", cause)]
            .map(|(name, text)| (name.into(), text.into()))
            .into(),
    });
    for (heading, cell) in &entry.columns {
        let mut heading = heading.clone();
        while fields.contains_key(&heading) {
            heading.insert_str(0, "list_");
        }
        fields.insert(heading, cell.clone().into());
    }
    format!("{}\n", Value::Object(fields)).into()
}

fn append(tar: &mut tar::Builder<impl Write>, name: &str, size: u64, bytes: impl Read) -> io::Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_size(size);
    header.set_mode(0o444);
    header.set_mtime(std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
    header.set_uid(0);
    header.set_gid(0);
    tar.append_data(&mut header, name, bytes)
}

/// Adds a sample's members side by side, and removes its file.
fn add_sample(tar: &mut tar::Builder<impl Write>, key: &str, entry: &Entry, size: u64, file: &Path) -> io::Result<()> {
    let (field, json) = (field(&entry.name), described(key.into(), entry, &Outcome::Done(size)));
    append(tar, &format!("{key}.{field}"), size, File::open(file)?)?;
    append(tar, &format!("{key}.json"), json.len() as u64, &json[..])?;
    // Training code expects a caption in `txt`, where img2dataset puts it.
    let caption = entry.columns.iter().find(|(heading, _)| heading.eq_ignore_ascii_case("caption") && field != "txt");
    caption
        .into_iter()
        .try_for_each(|(_, text)| append(tar, &format!("{key}.txt"), text.len() as u64, text.as_bytes()))?;
    std::fs::remove_file(file)
}

impl Carrier<'_> {
    /// Writes the shard as the files arrive. It appears only after `may_commit`, so that the watcher's outcomes hold
    /// only if this succeeds.
    pub(crate) fn pack(
        &self,
        entries: &[Entry],
        number: u64,
        output: &Output,
        may_commit: impl Fn() -> bool,
    ) -> Result<()> {
        let owner = self.scratch.file_name().unwrap_or_default().to_string_lossy();
        let mut tar = tar::Builder::new(BufWriter::new(output.draft(&name(number, "tar"), &owner)?));
        let staged_name = |place: usize| format!("{}.{}", key(number, place), field(&entries[place].name));
        let staged = Vec::from_iter(
            (0..entries.len()).map(|place| Entry { name: staged_name(place), ..entries[place].clone() }),
        );
        let mut report = vec![Vec::new(); entries.len()];
        self.fetch(self.staging_job(), staged.iter().enumerate(), |outcomes| {
            for &(place, ref outcome) in &outcomes {
                report[place] = described(key(number, place), &entries[place], outcome);
                if let Outcome::Done(size) = *outcome {
                    let file = self.scratch.join("files").join(&staged[place].name);
                    add_sample(&mut tar, &key(number, place), &entries[place], size, &file)
                        .map_err(Error::unwrapped)?;
                }
            }
            self.watcher.settled(outcomes)
        })?;
        let draft = tar.into_inner().and_then(|buffer| Ok(buffer.into_inner()?)).map_err(Error::unwrapped)?;
        if !may_commit() {
            return Err(Error::CANCELLED);
        }
        draft.commit()?;
        output.write(&name(number, "jsonl"), report.concat(), true).map(drop)
    }
}
