//! Holds a file until it is known to be whole, since a tar cannot take bytes back.

use std::io::{self, Read};
use std::ops::Range;

use tracing::debug;

use crate::error::Result;
use crate::store::{SpillFile, Store};

/// More than this goes to a file. Pictures and most sounds are smaller. Chosen, not measured.
const LARGEST_IN_MEMORY: usize = 16 << 20;

/// Bytes that are in memory while they are few, and in a temporary file after that.
pub(super) struct SpillBuffer {
    store: Store,
    owner: String,
    largest_in_memory: usize,
    memory: Vec<u8>,
    file: Option<SpillFile>,
    size: u64,
}

impl SpillBuffer {
    pub(super) fn new(store: &Store, owner: &str, expected_size: Option<u64>) -> Self {
        let capacity = expected_size.filter(|&size| size <= LARGEST_IN_MEMORY as u64).unwrap_or(0);
        let memory = Vec::with_capacity(capacity as usize);
        Self {
            store: store.clone(),
            owner: owner.into(),
            largest_in_memory: LARGEST_IN_MEMORY,
            memory,
            file: None,
            size: 0,
        }
    }

    /// A buffer that goes to its file once it has more than `largest_in_memory` bytes.
    pub(super) fn spilling_above(store: &Store, owner: &str, largest_in_memory: usize) -> Self {
        Self { largest_in_memory, ..Self::new(store, owner, None) }
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.file.is_none() && self.memory.len() + bytes.len() > self.largest_in_memory {
            debug!("a sample is too large for memory, and waits in a temporary file");
            let mut file = self.store.create_spill(&self.owner)?;
            file.append(&std::mem::take(&mut self.memory))?;
            self.file = Some(file);
        }
        match &mut self.file {
            Some(file) => file.append(bytes)?,
            None => self.memory.extend_from_slice(bytes),
        }
        self.size += bytes.len() as u64;
        Ok(())
    }

    pub(super) fn reader(&self, range: Range<u64>) -> Box<dyn io::BufRead + '_> {
        match &self.file {
            Some(file) => {
                let capacity = (range.end - range.start).min(READ_SIZE as u64) as usize;
                Box::new(io::BufReader::with_capacity(capacity, SpillReader { file, range }))
            }
            None => Box::new(&self.memory[range.start as usize..range.end as usize]),
        }
    }
}

/// Large enough that system calls cost little beside the copying. Chosen, not measured.
pub(super) const READ_SIZE: usize = 256 << 10;

struct SpillReader<'a> {
    file: &'a SpillFile,
    range: Range<u64>,
}

impl Read for SpillReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (self.range.end - self.range.start).min(buffer.len() as u64) as usize;
        self.file.read_exact_at(&mut buffer[..count], self.range.start).map_err(io::Error::other)?;
        self.range.start += count as u64;
        Ok(count)
    }
}

/// Gives `take` all that `reader` has, piece by piece, and returns how many bytes that was.
pub(super) fn for_each_piece(mut reader: impl io::BufRead, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
    let mut total = 0;
    loop {
        let piece = reader.fill_buf().map_err(crate::error::Error::from_io)?;
        let length = piece.len();
        if length == 0 {
            return Ok(total);
        }
        take(piece)?;
        reader.consume(length);
        total += length as u64;
    }
}
