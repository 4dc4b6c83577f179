//! One module for each format. Each reads a header without decoding, and decodes to a raster.

mod gif;
mod jpeg;
mod png;
mod webp;

use crate::format::Format;
use crate::geometry::Size;
use crate::header::Header;
use crate::raster::Raster;
use crate::reducer::Reducer;
use crate::refusal::Refusal;

pub(crate) fn read_header(bytes: &[u8], format: Format) -> Result<Header, Refusal> {
    match format {
        Format::Jpeg => jpeg::read_header(bytes),
        Format::Png => png::read_header(bytes),
        Format::Webp => webp::read_header(bytes),
        Format::Gif => gif::read_header(bytes),
    }
}

/// How many times smaller the decoder can make a picture whose result is `shrink_factor` times smaller.
pub(crate) fn reduction_for(format: Format, shrink_factor: u32) -> u32 {
    match format {
        Format::Jpeg => jpeg::reduction_for(shrink_factor),
        Format::Png | Format::Webp | Format::Gif => Reducer::factor_for(shrink_factor),
    }
}

/// The bytes that [`decode`] holds at one time, with its result.
pub(crate) fn memory(header: &Header, format: Format, reduction: u32) -> u64 {
    let planes = if format == Format::Jpeg { jpeg::plane_memory(header.size, reduction) } else { 0 };
    header.decoder_memory + planes + Raster::memory(header.size.reduced(reduction))
}

/// Decodes a picture whose header gave `size`, to a raster `reduction` times smaller.
pub(crate) fn decode(bytes: &[u8], format: Format, size: Size, reduction: u32) -> Result<Raster, Refusal> {
    let raster = match format {
        Format::Jpeg => jpeg::decode(bytes, size, reduction),
        Format::Png => png::decode(bytes, size, reduction),
        Format::Webp => webp::decode(bytes, size, reduction),
        Format::Gif => gif::decode(bytes, size, reduction),
    }?;
    if raster.samples.len() as u64 != Raster::memory(raster.size) {
        return Err(Refusal::damaged(format, "its pixels do not match its size"));
    }
    Ok(raster)
}
