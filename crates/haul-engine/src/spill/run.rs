//! Pairs of a hash and a value, sorted, in a temporary file.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use haul_os::file::FileExt;

use super::filter::HashFilter;

/// Finding a hash reads one page. Memory holds the first hash of each.
const ENTRIES_PER_PAGE: usize = 128;
/// A run is written, and read for a merge, this many entries at a time.
const ENTRIES_PER_BLOCK: usize = 16_384;
const ENTRY_SIZE: usize = 2 * size_of::<u64>();

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct HashEntry {
    pub(super) hash: u64,
    pub(super) value: u64,
}

pub(super) struct SortedRun {
    file: File,
    length: usize,
    first_hashes: Vec<u64>,
    filter: HashFilter,
}

/// Makes a run from entries that come in order.
pub(super) struct RunWriter {
    file: BufWriter<File>,
    length: usize,
    first_hashes: Vec<u64>,
    filter: HashFilter,
}

/// Reads a run from its start to its end.
struct RunReader {
    file: File,
    length: usize,
    read: usize,
    /// The next entry is the last.
    block: Vec<HashEntry>,
}

fn read_entries(file: &File, first: usize, count: usize) -> io::Result<Vec<HashEntry>> {
    let mut bytes = vec![0; count * ENTRY_SIZE];
    file.read_exact_at(&mut bytes, (first * ENTRY_SIZE) as u64)?;
    let (numbers, _) = bytes.as_chunks();
    let (pairs, _) = numbers.as_chunks();
    let entry =
        |&[hash, value]: &[_; 2]| HashEntry { hash: u64::from_le_bytes(hash), value: u64::from_le_bytes(value) };
    Ok(pairs.iter().map(entry).collect())
}

impl RunWriter {
    pub(super) fn new(capacity: usize) -> io::Result<Self> {
        let file = BufWriter::with_capacity(ENTRIES_PER_BLOCK * ENTRY_SIZE, tempfile::tempfile()?);
        Ok(Self { file, length: 0, first_hashes: Vec::new(), filter: HashFilter::with_capacity(capacity) })
    }

    pub(super) fn push(&mut self, entry: HashEntry) -> io::Result<()> {
        if self.length.is_multiple_of(ENTRIES_PER_PAGE) {
            self.first_hashes.push(entry.hash);
        }
        self.length += 1;
        self.filter.insert(entry.hash);
        self.file.write_all([entry.hash.to_le_bytes(), entry.value.to_le_bytes()].as_flattened())
    }

    pub(super) fn finish(self) -> io::Result<SortedRun> {
        let Self { file, length, first_hashes, filter } = self;
        Ok(SortedRun { file: file.into_inner()?, length, first_hashes, filter })
    }
}

impl RunReader {
    fn new(run: SortedRun) -> Self {
        Self { file: run.file, length: run.length, read: 0, block: Vec::new() }
    }

    fn peek(&mut self) -> io::Result<Option<HashEntry>> {
        if self.block.is_empty() && self.read < self.length {
            self.block = read_entries(&self.file, self.read, ENTRIES_PER_BLOCK.min(self.length - self.read))?;
            self.block.reverse();
            self.read += self.block.len();
        }
        Ok(self.block.last().copied())
    }
}

impl SortedRun {
    pub(super) fn len(&self) -> usize {
        self.length
    }

    /// Adds the values that have `hash` to `found`, in order.
    pub(super) fn find(&self, hash: u64, found: &mut Vec<u64>) -> io::Result<()> {
        if !self.filter.may_contain(hash) {
            return Ok(());
        }
        // The entries may begin at the end of the page before the first that starts with the hash.
        let first_page = self.first_hashes.partition_point(|&first| first < hash).saturating_sub(1);
        let end_page = self.first_hashes.partition_point(|&first| first <= hash);
        let first = first_page * ENTRIES_PER_PAGE;
        let end = (end_page * ENTRIES_PER_PAGE).min(self.length);
        let entries = read_entries(&self.file, first, end - first)?;
        found.extend(entries.iter().filter(|entry| entry.hash == hash).map(|entry| entry.value));
        Ok(())
    }

    pub(super) fn merge(self, other: Self) -> io::Result<Self> {
        let mut readers = [self, other].map(RunReader::new);
        let mut merged = RunWriter::new(readers[0].length + readers[1].length)?;
        loop {
            let (next, entry) = match (readers[0].peek()?, readers[1].peek()?) {
                (Some(first), Some(second)) if second < first => (1, second),
                (Some(first), _) => (0, first),
                (None, Some(second)) => (1, second),
                (None, None) => return merged.finish(),
            };
            readers[next].block.pop();
            merged.push(entry)?;
        }
    }
}
