//! Every kind of file gives the same upright, flat picture.

use haul_pictures::{Format, Options, OutputFormat, RefusalKind, Resize, Size, process};
use jpeg_encoder::{ColorType, SamplingFactor};

use crate::support::{Pixels, QUARTERS, WHITE, fixture, fixtures, options, position, refusal, resizing};

const FIXTURE_SIZE: Size = Size { width: 96, height: 64 };
/// The luma of each quarter (ITU-R BT.601).
const GREY_QUARTERS: [[u8; 3]; 4] = [[81; 3], [130; 3], [49; 3], WHITE];

/// These sizes enlarge the picture, keep its size, and reach each of the decoders' reductions.
#[track_caller]
fn assert_shows_quarters(file: &[u8], name: &str) {
    let expected = if name.starts_with("grey") { GREY_QUARTERS } else { QUARTERS };
    for size in [150, 96, 48, 30, 24, 12] {
        let pixels = Pixels::of(file, &resizing(Resize::Fit, size));
        assert_eq!((pixels.width, pixels.height), (size, size * 2 / 3), "{name}");
        pixels.assert_quarters(expected, &format!("{name} at {size}"));
    }
}

#[test]
fn every_kind_and_orientation_gives_the_same_picture() {
    for (name, file) in fixtures() {
        assert_shows_quarters(&file, &name);
    }
}

#[test]
fn bytes_after_the_end_are_ignored() {
    for (name, mut file) in fixtures() {
        file.extend(b"\n<!-- served in 3 ms -->\xFF\xD8\xFF");
        assert_shows_quarters(&file, &name);
    }
}

#[test]
fn with_no_size_or_format_every_kind_is_kept_under_its_own_extension() {
    for (name, file) in fixtures() {
        let picture = process(&file, &Options::default()).unwrap();
        assert_eq!(picture.encoded, None, "{name}");
        assert_eq!([picture.size, picture.original_size], [FIXTURE_SIZE; 2], "{name}");
        assert!(name.replace(".mpo", ".jpg").ends_with(picture.format.extension()), "{name}");
    }
}

#[test]
fn with_a_format_only_a_plain_upright_file_in_that_format_is_kept() {
    let kept_as = |format| {
        let options = options(|options| options.format = Some(format));
        let mut names = Vec::new();
        for (name, file) in fixtures() {
            let picture = process(&file, &options).unwrap();
            assert_eq!((picture.format, picture.size), (format.into(), FIXTURE_SIZE), "{name}");
            match picture.encoded {
                Some(encoded) => {
                    assert_eq!(Format::of(&encoded), Some(format.into()));
                    assert_shows_quarters(&encoded, &name);
                }
                None => names.push(name),
            }
        }
        names
    };
    let jpegs = ["grey.jpg", "plain.jpg", "progressive.jpg", "restarts.jpg", "rgb.jpg", "stereo.mpo"];
    assert_eq!(kept_as(OutputFormat::Jpg), jpegs);
    assert_eq!(kept_as(OutputFormat::Png), ["plain.png"]);
    assert_eq!(kept_as(OutputFormat::Webp), ["plain.webp"]);
}

#[test]
fn a_jpeg_may_have_any_chroma_subsampling() {
    use SamplingFactor::{R_4_1_0, R_4_1_1, R_4_2_2, R_4_4_0, R_4_4_4};
    for sampling in [R_4_4_4, R_4_4_0, R_4_2_2, R_4_1_1, R_4_1_0] {
        assert_shows_quarters(&Pixels::in_quarters(192, 128).jpeg(sampling), &format!("{sampling:?}"));
    }
}

#[test]
fn a_ycck_jpeg_is_converted() {
    let colours = Pixels::in_quarters(96, 64).colours;
    let inks: Vec<u8> = colours.iter().flat_map(|&[red, green, blue]| [!red, !green, !blue, 0]).collect();
    let mut file = Vec::new();
    jpeg_encoder::Encoder::new(&mut file, 95).encode(&inks, 96, 64, ColorType::CmykAsYcck).unwrap();
    assert_shows_quarters(&file, "YCCK");
}

#[test]
fn a_cmyk_jpeg_needs_no_adobe_segment() {
    let mut file = fixture("cmyk.jpg");
    let start = position(&file, b"\xFF\xEE\0\x0EAdobe");
    file.drain(start..start + 16);
    assert_shows_quarters(&file, "CMYK");
}

#[test]
fn flaws_in_a_jpegs_metadata_do_not_matter() {
    let plain = fixture("plain.jpg");
    let tables = position(&plain, b"\xFF\xDB");
    let flaws: [&[u8]; 3] = [b"stray bytes", b"\xFF\xEE\0\x07Adobe", b"\xFF\xE1\0\x10Exif\0\0II*\0\xFF\xFF\xFF\x7F"];
    for flaw in flaws {
        assert_shows_quarters(&[&plain[..tables], flaw, &plain[tables..]].concat(), &flaw.escape_ascii().to_string());
    }
}

#[test]
fn a_webp_may_announce_metadata_that_was_stripped() {
    const EXIF_AND_XMP: u8 = 0x0C;
    let mut file = fixture("alpha.webp");
    let flags = position(&file, b"VP8X") + 8;
    file[flags] |= EXIF_AND_XMP;
    assert_shows_quarters(&file, "WebP");
}

#[test]
fn a_gif_needs_no_trailer() {
    assert_shows_quarters(fixture("plain.gif").strip_suffix(b";").unwrap(), "GIF");
}

#[test]
fn half_transparent_pixels_are_blended_with_white() {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 1, 1);
    encoder.set_color(png::ColorType::Rgba);
    encoder.write_header().unwrap().write_image_data(&[0, 100, 255, 128]).unwrap();
    assert_eq!(Pixels::of(&file, &resizing(Resize::Fit, 1)).colours, [[127, 177, 255]]);
}

#[test]
fn a_file_that_is_no_picture_is_named_for_what_it_is() {
    let files: [(&[u8], &str); 9] = [
        (b"", "empty"),
        (b"\n<!DOCTYPE HTML><title>Gone</title><svg></svg>", "a web page"),
        (b"<?xml version=\"1.0\"?><svg/>", "an SVG drawing"),
        (b"<?xml version=\"1.0\"?><Error/>", "an XML document"),
        (b"{\"error\":404}", "a JSON document"),
        (b"\0\0\0\x1Cftypavif", "an AVIF picture"),
        (b"\0\0\0\x18ftypheic", "a HEIC picture"),
        (b"BM\x46\0\0\0\0\0\0\0\x36\0", "a BMP picture"),
        (b"II*\0\x08\0\0\0", "a TIFF picture"),
    ];
    for (file, what) in files {
        let refusal = refusal(file, &Options::default());
        assert_eq!(refusal.kind(), RefusalKind::NotImage);
        assert_eq!(refusal.to_string(), format!("the file is {what}, not a JPEG, PNG, WebP or GIF picture"));
    }
    let unknown = refusal(b"Not found", &Options::default());
    assert_eq!(unknown.to_string(), "the file is not a JPEG, PNG, WebP or GIF picture");
}
