//! One unfinished file under its hidden name: written by position, and hashed as far as it is whole.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::SystemTime;

use haul_core::checksum::{Algorithm, Checksum};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, FallocateFlags, Mode, OFlags};
use rustix::io::Errno;

use super::folder::{Parts, stamp_of};
use super::hash::{Hasher, read_range};
use crate::Error;
use crate::task::{Extent, Stamp};

/// Below this size, a file is not worth preallocating or hashing on a thread of its own.
pub(crate) const BIG: u64 = 1 << 20;

pub(crate) struct Part {
    parts: Arc<Parts>,
    name: String,
    length: Option<u64>,
    state: Mutex<State>,
    /// The bytes from the start that have all been written.
    prefix: AtomicU64,
    digest: Option<Box<Digest>>,
}

#[derive(Default)]
struct State {
    /// Open only while the part is being written, so that waiting parts hold no descriptor.
    file: Option<File>,
    exists: bool,
    is_discarded: bool,
    /// In order, and never touching.
    extents: Vec<Extent>,
}

struct Digest {
    hasher: Mutex<Hasher>,
    hashed: AtomicU64,
    is_followed: AtomicBool,
}

impl Part {
    /// A part that is created with its first bytes.
    pub(crate) fn new(parts: Arc<Parts>, name: String, length: Option<u64>, algorithm: Option<Algorithm>) -> Self {
        let digest =
            |algorithm| Digest { hasher: Hasher::new(algorithm).into(), hashed: 0.into(), is_followed: false.into() };
        Self {
            parts,
            name,
            length,
            state: Mutex::default(),
            prefix: 0.into(),
            digest: algorithm.map(digest).map(Box::new),
        }
    }

