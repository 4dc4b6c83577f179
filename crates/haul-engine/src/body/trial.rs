//! Unpacks the first bytes of a body, to see which of its labels are true and what is inside.

use std::borrow::Cow;
use std::io;

use haul_core::checksum::Checksum;
use haul_core::content::{BodyLabel, Coding, LONGEST_OPENING, Layers, is_text};

use super::decoder::{Format, Unpacked, Unpacker};
use crate::hash::Hasher;

/// Each layer takes memory, and a real body has one or two.
pub(crate) const MOST_CODINGS: usize = 4;
/// Hashing a body that is held gives up once it has unpacked to this many times its size. Real files stay below.
const HIGHEST_RATIO: usize = 100;

/// The first bytes of a body, with all of its compression undone.
pub(crate) struct Trial<'a> {
    /// The outermost first.
    pub(crate) formats: Vec<Format>,
    pub(crate) layers: Layers,
    pub(crate) start: Cow<'a, [u8]>,
    /// Whether `start` is all that there is.
    pub(crate) is_whole: bool,
}

/// How the unpacking of one layer has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LayerEnd {
    Whole,
    MoreToCome,
    CutShort,
    Invalid,
}

impl<'a> Trial<'a> {
    /// Tries a body of which only these first bytes have come.
    pub(crate) fn of_start(label: &BodyLabel, start: &'a [u8]) -> Self {
        Self { formats: Vec::new(), layers: Layers::default(), start: start.into(), is_whole: false }.unpack(label)
    }

    /// Tries a body that has come to its end.
    pub(crate) fn of_whole(label: &BodyLabel, body: &'a [u8]) -> Self {
        Self { formats: Vec::new(), layers: Layers::default(), start: body.into(), is_whole: true }.unpack(label)
    }

    fn unpack(mut self, label: &BodyLabel) -> Self {
        for &coding in label.transfer_codings.iter().rev() {
            self.unpack_layer(coding);
        }
        self.layers.for_transfer = self.layers.count;
        for &coding in label.content_codings.iter().rev() {
            self.unpack_layer(coding);
        }
        self
    }

    fn unpack_layer(&mut self, coding: Coding) {
        let Some(format) = Format::of(coding, &self.start) else { return };
        let mut inside = Vec::new();
        let end = self.decode(format, &mut inside);
        // Where there is no magic number, only the attempt shows that a label is false.
        let has_failed = matches!(end, LayerEnd::CutShort | LayerEnd::Invalid);
        let is_other_format = end == LayerEnd::Invalid && inside.is_empty() && format != Format::Zlib;
        let has_magic = matches!(format, Format::Gzip | Format::Zstd);
        if has_failed && !has_magic && (is_other_format || is_text(&self.start)) {
            return;
        }
        self.formats.push(format);
        self.layers.count += 1;
        self.layers.innermost = if coding.has_magic(&inside) { None } else { Some(coding) };
        self.start = inside.into();
        self.is_whole = end == LayerEnd::Whole;
    }

    fn decode(&self, format: Format, inside: &mut Vec<u8>) -> LayerEnd {
        let Ok(mut unpacker) = Unpacker::new(&[format]) else { return LayerEnd::Invalid };
        unpacker.push(&self.start);
        let mut failure = LayerEnd::Invalid;
        while inside.len() < LONGEST_OPENING {
            match unpacker.poll() {
                Ok(Unpacked::Piece(piece)) => inside.extend(piece),
                Ok(Unpacked::NeedsInput) if self.is_whole => {
                    unpacker.end_input();
                    failure = LayerEnd::CutShort;
                }
                Ok(Unpacked::NeedsInput) => break,
                Ok(Unpacked::End) => return LayerEnd::Whole,
                Err(_) => return failure,
            }
        }
        LayerEnd::MoreToCome
    }

    /// How many layers of the whole `body` must be undone for it to have `checksum`, if any number will do.
    pub(crate) fn layers_to_match(&self, body: &[u8], checksum: &Checksum) -> Option<usize> {
        self.layers.choices().find(|&count| has_checksum(&self.formats[..count], body, checksum).unwrap_or(false))
    }
}

fn has_checksum(formats: &[Format], body: &[u8], checksum: &Checksum) -> io::Result<bool> {
    let mut unpacker = Unpacker::new(formats)?;
    unpacker.push(body);
    unpacker.end_input();
    let mut hasher = Hasher::new(checksum.algorithm());
    let mut length = 0;
    while let Unpacked::Piece(piece) = unpacker.poll()? {
        hasher.update(&piece);
        length += piece.len();
        if length > (body.len() + LONGEST_OPENING) * HIGHEST_RATIO {
            return Ok(false);
        }
    }
    Ok(hasher.checksum() == *checksum)
}
