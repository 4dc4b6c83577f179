//! Finds the rows of a picture set that repeat an earlier row's URL, however far back, in temporary files.

use std::collections::BTreeMap;
use std::io;

use haul_datasets::{EarlierRow, StoredItem};
use haul_engine::internals::SpillMap;

/// Where the first row with each URL is.
#[derive(Default)]
pub(crate) struct FirstRows {
    /// The index of a row's chunk in `chunk_numbers`, and its line there.
    by_source: SpillMap<2>,
    /// A chunk that is still being gathered has no number yet.
    chunk_numbers: Vec<Option<u64>>,
    /// Those chunks, by their groups.
    gathering: BTreeMap<u64, GatheredChunk>,
}

struct GatheredChunk {
    index: usize,
    lines: usize,
}

/// Two rows share a download only if they ask for the same one, and expect the same of it.
fn source_of(item: &StoredItem) -> io::Result<String> {
    let source = serde_json::to_vec(&(&item.url, &item.mirrors, &item.headers, &item.checksum, item.listed_size))?;
    Ok(blake3::hash(&source).to_hex().as_str().into())
}

impl FirstRows {
    /// The chunk's index and the line of the first row with the source of `item`. If there is none, it is this row.
    fn find_or_insert(&mut self, item: &StoredItem, index: usize, line: usize) -> io::Result<Option<(usize, usize)>> {
        let source = source_of(item)?;
        if let Some([index, line]) = self.by_source.get(&source)?.pop() {
            return Ok(index.parse().ok().zip(line.parse().ok()));
        }
        self.by_source.insert(&source, [&index.to_string(), &line.to_string()])?;
        Ok(None)
    }

    /// Takes up an item of an earlier run, if it has a picture.
    pub(super) fn restore(&mut self, item: &StoredItem) -> io::Result<()> {
        let Some(picture) = &item.picture else { return Ok(()) };
        if self.chunk_numbers.last() != Some(&Some(picture.chunk)) {
            self.chunk_numbers.push(Some(picture.chunk));
        }
        self.find_or_insert(item, self.chunk_numbers.len() - 1, picture.line).map(drop)
    }

    /// Takes the next row of a group's chunk, and returns the earlier row that it repeats, if any.
    pub(super) fn add(&mut self, group: u64, item: &StoredItem) -> io::Result<Option<EarlierRow>> {
        let chunk = self.gathering.entry(group).or_insert_with(|| {
            self.chunk_numbers.push(None);
            GatheredChunk { index: self.chunk_numbers.len() - 1, lines: 0 }
        });
        let own_index = chunk.index;
        let own_line = chunk.lines;
        chunk.lines += 1;
        // Rows with one URL are in one group, so a chunk that has no number yet is the row's own.
        let first = self.find_or_insert(item, own_index, own_line)?;
        Ok(first.map(|(index, line)| EarlierRow { chunk: self.chunk_numbers[index], line }))
    }

    /// Notes that a group's rows so far have become the chunk with this `number`.
    pub(super) fn end_chunk(&mut self, group: u64, number: u64) {
        if let Some(chunk) = self.gathering.remove(&group) {
            self.chunk_numbers[chunk.index] = Some(number);
        }
    }
}
