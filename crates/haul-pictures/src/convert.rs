//! Decides what becomes of a file, and takes it through decoding, resizing and encoding.

use std::panic::{UnwindSafe, catch_unwind};

use crate::format::Format;
use crate::geometry::{Scaling, Size};
use crate::header::Header;
use crate::limits::{MAX_FILE_BYTES, MAX_MEMORY, MAX_PIXELS, MAX_SCANNED_PIXELS, MAX_SCANS, MAX_SIDE};
use crate::options::{MAX_SIZE, Options, OutputFormat, Resize};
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

/// A file that reaches its proper end, and is within the limits and the filters. Its pixels are not yet decoded.
pub struct Inspected<'a> {
    bytes: &'a [u8],
    format: Format,
    header: Header,
    /// `None` if the file is kept as it came.
    conversion: Option<Conversion>,
}

struct Conversion {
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
    check_filters(header.upright_size(), options)?;

    let inspected = Inspected { bytes, format, header, conversion: plan(&header, format, options) };
    inspected.check_conversion()?;
    Ok(inspected)
}

impl Inspected<'_> {
    /// An upper estimate of the bytes that [`Self::convert`] holds at one time. It is at most [`MAX_MEMORY`].
    pub fn memory(&self) -> u64 {
        let stored = self.header.size;
        let reduction = self.reduction();
        let mut largest_stage = decode::memory(&self.header, self.format, reduction);
        let mut lines = stored.width + stored.height;
        if let Some(Conversion { scaling, canvas, format, .. }) = self.conversion {
            let resizing = Raster::scaling_memory(stored, &scaling, reduction);
            let encoding = Raster::memory(canvas) + encode::memory(canvas, format);
            largest_stage = largest_stage.max(resizing).max(encoding);
            lines += canvas.width + canvas.height;
        }
        largest_stage + u64::from(lines) * MEMORY_PER_LINE + FIXED_MEMORY
    }

    /// Decodes, resizes and encodes the picture. A codec's panic becomes a refusal.
    ///
    /// A file that is kept as it came is decoded too, since only that shows whether all its pixels are there.
    pub fn convert(&self) -> Result<Picture, Refusal> {
        catching_panics(self.format, || {
            let reduction = self.reduction();
            let raster = decode::decode(self.bytes, self.format, self.header.size, reduction)?;
            let size = self.header.upright_size();
            let original =
                Picture { encoded: None, format: self.format, size, original_format: self.format, original_size: size };
            let Some(Conversion { scaling, canvas, format, quality }) = self.conversion else { return Ok(original) };

            // Turning comes after resizing, when there are fewer pixels to move.
            let raster = raster.scaled(&scaling, reduction).upright(self.header.orientation).padded(canvas);
            let encoded = encode::encode(&raster, format, quality)?;
            Ok(Picture { encoded: Some(encoded), format: format.into(), size: canvas, ..original })
        })
    }

    /// How many times smaller the decoder makes the picture.
    fn reduction(&self) -> u32 {
        // The pixels of a file that is kept are not used, so the fewest will do.
        let shrink_factor = self.conversion.as_ref().map_or(u32::MAX, |conversion| conversion.scaling.shrink_factor());
        decode::reduction_for(self.format, shrink_factor)
    }

    fn check_conversion(&self) -> Result<(), Refusal> {
        if let Some(Conversion { canvas, format, .. }) = self.conversion
            && canvas.longer_side() > encode::max_side(format)
        {
            let max_side = encode::max_side(format);
            let format = Format::from(format);
            return Err(Refusal::too_large(format!("the picture is {canvas}, and a {format} holds {max_side} a side")));
        }
        if self.memory() > MAX_MEMORY {
            return Err(Refusal::too_large(format!(
                "the {} is {} and needs {} MiB of memory, over the limit of {} MiB",
                self.format,
                self.header.upright_size(),
                self.memory().div_ceil(MIB),
                MAX_MEMORY / MIB
            )));
        }
        Ok(())
    }
}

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
    Some(Conversion { scaling, canvas, format, quality: options.quality.clamp(1, 100) })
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
