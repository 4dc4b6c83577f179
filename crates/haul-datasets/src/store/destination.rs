//! One interface to a folder and a bucket.

use std::fmt;
use std::fs::File;
use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use haul_engine::internals::{FileSystem, OsFileSystem};
use haul_os::file::FileExt;

use super::bucket::{Bucket, ObjectMetadata};
use super::file::{IfExists, StoredFile, Written};
use super::folder::{FileLock, FolderStore, HiddenFile};
use super::outage::WarningHandler;
use super::put::PutCondition;
use super::upload::Upload;
use crate::error::{Error, Result};
use crate::stop::StopSignal;

/// The owner of the hidden files that small writes go through.
const RECORD_OWNER: &str = "record";

/// A place for files. Names have `/` between their parts, and a file is either whole or not there. Every call blocks.
#[derive(Clone)]
pub struct Store(StoreKind);

#[derive(Clone)]
enum StoreKind {
    Folder(Arc<FolderStore>),
    Bucket(Bucket),
}

fn put_condition(if_exists: IfExists) -> PutCondition {
    match if_exists {
        IfExists::Keep => PutCondition::IfAbsent,
        IfExists::Replace => PutCondition::Always,
    }
}

impl From<Bucket> for Store {
    fn from(bucket: Bucket) -> Self {
        Self(StoreKind::Bucket(bucket))
    }
}

impl Store {
    /// Opens a folder or `s3://BUCKET/PREFIX` at the start of a command. A store that does not answer is then most
    /// likely at another address, so that is an [`Error::Setting`].
    pub fn open(to: &str) -> Result<Self> {
        match Self::connect(to) {
            Err(Error::Service(why)) => Err(Error::Setting(why)),
            result => result,
        }
    }

    /// Opens a folder or a bucket, with the process's `AWS_*` variables. A bucket is checked at once.
    pub fn connect(to: &str) -> Result<Self> {
        match to.split_once("://") {
            Some((_, place)) if Self::is_bucket_url(to) => Ok(Bucket::open(place, &haul_aws::process_variable)?.into()),
            Some(("file", path)) => Self::folder(Path::new(path)),
            None if Self::is_path(to) => Self::folder(Path::new(to)),
            _ => Err(Error::Setting("write the output as a folder, or as s3://BUCKET/PREFIX".into())),
        }
    }

