//! A list's bytes: unpacked if they are packed, and in a file if their format needs to seek.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{ListProblem, Result};

/// A list may unpack to this many times its packed size, which stops a decompression bomb. Real lists stay under 100.
const HIGHEST_RATIO: u64 = 800;
/// Up to this unpacked size the ratio is not checked, since a short list of like rows packs very well.
const UNCHECKED_BYTES: u64 = 64 << 20;
/// Keeps an endless stream from filling the disk. docs/lists.md gives it as a limit.
const LARGEST_TEMPORARY_FILE: u64 = 16 << 30;
/// Enough to tell every binary format that haul knows.
const MAGIC_LENGTH: u64 = 4;

/// Where a list's bytes come from.
pub enum Input {
    /// A file, which may also be a pipe.
    File(File),
    /// Anything else.
    Stream(Box<dyn Read + Send>),
}

/// A list whose first bytes have been looked at.
pub(crate) struct PeekedInput {
    /// The first bytes, by which a format is known.
    pub(crate) magic: Vec<u8>,
    rest: Input,
    /// Whether the bytes may come with pauses, as from a pipe or a URL.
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

impl PeekedInput {
    /// Unpacks the input if it is gzip or zstd.
    pub(crate) fn open(input: Input) -> Result<Self> {
        let may_stall = !matches!(&input, Input::File(file) if haul_os::file::is_regular(file)?);
        let mut peeked = Self { magic: Vec::new(), rest: input, may_stall }.peek()?;
        if let Some(compression) = Compression::of(&peeked.magic) {
            let rest = Input::Stream(Box::new(Decompressor::new(compression, peeked.into_stream())?));
            peeked = Self { magic: Vec::new(), rest, may_stall }.peek()?;
        }
        Ok(peeked)
    }

    fn peek(mut self) -> Result<Self> {
        self.rest.by_ref().take(MAGIC_LENGTH).read_to_end(&mut self.magic)?;
        Ok(self)
    }

    pub(crate) fn into_stream(self) -> impl Read + Send + 'static {
        Cursor::new(self.magic).chain(self.rest)
    }

    /// A file that can seek. A stream is copied to a temporary one.
    pub(crate) fn into_file(self) -> Result<File> {
        let mut file = match self.rest {
            Input::File(file) if !self.may_stall => file,
            _ => {
                let mut copy = tempfile::tempfile()?;
                let copied = io::copy(&mut self.into_stream().take(LARGEST_TEMPORARY_FILE + 1), &mut copy)?;
                if copied > LARGEST_TEMPORARY_FILE {
                    return Err(ListProblem::new(
                        "it is over the limit of 16 GiB for this format in a stream; save it as a file first",
                    ));
                }
                copy
            }
        };
        file.rewind()?;
        Ok(file)
    }
}

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    fn of(magic: &[u8]) -> Option<Self> {
        match magic {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // A frame, or a skippable frame (RFC 8878, sections 3.1.1 and 3.1.2).
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Self::Zstd),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }
}

struct CountingReader<R> {
    inner: R,
    count: Arc<AtomicU64>,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.count.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

struct Decompressor {
    decoder: Box<dyn Read + Send>,
    compression: Compression,
    packed_bytes: Arc<AtomicU64>,
    unpacked_bytes: u64,
}

impl Decompressor {
    fn new(compression: Compression, packed: impl Read + Send + 'static) -> io::Result<Self> {
        let packed_bytes = Arc::new(AtomicU64::new(0));
        let packed = io::BufReader::new(CountingReader { inner: packed, count: packed_bytes.clone() });
        let decoder: Box<dyn Read + Send> = match compression {
            Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Compression::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
        };
        Ok(Self { decoder, compression, packed_bytes, unpacked_bytes: 0 })
    }
}

impl Read for Decompressor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let name = self.compression.name();
        let damaged = |error| io::Error::other(format!("the {name} data is cut off or damaged ({error})"));
        let count = self.decoder.read(buffer).map_err(damaged)?;
        self.unpacked_bytes += count as u64;
        if self.unpacked_bytes > UNCHECKED_BYTES.max(self.packed_bytes.load(Relaxed) * HIGHEST_RATIO) {
            return Err(io::Error::other(format!("it unpacks to over the limit of {HIGHEST_RATIO} times its size")));
        }
        Ok(count)
    }
}
