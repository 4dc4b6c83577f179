//! The sink that keeps each file in memory, and hands it to the program with its event.

use super::file::{Commit, Committed, FileInfo};
use super::interface::{Part, Sink, SinkError};
use super::options::{MemoryBudget, SinkOptions};

/// The most memory of large files that are unfinished or unread. A file that is larger still runs, but alone.
const BUDGET: u64 = 256 << 20;

pub(crate) struct MemorySink;

struct MemoryPart(Vec<u8>);

impl Sink for MemorySink {
    fn options(&self) -> SinkOptions {
        let memory = Some(MemoryBudget::new(BUDGET, BUDGET));
        SinkOptions { memory, has_names: false, expects_free_names: true, ..SinkOptions::default() }
    }

    fn open(&self, file: &FileInfo) -> Result<Box<dyn Part>, SinkError> {
        // The length is only the server's word, so it reserves no more than the budget.
        let capacity = file.length().unwrap_or_default().min(BUDGET);
        Ok(Box::new(MemoryPart(Vec::with_capacity(capacity as usize))))
    }
}

impl Part for MemoryPart {
    fn write(&mut self, _offset: u64, bytes: &[u8]) -> Result<(), SinkError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn commit(self: Box<Self>, _: &Commit) -> Result<Committed, SinkError> {
        Ok(Committed { data: Some(self.0.into()), ..Committed::default() })
    }
}
