//! What is known about a picture before its pixels are decoded.

use crate::geometry::Size;
use crate::orientation::Orientation;

/// What a file's structure says about its picture.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    /// The size as stored, before the orientation is applied.
    pub(crate) size: Size,
    pub(crate) orientation: Orientation,
    /// It has no transparency, CMYK, animation or 16-bit samples, so every loader gives the same RGB pixels.
    pub(crate) is_plain: bool,
    /// The file goes on to its proper end.
    pub(crate) is_whole: bool,
    /// The number of passes that the decoder makes over the picture. Only JPEG has more than one.
    pub(crate) scans: u64,
    /// The bytes that the decoder holds besides its result.
    pub(crate) decoder_memory: u64,
}

impl Header {
    pub(crate) fn upright_size(&self) -> Size {
        self.orientation.upright_size(self.size)
    }
}
