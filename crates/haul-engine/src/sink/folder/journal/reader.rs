//! Reads the journals that other runs have left, to recognise files that no ledger has recorded.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use haul_core::checksum::Checksum;
use haul_core::name::STATE_FOLDER;
use parking_lot::Mutex;

use super::line::{EXTENSION, JournalLine};
use crate::hash;
use crate::platform::disk::{Disk, DiskFile, FileReader, Metadata, OpenMode, Stamp};
use crate::sink::file::{Existing, JournalNote, Source};

pub(in crate::sink::folder) struct JournalReader {
    disk: Arc<dyn Disk>,
    /// How the names of the journals to read begin.
    prefix: String,
    /// How the names of this run's own begin. The ledger knows their files.
    own_prefix: String,
    indexes: Mutex<BTreeMap<String, JournalIndex>>,
}

/// Where the lines of one journal are.
#[derive(Default)]
struct JournalIndex {
    /// The end of the last whole line. A run that is alive may add more.
    read_to: u64,
    /// The hash of each line's key, its offset and its length. A line's keys are its name and, if the list gave none,
    /// its source.
    lines: BTreeSet<(u64, u64, usize)>,
}

/// The journals whose names begin with `prefix`.
pub(in crate::sink::folder) fn find_journals(disk: &dyn Disk, prefix: &str) -> Vec<String> {
    let names = disk.list(STATE_FOLDER).into_iter().flatten().flatten();
    let journals = names.filter(|name| name.ends_with(EXTENSION)).map(|name| format!("{STATE_FOLDER}/{name}"));
    journals.filter(|name| name.starts_with(prefix)).collect()
}

/// Whether a journal speaks for a file that is there, and for which `is_recorded` is false.
pub(in crate::sink::folder) fn is_needed(
    disk: &dyn Disk,
    journal: &str,
    is_recorded: impl Fn(&str, Stamp) -> bool,
) -> bool {
    has_present_file(disk, journal, |line| !is_recorded(&line.name, line.stamp()))
}

/// Whether it speaks for such a file that is to go through a hook.
pub(in crate::sink::folder) fn owes_hook(
    disk: &dyn Disk,
    journal: &str,
    is_recorded: impl Fn(&str, Stamp) -> bool,
) -> bool {
    has_present_file(disk, journal, |line| line.hook.is_some() && !is_recorded(&line.name, line.stamp()))
}

/// Whether the file of a line that `counts` is there. A journal that cannot be read may have one.
fn has_present_file(disk: &dyn Disk, journal: &str, counts: impl Fn(&JournalLine<'_>) -> bool) -> bool {
    let Ok(bytes) = disk.open(journal, OpenMode::Read).and_then(|file| read_from(&*file, 0)) else { return true };
    bytes.split(|&byte| byte == b'\n').filter_map(JournalLine::parse).any(|line| {
        let is_there = || disk.metadata(&line.name).is_ok_and(|found| found == Metadata::File(line.stamp()));
        counts(&line) && is_there()
    })
}

fn read_from(file: &dyn DiskFile, offset: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.size()?.saturating_sub(offset) as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

fn hash_key(key: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}

impl JournalReader {
    pub(in crate::sink::folder) fn new(disk: Arc<dyn Disk>, prefix: String, own_prefix: String) -> Self {
        Self { disk, prefix, own_prefix, indexes: Mutex::default() }
    }

    /// What the file under `name` is to an item with this `source`, if a journal says that haul wrote it.
    pub(in crate::sink::folder) fn recognize(&self, name: &str, stamp: Stamp, source: &Source) -> Option<Existing> {
        let mut lines = self.lines_for(name);
        lines.retain(|line| line.name == name && line.stamp() == stamp);
        let url_hash = source.url_hash();
        // A line is written before its rename, which may never have happened. So where two files had one stamp, only
        // their bytes can tell which is there.
        if lines.iter().any(|line| line.crc32 != lines[0].crc32) {
            let file = FileReader::open(&*self.disk, name).ok()?;
            let crc32 = hash::read_checksums(file, &[], &AtomicBool::new(false)).ok()?.crc32;
            lines.retain(|line| line.crc32 == Some(crc32));
        }
        if lines.is_empty() {
            return None;
        }
        let Some(line) = lines.into_iter().find(|line| line.source == url_hash) else {
            return Some(Existing::OtherSource(stamp));
        };
        if line.checksum != source.checksum.as_ref().map(Checksum::to_string) {
            return Some(Existing::Replaceable(stamp));
        }
        Some(Existing::Own(line.into_receipt()))
    }

    /// What the journals say of the file under `name`, if they have it with this `stamp`.
    pub(in crate::sink::folder) fn note(&self, name: &str, stamp: Stamp) -> Option<JournalNote> {
        let lines = self.lines_for(name).into_iter().filter(|line| line.name == name && line.stamp() == stamp);
        let line = lines.max_by_key(|line| line.hook.is_some())?;
        Some(JournalNote { hook: line.hook.map(Into::into) })
    }

    /// The name of the file that a journal says was saved for an unnamed item with this `source`.
    pub(in crate::sink::folder) fn find_name(&self, source: &Source) -> Option<String> {
        let is_there = |line: &JournalLine<'_>| match self.disk.metadata(&line.name) {
            Ok(Metadata::File(stamp)) => matches!(self.recognize(&line.name, stamp, source), Some(Existing::Own(_))),
            _ => false,
        };
        self.lines_for(&source.url_hash()).into_iter().find(is_there).map(|line| line.name.into_owned())
    }

    /// The journals are listed anew each time, since a run may have died just now.
    fn lines_for(&self, key: &str) -> Vec<JournalLine<'static>> {
        let mut journals = find_journals(&*self.disk, &self.prefix);
        journals.retain(|journal| !journal.starts_with(&self.own_prefix));
        let mut indexes = self.indexes.lock();
        indexes.retain(|journal, _| journals.contains(journal));
        let mut lines = Vec::new();
        for journal in journals {
            // A journal that cannot be read was most likely removed by its own run, whose ledger has its files.
            if let Ok(file) = self.disk.open(&journal, OpenMode::Read) {
                lines.extend(indexes.entry(journal).or_default().find(&*file, key).unwrap_or_default());
            }
        }
        lines
    }
}

impl JournalIndex {
    fn find(&mut self, file: &dyn DiskFile, key: &str) -> io::Result<Vec<JournalLine<'static>>> {
        let added = read_from(file, self.read_to)?;
        for text in added.split_inclusive(|&byte| byte == b'\n').filter(|text| text.ends_with(b"\n")) {
            if let Some(line) = JournalLine::parse(text) {
                self.lines.insert((hash_key(&line.name), self.read_to, text.len()));
                if line.is_derived {
                    self.lines.insert((hash_key(&line.source), self.read_to, text.len()));
                }
            }
            self.read_to += text.len() as u64;
        }
        let hash = hash_key(key);
        let mut found = Vec::new();
        for &(_, offset, length) in self.lines.range((hash, 0, 0)..(hash, u64::MAX, 0)) {
            let mut text = vec![0; length];
            file.read_exact_at(&mut text, offset)?;
            found.extend(JournalLine::parse(&text));
        }
        Ok(found)
    }
}
