//! Decides what becomes of a file, and takes it through decoding, resizing and encoding.

use std::panic::{UnwindSafe, catch_unwind};

use crate::format::Format;
use crate::geometry::{Scaling, Size};
use crate::header::Header;
use crate::limits::{MAX_FILE_BYTES, MAX_MEMORY, MAX_PIXELS, MAX_SCANNED_PIXELS, MAX_SCANS, MAX_SIDE, MAX_SIZE};
use crate::options::{Options, OutputFormat, Resize};
use crate::raster::Raster;
use crate::refusal::Refusal;
use crate::{decode, encode};

const MIB: u64 = 1 << 20;
/// The codecs' tables and windows, whatever the picture's size.
const FIXED_MEMORY: u64 = MIB;
/// The codecs' row buffers and the resizer's weights, for each column and each row of the picture.
const MEMORY_PER_LINE: u64 = 512;

/// The result for one file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Picture {
    /// The new file, or `None` if the original is kept as it came.
    pub encoded: Option<Vec<u8>>,
    /// The format of the result.
    pub format: Format,
    /// The size of the result, seen upright.
    pub size: Size,
    /// The format of the original.
    pub original_format: Format,
    /// The size of the original, seen upright.
    pub original_size: Size,
}

/// A file that is a whole picture, within the limits and the filters. Its pixels are not yet decoded.
pub struct Inspected<'a> {
    bytes: &'a [u8],
    format: Format,
    header: Header,
    /// `None` if the file is kept as it came.
    conversion: Option<Conversion>,
}

struct Conversion {
    /// How many times smaller the decoder makes the picture.
    reduction: u32,
    scaling: Scaling,
    /// The final size, with any padding.
    canvas: Size,
    format: OutputFormat,
    quality: u8,
}

/// Inspects a file and converts it.
pub fn process(bytes: &[u8], options: &Options) -> Result<Picture, Refusal> {
    inspect(bytes, options)?.convert()
}

/// Reads a file's header and follows its structure to the end. It decodes no pixels.
///
/// A size or quality that [`Options::validate`] refuses is taken as the nearest valid one.
pub fn inspect<'a>(bytes: &'a [u8], options: &Options) -> Result<Inspected<'a>, Refusal> {
    let format = Format::of(bytes).ok_or_else(|| Refusal::other_format(bytes))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Refusal::too_large(format!("the {format} is over the limit of {} MiB", MAX_FILE_BYTES / MIB)));
    }
    let header = catching_panics(format, || decode::read_header(bytes, format))?;
    check_header(&header, format)?;
    check_filters(header.orientation.upright_size(header.size), options)?;

    let inspected = Inspected { bytes, format, header, conversion: plan(&header, format, options) };
    inspected.check_conversion()?;
    Ok(inspected)
}

impl Inspected<'_> {
    /// The format of the original.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The size of the original, seen upright.
    pub fn size(&self) -> Size {
        self.header.orientation.upright_size(self.header.size)
    }

    /// Whether the file is kept as it came, so that [`Self::convert`] has no work.
    pub fn is_kept(&self) -> bool {
        self.conversion.is_none()
    }

    /// An upper estimate of the bytes that [`Self::convert`] holds at one time. It is at most [`MAX_MEMORY`].
    pub fn memory(&self) -> u64 {
        let Some(Conversion { reduction, scaling, canvas, format, .. }) = self.conversion else { return 0 };
        let stored = self.header.size;
        let decoded = Raster::memory(stored.reduced(reduction));
        // The resizer changes the height first.
        let half_resized = Size::new(scaling.source.reduced(reduction).width, scaling.target.height);

        let decoding = decode::memory(&self.header, self.format, reduction);
        let resizing = decoded + Raster::memory(half_resized) + Raster::memory(scaling.target);
        let encoding = Raster::memory(canvas) + encode::memory(canvas, format);
        let lines = u64::from(stored.width + stored.height + canvas.width + canvas.height);
        decoding.max(resizing).max(encoding) + lines * MEMORY_PER_LINE + FIXED_MEMORY
    }

    /// Decodes, resizes and encodes the picture, unless it is kept. A codec's panic becomes a refusal.
    pub fn convert(&self) -> Result<Picture, Refusal> {
        let original = Picture {
            encoded: None,
            format: self.format,
            size: self.size(),
            original_format: self.format,
            original_size: self.size(),
        };
        let Some(conversion) = &self.conversion else { return Ok(original) };
        let encoded = catching_panics(self.format, || {
            let raster = decode::decode(self.bytes, self.format, self.header.size, conversion.reduction)?;
            // Turning comes after resizing, when there are fewer pixels to move.
            let raster = raster.scaled(&conversion.scaling, conversion.reduction);
            let raster = raster.upright(self.header.orientation).padded(conversion.canvas);
            encode::encode(&raster, conversion.format, conversion.quality)
        })?;
        Ok(Picture { encoded: Some(encoded), format: conversion.format.into(), size: conversion.canvas, ..original })
    }

    fn check_conversion(&self) -> Result<(), Refusal> {
        let Some(Conversion { canvas, format, .. }) = self.conversion else { return Ok(()) };
        let max_side = encode::max_side(format);
        if canvas.longer_side() > max_side {
            let format = Format::from(format);
            return Err(Refusal::too_large(format!("the picture is {canvas}, and a {format} holds {max_side} a side")));
        }
        if self.memory() > MAX_MEMORY {
            return Err(Refusal::too_large(format!(
                "the {} is {} and needs {} MiB to convert, over the limit of {} MiB",
                self.format,
                self.size(),
                self.memory().div_ceil(MIB),
                MAX_MEMORY / MIB
            )));
        }
        Ok(())
    }
}

