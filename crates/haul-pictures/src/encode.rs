//! A raster to the bytes of a file. No metadata is written.

use std::error::Error;

use jpeg_encoder::{ChromaSubsamplingMethod, SamplingFactor};

use crate::format::Format;
use crate::geometry::Size;
use crate::limits::MAX_SIDE;
use crate::options::OutputFormat;
use crate::raster::Raster;
use crate::refusal::Refusal;

/// A lossy WebP states each side in 14 bits (RFC 6386, section 9.1).
const MAX_WEBP_SIDE: u32 = (1 << 14) - 1;

/// The longest side that the format can hold.
pub(crate) fn max_side(format: OutputFormat) -> u32 {
    match format {
        OutputFormat::Jpg | OutputFormat::Png => MAX_SIDE,
        OutputFormat::Webp => MAX_WEBP_SIDE,
    }
}

/// The bytes that the encoder and its result take for a picture that compresses badly.
pub(crate) fn memory(size: Size, format: OutputFormat) -> u64 {
    let bytes_per_pixel = match format {
        OutputFormat::Jpg => 4,
        OutputFormat::Png | OutputFormat::Webp => 12,
    };
    size.pixels() * bytes_per_pixel
}

pub(crate) fn encode(raster: &Raster, format: OutputFormat, quality: u8) -> Result<Vec<u8>, Refusal> {
    let encoded = match format {
        OutputFormat::Jpg => jpeg(raster, quality),
        OutputFormat::Png => png(raster),
        OutputFormat::Webp => webp(raster, quality),
    };
    // An encoder that writes to memory fails only on a picture that its format cannot hold.
    encoded.map_err(|error| Refusal::too_large(format!("the picture does not fit a {}: {error}", Format::from(format))))
}

fn jpeg(raster: &Raster, quality: u8) -> Result<Vec<u8>, Box<dyn Error>> {
    // A photo takes about half a byte a pixel at the default quality.
    let mut file = Vec::with_capacity(raster.size.pixels() as usize / 2);
    let mut encoder = jpeg_encoder::Encoder::new(&mut file, quality);
    // libjpeg's defaults, and so img2dataset's.
    encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
    encoder.set_chroma_subsampling_method(ChromaSubsamplingMethod::Average);
    let Size { width, height } = raster.size;
    encoder.encode(&raster.samples, width.try_into()?, height.try_into()?, jpeg_encoder::ColorType::Rgb)?;
    Ok(file)
}

fn png(raster: &Raster) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, raster.size.width, raster.size.height);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&raster.samples)?;
    writer.finish()?;
    Ok(file)
}

fn webp(raster: &Raster, quality: u8) -> Result<Vec<u8>, Box<dyn Error>> {
    let encoder = webp::Encoder::from_rgb(&raster.samples, raster.size.width, raster.size.height);
    let is_lossless = false;
    let file = encoder.encode_simple(is_lossless, f32::from(quality)).map_err(|error| format!("{error:?}"))?;
    Ok(file.to_vec())
}
