//! The sinks that a chunk's job has beyond the plain ones.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};

use haul_datasets::{BucketSink, ItemEnd, StoredItem};
use haul_engine::Change;
use haul_engine::sink::{Committed, Existing, FileInfo, Part, Receipt, Sink, SinkError, SinkOptions, Source, Stamp};
use parking_lot::Mutex;

/// A bucket that tells the records the versions of its objects, and lets them speak for objects that were taken away.
pub(super) struct RecordedBucket {
    bucket: BucketSink,
    /// By name: what the records know of the objects that need not be there.
    archived: HashMap<String, Receipt>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The versions of haul's own objects, by name.
    found: HashMap<String, String>,
    /// The versions that were last begun, by the item's position in the job.
    opened: HashMap<usize, String>,
    taken_away: HashSet<String>,
}

/// What an item's record says of its object, unless that still waits for its command and so is needed.
fn receipt_of(item: &StoredItem) -> Option<Receipt> {
    let size = item.stored_size().filter(|_| item.command.is_none())?;
    let mut receipt = Receipt::new(Stamp::new(size, 0));
    receipt.crc32 = item.crc32;
    receipt.validators = item.version.as_deref().and_then(|text| text.parse().ok());
    Some(receipt)
}

impl RecordedBucket {
    pub(super) fn new<'a>(bucket: BucketSink, archived: impl Iterator<Item = &'a StoredItem>) -> Self {
        let archived = archived.filter_map(|item| Some((item.name.clone(), receipt_of(item)?))).collect();
        Self { bucket, archived, seen: Mutex::default() }
    }

    /// The version of the object that an item has ended with, if the job has learned it.
    pub(super) fn take_version(&self, end: &ItemEnd, name: &str) -> Option<String> {
        let mut seen = self.seen.lock();
        let found = seen.found.remove(name);
        let opened = seen.opened.remove(&end.index);
        if end.change.is_some() { opened } else { found }
    }

    /// What saving an object has changed. The job takes one that was taken away for replaced.
    pub(super) fn true_change(&self, name: &str, change: Change) -> Change {
        if self.seen.lock().taken_away.contains(name) { Change::New } else { change }
    }
}

impl Sink for RecordedBucket {
    fn options(&self) -> SinkOptions {
        self.bucket.options()
    }

    fn open(&self, file: &FileInfo) -> Result<Box<dyn Part>, SinkError> {
        self.seen.lock().opened.insert(file.id().index() as usize, file.validators().to_string());
        self.bucket.open(file)
    }

    fn inspect(&self, name: &str, source: Option<&Source>) -> Result<Existing, SinkError> {
        let mut existing = self.bucket.inspect(name, source)?;
        let mut seen = self.seen.lock();
        if let (Existing::Nothing, Some(receipt)) = (&existing, self.archived.get(name)) {
            seen.taken_away.insert(name.into());
            existing = Existing::Own(receipt.clone());
        }
        if let Existing::Own(Receipt { validators: Some(version), .. }) = &existing {
            seen.found.insert(name.into(), version.to_string());
        }
        Ok(existing)
    }

    fn read(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        self.bucket.read(name)
    }

    fn rename(&self, from: &str, to: &str, source: &Source, receipt: &Receipt) -> io::Result<Committed> {
        self.bucket.rename(from, to, source, receipt)
    }
}

/// What a check of shards runs against: a new shard has no files, and a check opens none.
pub(super) struct UnwrittenShard {
    /// In a picture set, several rows may have one name.
    pub(super) has_names: bool,
}

impl Sink for UnwrittenShard {
    fn options(&self) -> SinkOptions {
        let mut options = SinkOptions::default();
        options.has_names = self.has_names;
        options
    }

    fn open(&self, _file: &FileInfo) -> Result<Box<dyn Part>, SinkError> {
        Err(io::Error::from(io::ErrorKind::Unsupported).into())
    }
}
