//! WebP (RFC 9649). Of an animation, only the first frame is decoded.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Cursor;

use image_webp::WebPDecoder;

use crate::format::Format;
use crate::geometry::Size;
use crate::header::Header;
use crate::orientation::Orientation;
use crate::raster::Raster;
use crate::reducer::{PixelLayout, Reducer};
use crate::refusal::Refusal;

/// The offset in the file of the extended header's flags (section 2.7).
const FLAGS_OFFSET: usize = 20;
const XMP_FLAG: u8 = 0x04;
const EXIF_FLAG: u8 = 0x08;
const ALPHA_FLAG: u8 = 0x10;
/// The bytes of an `ANMF` chunk before the chunks of its frame.
const FRAME_HEADER_BYTES: usize = 16;
const FRAME_WIDTH_OFFSET: usize = 6;
const FRAME_HEIGHT_OFFSET: usize = 9;

/// The decoder's result in RGBA, and its own planes or a second copy.
const STILL_BYTES_PER_PIXEL: u64 = 9;
/// An animation adds a canvas in RGBA.
const ANIMATED_BYTES_PER_PIXEL: u64 = STILL_BYTES_PER_PIXEL + 4;
/// The Huffman tables of a lossless picture or of alpha, of which even a small file may announce thousands.
const TABLE_BYTES: u64 = 4 << 20;

pub(super) fn read_header(bytes: &[u8]) -> Result<Header, Refusal> {
    let content = content(bytes)?;
    let file = with_true_flags(bytes, content);
    let decoder = WebPDecoder::new(Cursor::new(file.as_ref())).map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    let size = Size::new(width, height);

    let bytes_per_pixel = if decoder.is_animated() { ANIMATED_BYTES_PER_PIXEL } else { STILL_BYTES_PER_PIXEL };
    Ok(Header {
        size,
        orientation: find_chunk(content, b"EXIF").map(Orientation::from_exif).unwrap_or_default(),
        is_plain: !decoder.has_alpha() && !decoder.is_animated(),
        is_whole: chunks(content).any(|(name, _)| matches!(name, b"VP8 " | b"VP8L" | b"ANMF")),
        scans: 1,
        decoder_memory: size.pixels() * bytes_per_pixel + 2 * bytes.len() as u64 + TABLE_BYTES,
    })
}

pub(super) fn decode(bytes: &[u8], size: Size, reduction: u32) -> Result<Raster, Refusal> {
    let content = content(bytes)?;
    // The decoders trust the size in a lossy frame. They allocate for it, and one panics if the container disagrees.
    let sizes_agree = find_chunk(content, b"VP8 ").is_none_or(|frame| lossy_size(frame) == Some(size))
        && find_chunk(content, b"ANMF").is_none_or(is_consistent_frame);
    if !sizes_agree {
        return Err(damaged("its frame does not match its header"));
    }
    if let Some(frame) = find_chunk(content, b"VP8 ")
        && find_chunk(content, b"ALPH").is_none()
    {
        return decode_opaque_lossy(frame, size, reduction);
    }
    let file = with_true_flags(bytes, content);
    let mut decoder = WebPDecoder::new(Cursor::new(file.as_ref())).map_err(damaged)?;
    let layout = if decoder.has_alpha() { PixelLayout::Rgba } else { PixelLayout::Rgb };
    let mut whole = vec![0; size.pixels() as usize * layout.samples()];
    decoder.read_image(&mut whole).map_err(damaged)?;
    Ok(Reducer::reduce_whole(&whole, size, layout, reduction))
}

/// Most WebP files are of this kind, and libwebp decodes it twice as fast as image-webp. It gets the one chunk alone,
/// so that containers, lossless pictures and alpha are left to safe Rust.
fn decode_opaque_lossy(frame: &[u8], size: Size, reduction: u32) -> Result<Raster, Refusal> {
    let chunk = [b"VP8 ", &(frame.len() as u32).to_le_bytes(), frame].concat();
    let whole = webp::Decoder::new(&chunk).decode().ok_or_else(|| damaged("its frame cannot be decoded"))?;
    Ok(Reducer::reduce_whole(&whole, size, PixelLayout::Rgb, reduction))
}

