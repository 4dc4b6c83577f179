//! The buffers in which the bytes of big files wait for the disk.
//!
//! They are used again and again. Left to the allocator, large blocks that one thread makes and another frees take up
//! several times their size.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

/// The bytes that one buffer holds.
pub(crate) const CAPACITY: usize = 256 << 10;
const MOST_SPARE: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct Buffers(Arc<Mutex<Vec<Vec<u8>>>>);

struct Lent(Vec<u8>, Buffers);

impl Buffers {
    /// An empty buffer.
    pub(crate) fn take(&self) -> Vec<u8> {
        self.0.lock().pop().unwrap_or_else(|| Vec::with_capacity(CAPACITY))
    }

    /// The bytes of `buffer`. If it is of the usual size, it comes back here when they are dropped.
    pub(crate) fn lend(&self, buffer: Vec<u8>) -> Bytes {
        if buffer.capacity() == CAPACITY { Bytes::from_owner(Lent(buffer, self.clone())) } else { buffer.into() }
    }
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let mut spare = self.1.0.lock();
        if spare.len() < MOST_SPARE {
            self.0.clear();
            spare.push(std::mem::take(&mut self.0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_comes_back_empty_once_its_bytes_are_dropped() {
        let buffers = Buffers::default();
        let mut buffer = buffers.take();
        buffer.extend(b"bytes");
        let bytes = buffers.lend(buffer);
        let address = bytes.as_ptr();
        let other = buffers.take();
        assert_ne!(other.as_ptr(), address);
        assert_eq!(bytes, "bytes");
        drop(bytes);
        let again = buffers.take();
        assert_eq!((again.as_ptr(), again.len()), (address, 0));
    }
}