    /// Takes up a part that an earlier run left. Of the `claimed` extents it keeps, and returns, those whose bytes
    /// still have their CRC, so that damage costs a fetch and never gives a wrong file.
    pub(crate) fn restore(&self, claimed: &[Extent], stop: &AtomicBool) -> io::Result<Vec<Extent>> {
        let mut state = self.state.lock();
        let file = self.open(OFlags::RDONLY)?;
        state.exists = true;
        let length = self.length.filter(|&length| file.metadata().is_ok_and(|file| file.len() <= length));
        let length = length.ok_or(ErrorKind::InvalidData)?;
        for extent in claimed {
            let (range, mut crc) = (extent.range.clone(), crc32fast::Hasher::new());
            let from = state.extents.last().map_or(0, |last| last.range.end);
            if range.is_empty() || range.start < from || range.end > length {
                continue;
            }
            match read_range(&file, range, stop, |block| crc.update(block)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
                Ok(()) if crc.finalize() == extent.crc => self.note_written(&mut state, extent.clone()),
                _ => {}
            }
        }
        Ok(state.extents.clone())
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn fault(&self, cause: io::Error) -> Error {
        Error::disk("write to", self.parts.path.join(&self.name))(cause)
    }

    fn open(&self, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        Ok(rustix::fs::openat(&self.parts.dir, &self.name, flags, Mode::from_raw_mode(0o666))?.into())
    }

    fn take_file(&self, state: &mut State) -> io::Result<File> {
        if let Some(file) = state.file.take() {
            return Ok(file);
        }
        if state.exists {
            return self.open(OFlags::RDWR);
        }
        let file = self.open(OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC)?;
        state.exists = true;
        // Finds a full disk before the download and not after it, and keeps ranges from fragmenting the file.
        if let Some(length) = self.length.filter(|&length| length > BIG) {
            // In memory that would touch every page twice, so the room is only looked at.
            if self.parts.is_in_memory {
                let room = rustix::fs::fstatvfs(&file)?;
                let is_short = room.f_blocks > 0 && room.f_bavail.saturating_mul(room.f_frsize) < length;
                return if is_short { Err(Errno::NOSPC.into()) } else { Ok(file) };
            }
            match rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, length) {
                Ok(()) | Err(Errno::NOTSUP | Errno::NOSYS | Errno::INVAL | Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(file)
    }

    /// Writes `data`, whose CRC-32 is `crc`, at `offset`.
    pub(crate) fn write(&self, offset: u64, data: &[u8], crc: u32) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.is_discarded {
            return Ok(());
        }
        let file = self.take_file(&mut state)?;
        state.file.insert(file).write_all_at(data, offset)?;
        self.note_written(&mut state, Extent { range: offset..offset + data.len() as u64, crc });
        Ok(())
    }

    fn note_written(&self, state: &mut State, extent: Extent) {
        let at = state.extents.partition_point(|other| other.range.start < extent.range.start);
        state.extents.insert(at, extent);
        state.extents.dedup_by(|next, before| {
            let touches = before.range.end == next.range.start;
            if touches {
                let mut crc = crc32fast::Hasher::new_with_initial(before.crc);
                crc.combine(&crc32fast::Hasher::new_with_initial_len(next.crc, next.range.end - next.range.start));
                *before = Extent { range: before.range.start..next.range.end, crc: crc.finalize() };
            }
            touches
        });
        let first = state.extents.first().filter(|first| first.range.start == 0);
        self.prefix.store(first.map_or(0, |first| first.range.end), SeqCst);
    }

    /// What has been written, synced or not.
    pub(crate) fn extents(&self) -> Vec<Extent> {
        self.state.lock().extents.clone()
    }

    pub(crate) fn close(&self) {
        self.state.lock().file = None;
    }

    pub(crate) fn discard(&self) {
        let before = std::mem::replace(&mut *self.state.lock(), State { is_discarded: true, ..State::default() });
        if before.exists {
            // A part that stays is tidied away by the next run.
            let _ = rustix::fs::unlinkat(&self.parts.dir, &self.name, AtFlags::empty());
        }
    }

    /// Syncs the part, unless it has been discarded.
    pub(crate) fn sync(&self) -> io::Result<()> {
        match self.open(OFlags::WRONLY) {
            Err(_) if self.state.lock().is_discarded => Ok(()),
            file => file?.sync_all(),
        }
    }

    /// Closes a part that should hold exactly `size` bytes, and returns its stamp and CRC-32.
    pub(crate) fn seal(&self, size: u64, modified: Option<SystemTime>) -> io::Result<(Stamp, u32)> {
        let mut state = self.state.lock();
        let file = self.take_file(&mut state)?;
        if let Some(modified) = modified {
            // Not every file system can, and the bytes are what matters.
            let _ = file.set_modified(modified);
        }
        let stamp = stamp_of(&rustix::fs::fstat(&file)?);
        match &state.extents[..] {
            [] if size == 0 && stamp.size == 0 => Ok((stamp, 0)),
            [whole] if whole.range == (0..size) && stamp.size == size => Ok((stamp, whole.crc)),
            _ => Err(io::Error::other("the file does not hold what was written to it")),
        }
    }

    /// How far hashing is behind writing.
    pub(crate) fn unhashed(&self) -> u64 {
        self.digest.as_ref().map_or(0, |digest| self.prefix.load(SeqCst).saturating_sub(digest.hashed.load(SeqCst)))
    }

    /// Whether the caller should start [`follow`](Self::follow) on another thread. It says so to one caller at a time.
    pub(crate) fn wants_follower(&self) -> bool {
        self.unhashed() >= BIG && self.digest.as_ref().is_some_and(|digest| !digest.is_followed.swap(true, SeqCst))
    }

    /// Hashes until it has caught up with the writing. An error shows again in [`checksum`](Self::checksum).
    pub(crate) fn follow(&self, stop: &AtomicBool) {
        if let Some(digest) = &self.digest {
            let _ = self.catch_up(digest, stop);
            digest.is_followed.store(false, SeqCst);
        }
    }

    /// The checksum of the finished part, if it was made with an algorithm.
    pub(crate) fn checksum(&self, stop: &AtomicBool) -> io::Result<Option<Checksum>> {
        self.digest.as_ref().map(|digest| self.catch_up(digest, stop)).transpose()
    }

    /// Reads back from the file, which checks what the disk was given and works for ranges in any order.
    fn catch_up(&self, digest: &Digest, stop: &AtomicBool) -> io::Result<Checksum> {
        let mut hasher = digest.hasher.lock();
        while self.unhashed() > 0 {
            let behind = digest.hashed.load(SeqCst)..self.prefix.load(SeqCst);
            read_range(&self.open(OFlags::RDONLY)?, behind, stop, |block| {
                hasher.update(block);
                digest.hashed.fetch_add(block.len() as u64, SeqCst);
            })?;
        }
        Ok(hasher.checksum())
    }
}