/// The chunks inside the file's one `RIFF` chunk, whose length says where the file must end.
fn content(bytes: &[u8]) -> Result<&[u8], Refusal> {
    let content = find_chunk(bytes, b"RIFF").and_then(|riff| riff.strip_prefix(b"WEBP"));
    content.ok_or_else(|| Refusal::cut_short(Format::Webp))
}

/// The file without flags that announce a chunk which is not there. Programs that strip metadata leave such flags,
/// and libwebp ignores them, but the decoder fails on them.
fn with_true_flags<'a>(bytes: &'a [u8], content: &[u8]) -> Cow<'a, [u8]> {
    let mut file = Cow::Borrowed(bytes);
    let Some((b"VP8X", &[flags, ..])) = chunks(content).next() else { return file };
    let has = |name| find_chunk(content, name).is_some();
    // Only a lossy still picture has its alpha in a chunk at this level.
    let announced = [(XMP_FLAG, has(b"XMP ")), (EXIF_FLAG, has(b"EXIF")), (ALPHA_FLAG, has(b"ALPH") || !has(b"VP8 "))];
    for (flag, is_there) in announced {
        if flags & flag != 0 && !is_there {
            file.to_mut()[FLAGS_OFFSET] &= !flag;
        }
    }
    file
}

/// Whether an `ANMF` chunk holds a picture of the size that it states (section 2.7.1.1).
fn is_consistent_frame(frame: &[u8]) -> bool {
    let Some((header, content)) = frame.split_first_chunk::<FRAME_HEADER_BYTES>() else { return false };
    let side_at = |offset: usize| 1 + u32::from_le_bytes([header[offset], header[offset + 1], header[offset + 2], 0]);
    let size = Size::new(side_at(FRAME_WIDTH_OFFSET), side_at(FRAME_HEIGHT_OFFSET));
    let mut chunks = chunks(content);
    match (chunks.next(), chunks.next()) {
        (Some((b"VP8 ", lossy)), _) | (Some((b"ALPH", _)), Some((b"VP8 ", lossy))) => lossy_size(lossy) == Some(size),
        // The decoder compares a lossless picture's size itself.
        (Some((b"VP8L", _)), _) => true,
        _ => false,
    }
}

/// The size that a lossy frame states (RFC 6386, section 9.1).
fn lossy_size(frame: &[u8]) -> Option<Size> {
    const SIDE_BITS: u16 = 0x3FFF;
    let &[.., x0, x1, y0, y1] = frame.first_chunk::<10>()?;
    Some(Size::new(u16::from_le_bytes([x0, x1]) & SIDE_BITS, u16::from_le_bytes([y0, y1]) & SIDE_BITS))
}

fn find_chunk<'a>(bytes: &'a [u8], wanted: &[u8; 4]) -> Option<&'a [u8]> {
    chunks(bytes).find(|&(name, _)| name == wanted).map(|(_, data)| data)
}

/// The name and data of each chunk, up to where the bytes end or are cut (section 2.3).
fn chunks(mut rest: &[u8]) -> impl Iterator<Item = (&[u8; 4], &[u8])> {
    std::iter::from_fn(move || {
        let (name, after_name) = rest.split_first_chunk()?;
        let (length, after_length) = after_name.split_first_chunk()?;
        let (data, after_data) = after_length.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        // A chunk of odd length is followed by a byte of padding.
        rest = after_data.get(data.len() % 2..).unwrap_or_default();
        Some((name, data))
    })
}

fn damaged(detail: impl Display) -> Refusal {
    Refusal::damaged(Format::Webp, detail)
}
