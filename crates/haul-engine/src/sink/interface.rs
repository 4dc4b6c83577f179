//! What a destination implements: [`Sink`] and [`Part`].

use std::io::{self, Read};

use haul_core::cause::{Cause, CauseKind};

use super::file::{Commit, Committed, Existing, FileInfo, JournalNote, Receipt, Source};
use super::options::SinkOptions;
use crate::error::Error;
use crate::platform::disk::{ReadAt, Stamp};

/// A destination for files.
///
/// For each item, the engine [opens](Self::open) a part, writes to it, checks its length and checksum, and then commits
/// or discards it. A file that changes on the server gets a new part. Only `open` must be implemented; the other
/// methods are for destinations that hold files from earlier runs.
///
/// All methods but `options` are called on threads of the engine where blocking is allowed. Blocking is also how a sink pushes back:
/// the connections wait while it does.
pub trait Sink: Send + Sync {
    /// How the sink wants to be used. It is asked once for each job.
    fn options(&self) -> SinkOptions {
        SinkOptions::default()
    }

    /// Starts a file. Nothing may show under its name until the part is committed.
    fn open(&self, file: &FileInfo) -> Result<Box<dyn Part>, SinkError>;

    /// Tells what is under `name`. Without a `source`, any file may be called [`Existing::Foreign`].
    fn inspect(&self, name: &str, source: Option<&Source>) -> Result<Existing, SinkError> {
        let _ = (name, source);
        Ok(Existing::Nothing)
    }

    /// The name under which a run that died has saved the file of an item that has none in its list. Without it, the
    /// server is asked for the name again. It is not called for a [remote](SinkOptions::is_remote) sink.
    #[doc(hidden)]
    fn find_name(&self, source: &Source) -> Option<String> {
        let _ = source;
        None
    }

    /// The note of the file under `name`, if another run has saved it and its ledger may have missed that.
    #[doc(hidden)]
    fn journal_note(&self, name: &str, stamp: Stamp) -> Option<JournalNote> {
        let _ = (name, stamp);
        None
    }

    /// What a mark on the file under `name` says of it, if haul saved it from `source` and nobody has changed it since.
    #[doc(hidden)]
    fn marked_file(&self, name: &str, source: &Source) -> Option<Receipt> {
        let _ = (name, source);
        None
    }

    /// Tells why a commit under `name` would fail although it may replace any file. It changes nothing.
    #[doc(hidden)]
    fn check_name(&self, name: &str) -> Result<(), Cause> {
        let _ = name;
        Ok(())
    }

    /// Reads the file under `name`, to compare it with a checksum or with what was fetched.
    fn read(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        let _ = name;
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Moves a committed file to a name that is free, durably. If servers suggest one name for several items, the
    /// engine uses this to give it to the first of them in the list.
    fn rename(&self, from: &str, to: &str, source: &Source, receipt: &Receipt) -> io::Result<Committed> {
        let _ = (from, to, source, receipt);
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Opens the part that [`Part::suspend`] returned `key` for, in this run or an earlier one.
    fn reopen(&self, key: &str) -> io::Result<Box<dyn Part>> {
        let _ = key;
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Makes the bytes of every part that has been sealed or suspended survive a power cut.
    fn sync_parts(&self) -> Result<(), SinkError> {
        Ok(())
    }

    /// Makes every commit so far survive a power cut.
    fn sync_names(&self) -> Result<(), SinkError> {
        Ok(())
    }
}

/// An unfinished file in a [`Sink`].
///
/// Every part ends with a commit or a discard, unless its job stops and [`suspend`](Self::suspend) gives a key for it.
pub trait Part: Send {
    /// Takes the bytes at `offset`. Unless the sink is written [by position](super::WriteOrder::ByPosition), each
    /// write starts where the one before ended.
    fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), SinkError>;

    /// Notes that the part is whole and checked. [`Sink::sync_parts`] may come between this and the commit.
    fn seal(&mut self, commit: &Commit) -> Result<(), SinkError> {
        let _ = commit;
        Ok(())
    }

    /// Makes the file appear under its name, whole or not at all. A commit that fails discards the part.
    fn commit(self: Box<Self>, commit: &Commit) -> Result<Committed, SinkError>;

    /// Throws the part away.
    fn discard(self: Box<Self>) {}

    /// Gives up what the part holds open, and returns the key by which [`Sink::reopen`] finds it, if a later run can
    /// resume it. More writes may follow.
    fn suspend(&mut self) -> Option<String> {
        None
    }

    /// A reader of what has been written, for use beside further writes. A sink that is written by position must have
    /// one, since its checksums cannot be taken as the bytes pass.
    fn reader(&mut self) -> io::Result<Box<dyn ReadAt>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Why a sink did not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SinkError {
    /// A commit found a file that it may not replace. The item is done if that file is the same, and fails if not.
    #[error("the name is taken")]
    NameTaken,
    /// This item cannot be stored, and fails. Others can.
    #[error(transparent)]
    Item(#[from] Cause),
    /// The destination is at fault, as with a full disk. The job stops with this error, and no item fails.
    #[error(transparent)]
    Fatal(#[from] Error),
}

impl From<io::Error> for SinkError {
    fn from(error: io::Error) -> Self {
        Self::Fatal(Error::Sink(error.into()))
    }
}

impl SinkError {
    /// The error as one that stops the job, for a call that is about no single item.
    pub(crate) fn into_fatal(self) -> Error {
        match self {
            Self::Fatal(error) => error,
            other => Error::Sink(other.into()),
        }
    }
}

/// The cause for an item whose name has a file that is not the item's.
pub(crate) fn name_in_use() -> Cause {
    Cause::new(CauseKind::Exists, "a different file already has this name; use --overwrite to replace it")
}

/// Lets go of the part of a job that has stopped. It stays in the sink only if it can be resumed.
pub(crate) fn abandon(mut part: Box<dyn Part>) {
    if part.suspend().is_none() {
        part.discard();
    }
}
