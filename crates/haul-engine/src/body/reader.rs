//! Reads a body, and gives out again what was read ahead.

use std::fmt::Display;

use bytes::Bytes;
use haul_core::cause::{Cause, CauseKind};
use haul_core::checksum::Checksum;
use haul_core::request::RequestError;
use haul_core::text::grouped;
use haul_net::ReplyBody;

use super::decoder::{Format, Unpacked, Unpacker};
use crate::hash::Hasher;
use crate::write::buffers::CAPACITY;

/// So many packed bytes that give nothing are no real data. A block of Zstandard, the largest, has 128 KiB.
const MOST_WITHOUT_OUTPUT: usize = 4 << 20;
/// One layer of gzip shrinks data 1,032 times at the most. A body that grows by more than this is taken for a bomb...
const HIGHEST_RATIO: u64 = 1100;
/// ...once it has grown to this size, since a small file of one repeated line can do better with Brotli or Zstandard.
const RATIO_COUNTS_FROM: u64 = 256 << 20;

/// The next bytes of a file.
pub(crate) struct Piece {
    /// They may be none, if the bytes that came cannot be unpacked without more.
    pub(crate) bytes: Bytes,
    /// How many bytes came over the network for them.
    pub(crate) sent: usize,
}

pub(crate) struct Body {
    pub(crate) source: Box<dyn ReplyBody>,
    /// Bytes that have been read ahead.
    held: Bytes,
    /// How the source has ended, if it did while it was read ahead.
    end: Option<Result<(), RequestError>>,
    unpacking: Option<Box<Unpacking>>,
}

struct Unpacking {
    unpacker: Unpacker,
    /// The bytes that have gone in, and those that have come out.
    packed: u64,
    unpacked: u64,
    without_output: usize,
    /// Whether the packed bytes have ended in a way that only a checksum can confirm.
    has_unconfirmed_end: bool,
    /// The server's checksum, and the hash of the packed bytes that it may be about.
    offered: Option<(Checksum, Hasher)>,
}

fn cannot_unpack(why: impl Display) -> Cause {
    let message = format!("the server has compressed the file, and it cannot be unpacked: {why}");
    Cause::new(CauseKind::BadReply, message)
}

fn bomb() -> Cause {
    let ratio = grouped(HIGHEST_RATIO);
    let message = format!("the reply unpacks to over {ratio} times its size");
    Cause::new(CauseKind::TooLarge, message)
}

impl Body {
    pub(crate) fn new(source: Box<dyn ReplyBody>) -> Self {
        Self { source, held: Bytes::new(), end: None, unpacking: None }
    }

    /// The bytes that have been read ahead.
    pub(crate) fn held(&self) -> &[u8] {
        &self.held
    }

    /// Whether there is nothing more to read ahead.
    pub(crate) fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// Whether the body has broken off while it was read ahead.
    pub(crate) fn is_broken(&self) -> bool {
        matches!(&self.end, Some(Err(error)) if !error.is_unconfirmed_end())
    }

    /// Reads one piece ahead.
    pub(crate) async fn hold_more(&mut self) {
        match self.source.piece().await {
            Ok(Some(piece)) if self.held.is_empty() => self.held = piece,
            Ok(Some(piece)) => {
                let mut held = Vec::from(std::mem::take(&mut self.held));
                held.extend_from_slice(&piece);
                self.held = held.into();
            }
            Ok(None) => self.end = Some(Ok(())),
            Err(error) => self.end = Some(Err(error)),
        }
    }

    /// Forgets the bytes of a broken body, so that only its error is left.
    pub(crate) fn drop_held(&mut self) {
        self.held.clear();
    }

    /// Ends a body that is not wanted.
    pub(crate) async fn discard(self) {
        match self.end {
            None => self.source.discard().await,
            Some(Ok(())) => self.source.finish(),
            Some(Err(_)) => {}
        }
    }

    /// Ends a body that has served its purpose.
    pub(crate) fn finish(self) {
        if !self.is_broken() {
            self.source.finish();
        }
    }

