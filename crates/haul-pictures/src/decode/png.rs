//! PNG (W3C, third edition). Rows are decoded one at a time, unless the picture is interlaced.

use std::fmt::Display;
use std::io::Cursor;

use png::{ColorType, Transformations};

use crate::format::Format;
use crate::geometry::Size;
use crate::header::Header;
use crate::orientation::Orientation;
use crate::raster::Raster;
use crate::reducer::{PixelLayout, Reducer};
use crate::refusal::Refusal;

const SIGNATURE_BYTES: usize = 8;
const CHECKSUM_BYTES: usize = 4;
/// The bit of the colour type that stands for an alpha channel.
const HAS_ALPHA: u8 = 4;
const RGBA_BYTES: u64 = 4;

pub(super) fn read_header(bytes: &[u8]) -> Result<Header, Refusal> {
    let mut chunks = chunks(bytes).peekable();
    let first = chunks.peek().ok_or_else(|| Refusal::cut_short(Format::Png))?;
    let (b"IHDR", &[x0, x1, x2, x3, y0, y1, y2, y3, depth, colour_type, _, _, interlace]) = (first.name, first.data)
    else {
        return Err(damaged("it does not start with its header"));
    };
    let size = Size::new(u32::from_be_bytes([x0, x1, x2, x3]), u32::from_be_bytes([y0, y1, y2, y3]));
    let mut header = Header {
        size,
        orientation: Orientation::default(),
        is_plain: depth <= 8 && colour_type & HAS_ALPHA == 0,
        is_whole: false,
        scans: 1,
        decoder_memory: if interlace == 0 { 0 } else { size.pixels().saturating_mul(RGBA_BYTES) },
    };

    let mut has_pixels = false;
    for chunk in chunks {
        match chunk.name {
            b"IDAT" => has_pixels = true,
            b"tRNS" | b"acTL" => header.is_plain = false,
            b"eXIf" => header.orientation = Orientation::from_exif(chunk.data),
            b"IEND" => {
                header.is_whole = has_pixels;
                break;
            }
            _ => {}
        }
    }
    Ok(header)
}

pub(super) fn decode(bytes: &[u8], size: Size, reduction: u32) -> Result<Raster, Refusal> {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(Transformations::normalize_to_color8());
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info().map_err(damaged)?;
    let (colour_type, _) = reader.output_color_type();
    let layout = match colour_type {
        ColorType::Grayscale => PixelLayout::Grey,
        ColorType::GrayscaleAlpha => PixelLayout::GreyAlpha,
        ColorType::Rgb => PixelLayout::Rgb,
        ColorType::Rgba => PixelLayout::Rgba,
        ColorType::Indexed => return Err(damaged("its palette cannot be applied")),
    };

    if reader.info().interlaced {
        let mut whole = vec![0; size.pixels() as usize * layout.samples()];
        reader.next_frame(&mut whole).map_err(damaged)?;
        return Ok(Reducer::reduce_whole(&whole, size, layout, reduction));
    }
    let mut reducer = Reducer::new(size, reduction);
    while let Some(row) = reader.next_row().map_err(damaged)? {
        reducer.push_row(row.data(), layout);
    }
    Ok(reducer.finish())
}

struct Chunk<'a> {
    name: &'a [u8; 4],
    data: &'a [u8],
}

/// The chunks up to where the file ends or is cut (section 5.3).
fn chunks(bytes: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    let mut rest = &bytes[SIGNATURE_BYTES..];
    std::iter::from_fn(move || {
        let (length, after_length) = rest.split_first_chunk()?;
        let (name, after_name) = after_length.split_first_chunk()?;
        let (data, after_data) = after_name.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        rest = after_data.get(CHECKSUM_BYTES..)?;
        Some(Chunk { name, data })
    })
}

fn damaged(detail: impl Display) -> Refusal {
    Refusal::damaged(Format::Png, detail)
}
