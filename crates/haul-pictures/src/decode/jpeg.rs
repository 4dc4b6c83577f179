//! JPEG (ITU-T T.81). The decoder shrinks by 2, 4 or 8 in its inverse DCT, which saves most of the work.
//!
//! A progressive file that was cut and then given an end marker is accepted: it decodes to a whole, coarser picture.

use std::fmt::Display;

use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale};

use crate::format::Format;
use crate::geometry::Size;
use crate::header::Header;
use crate::limits::MAX_SCANS;
use crate::orientation::Orientation;
use crate::raster::Raster;
use crate::refusal::Refusal;

// The markers, from table B.1. Each follows the byte 0xFF.
const TEM: u8 = 0x01;
const SOF_BASELINE: u8 = 0xC0;
const SOF_PROGRESSIVE: u8 = 0xC2;
const SOF_LOSSLESS: u8 = 0xC3;
const DHT: u8 = 0xC4;
const SOF_FIRST_RARE: u8 = 0xC5;
const SOF_LAST_RARE: u8 = 0xCF;
const RST_FIRST: u8 = 0xD0;
const RST_LAST: u8 = 0xD7;
const SOI: u8 = 0xD8;
const EOI: u8 = 0xD9;
const SOS: u8 = 0xDA;
const DQT: u8 = 0xDB;
const DRI: u8 = 0xDD;
const APP_JFIF: u8 = 0xE0;
const APP_EXIF: u8 = 0xE1;
const APP_ADOBE: u8 = 0xEE;

/// The length of Adobe's segment up to its colour transform.
const ADOBE_BYTES: usize = 12;
const BLOCK_SIDE: u32 = 8;
const SCALES: [(u32, JpegScale); 3] = [(8, JpegScale::Eighth), (4, JpegScale::Quarter), (2, JpegScale::Half)];

pub(super) fn read_header(bytes: &[u8]) -> Result<Header, Refusal> {
    let mut frame = None;
    let mut orientation = None;
    let mut has_quantization_table = false;
    let mut has_end = false;
    let mut scans = 0;
    let mut coded_bytes = 0;
    for segment in segments(bytes) {
        match segment.marker {
            SOF_BASELINE..=SOF_PROGRESSIVE if frame.is_some() => return Err(damaged("it has two frame headers")),
            SOF_BASELINE..=SOF_PROGRESSIVE => frame = Some(Frame::parse(&segment)?),
            SOF_LOSSLESS | SOF_FIRST_RARE..=SOF_LAST_RARE if scans == 0 => {
                return Err(unsupported("lossless, hierarchical or arithmetic coding"));
            }
            APP_EXIF if segment.body.starts_with(b"Exif\0") => {
                orientation.get_or_insert_with(|| Orientation::from_exif(segment.body));
            }
            DQT => has_quantization_table = true,
            SOS => {
                scans += 1;
                coded_bytes += segment.coded_data.len() as u64;
            }
            EOI => has_end = true,
            _ => {}
        }
    }

    let Some(frame) = frame else {
        return Err(if has_end { damaged("it has no frame header") } else { Refusal::cut_short(Format::Jpeg) });
    };
    if has_end && !has_quantization_table {
        return Err(damaged("it has no quantization table"));
    }
    // Each block takes at least one bit, so less data than that cannot fill the picture.
    let has_enough_data = coded_bytes * 8 >= frame.size.reduced(BLOCK_SIDE).pixels();
    // A picture in several scans is held whole as 16-bit coefficients.
    let coefficients = if frame.is_progressive {
        frame.samples
    } else if scans > 1 {
        // The decoder gives each component the room of the largest.
        frame.size.pixels() * frame.components as u64
    } else {
        0
    };
    Ok(Header {
        size: frame.size,
        orientation: orientation.unwrap_or_default(),
        is_plain: frame.components != 4,
        is_whole: has_end && has_enough_data,
        scans,
        // `essential_segments` copies the file.
        decoder_memory: 2 * coefficients + bytes.len() as u64,
    })
}

/// The 16-bit planes, up to four, that the decoder holds besides its result when it reduces.
pub(super) fn plane_memory(size: Size, reduction: u32) -> u64 {
    if reduction == 1 { 0 } else { size.reduced(reduction).pixels() * 4 * 2 }
}

/// The reduced inverse DCT averages squares of pixels, as the area filter that img2dataset shrinks with does.
pub(super) fn reduction_for(shrink_factor: u32) -> u32 {
    SCALES.into_iter().map(|(factor, _)| factor).find(|&factor| factor <= shrink_factor).unwrap_or(1)
}

