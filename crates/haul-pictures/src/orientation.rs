//! The EXIF orientation: how the stored pixels are turned to be seen upright.

use crate::geometry::Size;

const ORIENTATION_TAG: u16 = 0x0112;
const TYPE_LONG: u16 = 4;
/// A directory entry is a tag (2 bytes), a type (2), a count (4) and a value (4).
const ENTRY_BYTES: usize = 12;

/// The upright picture is the stored one, mirrored as stated and then transposed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Orientation {
    mirrors_columns: bool,
    mirrors_rows: bool,
    transposes: bool,
}

impl Orientation {
    /// Reads it from EXIF data. Data that is damaged or names no orientation means upright, as in browsers.
    pub(crate) fn from_exif(exif: &[u8]) -> Self {
        // JPEG requires this prefix. Some programs write it into PNG and WebP too.
        let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
        let value = orientation_value(tiff).unwrap_or(1);
        Self {
            mirrors_columns: matches!(value, 2 | 3 | 7 | 8),
            mirrors_rows: matches!(value, 3 | 4 | 6 | 7),
            transposes: matches!(value, 5..=8),
        }
    }

    pub(crate) fn is_upright(self) -> bool {
        self == Self::default()
    }

    pub(crate) fn upright_size(self, stored: Size) -> Size {
        if self.transposes { Size::new(stored.height, stored.width) } else { stored }
    }

    /// The column and row in the stored picture of what is at `x`, `y` in the upright one.
    pub(crate) fn stored_position(self, stored: Size, x: u32, y: u32) -> (u32, u32) {
        let (x, y) = if self.transposes { (y, x) } else { (x, y) };
        let column = if self.mirrors_columns { stored.width - 1 - x } else { x };
        let row = if self.mirrors_rows { stored.height - 1 - y } else { y };
        (column, row)
    }
}

/// Finds the tag in the first directory of a TIFF structure (TIFF 6.0, section 2).
fn orientation_value(tiff: &[u8]) -> Option<u32> {
    let is_big_endian = match tiff.first_chunk()? {
        b"MM" => true,
        b"II" => false,
        _ => return None,
    };
    let short_at = |offset: usize| {
        let bytes = *tiff.get(offset..)?.first_chunk()?;
        Some(if is_big_endian { u16::from_be_bytes(bytes) } else { u16::from_le_bytes(bytes) })
    };
    let long_at = |offset: usize| {
        let bytes = *tiff.get(offset..)?.first_chunk()?;
        Some(if is_big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    };

    let directory = long_at(4)? as usize;
    let count = usize::from(short_at(directory)?);
    let mut entries = (0..count).map(|index| directory + 2 + index * ENTRY_BYTES);
    let entry = entries.find(|&entry| short_at(entry) == Some(ORIENTATION_TAG))?;
    if short_at(entry + 2)? == TYPE_LONG { long_at(entry + 8) } else { short_at(entry + 8).map(u32::from) }
}
