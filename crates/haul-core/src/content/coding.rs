//! How many layers of a body's compression are for the way, and so are undone.
//!
//! By RFC 9110, section 8.4, a content coding is a part of the file. But servers use one header both for `data.json`
//! that they compress unasked and for `data.tar.gz` that they merely label, so the names and the bytes must tell.

use std::ops::RangeInclusive;

use super::expected::Expected;
use super::label::Coding;

/// The layers of compression that a body has been found to have.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layers {
    /// How many there are.
    pub count: usize,
    /// How many of the outer ones are transfer codings, which are never the file's own.
    pub for_transfer: usize,
    /// The innermost, unless the bytes inside it have that form once more.
    pub innermost: Option<Coding>,
}

/// Whether the bytes of an item with a checksum were chosen by its names alone, and so may be the wrong ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CodingGuess {
    /// There was nothing to choose, or the checksum has decided.
    #[default]
    None,
    /// The names have decided.
    Made,
    /// That gave the wrong checksum, so the other choice is being tried.
    Reversed,
}

impl Layers {
    /// The numbers of layers that could be the right one to undo.
    pub fn choices(self) -> RangeInclusive<usize> {
        self.for_transfer..=self.count
    }

    /// Whether there is more than one.
    pub fn has_choice(self) -> bool {
        self.count > self.for_transfer
    }

    /// How many to undo for a user who has asked for no coding.
    pub fn unasked(self, expected: &Expected<'_>) -> usize {
        let is_files_own = self.has_choice() && self.innermost.is_some() && self.innermost == expected.compression;
        if is_files_own { self.count - 1 } else { self.count }
    }

    /// How many to undo if undoing `tried` gave the wrong checksum.
    pub fn other_than(self, tried: usize) -> usize {
        if tried == self.count { self.for_transfer } else { self.count }
    }
}
