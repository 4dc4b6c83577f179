//! The sink that makes an object of each file.

use std::io::{self, Read};

use haul_engine::sink::{
    Commit, CommitMode, Committed, Existing, FileInfo, MemoryBudget, Part, Receipt, Replace, Sink, SinkError,
    SinkOptions, Source, Stamp,
};
use tracing::debug;

use crate::store::{Bucket, ObjectInfo, ObjectMetadata, PutCondition, Upload, Written};

/// At 50 ms for each request, this many store 640 objects a second. Chosen, not measured.
const COMMITS_AT_ONCE: usize = 32;
/// 10,000 parts of 5 GiB.
const LARGEST_OBJECT: u64 = 50_000 << 30;

/// What a job expects to find under its items' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BucketContents {
    /// Nothing, so it stores each object without asking first.
    Nothing,
    /// Some of its own objects, from an earlier try.
    SomeObjects,
    /// Objects that it is to update. One that haul saved from another URL or checksum counts as out of date.
    ObjectsToUpdate,
}

/// Uploads each file as its bytes arrive: in one request if it is small, and else in parts.
pub struct BucketSink {
    bucket: Bucket,
    contents: BucketContents,
    memory: MemoryBudget,
}

impl BucketSink {
    /// A sink into `bucket`, whose unfinished objects stay within `memory`.
    pub fn new(bucket: &Bucket, contents: BucketContents, memory: &MemoryBudget) -> Self {
        Self { bucket: bucket.clone(), contents, memory: memory.clone() }
    }
}

/// The result of a request for an item's object. An error fails the item alone if it can, and else stops the job.
fn for_item<T>(bucket: &Bucket, result: crate::error::Result<T>) -> Result<T, SinkError> {
    result.map_err(|error| bucket.blame_item_or_bucket(error).into())
}

fn stamp_of(object: &ObjectInfo) -> Stamp {
    Stamp::new(object.size, object.modified)
}

impl Sink for BucketSink {
    fn options(&self) -> SinkOptions {
        let mut options = SinkOptions::default();
        options.commits = CommitMode::Concurrent(COMMITS_AT_ONCE);
        options.memory = Some(self.memory.clone());
        options.expects_free_names = self.contents == BucketContents::Nothing;
        options.is_remote = true;
        options.largest_file = Some(LARGEST_OBJECT);
        options
    }

    fn open(&self, file: &FileInfo) -> Result<Box<dyn Part>, SinkError> {
        let metadata = ObjectMetadata {
            source: Some(file.source().fingerprint()),
            validators: Some(file.validators().to_string()),
            ..self.bucket.file_metadata(file.name(), file.content_type())
        };
        let upload = Upload::new(self.bucket.clone(), file.name(), file.length(), metadata);
        Ok(Box::new(ObjectPart { bucket: self.bucket.clone(), upload }))
    }

    /// Whoever else writes an object replaces its metadata, so one that has haul's is as haul left it.
    fn inspect(&self, name: &str, source: Option<&Source>) -> Result<Existing, SinkError> {
        let Some(object) = for_item(&self.bucket, self.bucket.head(name))? else { return Ok(Existing::Nothing) };
        let stamp = stamp_of(&object);
        let (Some(source), Some(stored_source)) = (source, &object.metadata.source) else {
            return Ok(Existing::Foreign(stamp));
        };
        if *stored_source != source.fingerprint() {
            let is_update = self.contents == BucketContents::ObjectsToUpdate;
            return Ok(if is_update { Existing::Replaceable(stamp) } else { Existing::OtherSource(stamp) });
        }
        let mut receipt = Receipt::new(stamp);
        receipt.crc32 = object.metadata.crc32;
        receipt.validators = object.metadata.validators.and_then(|text| text.parse().ok());
        Ok(Existing::Own(receipt))
    }

    fn read(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        let object = self.bucket.read(name).map_err(io::Error::other)?;
        Ok(object.ok_or(io::ErrorKind::NotFound)?.reader)
    }

    /// S3 has no rename, so the store copies the object, which it does up to 5 GiB.
    fn rename(&self, from: &str, to: &str, _: &Source, _: &Receipt) -> io::Result<Committed> {
        if self.bucket.head(to).map_err(io::Error::other)?.is_some() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        debug!(from, to, "moving an object");
        self.bucket.copy(from, to).and_then(|()| self.bucket.remove(from)).map_err(io::Error::other)?;
        Ok(Committed::default())
    }
}

struct ObjectPart {
    bucket: Bucket,
    upload: Upload,
}

impl ObjectPart {
    /// The condition under which only haul's own object with this stamp is replaced.
    fn unchanged_condition(&self, name: &str, stamp: Stamp) -> Result<PutCondition, SinkError> {
        match for_item(&self.bucket, self.bucket.head(name))? {
            None => Ok(PutCondition::IfAbsent),
            Some(object) if object.metadata.source.is_some() && stamp_of(&object) == stamp => {
                Ok(object.etag.map_or(PutCondition::Always, PutCondition::IfEtag))
            }
            Some(_) => Err(SinkError::NameTaken),
        }
    }
}

impl Part for ObjectPart {
    fn write(&mut self, _offset: u64, bytes: &[u8]) -> Result<(), SinkError> {
        for_item(&self.bucket, self.upload.append(bytes))
    }

    fn commit(self: Box<Self>, commit: &Commit) -> Result<Committed, SinkError> {
        let condition = match commit.replace {
            Replace::Always => PutCondition::Always,
            Replace::IfUnchanged(stamp) => self.unchanged_condition(commit.file.name(), stamp)?,
            _ => PutCondition::IfAbsent,
        };
        match for_item(&self.bucket, self.upload.commit(Some(commit.crc32), condition))? {
            Written::Stored => Ok(Committed::default()),
            Written::NameTaken => Err(SinkError::NameTaken),
        }
    }
}
