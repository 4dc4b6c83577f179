//! Gathers items by group until a group has enough for a chunk, in bounded memory however many groups there are.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;

use haul_datasets::StoredItem;
use haul_os::file::FileExt;

/// A chunk of rows with many long columns ends early, since a worker holds several in memory. Chosen, not measured.
const LARGEST_CHUNK: usize = 16 << 20;
/// Lines beyond this go to a temporary file. It is more than a chunk, so a single group never needs that file.
const MOST_IN_MEMORY: usize = 2 * LARGEST_CHUNK;

/// The lines of a chunk that is ready to be stored.
pub(super) struct SpooledChunk {
    pub(super) group: u64,
    pub(super) items: u64,
    pub(super) lines: Vec<u8>,
}

#[derive(Default)]
struct SpooledGroup {
    items: u64,
    bytes: usize,
    /// Where its earlier lines are in the file.
    spilled: Vec<Range<u64>>,
    in_memory: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Spool {
    chunk_size: u64,
    groups: BTreeMap<u64, SpooledGroup>,
    bytes_in_memory: usize,
    file: Option<File>,
    file_length: u64,
}

impl Spool {
    pub(super) fn new(chunk_size: u64) -> Self {
        Self { chunk_size, ..Self::default() }
    }

    /// Adds an item, and returns its chunk if that is now full.
    pub(super) fn add(&mut self, number: u64, item: &StoredItem) -> io::Result<Option<SpooledChunk>> {
        let group = self.groups.entry(number).or_default();
        let before = group.in_memory.len();
        item.write_line(&mut group.in_memory);
        let added = group.in_memory.len() - before;
        group.items += 1;
        group.bytes += added;
        self.bytes_in_memory += added;
        if group.items >= self.chunk_size || group.bytes >= LARGEST_CHUNK {
            return self.take(number).map(Some);
        }
        if self.bytes_in_memory > MOST_IN_MEMORY {
            self.spill()?;
        }
        Ok(None)
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        for group in self.groups.values_mut().filter(|group| !group.in_memory.is_empty()) {
            let lines = std::mem::take(&mut group.in_memory);
            let start = self.file_length;
            file.write_all_at(&lines, start)?;
            self.file_length += lines.len() as u64;
            group.spilled.push(start..self.file_length);
        }
        self.bytes_in_memory = 0;
        Ok(())
    }

    /// One of the chunks that are left at the end of a list.
    pub(super) fn take_remaining(&mut self) -> io::Result<Option<SpooledChunk>> {
        let Some(&number) = self.groups.keys().next() else { return Ok(None) };
        self.take(number).map(Some)
    }

    fn take(&mut self, number: u64) -> io::Result<SpooledChunk> {
        let group = self.groups.remove(&number).unwrap_or_default();
        let mut lines = Vec::with_capacity(group.bytes);
        if let Some(file) = &self.file {
            for range in group.spilled {
                let start = lines.len();
                lines.resize(start + (range.end - range.start) as usize, 0);
                file.read_exact_at(&mut lines[start..], range.start)?;
            }
        }
        self.bytes_in_memory -= group.in_memory.len();
        lines.extend(group.in_memory);
        Ok(SpooledChunk { group: number, items: group.items, lines })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_that_were_spilled_come_back_in_their_groups_and_in_order() {
        let item = |n: u64| StoredItem { name: n.to_string(), url: "x".repeat(20_000), ..StoredItem::default() };
        let mut spool = Spool::new(100);
        let mut chunks = Vec::from_iter((0..4010).filter_map(|n| spool.add(n % 40, &item(n)).unwrap()));
        chunks.extend(std::iter::from_fn(|| spool.take_remaining().unwrap()));
        assert!(spool.file_length > 0);
        assert_eq!(Vec::from_iter(chunks.iter().map(|chunk| chunk.items)), [[100; 40].as_slice(), &[1; 10]].concat());
        let seventh = StoredItem::parse_lines(&chunks[7].lines, "").unwrap();
        assert!(seventh == Vec::from_iter((0..100).map(|n| item(7 + 40 * n))));
    }
}
