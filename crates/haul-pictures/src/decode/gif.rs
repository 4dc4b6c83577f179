//! GIF (the GIF89a specification). Only the first frame is decoded.

use std::fmt::Display;

use crate::format::Format;
use crate::geometry::Size;
use crate::header::Header;
use crate::orientation::Orientation;
use crate::raster::{CHANNELS, Raster, WHITE};
use crate::reducer::{PixelLayout, Reducer};
use crate::refusal::Refusal;

const SIGNATURE_BYTES: usize = 6;
// The bytes that start a block.
const EXTENSION: u8 = 0x21;
const IMAGE: u8 = 0x2C;
const TRAILER: u8 = 0x3B;
// In the flags of the screen and of an image.
const HAS_PALETTE: u8 = 0x80;
const PALETTE_SIZE: u8 = 0x07;

pub(super) fn read_header(bytes: &[u8]) -> Result<Header, Refusal> {
    let cut_short = || Refusal::cut_short(Format::Gif);
    let (&[x0, x1, y0, y1, flags, _, _], rest) = bytes[SIGNATURE_BYTES..].split_first_chunk().ok_or_else(cut_short)?;
    let screen = Size::new(u16::from_le_bytes([x0, x1]), u16::from_le_bytes([y0, y1]));
    let mut first_frame = None;
    let is_whole = skip_palette(rest, flags).and_then(|blocks| walk_blocks(blocks, &mut first_frame)).is_some();
    let extent = first_frame.ok_or_else(cut_short)?;
    // A first frame that overhangs the screen enlarges it, as in browsers and Pillow.
    let size = Size::new(screen.width.max(extent.width), screen.height.max(extent.height));
    Ok(Header {
        size,
        orientation: Orientation::default(),
        // It decides only whether a file that is in the output's format is kept, and no output is GIF.
        is_plain: false,
        is_whole,
        scans: 1,
        // A palette index for each pixel.
        decoder_memory: size.pixels(),
    })
}

pub(super) fn decode(bytes: &[u8], size: Size, reduction: u32) -> Result<Raster, Refusal> {
    let mut options = gif::DecodeOptions::new();
    options.set_color_output(gif::ColorOutput::Indexed);
    options.allow_unknown_blocks(true);
    let mut decoder = options.read_info(bytes).map_err(damaged)?;
    let frame = decoder.next_frame_info().map_err(damaged)?.ok_or_else(|| damaged("it has no frame"))?;
    let gif::Frame { left, top, width, height, transparent, .. } = *frame;
    let [left, top, width, height] = [left, top, width, height].map(usize::from);
    if width * height == 0 || left + width > size.width as usize || top + height > size.height as usize {
        return Err(damaged("its first frame is empty or out of place"));
    }

    // An index past the end of the palette is black.
    let mut colours = [[0; CHANNELS]; 256];
    for (colour, entry) in colours.iter_mut().zip(decoder.palette().map_err(damaged)?.as_chunks().0) {
        *colour = *entry;
    }
    if let Some(index) = transparent {
        colours[usize::from(index)] = [WHITE; CHANNELS];
    }
    let mut indices = vec![0; width * height];
    decoder.read_into_buffer(&mut indices).map_err(damaged)?;

    let mut reducer = Reducer::new(size, reduction);
    let mut row = vec![[WHITE; CHANNELS]; size.width as usize];
    for y in 0..size.height as usize {
        if (top..top + height).contains(&y) {
            for (pixel, &index) in row[left..].iter_mut().zip(&indices[(y - top) * width..][..width]) {
                *pixel = colours[usize::from(index)];
            }
        } else {
            row.fill([WHITE; CHANNELS]);
        }
        reducer.push_row(row.as_flattened(), PixelLayout::Rgb);
    }
    Ok(reducer.finish())
}

/// Follows the blocks to the end, or gives `None` if the file is cut. Notes how far the first frame extends.
fn walk_blocks(mut rest: &[u8], first_frame: &mut Option<Size>) -> Option<()> {
    loop {
        let (&introducer, block) = rest.split_first()?;
        match introducer {
            TRAILER => return Some(()),
            // The first byte is the extension's label.
            EXTENSION => rest = skip_sub_blocks(block.get(1..)?)?,
            IMAGE => {
                let (&[l0, l1, t0, t1, x0, x1, y0, y1, flags], after_descriptor) = block.split_first_chunk()?;
                let number = |low, high| u32::from(u16::from_le_bytes([low, high]));
                first_frame.get_or_insert(Size::new(number(l0, l1) + number(x0, x1), number(t0, t1) + number(y0, y1)));
                // The first byte after the palette is the LZW code size.
                rest = skip_sub_blocks(skip_palette(after_descriptor, flags)?.get(1..)?)?;
                // Some encoders write no trailer.
                if rest.is_empty() {
                    return Some(());
                }
            }
            // Some write stray bytes between blocks.
            _ => rest = block,
        }
    }
}

fn skip_palette(bytes: &[u8], flags: u8) -> Option<&[u8]> {
    let colours = if flags & HAS_PALETTE == 0 { 0 } else { 2 << (flags & PALETTE_SIZE) };
    bytes.get(colours * CHANNELS..)
}

/// Each sub-block starts with its length, and an empty one ends them (section 15).
fn skip_sub_blocks(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        let (&length, data) = rest.split_first()?;
        rest = data.get(usize::from(length)..)?;
        if length == 0 {
            return Some(rest);
        }
    }
}

fn damaged(detail: impl Display) -> Refusal {
    Refusal::damaged(Format::Gif, detail)
}