    /// Whether `to` is an `s3://` URL.
    pub fn is_bucket_url(to: &str) -> bool {
        to.split_once("://").is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("s3"))
    }

    /// Whether `to` is a plain path, and not a URL or a mistyped one.
    pub fn is_path(to: &str) -> bool {
        !to.contains("://") && !to.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("s3:"))
    }

    /// A folder, which is made when something is written to it.
    pub fn folder(path: &Path) -> Result<Self> {
        Self::folder_on(Arc::new(OsFileSystem), path)
    }

    /// A folder on the given file system.
    pub fn folder_on(file_system: Arc<dyn FileSystem>, path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).map_err(|error| Error::Setting(format!("the output folder: {error}")))?;
        Ok(Self(StoreKind::Folder(Arc::new(FolderStore::new(file_system, path)))))
    }

    /// The same store, which tells `warn` when a bucket goes away and when it is back, or that a folder cannot sync.
    pub fn with_warnings(&self, warn: WarningHandler) -> Self {
        match &self.0 {
            StoreKind::Folder(folder) => Self(StoreKind::Folder(Arc::new(folder.with_warnings(warn)))),
            StoreKind::Bucket(bucket) => bucket.with_warnings(warn).into(),
        }
    }

    /// What to tell the user, if this is a folder with records whose file system cannot sync. Asking takes a sync.
    pub fn sync_warning(&self) -> Option<String> {
        match &self.0 {
            StoreKind::Folder(folder) => folder.sync_warning(),
            StoreKind::Bucket(_) => None,
        }
    }

    /// The same store, whose requests to a bucket end with [`Error::CANCELLED`] once `stop` is given.
    pub fn with_stop(&self, stop: &StopSignal) -> Self {
        self.as_bucket().map_or_else(|| self.clone(), |bucket| bucket.with_stop(stop).into())
    }

    /// The same store, whose new files and shards get this storage class if it is a bucket.
    pub fn with_storage_class(&self, class: Option<&str>) -> Self {
        self.as_bucket().map_or_else(|| self.clone(), |bucket| bucket.with_storage_class(class).into())
    }

    /// Refuses a storage class that the store does not have.
    pub fn check_storage_class(&self, class: Option<&str>) -> Result<()> {
        match &self.0 {
            StoreKind::Folder(_) if class.is_some() => Err(Error::Setting("--storage-class goes with a bucket".into())),
            StoreKind::Folder(_) => Ok(()),
            StoreKind::Bucket(bucket) => bucket.with_storage_class(class).check_storage_class(),
        }
    }

    /// The folder, if it is one.
    pub fn as_folder(&self) -> Option<&Path> {
        match &self.0 {
            StoreKind::Folder(folder) => Some(folder.path()),
            StoreKind::Bucket(_) => None,
        }
    }

    /// The bucket, if it is one.
    pub fn as_bucket(&self) -> Option<&Bucket> {
        match &self.0 {
            StoreKind::Folder(_) => None,
            StoreKind::Bucket(bucket) => Some(bucket),
        }
    }

    /// A place inside this one.
    pub fn subfolder(&self, name: &str) -> Self {
        Self(match &self.0 {
            StoreKind::Folder(folder) => StoreKind::Folder(Arc::new(folder.subfolder(name))),
            StoreKind::Bucket(bucket) => StoreKind::Bucket(bucket.subfolder(name)),
        })
    }

    /// Whether anything has this name.
    pub fn exists(&self, name: &str) -> Result<bool> {
        match &self.0 {
            StoreKind::Folder(folder) => folder.exists(name),
            StoreKind::Bucket(bucket) => Ok(bucket.head(name)?.is_some()),
        }
    }

    /// Opens a file, if it is there.
    pub fn read(&self, name: &str) -> Result<Option<StoredFile>> {
        match &self.0 {
            StoreKind::Folder(folder) => folder.read(name),
            StoreKind::Bucket(bucket) => bucket.read(name),
        }
    }

    /// Reads a small file, if it is there.
    pub fn read_all(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(mut file) = self.read(name)? else { return Ok(None) };
        let mut bytes = Vec::new();
        file.reader.read_to_end(&mut bytes).map_err(Error::from_io)?;
        Ok(Some(bytes))
    }

    /// Reads a part of a file, if the file is there. It is an error if the file is too short.
    pub fn read_range(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        match &self.0 {
            StoreKind::Folder(folder) => folder.read_range(name, range),
            StoreKind::Bucket(bucket) => bucket.read_range(name, range),
        }
    }

    /// Writes a small file, so that it survives a power cut.
    pub fn write(&self, name: &str, bytes: Vec<u8>, if_exists: IfExists) -> Result<Written> {
        match &self.0 {
            StoreKind::Folder(folder) => {
                let mut file = HiddenFile::create(folder, RECORD_OWNER)?;
                file.append(&bytes)?;
                file.commit(name, if_exists)
            }
            StoreKind::Bucket(bucket) => {
                bucket.put(name, bytes.into(), &ObjectMetadata::of_record(name), put_condition(if_exists))
            }
        }
    }

    /// Writes an empty file beside a stored one. A power cut may lose it.
    pub fn write_hint(&self, name: &str) -> Result<()> {
        match &self.0 {
            StoreKind::Folder(folder) => folder.write_hint(name),
            StoreKind::Bucket(_) => self.write(name, Vec::new(), IfExists::Replace).map(drop),
        }
    }

    /// Makes the files in `folder` survive a power cut. A run calls it before it builds on files that another has
    /// written, since that one may have been killed between a rename and its sync.
    pub fn sync_names(&self, folder: &str) -> Result<()> {
        match &self.0 {
            StoreKind::Folder(store) => store.sync_names(folder),
            StoreKind::Bucket(_) => Ok(()),
        }
    }

    /// Starts a file of any size. `owner` is what to [sweep](Self::sweep) for if this process dies.
    pub(crate) fn create(&self, name: &str, owner: &str) -> Result<NewFile> {
        Ok(match &self.0 {
            StoreKind::Folder(folder) => {
                NewFile::Folder { file: HiddenFile::create(folder, owner)?, name: name.into() }
            }
            StoreKind::Bucket(bucket) => {
                NewFile::Bucket(Box::new(Upload::new(bucket.clone(), name, None, bucket.file_metadata(name, None))))
            }
        })
    }

    /// Starts a file for bytes that do not fit in memory.
    pub(crate) fn create_spill(&self, owner: &str) -> Result<SpillFile> {
        Ok(match &self.0 {
            StoreKind::Folder(folder) => SpillFile::BesideOutput(HiddenFile::create(folder, owner)?),
            StoreKind::Bucket(_) => SpillFile::Unnamed(tempfile::tempfile().map_err(Error::temporary_file)?),
        })
    }

    /// Calls `each` with the name of every file under `folder`, relative to that.
    pub fn list(&self, folder: &str, each: &mut dyn FnMut(&str)) -> Result<()> {
        match &self.0 {
            StoreKind::Folder(store) => store.list(folder, each),
            StoreKind::Bucket(bucket) => bucket.list(folder, each),
        }
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, name: &str) -> Result<()> {
        match &self.0 {
            StoreKind::Folder(folder) => folder.remove(name),
            StoreKind::Bucket(bucket) => bucket.remove(name),
        }
    }

    /// Removes everything under `folder`.
    pub fn remove_all(&self, folder: &str) -> Result<()> {
        match &self.0 {
            StoreKind::Folder(store) => store.remove_all(folder),
            StoreKind::Bucket(bucket) => bucket.remove_all(folder),
        }
    }

    /// Takes the lock called `name`, unless another run has it. A bucket has no locks, and always gives one.
    pub fn try_lock(&self, name: &str) -> Result<Option<FileLock>> {
        match &self.0 {
            StoreKind::Folder(folder) => folder.try_lock(name),
            StoreKind::Bucket(_) => Ok(Some(FileLock::UNSUPPORTED)),
        }
    }

    /// Removes the unfinished files that dead runs have left for `owner`. In a bucket, a lifecycle rule does that.
    pub fn sweep(&self, owner: &str) {
        if let StoreKind::Folder(folder) = &self.0 {
            folder.sweep(owner);
        }
    }

    /// Removes what dead runs have left of their small [writes](Self::write).
    pub fn sweep_writes(&self) {
        self.sweep(RECORD_OWNER);
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            StoreKind::Folder(folder) => folder.path().display().fmt(f),
            StoreKind::Bucket(bucket) => bucket.fmt(f),
        }
    }
}

/// A file that appears when it is committed, and leaves nothing if it is dropped.
pub(crate) enum NewFile {
    Folder { file: HiddenFile, name: String },
    Bucket(Box<Upload>),
}

impl NewFile {
    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Folder { file, .. } => file.append(bytes),
            Self::Bucket(upload) => upload.append(bytes),
        }
    }

    pub(crate) fn commit(self, if_exists: IfExists) -> Result<Written> {
        match self {
            Self::Folder { file, name } => file.commit(&name, if_exists),
            Self::Bucket(upload) => upload.commit(None, put_condition(if_exists)),
        }
    }
}

/// A temporary file that is gone when it is dropped.
pub(crate) enum SpillFile {
    BesideOutput(HiddenFile),
    /// In the system's temporary folder, for an output that is a bucket.
    Unnamed(File),
}

impl SpillFile {
    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::BesideOutput(file) => file.append(bytes),
            Self::Unnamed(file) => file.write_all(bytes).map_err(Error::temporary_file),
        }
    }

    pub(crate) fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        match self {
            Self::BesideOutput(file) => file.read_exact_at(buffer, offset),
            Self::Unnamed(file) => file.read_exact_at(buffer, offset).map_err(Error::temporary_file),
        }
    }
}
