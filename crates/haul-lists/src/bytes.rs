//! A list's bytes: unpacked if they are packed, and in a file if their format needs to seek.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Problem, Result};

/// Past the first 64 MiB, a list may unpack to this many times its size. Real ones stay under a hundred.
const MOST_RATIO: u64 = 800;
const FREE_BYTES: u64 = 64 << 20;
const LARGEST_SPOOL: u64 = 16 << 30;

/// Where a list's bytes come from.
pub enum Input {
    /// A file, which may also be a pipe.
    File(File),
    /// Anything else.
    Stream(Box<dyn Read + Send>),
}

/// A list whose first bytes have been looked at.
pub(crate) struct Bytes {
    pub(crate) start: Vec<u8>,
    rest: Input,
    /// Whether the bytes may come with pauses.
    pub(crate) may_stall: bool,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.read(buffer),
            Self::Stream(stream) => stream.read(buffer),
        }
    }
}

impl Bytes {
    pub(crate) fn open(input: Input) -> Result<Self> {
        let may_stall = !matches!(&input, Input::File(file) if file.metadata()?.is_file());
        let packed = Self::peek(input, may_stall)?;
        let kind = match packed.start[..] {
            [0x1f, 0x8b, ..] => "gzip",
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => "zstd",
            _ => return Ok(packed),
        };
        let taken = Arc::new(AtomicU64::new(0));
        let packed = io::BufReader::new(Counted(packed.into_stream(), taken.clone()));
        let decoder: Box<dyn Read + Send> = match kind {
            "gzip" => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            _ => Box::new(zstd::Decoder::with_buffer(packed)?),
        };
        Self::peek(Input::Stream(Box::new(Unpacked { decoder, kind, taken, given: 0 })), may_stall)
    }

    fn peek(mut rest: Input, may_stall: bool) -> Result<Self> {
        let mut start = Vec::new();
        rest.by_ref().take(4).read_to_end(&mut start)?;
        Ok(Self { start, rest, may_stall })
    }

    pub(crate) fn into_stream(self) -> impl Read + Send + 'static {
        Cursor::new(self.start).chain(self.rest)
    }

    pub(crate) fn into_file(self) -> Result<File> {
        let mut file = match self.rest {
            Input::File(file) if !self.may_stall => file,
            _ => {
                let mut spool = tempfile::tempfile()?;
                if io::copy(&mut self.into_stream().take(LARGEST_SPOOL + 1), &mut spool)? > LARGEST_SPOOL {
                    return Err(Problem::new(
                        "it is over the limit of 16 GiB for this format in a stream; save it as a file first",
                    ));
                }
                spool
            }
        };
        file.rewind()?;
        Ok(file)
    }
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}

struct Unpacked {
    decoder: Box<dyn Read + Send>,
    kind: &'static str,
    taken: Arc<AtomicU64>,
    given: u64,
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let broken = |error| io::Error::other(format!("the {} data is cut off or damaged ({error})", self.kind));
        let count = self.decoder.read(buffer).map_err(broken)?;
        self.given += count as u64;
        if self.given > FREE_BYTES.max(self.taken.load(Relaxed) * MOST_RATIO) {
            return Err(io::Error::other(format!("it unpacks to over the limit of {MOST_RATIO} times its size")));
        }
        Ok(count)
    }
}