/// Four components are read as Adobe's inverted CMYK or YCCK even without Adobe's segment, as browsers and Pillow do.
pub(super) fn decode(bytes: &[u8], size: Size, reduction: u32) -> Result<Raster, Refusal> {
    let scale = SCALES.into_iter().find(|&(factor, _)| factor == reduction).map(|(_, scale)| scale);
    let options = DecoderOptions::default()
        .set_max_width(size.width as usize)
        .set_max_height(size.height as usize)
        .jpeg_set_max_scans(MAX_SCANS as usize)
        .jpeg_set_scale(scale)
        // Otherwise the decoder fills in what is missing or damaged.
        .set_strict_mode(true);
    let file = essential_segments(bytes);
    let decoded = JpegDecoder::new_with_options(ZCursor::new(file.as_slice()), options).decode();
    let samples = decoded.map_err(|error| match error {
        DecodeErrors::ExhaustedData => Refusal::cut_short(Format::Jpeg),
        _ => damaged(error),
    })?;
    Ok(Raster { size: size.reduced(reduction), samples })
}

/// The file without its metadata and stray bytes. The decoder fails on flaws in them that do not affect the pixels.
fn essential_segments(bytes: &[u8]) -> Vec<u8> {
    let mut file = Vec::with_capacity(bytes.len());
    file.extend([0xFF, SOI]);
    for Segment { marker, body, coded_data } in segments(bytes) {
        let is_essential = match marker {
            SOF_BASELINE..=SOF_PROGRESSIVE | DHT | DQT | DRI | SOS | APP_JFIF => true,
            APP_ADOBE => body.len() >= ADOBE_BYTES,
            _ => false,
        };
        if is_essential {
            file.extend([0xFF, marker]);
            file.extend((body.len() as u16 + 2).to_be_bytes());
            file.extend_from_slice(body);
            file.extend_from_slice(coded_data);
        }
    }
    file.extend([0xFF, EOI]);
    file
}

/// The frame header (section B.2.2).
struct Frame {
    size: Size,
    components: usize,
    /// The number of samples in all components, after subsampling.
    samples: u64,
    is_progressive: bool,
}

impl Frame {
    fn parse(segment: &Segment<'_>) -> Result<Self, Refusal> {
        let Some((&[precision, y0, y1, x0, x1, count], components)) = segment.body.split_first_chunk() else {
            return Err(damaged("its frame header is too short"));
        };
        if precision != 8 {
            return Err(unsupported(format_args!("{precision}-bit samples")));
        }
        let (components, _) = components.as_chunks::<3>();
        if !matches!(count, 1 | 3 | 4) || components.len() != usize::from(count) {
            return Err(damaged(format_args!("its frame header states {count} components")));
        }
        if components.iter().any(|&[_id, sampling, _table]| sampling >> 4 == 3) {
            return Err(unsupported("a horizontal sampling factor of 3"));
        }
        let size = Size::new(u16::from_be_bytes([x0, x1]), u16::from_be_bytes([y0, y1]));
        let blocks = components.iter().map(|&[_id, sampling, _table]| u64::from((sampling >> 4) * (sampling & 0xF)));
        let most_blocks = blocks.clone().fold(1, u64::max);
        let samples = size.pixels() * blocks.sum::<u64>() / most_blocks;
        Ok(Self { size, components: components.len(), samples, is_progressive: segment.marker == SOF_PROGRESSIVE })
    }
}

struct Segment<'a> {
    marker: u8,
    body: &'a [u8],
    /// The entropy-coded data that follows a scan header.
    coded_data: &'a [u8],
}

/// The segments up to the end marker, or up to where the file is cut.
///
/// Following the lengths steps over an EXIF thumbnail, which has an end marker of its own. Whatever follows the end
/// marker, such as an MPO's other pictures, is not read.
fn segments(bytes: &[u8]) -> impl Iterator<Item = Segment<'_>> {
    let mut rest = bytes;
    std::iter::from_fn(move || {
        let (&[_, marker], after_marker) = rest[find_marker(rest)?..].split_first_chunk()?;
        if matches!(marker, SOI | EOI | TEM) {
            rest = if marker == EOI { &[] } else { after_marker };
            return Some(Segment { marker, body: &[], coded_data: &[] });
        }
        let (length, after_length) = after_marker.split_first_chunk()?;
        // The length counts its own two bytes.
        let (body, after_body) = after_length.split_at_checked(u16::from_be_bytes(*length).saturating_sub(2).into())?;
        let coded_length = if marker == SOS { find_marker(after_body)? } else { 0 };
        let (coded_data, after_segment) = after_body.split_at(coded_length);
        rest = after_segment;
        Some(Segment { marker, body, coded_data })
    })
}

/// The offset of the next marker. Stuffed zeros, fill bytes and restart markers are part of the coded data.
fn find_marker(bytes: &[u8]) -> Option<usize> {
    memchr::memchr_iter(0xFF, bytes)
        .find(|&offset| !matches!(bytes.get(offset + 1), None | Some(0 | 0xFF | RST_FIRST..=RST_LAST)))
}

fn damaged(detail: impl Display) -> Refusal {
    Refusal::damaged(Format::Jpeg, detail)
}

fn unsupported(feature: impl Display) -> Refusal {
    Refusal::not_image(format!("the JPEG uses {feature}, which haul does not decode"))
}
