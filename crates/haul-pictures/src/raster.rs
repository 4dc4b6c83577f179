//! Pixels in memory, and resizing, turning and padding them.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

use crate::geometry::{Scaling, Size};
use crate::orientation::Orientation;

/// Red, green and blue, a byte each.
pub(crate) const CHANNELS: usize = 3;
/// The value of each channel in the padding and behind transparent pixels.
pub(crate) const WHITE: u8 = u8::MAX;

/// Rows of RGB pixels, with no gaps between them.
pub(crate) struct Raster {
    pub(crate) size: Size,
    pub(crate) samples: Vec<u8>,
}

impl Raster {
    /// The bytes that a raster of this size holds.
    pub(crate) fn memory(size: Size) -> u64 {
        size.pixels() * CHANNELS as u64
    }

    /// The bytes that [`Self::scaled`] holds at one time, with the raster that it is given.
    pub(crate) fn scaling_memory(stored: Size, scaling: &Scaling, reduction: u32) -> u64 {
        // The resizer changes the height first.
        let half_resized = Size::new(scaling.source.reduced(reduction).width, scaling.target.height);
        Self::memory(stored.reduced(reduction)) + Self::memory(half_resized) + Self::memory(scaling.target)
    }

    fn white(size: Size) -> Self {
        Self { size, samples: vec![WHITE; Self::memory(size) as usize] }
    }

    /// Applies `scaling` to a raster that the decoder has already made `reduction` times smaller.
    pub(crate) fn scaled(self, scaling: &Scaling, reduction: u32) -> Self {
        if self.size == scaling.target {
            return self;
        }
        let reduced = |length: u32| f64::from(length) / f64::from(reduction);
        let Scaling { left, top, source, target } = *scaling;
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Lanczos3)).use_alpha(false);
        let options = options.crop(reduced(left), reduced(top), reduced(source.width), reduced(source.height));

        let mut result = Self::white(target);
        // The typed interface compiles the code for one pixel type, where the dynamic one compiles it for thirteen.
        let from = TypedImageRef::<U8x3>::from_buffer(self.size.width, self.size.height, &self.samples);
        let from = from.expect("a raster has samples for its size");
        let to = TypedImage::<U8x3>::from_buffer(target.width, target.height, &mut result.samples);
        let mut to = to.expect("a raster has samples for its size");
        Resizer::new().resize_typed(&from, &mut to, &options).expect("the source lies within the picture");
        result
    }

    pub(crate) fn upright(self, orientation: Orientation) -> Self {
        if orientation.is_upright() {
            return self;
        }
        let size = orientation.upright_size(self.size);
        let (stored, _) = self.samples.as_chunks::<CHANNELS>();
        let mut pixels = Vec::with_capacity(stored.len());
        for y in 0..size.height {
            pixels.extend((0..size.width).map(|x| {
                let (column, row) = orientation.stored_position(self.size, x, y);
                stored[row as usize * self.size.width as usize + column as usize]
            }));
        }
        Self { size, samples: pixels.into_flattened() }
    }

    /// Centres it on a white canvas, which is at least as large.
    pub(crate) fn padded(self, canvas: Size) -> Self {
        if self.size == canvas {
            return self;
        }
        let left = ((canvas.width - self.size.width) / 2) as usize * CHANNELS;
        let top = ((canvas.height - self.size.height) / 2) as usize;
        let mut result = Self::white(canvas);
        let canvas_rows = result.samples.chunks_exact_mut(canvas.width as usize * CHANNELS).skip(top);
        for (canvas_row, row) in canvas_rows.zip(self.samples.chunks_exact(self.size.width as usize * CHANNELS)) {
            canvas_row[left..][..row.len()].copy_from_slice(row);
        }
        result
    }
}
