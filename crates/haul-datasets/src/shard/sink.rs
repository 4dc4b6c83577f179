//! The sink that makes a sample of each file.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use haul_engine::sink::{
    Commit, Committed, FileInfo, MemoryBudget, Part, Receipt, Sink, SinkError, SinkOptions, Source,
};
use parking_lot::Mutex;

use super::buffer::{SpillBuffer, for_each_piece};
use super::writer::{PackedShard, ShardWriter};
use crate::error::{Error, Result};
use crate::item::{ItemResult, StoredItem};
use crate::store::Store;

/// An item that is to become a sample.
pub struct ShardSlot {
    /// Its line in the chunk, which makes the sample's key.
    pub line: usize,
    /// The item.
    pub item: StoredItem,
}

/// Adds each file to one shard once it is whole and checked. A job's items must be those of the slots, in their order.
pub struct ShardSink {
    store: Store,
    owner: String,
    memory: MemoryBudget,
    shard: Arc<Mutex<ShardState>>,
}

enum ShardState {
    Open(Box<OpenShard>),
    /// It is finished, or a write has failed and left half a sample in it. The text says which.
    Closed(String),
}

impl ShardState {
    fn open_mut(&mut self) -> Result<&mut OpenShard> {
        match self {
            Self::Open(shard) => Ok(shard),
            Self::Closed(why) => Err(Error::Local(why.clone())),
        }
    }

    fn close(&mut self, why: &str) -> Result<OpenShard> {
        match std::mem::replace(self, Self::Closed(why.into())) {
            Self::Open(shard) => Ok(*shard),
            Self::Closed(why) => Err(Error::Local(why)),
        }
    }
}

struct OpenShard {
    writer: ShardWriter,
    slots: Vec<ShardSlot>,
    /// The slots of the files that a server has named, and where they are in `held_bytes`. Such a name may yet go to
    /// an earlier row, and a tar cannot be changed, so these files are added last.
    held: Vec<(usize, Range<u64>)>,
    held_bytes: SpillBuffer,
}

impl ShardSink {
    /// A sink into `writer`, whose unfinished samples stay within `memory`.
    pub fn new(writer: ShardWriter, slots: Vec<ShardSlot>, memory: &MemoryBudget) -> Self {
        let store = writer.store.clone();
        let owner = writer.owner.clone();
        let held_bytes = SpillBuffer::new(&store, &owner, None);
        let shard = ShardState::Open(Box::new(OpenShard { writer, slots, held: Vec::new(), held_bytes }));
        Self { store, owner, memory: memory.clone(), shard: Arc::new(Mutex::new(shard)) }
    }

    /// Ends the shard, after its job has ended well.
    pub fn finish(&self) -> Result<PackedShard> {
        let mut shard = self.shard.lock().close("the shard is finished")?;
        for (index, range) in shard.held {
            let slot = &shard.slots[index];
            shard.writer.add_sample(slot.line, &slot.item, shard.held_bytes.reader(range))?;
        }
        shard.writer.finish()
    }

    /// Throws the shard away, unless it has been finished. The engine may hold the sink for a moment after its job.
    pub fn discard(&self) {
        let _ = self.shard.lock().close("the shard was thrown away");
    }
}

impl OpenShard {
    fn add(&mut self, commit: &Commit, file: &SpillBuffer) -> Result<()> {
        let index = commit.file.id().index() as usize;
        let slot =
            self.slots.get_mut(index).ok_or_else(|| Error::Setting("the shard has no slot for an item".into()))?;
        slot.item.result = Some(ItemResult::Done(file.size()));
        let bytes = file.reader(0..file.size());
        if slot.item.name == commit.file.name() {
            return self.writer.add_sample(slot.line, &slot.item, bytes);
        }
        slot.item.name = commit.file.name().into();
        let start = self.held_bytes.size();
        for_each_piece(bytes, |piece| self.held_bytes.append(piece))?;
        self.held.push((index, start..self.held_bytes.size()));
        Ok(())
    }
}

impl Sink for ShardSink {
    fn options(&self) -> SinkOptions {
        let mut options = SinkOptions::default();
        options.memory = Some(self.memory.clone());
        options.expects_free_names = true;
        options
    }

    fn open(&self, file: &FileInfo) -> std::result::Result<Box<dyn Part>, SinkError> {
        let buffer = SpillBuffer::new(&self.store, &self.owner, file.length());
        Ok(Box::new(SamplePart { shard: self.shard.clone(), buffer }))
    }

    fn rename(&self, from: &str, to: &str, _: &Source, _: &Receipt) -> io::Result<Committed> {
        let mut shard = self.shard.lock();
        let shard = shard.open_mut().map_err(io::Error::other)?;
        let held = shard.held.iter().find(|(index, _)| shard.slots[*index].item.name == from);
        let (index, _) = held.ok_or(io::ErrorKind::NotFound)?;
        shard.slots[*index].item.name = to.into();
        Ok(Committed::default())
    }
}

struct SamplePart {
    shard: Arc<Mutex<ShardState>>,
    buffer: SpillBuffer,
}

impl Part for SamplePart {
    fn write(&mut self, _offset: u64, bytes: &[u8]) -> std::result::Result<(), SinkError> {
        Ok(self.buffer.append(bytes)?)
    }

    fn commit(self: Box<Self>, commit: &Commit) -> std::result::Result<Committed, SinkError> {
        let mut shard = self.shard.lock();
        if let Err(error) = shard.open_mut()?.add(commit, &self.buffer) {
            let _ = shard.close(&error.to_string());
            // Even a refusal by the bucket concerns the whole shard, and not this item.
            return Err(SinkError::Fatal(haul_engine::Error::Sink(error.into())));
        }
        Ok(Committed::default())
    }
}