/// These hold for a file that is kept too, since whoever trains on it has to decode it.
fn check_header(header: &Header, format: Format) -> Result<(), Refusal> {
    let Header { size, scans, .. } = *header;
    if size.pixels() == 0 {
        return Err(Refusal::damaged(format, format_args!("its size is {size}")));
    }
    if size.pixels() > MAX_PIXELS {
        let millions = MAX_PIXELS / 1_000_000;
        return Err(Refusal::too_large(format!("the {format} is {size}, over the limit of {millions} million pixels")));
    }
    if size.longer_side() > MAX_SIDE {
        return Err(Refusal::too_large(format!("the {format} is {size}, over the limit of {MAX_SIDE} a side")));
    }
    let max_scans = MAX_SCANS.min(MAX_SCANNED_PIXELS / size.pixels());
    if scans > max_scans {
        return Err(Refusal::too_large(format!("the {format} has {scans} scans, over the limit of {max_scans}")));
    }
    if !header.is_whole {
        return Err(Refusal::cut_short(format));
    }
    Ok(())
}

fn check_filters(size: Size, options: &Options) -> Result<(), Refusal> {
    if size.shorter_side() < options.min_size {
        return Err(Refusal::filtered(format!(
            "the picture is {size}, below the minimum size of {}",
            options.min_size
        )));
    }
    let aspect = f64::from(size.longer_side()) / f64::from(size.shorter_side());
    if let Some(max_aspect) = options.max_aspect
        && aspect > max_aspect
    {
        return Err(Refusal::filtered(format!(
            "the picture is {size}, above the largest aspect ratio of {max_aspect}"
        )));
    }
    Ok(())
}

/// What must be done to the picture, or `None` if the file is already what the options ask for.
fn plan(header: &Header, original_format: Format, options: &Options) -> Option<Conversion> {
    let format = options.output_format()?;
    let side = options.size.map(|side| side.clamp(1, MAX_SIZE));
    let scaling = match side {
        Some(side) => Scaling::new(header.size, options.resize, side),
        None if original_format == format.into() && header.is_plain && header.orientation.is_upright() => return None,
        None => Scaling::unchanged(header.size),
    };
    let canvas = match (side, options.resize) {
        (Some(side), Resize::Pad) => Size::square(side),
        _ => header.orientation.upright_size(scaling.target),
    };
    let reduction = decode::reduction_for(original_format, &scaling);
    Some(Conversion { reduction, scaling, canvas, format, quality: options.quality.clamp(1, 100) })
}

fn catching_panics<T>(format: Format, work: impl FnOnce() -> Result<T, Refusal> + UnwindSafe) -> Result<T, Refusal> {
    catch_unwind(work).unwrap_or_else(|_| Err(Refusal::damaged(format, "the decoder failed on it")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_refusal() {
        let result: Result<(), _> = catching_panics(Format::Gif, || panic!("index out of bounds"));
        assert_eq!(result.unwrap_err().to_string(), "the GIF is damaged: the decoder failed on it");
    }
}
