//! Gathers entries by group until a group has enough for a chunk, in bounded memory however many groups there are.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::Entry;

const MEMORY: usize = 32 << 20;
/// A chunk of rows with many long columns ends early, since a worker holds several in memory.
const LARGEST_CHUNK: usize = 16 << 20;

/// A chunk that is ready to be stored.
pub(crate) struct Cut {
    pub(crate) group: u64,
    pub(crate) items: u64,
    pub(crate) lines: Vec<u8>,
}

#[derive(Default)]
struct Group {
    items: u64,
    bytes: usize,
    /// Where its earlier lines are in the file.
    spilled: Vec<Range<u64>>,
    latest: Vec<u8>,
}

pub(crate) struct Spool {
    chunk: u64,
    groups: BTreeMap<u64, Group>,
    in_memory: usize,
    file: File,
    file_length: u64,
}

impl Spool {
    pub(crate) fn new(chunk: u64) -> io::Result<Self> {
        Ok(Self { chunk, groups: BTreeMap::new(), in_memory: 0, file: tempfile::tempfile()?, file_length: 0 })
    }

    /// Adds an entry, and returns its chunk if that is now full.
    pub(crate) fn add(&mut self, number: u64, entry: &Entry) -> io::Result<Option<Cut>> {
        let group = self.groups.entry(number).or_default();
        let before = group.latest.len();
        entry.write_line(&mut group.latest);
        let added = group.latest.len() - before;
        (group.items, group.bytes, self.in_memory) = (group.items + 1, group.bytes + added, self.in_memory + added);
        if group.items >= self.chunk || group.bytes >= LARGEST_CHUNK {
            return self.cut(number).map(Some);
        }
        if self.in_memory > MEMORY {
            for group in self.groups.values_mut().filter(|group| !group.latest.is_empty()) {
                let (lines, start) = (std::mem::take(&mut group.latest), self.file_length);
                self.file.write_all_at(&lines, start)?;
                self.file_length += lines.len() as u64;
                group.spilled.push(start..self.file_length);
            }
            self.in_memory = 0;
        }
        Ok(None)
    }

    /// One of the chunks that are left at the end of a list.
    pub(crate) fn rest(&mut self) -> io::Result<Option<Cut>> {
        self.groups.keys().next().copied().map(|number| self.cut(number)).transpose()
    }

    fn cut(&mut self, number: u64) -> io::Result<Cut> {
        let group = self.groups.remove(&number).unwrap_or_default();
        let mut lines = Vec::with_capacity(group.bytes);
        for range in group.spilled {
            let start = lines.len();
            lines.resize(start + (range.end - range.start) as usize, 0);
            self.file.read_exact_at(&mut lines[start..], range.start)?;
        }
        self.in_memory -= group.latest.len();
        lines.extend(group.latest);
        Ok(Cut { group: number, items: group.items, lines })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_that_were_spilled_come_back_in_their_groups_and_in_order() {
        let entry = |n: u64| Entry { name: n.to_string(), url: "x".repeat(20_000), ..Entry::default() };
        let (mut spool, mut cuts) = (Spool::new(100).unwrap(), Vec::new());
        (0..4010).for_each(|n| cuts.extend(spool.add(n % 40, &entry(n)).unwrap()));
        cuts.extend(std::iter::from_fn(|| spool.rest().unwrap()));
        assert!(spool.file_length > 0);
        assert_eq!(Vec::from_iter(cuts.iter().map(|cut| cut.items)), [[100; 40].as_slice(), &[1; 10]].concat());
        let seventh = Entry::parse_lines(&cuts[7].lines, "").unwrap();
        assert!(seventh == Vec::from_iter((0..100).map(|n| entry(7 + 40 * n))));
    }
}
