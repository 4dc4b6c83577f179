//! Pictures that are too large, too small or too odd in shape. `inspect` refuses them, so no pixel is decoded.

use haul_pictures::{Options, OutputFormat, RefusalKind, Resize, inspect};

use crate::support::{Pixels, RED, fixture, options, position, resizing};

const MIB: u64 = 1 << 20;

#[track_caller]
fn assert_refused(file: &[u8], options: &Options, kind: RefusalKind, message: &str) {
    let refusal = inspect(file, options).err().expect("the file is refused");
    assert_eq!((refusal.kind(), refusal.to_string().as_str()), (kind, message));
}

/// A fixture whose header states another size.
fn stating_size(name: &str, side: u16) -> Vec<u8> {
    let mut file = fixture(name);
    let (offset, number) = match name {
        "plain.jpg" => (position(&file, b"\xFF\xC0") + 5, side.to_be_bytes().to_vec()),
        "plain.gif" => (6, side.to_le_bytes().to_vec()),
        "alpha.webp" => (position(&file, b"VP8X") + 12, u32::from(side - 1).to_le_bytes()[..3].to_vec()),
        _ => (position(&file, b"IHDR") + 4, u32::from(side).to_be_bytes().to_vec()),
    };
    file[offset..][..2 * number.len()].copy_from_slice(&number.repeat(2));
    file
}

#[test]
fn too_many_pixels_are_refused_in_every_format() {
    for (name, format) in [("plain.jpg", "JPEG"), ("plain.png", "PNG"), ("alpha.webp", "WebP"), ("plain.gif", "GIF")] {
        let message = format!("the {format} is 30000x30000, over the limit of 250 million pixels");
        for options in [Options::default(), resizing(Resize::Pad, 256)] {
            assert_refused(&stating_size(name, 30_000), &options, RefusalKind::TooLarge, &message);
        }
    }
}

#[test]
fn a_large_png_needs_memory_for_its_result_and_not_for_its_own_size() {
    let file = stating_size("plain.png", 15_000);
    assert!(inspect(&file, &resizing(Resize::Pad, 256)).unwrap().memory() < 32 * MIB);

    let at_full_size = options(|options| options.format = Some(OutputFormat::Jpg));
    let refusal = inspect(&file, &at_full_size).err().unwrap();
    assert_eq!(refusal.kind(), RefusalKind::TooLarge);
    assert!(refusal.to_string().ends_with("MiB of memory, over the limit of 1024 MiB"), "{refusal}");
}

#[test]
fn an_interlaced_png_needs_memory_for_all_its_pixels() {
    let file = stating_size("interlaced-16.png", 4096);
    assert!(inspect(&file, &resizing(Resize::Pad, 256)).unwrap().memory() > 64 * MIB);
}

#[test]
fn a_jpeg_with_endless_scans_is_refused() {
    let file = fixture("plain.jpg");
    let (start, scan) = file[..file.len() - 2].split_at(position(&file, b"\xFF\xDA"));
    let file = [start, &scan.repeat(500), b"\xFF\xD9"].concat();
    assert_refused(&file, &Options::default(), RefusalKind::TooLarge, "the JPEG has 500 scans, over the limit of 100");
}

#[test]
fn a_picture_that_the_output_format_cannot_hold_is_refused() {
    let file = Pixels::drawn(20_000, 1, |_, _| RED).png();
    let options = options(|options| options.format = Some(OutputFormat::Webp));
    assert_refused(&file, &options, RefusalKind::TooLarge, "the picture is 20000x1, and a WebP holds 16383 a side");
}

#[test]
fn the_filters_let_their_own_value_pass_and_name_the_upright_size() {
    let file = fixture("turned-6.jpg");
    assert!(inspect(&file, &options(|options| options.min_size = 64)).is_ok());
    let message = "the picture is 96x64, below the minimum size of 65";
    assert_refused(&file, &options(|options| options.min_size = 65), RefusalKind::Filtered, message);

    assert!(inspect(&file, &options(|options| options.max_aspect = Some(1.5))).is_ok());
    let message = "the picture is 96x64, above the largest aspect ratio of 1.4";
    assert_refused(&file, &options(|options| options.max_aspect = Some(1.4)), RefusalKind::Filtered, message);
}