    /// Undoes these layers from here on, the outermost first. `offered` is the server's checksum.
    pub(crate) fn unpack(&mut self, formats: &[Format], offered: Option<Checksum>) -> Result<(), Cause> {
        let unpacker = Unpacker::new(formats).map_err(cannot_unpack)?;
        let offered = offered.map(|checksum| {
            let hasher = Hasher::new(checksum.algorithm());
            (checksum, hasher)
        });
        self.unpacking = Some(Box::new(Unpacking {
            unpacker,
            packed: 0,
            unpacked: 0,
            without_output: 0,
            has_unconfirmed_end: false,
            offered,
        }));
        Ok(())
    }

    pub(crate) fn is_unpacked(&self) -> bool {
        self.unpacking.is_some()
    }

    /// Whether a body that has been unpacked to its end had the server's checksum as it was sent.
    pub(crate) fn was_sent_as_offered(&self) -> bool {
        let offered = self.unpacking.as_ref().and_then(|unpacking| unpacking.offered.as_ref());
        offered.is_some_and(|(checksum, hasher)| hasher.checksum() == *checksum)
    }

    /// The next piece, or none at the body's proper end.
    pub(crate) async fn piece(&mut self) -> Result<Option<Piece>, RequestError> {
        let Some(mut unpacking) = self.unpacking.take() else {
            return Ok(self.piece_as_sent().await?.map(|bytes| Piece { sent: bytes.len(), bytes }));
        };
        let piece = self.unpacked_piece(&mut unpacking).await;
        self.unpacking = Some(unpacking);
        piece
    }

    /// The same, with no more than `longest` bytes of a body that is not packed.
    pub(crate) async fn piece_up_to(&mut self, longest: Option<usize>) -> Result<Option<Piece>, RequestError> {
        let Some(longest) = longest.filter(|_| !self.is_unpacked()) else { return self.piece().await };
        if self.held.is_empty() {
            let Some(bytes) = self.piece_as_sent().await? else { return Ok(None) };
            self.held = bytes;
        }
        let bytes = self.held.split_to(self.held.len().min(longest).min(CAPACITY));
        Ok(Some(Piece { sent: bytes.len(), bytes }))
    }

    async fn piece_as_sent(&mut self) -> Result<Option<Bytes>, RequestError> {
        if self.held.len() > CAPACITY {
            return Ok(Some(self.held.split_to(CAPACITY)));
        }
        if !self.held.is_empty() {
            return Ok(Some(std::mem::take(&mut self.held)));
        }
        match &self.end {
            Some(end) => end.clone().map(|()| None),
            None => self.source.piece().await,
        }
    }

    async fn unpacked_piece(&mut self, unpacking: &mut Unpacking) -> Result<Option<Piece>, RequestError> {
        // A few bytes can unpack to very many, and other requests share this thread.
        tokio::task::yield_now().await;
        match unpacking.unpacker.poll().map_err(cannot_unpack)? {
            Unpacked::Piece(bytes) => {
                unpacking.without_output = 0;
                unpacking.unpacked += bytes.len() as u64;
                if unpacking.unpacked > RATIO_COUNTS_FROM.max(unpacking.packed.saturating_mul(HIGHEST_RATIO)) {
                    return Err(bomb().into());
                }
                return Ok(Some(Piece { bytes, sent: 0 }));
            }
            Unpacked::End if unpacking.has_unconfirmed_end => return Err(RequestError::unconfirmed_end()),
            Unpacked::End => return Ok(None),
            Unpacked::NeedsInput => {}
        }
        let packed = match self.piece_as_sent().await {
            // The unpacker gives its last bytes only once its input has ended.
            Err(error) if error.is_unconfirmed_end() => {
                unpacking.has_unconfirmed_end = true;
                None
            }
            piece => piece?,
        };
        let Some(packed) = packed else {
            unpacking.unpacker.end_input();
            return Ok(Some(Piece { bytes: Bytes::new(), sent: 0 }));
        };
        unpacking.packed += packed.len() as u64;
        unpacking.without_output += packed.len();
        if unpacking.without_output > MOST_WITHOUT_OUTPUT {
            return Err(cannot_unpack("it goes on and holds nothing").into());
        }
        if let Some((_, hasher)) = &mut unpacking.offered {
            hasher.update(&packed);
        }
        unpacking.unpacker.push(&packed);
        Ok(Some(Piece { bytes: Bytes::new(), sent: packed.len() }))
    }
}
