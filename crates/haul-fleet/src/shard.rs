//! Packs a chunk's files into one tar in WebDataset's layout, with a report beside it.
//!
//! Of several workers that pack one chunk, the first to commit wins, and the chunk's report is made to agree with that
//! shard. Otherwise one that wakes past its lease could replace it with a poorer one.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use haul_engine::{Cause, CauseKind};
use serde_json::{Map, Value};

use crate::output::Draft;
use crate::{Carrier, Entry, Error, Outcome, Records, Result};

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

/// The group that owns a shard's members, by which a run knows its own shards.
fn group(records: &Records) -> String {
    format!("haul-{}", records.stamp)
}

struct Shard<W: Write> {
    tar: tar::Builder<W>,
    group: String,
}

impl<W: Write> Shard<W> {
    fn append(&mut self, name: &str, size: u64, bytes: impl Read) -> io::Result<()> {
        let mut header = tar::Header::new_ustar();
        header.set_size(size);
        header.set_mode(0o444);
        header.set_mtime(std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        header.set_uid(0);
        header.set_gid(0);
        header.set_groupname(&self.group)?;
        self.tar.append_data(&mut header, name, bytes)
    }

    /// Adds a sample's members side by side, the file first, and removes that.
    fn add_sample(&mut self, key: &str, entry: &Entry, size: u64, file: &Path) -> io::Result<()> {
        let (field, json) = (field(&entry.name), described(key.into(), entry, &Outcome::Done(size)));
        self.append(&format!("{key}.{field}"), size, File::open(file)?)?;
        self.append(&format!("{key}.json"), json.len() as u64, &json[..])?;
        // Training code expects a caption in `txt`, where img2dataset puts it.
        let caption = entry.columns.iter().find(|(heading, _)| heading.eq_ignore_ascii_case("caption"));
        if let Some((_, text)) = caption.filter(|_| field != "txt") {
            self.append(&format!("{key}.txt"), text.len() as u64, text.as_bytes())?;
        }
        std::fs::remove_file(file)
    }
}

/// The size of each sample's file by its key, or none if the shard is not `group`'s.
fn samples(shard: impl Read, group: &str) -> Result<Option<HashMap<String, u64>>> {
    let (mut archive, mut sizes) = (tar::Archive::new(BufReader::new(shard)), HashMap::new());
    for member in archive.entries().map_err(Error::unwrapped)? {
        let member = match member {
            Ok(member) if member.header().groupname_bytes() == Some(group.as_bytes()) => member,
            Err(error) if !sizes.is_empty() || error.get_ref().is_some_and(|inner| inner.is::<Error>()) => {
                return Err(Error::Service(error.to_string()));
            }
            _ => return Ok(None),
        };
        let path = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        sizes.entry(path.split('.').next().unwrap_or_default().into()).or_insert(member.size());
    }
    Ok(Some(sizes))
}

impl Carrier<'_> {
    /// Settles `entries` by their shard, which is packed unless it is there. The watcher's outcomes hold only if this
    /// succeeds.
    pub(crate) fn pack(
        &self,
        entries: &[Entry],
        number: u64,
        records: &Records,
        may_commit: impl Fn() -> bool,
    ) -> Result<()> {
        let output = &records.output;
        let found = output.read(&name(number, "tar"))?.map(|(_, shard)| samples(shard, &group(records))).transpose()?;
        let is_taken = found.is_some() || output.read(&name(number, "jsonl"))?.is_some();
        // An empty shard does not say whose it is.
        if let Some(sizes) = found.flatten().filter(|sizes| self.is_resumed || !sizes.is_empty()) {
            let lost = || Cause::new(CauseKind::Abandoned, "it failed at a worker that died before it said why").into();
            let outcome = |place| sizes.get(&key(number, place)).copied().map_or_else(lost, Outcome::Done);
            let line = |(place, entry)| described(key(number, place), entry, &outcome(place));
            output.write(&name(number, "jsonl"), entries.iter().enumerate().flat_map(line).collect(), false)?;
            return self.watcher.settled((0..entries.len()).map(|place| (place, outcome(place))).collect());
        }
        if is_taken && !self.terms.overwrite {
            let why = format!("haul did not write the {} that is there; a retry takes a new name", name(number, "*"));
            let outcome = Outcome::from(Cause::new(CauseKind::Exists, why));
            return self.watcher.settled((0..entries.len()).map(|place| (place, outcome.clone())).collect());
        }
        let (draft, report) = self.draft_shard(entries, number, records)?;
        if !may_commit() || !draft.commit(is_taken)? {
            return Err(Error::CANCELLED);
        }
        output.write(&name(number, "jsonl"), report, true).map(drop)
    }

    /// Writes the shard as the files arrive, and returns it with its report.
    fn draft_shard(&self, entries: &[Entry], number: u64, records: &Records) -> Result<(Box<dyn Draft>, Vec<u8>)> {
        let owner = self.scratch.file_name().unwrap_or_default().to_string_lossy();
        let draft = BufWriter::new(records.output.draft(&name(number, "tar"), &owner)?);
        let mut shard = Shard { tar: tar::Builder::new(draft), group: group(records) };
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
                    shard.add_sample(&key(number, place), &entries[place], size, &file).map_err(Error::unwrapped)?;
                }
            }
            self.watcher.settled(outcomes)
        })?;
        let draft = shard.tar.into_inner().and_then(|buffer| Ok(buffer.into_inner()?)).map_err(Error::unwrapped)?;
        Ok((draft, report.concat()))
    }
}
