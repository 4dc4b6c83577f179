//! Writes this run's journal, in segments that are removed as the ledger catches up.

use std::fmt;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;

use super::line::{EXTENSION, JournalLine};
use crate::platform::disk::{Disk, DiskFile, OpenMode};
use crate::sink::file::{JournalEntry, Receipt, Source};
use crate::sink::folder::unsynced::Unsynced;

/// Keeps a segment to a few MiB.
const LINES_IN_A_SEGMENT: usize = 32_768;

pub(in crate::sink::folder) struct JournalWriter {
    disk: Arc<dyn Disk>,
    /// How the names of this run's segments begin.
    prefix: String,
    /// Where to note what must be synced before the next renames, if the job syncs.
    unsynced: Option<Arc<Unsynced>>,
    state: Mutex<Segments>,
}

#[derive(Default)]
struct Segments {
    created: u64,
    open: Option<OpenSegment>,
}

struct OpenSegment {
    segment: Arc<Segment>,
    file: Box<dyn DiskFile>,
    length: u64,
    lines: usize,
    /// Lines that are not in the file yet. One write then serves a batch of files.
    buffer: Vec<u8>,
}

struct Segment {
    disk: Arc<dyn Disk>,
    name: String,
    /// The lines that have not been released, and one more while the segment is open.
    needed: AtomicUsize,
}

impl JournalWriter {
    pub(in crate::sink::folder) fn new(disk: Arc<dyn Disk>, prefix: String, unsynced: Option<Arc<Unsynced>>) -> Self {
        Self { disk, prefix, unsynced, state: Mutex::default() }
    }

    /// Notes a file, and the key of any hook for it. [`flush`](Self::flush) must come before the file gets the name.
    pub(in crate::sink::folder) fn add(
        &self,
        name: &str,
        source: &Source,
        receipt: &Receipt,
        hook: Option<&str>,
    ) -> io::Result<Arc<dyn JournalEntry>> {
        let line = JournalLine::new(name, source, receipt, hook);
        let mut state = self.state.lock();
        if let Some(full) = state.open.as_mut().filter(|open| open.lines >= LINES_IN_A_SEGMENT) {
            self.write_buffer(full)?;
            state.open = None;
        }
        let open = match state.open.take() {
            Some(open) => open,
            None => {
                state.created += 1;
                self.create_segment(state.created)?
            }
        };
        let open = state.open.insert(open);
        line.append_to(&mut open.buffer);
        open.lines += 1;
        open.segment.needed.fetch_add(1, SeqCst);
        Ok(open.segment.clone())
    }

    /// Writes the lines so far to the file, which is enough against a kill.
    pub(in crate::sink::folder) fn flush(&self) -> io::Result<()> {
        match &mut self.state.lock().open {
            Some(open) => self.write_buffer(open),
            None => Ok(()),
        }
    }

    fn create_segment(&self, number: u64) -> io::Result<OpenSegment> {
        let name = format!("{}{number}{EXTENSION}", self.prefix);
        let file = self.disk.open(&name, OpenMode::Create)?;
        if let Some(unsynced) = &self.unsynced {
            unsynced.add_name(&name);
        }
        let segment = Arc::new(Segment { disk: self.disk.clone(), name, needed: AtomicUsize::new(1) });
        Ok(OpenSegment { segment, file, length: 0, lines: 0, buffer: Vec::new() })
    }

    fn write_buffer(&self, open: &mut OpenSegment) -> io::Result<()> {
        if open.buffer.is_empty() {
            return Ok(());
        }
        open.file.write_all_at(&open.buffer, open.length)?;
        open.length += open.buffer.len() as u64;
        open.buffer.clear();
        if let Some(unsynced) = &self.unsynced {
            unsynced.add_bytes(&open.segment.name);
        }
        Ok(())
    }
}

impl Drop for OpenSegment {
    fn drop(&mut self) {
        self.segment.release();
    }
}

impl JournalEntry for Segment {
    fn release(&self) {
        if self.needed.fetch_sub(1, SeqCst) == 1 {
            // A segment that stays is removed by a later run.
            let _ = self.disk.remove_file(&self.name);
        }
    }
}

impl fmt::Debug for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
