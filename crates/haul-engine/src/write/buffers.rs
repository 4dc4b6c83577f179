//! The buffers in which the bytes of big files wait for the sink.
//!
//! They are used again and again. Left to the allocator, large blocks that one thread makes and another frees take up
//! several times their size.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

/// The bytes that one buffer holds: few enough to stay in the processor's cache, and enough to make a write cheap.
pub(crate) const CAPACITY: usize = 256 << 10;
/// Twice as many as can wait for the writer.
const MOST_UNUSED: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct BufferPool(Arc<Mutex<Vec<Vec<u8>>>>);

struct PooledBuffer {
    bytes: Vec<u8>,
    pool: BufferPool,
}

impl BufferPool {
    /// An empty buffer.
    pub(crate) fn take(&self) -> Vec<u8> {
        self.0.lock().pop().unwrap_or_else(|| Vec::with_capacity(CAPACITY))
    }

    /// The bytes of `buffer`. If it is of the usual size, it comes back here when they are dropped.
    pub(crate) fn freeze(&self, buffer: Vec<u8>) -> Bytes {
        if buffer.capacity() == CAPACITY {
            Bytes::from_owner(PooledBuffer { bytes: buffer, pool: self.clone() })
        } else {
            buffer.into()
        }
    }
}

impl AsRef<[u8]> for PooledBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        let mut unused = self.pool.0.lock();
        if unused.len() < MOST_UNUSED {
            self.bytes.clear();
            unused.push(std::mem::take(&mut self.bytes));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_comes_back_empty_once_its_bytes_are_dropped() {
        let buffers = BufferPool::default();
        let mut buffer = buffers.take();
        buffer.extend(b"bytes");
        let bytes = buffers.freeze(buffer);
        let address = bytes.as_ptr();
        let other = buffers.take();
        assert_ne!(other.as_ptr(), address);
        assert_eq!(bytes, "bytes");
        drop(bytes);
        let again = buffers.take();
        assert_eq!((again.as_ptr(), again.len()), (address, 0));
    }
}
