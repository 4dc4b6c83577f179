//! Unpacks bytes that come in pieces, a bounded amount at a time.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::Arc;

use brotli_decompressor::Decompressor as BrotliDecoder;
use bytes::Bytes;
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use haul_core::content::Coding;
use parking_lot::Mutex;

/// The most unpacked bytes in one piece.
const PIECE: usize = 64 << 10;
/// A window of 8 MiB is the most that a server may use for Zstandard (RFC 9659).
const ZSTD_WINDOW_LOG: u32 = 23;
/// The first byte of Brotli's large-window form, which RFC 7932 does not allow and which could take a gibibyte.
const BROTLI_LARGE_WINDOW: u8 = 0x11;

/// The form of one layer of compression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Gzip,
    Zlib,
    RawDeflate,
    Brotli,
    Zstd,
}

impl Format {
    /// The form of bytes that are labelled `coding`, unless their `start` shows the label to be false.
    pub(super) fn of(coding: Coding, start: &[u8]) -> Option<Self> {
        match (coding, start) {
            (_, []) => None,
            (Coding::Gzip | Coding::Deflate, _) if Coding::Gzip.has_magic(start) => Some(Self::Gzip),
            (Coding::Deflate, &[method, flags, ..]) if is_zlib_header(method, flags) => Some(Self::Zlib),
            (Coding::Deflate, _) => Some(Self::RawDeflate),
            (Coding::Brotli, &[first, ..]) if first != BROTLI_LARGE_WINDOW => Some(Self::Brotli),
            (Coding::Zstd, _) if Coding::Zstd.has_magic(start) => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// RFC 1950, section 2.2.
fn is_zlib_header(method: u8, flags: u8) -> bool {
    method & 0x8f == 0x08 && u16::from_be_bytes([method, flags]).is_multiple_of(31)
}

/// The packed bytes that have come. Reading past them fails with `WouldBlock`, after which each decoder can go on.
#[derive(Clone, Default)]
struct Feed(Arc<Mutex<FeedState>>);

#[derive(Default)]
struct FeedState {
    bytes: VecDeque<u8>,
    has_ended: bool,
}

impl Read for Feed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut state = self.0.lock();
        if state.bytes.is_empty() && !state.has_ended {
            return Err(ErrorKind::WouldBlock.into());
        }
        state.bytes.read(buffer)
    }
}

type Input = BufReader<Box<dyn Read + Send>>;

enum Decoder {
    Gzip(GzDecoder<Input>),
    Zlib(ZlibDecoder<Input>),
    RawDeflate(DeflateDecoder<Input>),
    Brotli(Box<BrotliDecoder<Input>>),
    Zstd(zstd::Decoder<'static, Input>),
}

impl Decoder {
    fn new(format: Format, input: Input) -> io::Result<Self> {
        Ok(match format {
            Format::Gzip => Self::Gzip(GzDecoder::new(input)),
            Format::Zlib => Self::Zlib(ZlibDecoder::new(input)),
            Format::RawDeflate => Self::RawDeflate(DeflateDecoder::new(input)),
            Format::Brotli => Self::Brotli(Box::new(BrotliDecoder::new(input, PIECE))),
            Format::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                Self::Zstd(decoder)
            }
        })
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Gzip(decoder) => decoder.read(buffer),
            Self::Zlib(decoder) => decoder.read(buffer),
            Self::RawDeflate(decoder) => decoder.read(buffer),
            // It tells of bytes past the end of its stream only when it is read once more.
            Self::Brotli(decoder) => match decoder.read(buffer)? {
                0 => decoder.read(buffer),
                count => Ok(count),
            },
            Self::Zstd(decoder) => decoder.read(buffer),
        }
    }

    fn into_input(self) -> Input {
        match self {
            Self::Gzip(decoder) => decoder.into_inner(),
            Self::Zlib(decoder) => decoder.into_inner(),
            Self::RawDeflate(decoder) => decoder.into_inner(),
            Self::Brotli(decoder) => decoder.into_inner(),
            Self::Zstd(decoder) => decoder.finish(),
        }
    }
}

/// One layer of compression, which ends only with its input, so that no byte of a body is silently dropped.
struct Layer {
    format: Format,
    decoder: Option<Decoder>,
    /// The input, while no stream is being decoded.
    rest: Option<Input>,
}

impl Read for Layer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(decoder) = &mut self.decoder {
                match decoder.read(buffer)? {
                    0 => self.rest = self.decoder.take().map(Decoder::into_input),
                    count => return Ok(count),
                }
            }
            let Some(rest) = &mut self.rest else { return Ok(0) };
            match rest.fill_buf()?.first() {
                None => return Ok(0),
                // Scripts leave a line break after their output, and some writers pad it.
                Some(byte) if *byte == 0 || byte.is_ascii_whitespace() => rest.consume(1),
                // A gzip file is a series of members (RFC 1952, section 2.2).
                Some(_) if self.format == Format::Gzip => {
                    self.decoder = self.rest.take().map(|rest| Decoder::Gzip(GzDecoder::new(rest)));
                }
                Some(_) => return Err(io::Error::new(ErrorKind::InvalidData, "more bytes follow its end")),
            }
        }
    }
}

/// What an [`Unpacker`] has next.
pub(super) enum Unpacked {
    Piece(Bytes),
    NeedsInput,
    End,
}

/// Undoes layers of compression.
pub(super) struct Unpacker {
    feed: Feed,
    output: Box<dyn Read + Send>,
    buffer: Vec<u8>,
}

impl Unpacker {
    /// `formats` has the outermost layer first.
    pub(super) fn new(formats: &[Format]) -> io::Result<Self> {
        let feed = Feed::default();
        let mut output: Box<dyn Read + Send> = Box::new(feed.clone());
        for &format in formats {
            let decoder = Decoder::new(format, BufReader::new(output))?;
            output = Box::new(Layer { format, decoder: Some(decoder), rest: None });
        }
        Ok(Self { feed, output, buffer: vec![0; PIECE] })
    }

    pub(super) fn push(&mut self, packed: &[u8]) {
        self.feed.0.lock().bytes.extend(packed);
    }

    /// Notes that no more bytes will be pushed.
    pub(super) fn end_input(&mut self) {
        self.feed.0.lock().has_ended = true;
    }

    pub(super) fn poll(&mut self) -> io::Result<Unpacked> {
        match self.output.read(&mut self.buffer) {
            Ok(0) => Ok(Unpacked::End),
            Ok(count) => Ok(Unpacked::Piece(Bytes::copy_from_slice(&self.buffer[..count]))),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Unpacked::NeedsInput),
            Err(error) => Err(error),
        }
    }
}
