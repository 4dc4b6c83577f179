//! Sizes, and which part of a picture is resized to what.

use std::fmt;

use crate::options::Resize;

/// A width and a height, in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    /// The number of columns.
    pub width: u32,
    /// The number of rows.
    pub height: u32,
}

impl Size {
    pub(crate) fn new(width: impl Into<u32>, height: impl Into<u32>) -> Self {
        Self { width: width.into(), height: height.into() }
    }

    pub(crate) fn square(side: u32) -> Self {
        Self::new(side, side)
    }

    pub(crate) fn pixels(self) -> u64 {
        u64::from(self.width) * u64::from(self.height)
    }

    pub(crate) fn shorter_side(self) -> u32 {
        self.width.min(self.height)
    }

    pub(crate) fn longer_side(self) -> u32 {
        self.width.max(self.height)
    }

    /// The size when each square of `factor` by `factor` pixels becomes one. A partial square at the edge counts.
    pub(crate) fn reduced(self, factor: u32) -> Self {
        Self::new(self.width.div_ceil(factor), self.height.div_ceil(factor))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}x{}", self.width, self.height)
    }
}

/// A rectangle of the picture as it is stored, and the size that it gets.
///
/// The rectangle is centred, so it is the same part whichever way the picture is turned afterwards.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scaling {
    pub(crate) left: u32,
    pub(crate) top: u32,
    pub(crate) source: Size,
    pub(crate) target: Size,
}

impl Scaling {
    pub(crate) fn unchanged(stored: Size) -> Self {
        Self { left: 0, top: 0, source: stored, target: stored }
    }

    pub(crate) fn new(stored: Size, resize: Resize, side: u32) -> Self {
        match resize {
            Resize::Crop => {
                let source = Size::square(stored.shorter_side());
                let left = (stored.width - source.width) / 2;
                let top = (stored.height - source.height) / 2;
                Self { left, top, source, target: Size::square(side) }
            }
            Resize::Pad | Resize::Fit => {
                let scale = f64::from(side) / f64::from(stored.longer_side());
                let scaled = |length: u32| ((f64::from(length) * scale).round() as u32).max(1);
                Self { target: Size::new(scaled(stored.width), scaled(stored.height)), ..Self::unchanged(stored) }
            }
        }
    }

    /// How many whole times the source is larger than the target. It is 0 for a picture that is enlarged.
    pub(crate) fn shrink_factor(&self) -> u32 {
        self.source.longer_side() / self.target.longer_side()
    }
}
