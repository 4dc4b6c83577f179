//! Holds the pictures of a chunk until all have come, so that their samples can be written in the list's order. A slow
//! row thus keeps no other waiting, and one picture can go into several samples.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::ops::Range;
use std::sync::Arc;

use haul_engine::sink::{Commit, Committed, FileInfo, MemoryBudget, Part, Sink, SinkError, SinkOptions};
use parking_lot::Mutex;
use serde_json::Value;

use super::buffer::{SpillBuffer, for_each_piece};
use super::writer::ShardWriter;
use crate::error::{Error, Result};
use crate::item::{ItemResult, StoredItem};
use crate::store::Store;
use crate::stored_picture::{PictureFacts, StoredPicture};

/// More than this of a chunk's pictures goes to a file. It is little, since many chunks may be waiting for their last
/// rows at once. Chosen, not measured.
const LARGEST_IN_MEMORY: usize = 256 << 10;

/// A picture that a [`PictureSink`] has.
#[derive(Clone, Debug)]
pub struct HeldPicture {
    range: Range<u64>,
    crc32: u32,
    extension: String,
    facts: PictureFacts,
}

/// Takes the files of jobs that have the picture step. Clones hold the same pictures.
#[derive(Clone)]
pub struct PictureSink {
    store: Store,
    owner: String,
    memory: MemoryBudget,
    /// `None` once they have been thrown away.
    pictures: Arc<Mutex<Option<Pictures>>>,
}

struct Pictures {
    bytes: SpillBuffer,
    /// By the position of their items in the job.
    fetched: BTreeMap<usize, HeldPicture>,
}

impl Pictures {
    fn append(&mut self, picture: impl BufRead) -> Result<Range<u64>> {
        let start = self.bytes.size();
        for_each_piece(picture, |piece| self.bytes.append(piece))?;
        Ok(start..self.bytes.size())
    }
}

impl PictureSink {
    /// A sink for a shard in `store`. `owner` is what to [sweep](Store::sweep) for after a crash.
    pub fn new(store: &Store, owner: &str, memory: &MemoryBudget) -> Self {
        let bytes = SpillBuffer::spilling_above(store, owner, LARGEST_IN_MEMORY);
        let pictures = Arc::new(Mutex::new(Some(Pictures { bytes, fetched: BTreeMap::new() })));
        Self { store: store.clone(), owner: owner.into(), memory: memory.clone(), pictures }
    }

    fn with_pictures<T>(&self, work: impl FnOnce(&mut Pictures) -> Result<T>) -> Result<T> {
        work(self.pictures.lock().as_mut().ok_or_else(|| Error::Local("the shard was thrown away".into()))?)
    }

    /// The pictures of the job that has just ended, by the position of their items in it.
    pub fn take_fetched(&self) -> Result<BTreeMap<usize, HeldPicture>> {
        self.with_pictures(|pictures| Ok(std::mem::take(&mut pictures.fetched)))
    }

    /// Takes a picture that was read from a shard, unless its `bytes` are not those that had this `crc32`.
    pub fn add_copy(&self, picture: &StoredPicture, bytes: &[u8], crc32: u32) -> Result<Option<HeldPicture>> {
        if crc32fast::hash(bytes) != crc32 {
            return Ok(None);
        }
        let range = self.with_pictures(|pictures| pictures.append(bytes))?;
        Ok(Some(HeldPicture { range, crc32, extension: picture.extension.clone(), facts: picture.facts.clone() }))
    }

    /// Makes `item`, which is on `line` of its chunk, done with `picture`, and adds its sample to `writer`.
    pub fn write_sample(
        &self,
        writer: &mut ShardWriter,
        line: usize,
        item: &mut StoredItem,
        picture: &HeldPicture,
    ) -> Result<()> {
        let HeldPicture { range, crc32, extension, facts } = picture.clone();
        item.result = Some(ItemResult::Done(range.end - range.start));
        item.has_failed_before = false;
        item.crc32 = Some(crc32);
        let offset = writer.next_file_offset();
        item.picture = Some(Box::new(StoredPicture { chunk: writer.id.number, line, offset, extension, facts }));
        self.with_pictures(|pictures| writer.add_sample(line, item, pictures.bytes.reader(range)))
    }

    /// Throws the pictures away. The engine may hold the sink for a moment after its job.
    pub fn discard(&self) {
        *self.pictures.lock() = None;
    }

    fn add_fetched(&self, commit: &Commit, file: &SpillBuffer) -> Result<()> {
        let no_picture = || Error::Setting("a file for a picture set has not been through the picture step".into());
        let processed = commit.file.processed().ok_or_else(no_picture)?;
        let facts = serde_json::from_value(Value::from_iter(processed.facts.iter().cloned()));
        let facts = facts.map_err(|_| no_picture())?;
        self.with_pictures(|pictures| {
            let range = pictures.append(file.reader(0..file.size()))?;
            let picture = HeldPicture { range, crc32: commit.crc32, extension: processed.extension.into(), facts };
            pictures.fetched.insert(commit.file.id().index() as usize, picture);
            Ok(())
        })
    }
}

impl Sink for PictureSink {
    fn options(&self) -> SinkOptions {
        let mut options = SinkOptions::default();
        options.memory = Some(self.memory.clone());
        options.has_names = false;
        options.expects_free_names = true;
        options
    }

    fn open(&self, file: &FileInfo) -> std::result::Result<Box<dyn Part>, SinkError> {
        let buffer = SpillBuffer::new(&self.store, &self.owner, file.length());
        Ok(Box::new(PicturePart { sink: self.clone(), buffer }))
    }
}

struct PicturePart {
    sink: PictureSink,
    buffer: SpillBuffer,
}

impl Part for PicturePart {
    fn write(&mut self, _offset: u64, bytes: &[u8]) -> std::result::Result<(), SinkError> {
        Ok(self.buffer.append(bytes)?)
    }

    fn commit(self: Box<Self>, commit: &Commit) -> std::result::Result<Committed, SinkError> {
        self.sink.add_fetched(commit, &self.buffer)?;
        Ok(Committed::default())
    }
}
