//! Makes a raster from a decoder's rows: flattens them on white and, for a large picture, averages squares of pixels.
//! A large PNG is therefore never in memory at its full size.

use crate::geometry::Size;
use crate::raster::{CHANNELS, Raster, WHITE};

/// Averaging leaves the picture at least this many times its final size, so that Lanczos decides how it looks.
const MARGIN: u32 = 3;
/// Keeps the sum of a square within 32 bits.
const MAX_FACTOR: u32 = 4096;

/// The samples of each pixel in a decoder's rows, a byte each.
#[derive(Clone, Copy)]
pub(crate) enum PixelLayout {
    Grey,
    GreyAlpha,
    Rgb,
    Rgba,
}

impl PixelLayout {
    pub(crate) fn samples(self) -> usize {
        match self {
            Self::Grey => 1,
            Self::GreyAlpha => 2,
            Self::Rgb => 3,
            Self::Rgba => 4,
        }
    }
}

/// Takes a picture's rows from top to bottom.
pub(crate) struct Reducer {
    source: Size,
    factor: u32,
    flat_row: Vec<[u8; CHANNELS]>,
    /// For each sample of a row, its sum over the last `summed_rows` rows.
    column_sums: Vec<u32>,
    summed_rows: u32,
    samples: Vec<u8>,
}

impl Reducer {
    /// The side of the squares that may be averaged in a picture whose result is `shrink_factor` times smaller.
    pub(crate) fn factor_for(shrink_factor: u32) -> u32 {
        (shrink_factor / MARGIN).clamp(1, MAX_FACTOR)
    }

    /// For a decoder that gives all its rows at once.
    pub(crate) fn reduce_whole(samples: &[u8], source: Size, layout: PixelLayout, factor: u32) -> Raster {
        let mut reducer = Self::new(source, factor);
        for row in samples.chunks_exact(source.width as usize * layout.samples()) {
            reducer.push_row(row, layout);
        }
        reducer.finish()
    }

    pub(crate) fn new(source: Size, factor: u32) -> Self {
        Self {
            source,
            factor,
            flat_row: Vec::with_capacity(source.width as usize),
            column_sums: vec![0; source.width as usize * CHANNELS],
            summed_rows: 0,
            samples: Vec::with_capacity(Raster::memory(source.reduced(factor)) as usize),
        }
    }

    pub(crate) fn push_row(&mut self, row: &[u8], layout: PixelLayout) {
        let row = flatten(row, layout, &mut self.flat_row);
        if self.factor == 1 {
            self.samples.extend_from_slice(row);
            return;
        }
        for (sum, &sample) in self.column_sums.iter_mut().zip(row) {
            *sum += u32::from(sample);
        }
        self.summed_rows += 1;
        if self.summed_rows == self.factor {
            self.push_averages();
        }
    }

    pub(crate) fn finish(mut self) -> Raster {
        if self.summed_rows > 0 {
            self.push_averages();
        }
        Raster { size: self.source.reduced(self.factor), samples: self.samples }
    }

    fn push_averages(&mut self) {
        let (columns, _) = self.column_sums.as_chunks::<CHANNELS>();
        for square in columns.chunks(self.factor as usize) {
            let count = square.len() as u32 * self.summed_rows;
            for channel in 0..CHANNELS {
                let sum: u32 = square.iter().map(|column| column[channel]).sum();
                self.samples.push(((sum + count / 2) / count) as u8);
            }
        }
        self.column_sums.fill(0);
        self.summed_rows = 0;
    }
}

/// The row in RGB. It is written into `buffer` unless it is RGB already.
fn flatten<'a>(row: &'a [u8], layout: PixelLayout, buffer: &'a mut Vec<[u8; CHANNELS]>) -> &'a [u8] {
    buffer.clear();
    match layout {
        PixelLayout::Rgb => return row,
        PixelLayout::Grey => buffer.extend(row.iter().map(|&grey| [grey; CHANNELS])),
        PixelLayout::GreyAlpha => {
            buffer.extend(row.as_chunks().0.iter().map(|&[grey, alpha]| [on_white(grey, alpha); CHANNELS]));
        }
        PixelLayout::Rgba => {
            buffer.extend((row.as_chunks().0.iter()).map(|&[red, green, blue, alpha]| {
                [on_white(red, alpha), on_white(green, alpha), on_white(blue, alpha)]
            }))
        }
    }
    buffer.as_flattened()
}

fn on_white(sample: u8, alpha: u8) -> u8 {
    const OPAQUE: u16 = u8::MAX as u16;
    let darkness = u16::from(WHITE - sample) * u16::from(alpha);
    WHITE - ((darkness + OPAQUE / 2) / OPAQUE) as u8
}
