//! The subfolders that wait to be listed. Their names are in a temporary file, so there may be millions.
//!
//! Those of the folder that was read last come first. So few parents are in memory, and an endless tree soon shows.

use std::io::{self, BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use haul_core::listing::{self, EntryKind};
use tempfile::SpooledTempFile;

use crate::lister::new_spool;
use crate::listing::ListedFolder;
use crate::location::Location;

/// Most names take one read of this size.
const READ_SIZE: usize = 256;

/// An entry that is a folder, or that may be one.
pub(crate) struct Subfolder {
    pub(crate) kind: EntryKind,
    /// Its URL has no final slash.
    pub(crate) location: Location,
    pub(crate) parent: Arc<ListedFolder>,
}

pub(crate) struct PendingFolders {
    names: BufWriter<SpooledTempFile>,
    length: u64,
    /// Whether `names` is positioned at its end.
    is_appending: bool,
    /// Each parent with the part of `names` that holds its waiting subfolders.
    parents: Vec<(Arc<ListedFolder>, Range<u64>)>,
}

impl PendingFolders {
    pub(crate) fn new() -> Self {
        Self { names: BufWriter::new(new_spool()), length: 0, is_appending: true, parents: Vec::new() }
    }

    pub(crate) fn push(&mut self, parent: &Arc<ListedFolder>, kind: EntryKind, spelling: &str) -> io::Result<()> {
        if !self.is_appending {
            self.names.seek(SeekFrom::Start(self.length))?;
            self.is_appending = true;
        }
        let mut line = Vec::new();
        listing::encode(kind, spelling.as_bytes(), &mut line);
        self.names.write_all(&line)?;
        let start = self.length;
        self.length += line.len() as u64;
        match self.parents.last_mut() {
            Some((last, waiting)) if Arc::ptr_eq(last, parent) && waiting.end == start => waiting.end = self.length,
            _ => self.parents.push((parent.clone(), start..self.length)),
        }
        Ok(())
    }

    pub(crate) fn pop(&mut self) -> io::Result<Option<Subfolder>> {
        let Some((parent, mut waiting)) = self.parents.pop() else { return Ok(None) };
        self.names.seek(SeekFrom::Start(waiting.start))?;
        self.is_appending = false;
        let mut line = Vec::new();
        waiting.start += BufReader::with_capacity(READ_SIZE, self.names.get_mut()).read_until(b'\n', &mut line)? as u64;
        if !waiting.is_empty() {
            self.parents.push((parent.clone(), waiting));
        }
        let entry = listing::entries(&line[..]).next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let location = parent.location.child(&String::from_utf8_lossy(&entry.name));
        Ok(Some(Subfolder { kind: entry.kind, location, parent }))
    }
}
