//! The sinks of a check, which looks at a destination and never changes it.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use haul_core::cause::Cause;

use super::file::{Committed, Existing, FileInfo, JournalNote, Receipt, Source};
use super::interface::{Part, Sink, SinkError};
use super::options::{CommitMode, SinkOptions};
use crate::platform::disk::Stamp;

/// Passes on every question about a sink's files, and no change.
pub(crate) struct ReadOnlySink(pub(crate) Arc<dyn Sink>);

/// Stands for a folder that does not exist yet.
pub(crate) struct EmptySink;

fn no_parts() -> SinkError {
    io::Error::new(ErrorKind::Unsupported, "a check writes no files").into()
}

impl Sink for ReadOnlySink {
    fn options(&self) -> SinkOptions {
        let mut options = self.0.options();
        options.commits = CommitMode::Immediate;
        // A run learns at its commit that a name is taken after all. A check has to ask.
        options.expects_free_names = false;
        options
    }

    fn open(&self, _: &FileInfo) -> Result<Box<dyn Part>, SinkError> {
        Err(no_parts())
    }

    fn inspect(&self, name: &str, source: Option<&Source>) -> Result<Existing, SinkError> {
        self.0.inspect(name, source)
    }

    fn find_name(&self, source: &Source) -> Option<String> {
        self.0.find_name(source)
    }

    fn journal_note(&self, name: &str, stamp: Stamp) -> Option<JournalNote> {
        self.0.journal_note(name, stamp)
    }

    fn marked_file(&self, name: &str, source: &Source) -> Option<Receipt> {
        self.0.marked_file(name, source)
    }

    fn check_name(&self, name: &str) -> Result<(), Cause> {
        self.0.check_name(name)
    }

    fn read(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        self.0.read(name)
    }

    /// Only files of this run are moved, and a check has none. It reports success, so that they get a run's names.
    fn rename(&self, _: &str, _: &str, _: &Source, _: &Receipt) -> io::Result<Committed> {
        Ok(Committed::default())
    }
}

impl Sink for EmptySink {
    fn options(&self) -> SinkOptions {
        SinkOptions { is_remote: false, ..SinkOptions::default() }
    }

    fn open(&self, _: &FileInfo) -> Result<Box<dyn Part>, SinkError> {
        Err(no_parts())
    }
}
