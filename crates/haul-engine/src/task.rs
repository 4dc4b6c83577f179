//! What passes between the ledger and the rest of a job: tasks one way, notes the other.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::Sender;

use haul_core::address::Address;
use haul_core::cause::Cause;
use haul_core::checksum::Checksum;
use haul_core::name::SafeName;
use haul_core::version::Version;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::Error;

/// An item's row in the ledger.
pub(crate) type ItemId = i64;

/// A pending item, handed out to be fetched.
pub(crate) struct Task {
    pub(crate) id: ItemId,
    pub(crate) target: Target,
    /// Whether the server may still name the file.
    pub(crate) is_derived: bool,
    pub(crate) sources: Vec<Address>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) checksum: Option<Checksum>,
    /// The version of the file that is under its name, if that is known.
    pub(crate) have: Option<Box<Version>>,
    pub(crate) checkpoint: Option<Box<Checkpoint>>,
    pub(crate) seat: Option<Seat>,
}

/// A final name, and what has it now.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub(crate) name: SafeName,
    pub(crate) occupant: Occupant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occupant {
    Nobody,
    /// A file that haul wrote and nobody has changed since.
    Ours(Stamp),
    Foreign(Stamp),
    /// A folder, a link or a device.
    NotAFile,
}

impl Occupant {
    pub(crate) fn size(self) -> Option<u64> {
        match self {
            Self::Ours(stamp) | Self::Foreign(stamp) => Some(stamp.size),
            Self::Nobody | Self::NotAFile => None,
        }
    }
}

/// Enough of a file's metadata to tell that it has not been changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) size: u64,
    /// Nanoseconds since 1970.
    pub(crate) modified: i64,
}

/// The synced bytes of an unfinished file. The ledger stores it as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// The part's name in the folder of parts.
    pub(crate) file: String,
    /// The identity of the URL that the bytes came from.
    pub(crate) source: String,
    pub(crate) version: Version,
    pub(crate) offered: Option<String>,
    pub(crate) extents: Vec<Extent>,
}

/// Bytes of a part that have been written, with their CRC-32.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) range: Range<u64>,
    pub(crate) crc: u32,
}

/// How an item ended.
#[derive(Debug)]
pub(crate) enum Settlement {
    /// haul wrote the file.
    Saved {
        name: SafeName,
        stamp: Stamp,
        crc: u32,
        version: Version,
    },
    /// The file that was there stays. What is known anew about it comes along.
    Kept {
        target: Target,
        crc: Option<u32>,
        version: Option<Version>,
    },
    Failed(Cause),
}

/// A message to the thread that keeps the ledger.
pub(crate) enum Note {
    /// Rows are waiting, or the list has ended.
    Rows,
    /// A host's window has room.
    Room(Arc<str>),
    /// A server has suggested a name for an item.
    Claim(ItemId, SafeName, oneshot::Sender<Result<Target, Cause>>),
    Checkpoint(ItemId, Box<Checkpoint>),
    Settled(Vec<(ItemId, Settlement)>),
    Warning(String),
    /// The job must stop.
    Stop(Error),
    /// Everything that was handed out has come to rest.
    Drained,
}

/// Counts one host's items that are out of the ledger and in memory, and asks for more as they finish.
pub(crate) struct Window {
    host: Arc<str>,
    seated: AtomicUsize,
    low_mark: AtomicUsize,
    has_asked: AtomicBool,
    notes: Sender<Note>,
}

/// One item's place in a [`Window`].
pub(crate) struct Seat(Arc<Window>);

impl Window {
    pub(crate) fn new(host: Arc<str>, notes: Sender<Note>) -> Arc<Self> {
        Arc::new(Self { host, seated: 0.into(), low_mark: 0.into(), has_asked: false.into(), notes })
    }

    pub(crate) fn seated(&self) -> usize {
        self.seated.load(SeqCst)
    }

    pub(crate) fn seat(self: &Arc<Self>) -> Seat {
        self.seated.fetch_add(1, SeqCst);
        Seat(self.clone())
    }

    /// Has [`Note::Room`] sent once no more than `low_mark` items are seated.
    pub(crate) fn ask_at(&self, low_mark: usize) {
        self.low_mark.store(low_mark, SeqCst);
        self.has_asked.store(false, SeqCst);
        self.ask_if_low();
    }

    fn ask_if_low(&self) {
        if self.seated() <= self.low_mark.load(SeqCst) && !self.has_asked.swap(true, SeqCst) {
            let _ = self.notes.send(Note::Room(self.host.clone()));
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.seated.fetch_sub(1, SeqCst);
        self.0.ask_if_low();
    }
}
