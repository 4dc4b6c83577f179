//! What the engine and a sink tell each other about a file.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use bytes::Bytes;
use haul_core::address::Address;
use haul_core::checksum::Checksum;
use haul_core::name::SafeName;
use haul_core::version::Version;

use crate::item_id::ItemId;
use crate::platform::disk::Stamp;
use crate::step::Processed;

/// Hashes are stored with this many hex digits, so the numbers are part of stored formats.
const FINGERPRINT_DIGITS: usize = 12;
const URL_HASH_DIGITS: usize = 32;

/// A file that is being received.
#[derive(Clone, Debug)]
pub struct FileInfo {
    pub(crate) id: ItemId,
    pub(crate) name: SafeName,
    pub(crate) source: Arc<Source>,
    pub(crate) validators: Validators,
    pub(crate) content_type: Option<Arc<str>>,
    pub(crate) processed: Option<Arc<Processed>>,
    pub(crate) takes_servers_date: bool,
    /// Of a keyed item: whether its program no longer wants the file.
    pub(crate) is_withdrawn: Option<Arc<AtomicBool>>,
}

impl FileInfo {
    /// The item that it belongs to.
    pub fn id(&self) -> ItemId {
        self.id
    }

    /// Its name: a relative path with `/` between its parts, safe on all common file systems.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Its length, if the server gave it.
    pub fn length(&self) -> Option<u64> {
        self.processed.as_ref().map_or(self.validators.0.length, |processed| Some(processed.size))
    }

    /// When the server says that it last changed.
    pub fn modified(&self) -> Option<SystemTime> {
        self.validators.0.modified_at()
    }

    /// The server's `Content-Type`, unless the bytes have shown it to be wrong. A resumed file has none.
    pub fn content_type(&self) -> Option<&str> {
        self.processed.as_ref().map_or(self.content_type.as_deref(), |processed| Some(processed.media_type))
    }

    /// What the job's step has made of it.
    #[doc(hidden)]
    pub fn processed(&self) -> Option<&Arc<Processed>> {
        self.processed.as_ref()
    }

    /// Where it comes from.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The version that the server has.
    pub fn validators(&self) -> &Validators {
        &self.validators
    }
}

/// The URL and the checksum that a list gives for a file.
#[derive(Debug)]
pub struct Source {
    pub(crate) address: Address,
    pub(crate) checksum: Option<Checksum>,
    /// Whether the list gives no name, so that the server may.
    pub(crate) is_derived: bool,
    /// The key of a keyed item, which stands for it in place of its URL.
    pub(crate) key: Option<Box<str>>,
}

impl Source {
    /// A short hash that stays the same when the URL is signed anew, and gives no secret away. A sink that stores it
    /// with a file can later tell that the file is [its own](Existing::Own).
    pub fn fingerprint(&self) -> String {
        Self::fingerprint_of(&self.address, self.checksum.as_ref())
    }

    /// The [fingerprint](Self::fingerprint) of an item that is in no job.
    #[doc(hidden)]
    pub fn fingerprint_of(address: &Address, checksum: Option<&Checksum>) -> String {
        let mut hasher = blake3::Hasher::new();
        hasher.update(address.identity_unnamed().as_bytes());
        hasher.update(b" ");
        if let Some(checksum) = checksum {
            hasher.update(checksum.to_string().as_bytes());
        }
        hasher.finalize().to_hex()[..FINGERPRINT_DIGITS].into()
    }

    /// A hash of the URL alone, as a folder's journal and a file's attribute store it.
    pub(crate) fn url_hash(&self) -> String {
        let identity = self.key.as_deref().map_or_else(|| self.address.identity_unnamed(), Into::into);
        blake3::hash(identity.as_bytes()).to_hex()[..URL_HASH_DIGITS].into()
    }
}

/// The ETag, date and length by which a server tells versions of a file apart. It converts to text and back, so that
/// a sink can store it with the file, and an update can ask whether the file has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Validators(pub(crate) Version);

impl fmt::Display for Validators {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.0).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Validators {
    type Err = std::io::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(serde_json::from_str(text)?))
    }
}

/// A whole, checked file that is about to get its name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Commit {
    /// The file. Use this name: that of a resumed part may have changed since it was opened.
    pub file: FileInfo,
    /// Its size.
    pub size: u64,
    /// Its CRC-32.
    pub crc32: u32,
    /// What to do about a file that has the name already.
    pub replace: Replace,
}

/// Which existing file a commit may replace. For any other, it returns [`NameTaken`](super::SinkError::NameTaken).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Replace {
    /// None.
    Never,
    /// haul's own earlier file, unless somebody has changed it since it had this stamp.
    IfUnchanged(Stamp),
    /// Any.
    Always,
}

/// The result of a commit.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Committed {
    /// The time in the file's [`Stamp`].
    pub modified: i64,
    /// Bytes to hand to the program in [`Event::Done`](crate::Event::Done).
    pub data: Option<Bytes>,
    /// What the sink keeps until the ledger has the file.
    pub(crate) journal_entry: Option<Arc<dyn JournalEntry>>,
}

/// A sink's own note of a commit, which stands in for the ledger's record after a crash.
pub(crate) trait JournalEntry: fmt::Debug + Send + Sync {
    /// Gives the note up, since the ledger has recorded the file durably or the commit has failed.
    fn release(&self);
}

/// What a sink has noted of a file that another run has saved.
#[derive(Debug)]
pub struct JournalNote {
    /// The key of that run's hook.
    pub(crate) hook: Option<String>,
}

/// What is under a name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Existing {
    /// The name is free.
    Nothing,
    /// A file that haul saved from this URL with this checksum, and that nobody has changed since.
    Own(Receipt),
    /// A file that haul saved for this item and may replace, but that is not known to be what the item asks for.
    Replaceable(Stamp),
    /// A file that haul saved from another URL. An item whose name is not from the list takes another name.
    OtherSource(Stamp),
    /// Any other file.
    Foreign(Stamp),
    /// A folder, a link or a device.
    NotAFile,
}

impl Existing {
    /// The stamp of the file, if there is one.
    pub(crate) fn stamp(&self) -> Option<Stamp> {
        match self {
            Self::Own(receipt) => Some(receipt.stamp),
            Self::Replaceable(stamp) | Self::OtherSource(stamp) | Self::Foreign(stamp) => Some(*stamp),
            Self::Nothing | Self::NotAFile => None,
        }
    }
}

/// What is known of a file that haul has saved.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// The file as it was saved.
    pub stamp: Stamp,
    /// Its CRC-32.
    pub crc32: Option<u32>,
    /// Its version. Without one, an update fetches the file again.
    pub validators: Option<Validators>,
}

impl Commit {
    pub(crate) fn receipt(&self, stamp: Stamp) -> Receipt {
        Receipt { stamp, crc32: Some(self.crc32), validators: Some(self.file.validators.clone()) }
    }
}

impl Receipt {
    /// A receipt that knows nothing but the stamp.
    pub fn new(stamp: Stamp) -> Self {
        Self { stamp, crc32: None, validators: None }
    }
}
