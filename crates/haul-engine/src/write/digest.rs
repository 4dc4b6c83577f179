//! The checksum of a part, taken while it is written.
//!
//! Bytes that come in order are hashed from memory: a few by the writer, and many by a thread beside it. All others are
//! read back from the part once the bytes before them are there.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use bytes::Bytes;
use haul_core::checksum::{Algorithm, Checksum};
use parking_lot::Mutex;

use super::writer::WritePermit;
use crate::hash::{Hasher, read_range};
use crate::platform::disk::ReadAt;

/// With less than this to hash, another thread is not worth waking.
pub(super) const WORTH_A_THREAD: u64 = 1 << 20;
/// Bytes that wait in memory slow the download to the pace of hashing, which spares reading them back. That is not done
/// for a backlog of more than this, as after a resume, since the download would stand still until it is gone.
const FURTHEST_BEHIND_IN_MEMORY: u64 = 16 << 20;

/// Bytes that have been written. They count against the writer's budget until they are dropped.
pub(crate) struct WrittenBytes {
    pub(crate) offset: u64,
    pub(crate) bytes: Bytes,
    pub(crate) _permit: WritePermit,
}

pub(super) struct Digest {
    hasher: Mutex<Hasher>,
    hashed: AtomicU64,
    backlog: Mutex<HashBacklog>,
}

#[derive(Default)]
struct HashBacklog {
    /// In order. If there are any, then there is a thread too.
    in_memory: VecDeque<WrittenBytes>,
    has_thread: bool,
}

impl Digest {
    pub(super) fn new(algorithm: Algorithm) -> Self {
        Self { hasher: Hasher::new(algorithm).into(), hashed: 0.into(), backlog: Mutex::default() }
    }

    /// How many bytes from the start have been hashed.
    pub(super) fn hashed(&self) -> u64 {
        self.hashed.load(SeqCst)
    }

    pub(super) fn checksum(&self) -> Checksum {
        self.hasher.lock().checksum()
    }

    /// Hashes the bytes that come next.
    pub(super) fn update(&self, bytes: &[u8]) {
        self.update_locked(&mut self.hasher.lock(), bytes);
    }

    fn update_locked(&self, hasher: &mut Hasher, bytes: &[u8]) {
        hasher.update(bytes);
        self.hashed.fetch_add(bytes.len() as u64, SeqCst);
    }

    /// Takes bytes after which the part is whole up to `prefix`. Returns whether the caller must now have
    /// [`catch_up`](Self::catch_up) or [`give_up_thread`](Self::give_up_thread) called.
    pub(super) fn handle_written(&self, written: WrittenBytes, prefix: u64) -> bool {
        let mut backlog = self.backlog.lock();
        let end = written.offset + written.bytes.len() as u64;
        let hashed = self.hashed();
        if hashed <= written.offset && end <= prefix && end - hashed <= FURTHEST_BEHIND_IN_MEMORY {
            if end > WORTH_A_THREAD {
                backlog.in_memory.push_back(written);
            } else if let Some(mut hasher) = self.hasher.try_lock().filter(|_| self.hashed() == written.offset) {
                self.update_locked(&mut hasher, &written.bytes);
            }
        }
        let has_work = !backlog.in_memory.is_empty() || prefix.saturating_sub(self.hashed()) >= WORTH_A_THREAD;
        has_work && !std::mem::replace(&mut backlog.has_thread, true)
    }

    pub(super) fn give_up_thread(&self) {
        *self.backlog.lock() = HashBacklog::default();
    }

    /// Hashes until it has reached `prefix`, which may grow meanwhile. It fails with `Interrupted` once `stop` is set.
    pub(super) fn catch_up(&self, part: &dyn ReadAt, prefix: &AtomicU64, stop: &AtomicBool) -> io::Result<()> {
        let mut hasher = self.hasher.lock();
        loop {
            let mut backlog = self.backlog.lock();
            let hashed = self.hashed();
            // These were read back in the moment between being written and being handed over.
            backlog.in_memory.retain(|written| written.offset >= hashed);
            if let Some(next) = backlog.in_memory.pop_front_if(|written| written.offset == hashed) {
                drop(backlog);
                self.update_locked(&mut hasher, &next.bytes);
                continue;
            }
            let end = backlog.in_memory.front().map_or(prefix.load(SeqCst), |next| next.offset);
            if end == hashed {
                backlog.has_thread = false;
                return Ok(());
            }
            drop(backlog);
            read_range(part, hashed..end, stop, |block| self.update_locked(&mut hasher, block))
                .inspect_err(|_| self.give_up_thread())?;
        }
    }
}
