//! A sink's part with what the engine does for every sink: putting ranges in order, and hashing.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use haul_core::checksum::{Algorithm, Checksum};
use parking_lot::Mutex;

use super::digest::{Digest, WORTH_A_THREAD, WrittenBytes};
use crate::hash::read_range;
use crate::ledger::Extent;
use crate::platform::disk::ReadAt;
use crate::sink::file::FileInfo;
use crate::sink::interface::{Part, Sink, SinkError, abandon};
use crate::sink::options::WriteOrder;

/// The sink's part is called by one thread at a time: its item's writer, or the one that restores it beforehand.
pub(crate) struct OpenPart {
    pub(crate) file: FileInfo,
    order: WriteOrder,
    state: Mutex<PartState>,
    /// The bytes from the start that have all been written.
    prefix: AtomicU64,
    digest: Option<Box<Digest>>,
}

#[derive(Default)]
struct PartState {
    /// Opened with the first bytes, and taken out for each call, so that a sink never runs under the lock.
    part: Option<Box<dyn Part>>,
    /// Set once the part has been committed, discarded or has failed. Later writes are dropped.
    is_closed: bool,
    /// What has been written: in order, and never touching.
    extents: Vec<Extent>,
    /// Bytes that came before their turn, with their CRC-32. The range plan keeps them within its look-ahead.
    early: BTreeMap<u64, (Vec<u8>, u32)>,
}

impl OpenPart {
    pub(crate) fn new(file: FileInfo, order: WriteOrder, algorithm: Option<Algorithm>) -> Self {
        let digest = algorithm.map(|algorithm| Box::new(Digest::new(algorithm)));
        Self { file, order, state: Mutex::default(), prefix: 0.into(), digest }
    }

