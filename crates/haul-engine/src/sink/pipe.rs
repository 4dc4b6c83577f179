//! The sink that writes one file after another to standard output, or to any other writer.

use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;

use super::file::{Commit, Committed, FileInfo};
use super::interface::{Part, Sink, SinkError};
use super::options::{SinkOptions, WriteOrder};
use crate::error::Error;

/// The writer is taken out while it is called, so that a program's code never runs under a lock.
type Output = Arc<Mutex<Option<Box<dyn Write + Send>>>>;

pub(crate) struct PipeSink(Output);

struct PipePart(Output);

impl PipeSink {
    pub(crate) fn new(output: Box<dyn Write + Send>) -> Self {
        Self(Arc::new(Mutex::new(Some(output))))
    }
}

impl Sink for PipeSink {
    fn options(&self) -> SinkOptions {
        SinkOptions { order: WriteOrder::Stream, has_names: false, expects_free_names: true, ..SinkOptions::default() }
    }

    fn open(&self, _: &FileInfo) -> Result<Box<dyn Part>, SinkError> {
        Ok(Box::new(PipePart(self.0.clone())))
    }
}

impl Part for PipePart {
    fn write(&mut self, _offset: u64, bytes: &[u8]) -> Result<(), SinkError> {
        let mut output = self.0.lock().take().expect("a stream has one writer thread");
        // The reader may be waiting for these very bytes.
        let written = output.write_all(bytes).and_then(|()| output.flush());
        *self.0.lock() = Some(output);
        Ok(written.map_err(Error::disk("write to", "the output"))?)
    }

    fn commit(self: Box<Self>, _: &Commit) -> Result<Committed, SinkError> {
        Ok(Committed::default())
    }
}