    /// Takes up a part that an earlier run left. Of the `claimed` extents it keeps, and returns, those whose bytes
    /// still have their CRC, so that damage costs a fetch and never gives a wrong file.
    pub(crate) fn restore(
        &self,
        mut part: Box<dyn Part>,
        claimed: &[Extent],
        stop: &AtomicBool,
    ) -> io::Result<Vec<Extent>> {
        let reader = part.reader();
        self.state.lock().part = Some(part);
        let reader = reader?;
        let length = self.file.length().ok_or(ErrorKind::InvalidData)?;
        if reader.size()? > length {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut checked_to = 0;
        for extent in claimed {
            if extent.range.is_empty() || extent.range.start < checked_to || extent.range.end > length {
                continue;
            }
            let mut crc = crc32fast::Hasher::new();
            match read_range(&*reader, extent.range.clone(), stop, |block| crc.update(block)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
                Ok(()) if crc.finalize() == extent.crc => {
                    checked_to = extent.range.end;
                    self.note_written(extent.clone());
                }
                _ => {}
            }
        }
        Ok(self.extents())
    }

    /// Calls the sink's part, which is opened if need be. It returns `None` for a part that is closed.
    fn with_part<T>(
        &self,
        sink: &dyn Sink,
        call: impl FnOnce(&mut dyn Part) -> Result<T, SinkError>,
    ) -> Result<Option<T>, SinkError> {
        let mut state = self.state.lock();
        if state.is_closed {
            return Ok(None);
        }
        let part = state.part.take();
        // It stays closed if opening fails.
        state.is_closed = true;
        drop(state);
        let mut part = part.map_or_else(|| sink.open(&self.file), Ok)?;
        let result = call(&mut *part);
        let mut state = self.state.lock();
        state.part = Some(part);
        state.is_closed = result.is_err();
        result.map(Some)
    }

    /// Writes `bytes`, whose CRC-32 is `crc`, at `offset`.
    pub(crate) fn write(&self, sink: &dyn Sink, offset: u64, bytes: &[u8], crc: u32) -> Result<(), SinkError> {
        if self.order == WriteOrder::ByPosition {
            return self.write_now(sink, offset, bytes, crc);
        }
        if offset != self.prefix.load(SeqCst) {
            // A copy, since the bytes may be a small part of a large buffer.
            self.state.lock().early.insert(offset, (bytes.into(), crc));
            return Ok(());
        }
        self.write_now(sink, offset, bytes, crc)?;
        loop {
            let offset = self.prefix.load(SeqCst);
            let Some((bytes, crc)) = self.state.lock().early.remove(&offset) else { return Ok(()) };
            self.write_now(sink, offset, &bytes, crc)?;
        }
    }

    fn write_now(&self, sink: &dyn Sink, offset: u64, bytes: &[u8], crc: u32) -> Result<(), SinkError> {
        if self.with_part(sink, |part| part.write(offset, bytes))?.is_none() {
            return Ok(());
        }
        if let Some(digest) = self.digest.as_ref().filter(|_| self.order != WriteOrder::ByPosition) {
            digest.update(bytes);
        }
        self.note_written(Extent { range: offset..offset + bytes.len() as u64, crc });
        Ok(())
    }

    fn note_written(&self, extent: Extent) {
        let extents = &mut self.state.lock().extents;
        let position = extents.partition_point(|other| other.range.start < extent.range.start);
        extents.insert(position, extent);
        extents.dedup_by(|next, before| {
            let touches = before.range.end == next.range.start;
            if touches {
                let mut crc = crc32fast::Hasher::new_with_initial(before.crc);
                crc.combine(&crc32fast::Hasher::new_with_initial_len(next.crc, next.range.end - next.range.start));
                *before = Extent { range: before.range.start..next.range.end, crc: crc.finalize() };
            }
            touches
        });
        if extents[0].range.start == 0 {
            self.prefix.store(extents[0].range.end, SeqCst);
        }
    }

    /// What has been written, synced or not.
    pub(crate) fn extents(&self) -> Vec<Extent> {
        self.state.lock().extents.clone()
    }

    /// Suspends the sink's part, and returns its key if it can be resumed.
    pub(crate) fn suspend(&self) -> Option<String> {
        let mut part = self.state.lock().part.take()?;
        let key = part.suspend();
        self.state.lock().part = Some(part);
        key
    }

    fn close(&self) -> Option<Box<dyn Part>> {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.early.clear();
        state.part.take()
    }

    pub(crate) fn discard(&self) {
        if let Some(part) = self.close() {
            part.discard();
        }
    }

    pub(crate) fn abandon(&self) {
        if let Some(part) = self.close() {
            abandon(part);
        }
    }

    /// The CRC-32 of a part that should hold exactly `size` bytes, if it does.
    pub(crate) fn crc32(&self, size: u64) -> Option<u32> {
        match &self.state.lock().extents[..] {
            [] if size == 0 => Some(0),
            [whole] if whole.range == (0..size) => Some(whole.crc),
            _ => None,
        }
    }

    /// Takes the sink's part for its commit, unless it is closed.
    pub(crate) fn take_whole(&self, sink: &dyn Sink) -> Result<Option<Box<dyn Part>>, SinkError> {
        // An empty file has had no write to open it.
        Ok(self.with_part(sink, |_| Ok(()))?.and_then(|()| self.close()))
    }

    /// How far hashing is behind writing.
    pub(crate) fn unhashed(&self) -> u64 {
        self.digest.as_ref().map_or(0, |digest| self.prefix.load(SeqCst).saturating_sub(digest.hashed()))
    }

    /// Whether so much is left to hash that the writer should leave it to another thread.
    pub(crate) fn has_much_to_hash(&self) -> bool {
        self.unhashed() >= WORTH_A_THREAD
    }

    /// What reads back the bytes that are not hashed yet, if there are any.
    pub(crate) fn read_back(self: &Arc<Self>, sink: &dyn Sink) -> Result<Option<ReadBack>, SinkError> {
        if self.unhashed() == 0 {
            return Ok(None);
        }
        let reader = self.with_part(sink, |part| Ok(part.reader()?))?;
        Ok(reader.map(|reader| ReadBack { part: self.clone(), reader }))
    }

    /// Has bytes hashed that have just been written. If it returns something, the caller must run that on another thread.
    pub(crate) fn hash_written(
        self: &Arc<Self>,
        sink: &dyn Sink,
        written: WrittenBytes,
    ) -> Result<Option<ReadBack>, SinkError> {
        let Some(digest) = self.digest.as_ref().filter(|_| self.order == WriteOrder::ByPosition) else {
            return Ok(None);
        };
        if !digest.handle_written(written, self.prefix.load(SeqCst)) {
            return Ok(None);
        }
        let read_back = self.read_back(sink);
        if !matches!(read_back, Ok(Some(_))) {
            digest.give_up_thread();
        }
        read_back
    }

    /// The checksum of what has been hashed, if the part was made with an algorithm.
    pub(crate) fn checksum(&self) -> Option<Checksum> {
        self.digest.as_ref().map(|digest| digest.checksum())
    }
}

/// Hashes what a part has not had hashed, reading it where it is no longer in memory.
pub(crate) struct ReadBack {
    part: Arc<OpenPart>,
    reader: Box<dyn ReadAt>,
}

impl ReadBack {
    /// Hashes until it has caught up with the writing. It fails with `Interrupted` once `stop` is set.
    pub(crate) fn catch_up(self, stop: &AtomicBool) -> io::Result<()> {
        let Some(digest) = &self.part.digest else { return Ok(()) };
        digest.catch_up(&*self.reader, &self.part.prefix, stop)
    }
}
