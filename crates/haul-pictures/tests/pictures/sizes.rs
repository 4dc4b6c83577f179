//! Padding, cropping and fitting.

use haul_pictures::{Format, OutputFormat, Resize, inspect, process};
use jpeg_encoder::SamplingFactor;

use crate::support::{BLUE, GREEN, Pixels, RED, WHITE, fixture, is_near, options, resizing};

/// The two ways of decoding: a PNG is reduced after it, and a JPEG during it.
fn as_png_and_jpeg(pixels: &Pixels) -> [Vec<u8>; 2] {
    [pixels.png(), pixels.jpeg(SamplingFactor::R_4_4_4)]
}

#[test]
fn padding_centres_the_upright_picture_on_white() {
    for name in ["plain.png", "turned-6.png"] {
        let pixels = Pixels::of(&fixture(name), &resizing(Resize::Pad, 48));
        assert_eq!((pixels.width, pixels.height), (48, 48));
        assert_eq!([7, 8, 39, 40].map(|y| pixels.at(0, y)), [WHITE, RED, BLUE, WHITE], "{name}");
    }
}

#[test]
fn cropping_keeps_the_middle_square() {
    let stripe = |offset: u32| [RED, GREEN, GREEN, BLUE][offset as usize / 128];
    for original in [Pixels::drawn(512, 192, |x, _| stripe(x)), Pixels::drawn(192, 512, |_, y| stripe(y))] {
        for file in as_png_and_jpeg(&original) {
            for size in [20, 90, 200] {
                let pixels = Pixels::of(&file, &resizing(Resize::Crop, size));
                assert_eq!((pixels.width, pixels.height), (size, size));
                assert!(pixels.colours.iter().all(|&colour| is_near(colour, GREEN)), "at {size}");
            }
        }
    }
}

#[test]
fn any_shape_gets_its_size_and_keeps_its_colour() {
    let mut random = fastrand::Rng::with_seed(1);
    let shapes = (0..40).map(|_| (random.u32(1..200), random.u32(1..200), random.u32(1..60)));
    for (width, height, size) in shapes.chain([(1, 1, 64), (1, 60_000, 64), (60_000, 1, 64), (2, 9_999, 1)]) {
        for file in as_png_and_jpeg(&Pixels::drawn(width, height, |_, _| RED)) {
            for resize in Resize::ALL {
                let what = format!("{width}x{height}, {resize} to {size}");
                let options = resizing(resize, size);
                assert!(inspect(&file, &options).unwrap().memory() < 40 << 20, "{what}");
                let pixels = Pixels::of(&file, &options);
                assert_eq!(pixels.width.max(pixels.height), size, "{what}");
                assert!(resize == Resize::Fit || pixels.width == pixels.height, "{what}");
                assert!(is_near(pixels.at((pixels.width - 1) / 2, (pixels.height - 1) / 2), RED), "{what}");
            }
        }
    }
}

#[test]
fn fine_stripes_shrink_to_grey_without_moire() {
    let stripes = Pixels::drawn(512, 64, |x, _| [if x % 2 == 0 { 0 } else { 255 }; 3]);
    for file in as_png_and_jpeg(&stripes) {
        for size in [200, 128, 100, 64, 50] {
            let pixels = Pixels::of(&file, &resizing(Resize::Fit, size));
            // The outermost columns lean to the stripe at the edge.
            assert!((2..size - 2).all(|x| is_near(pixels.at(x, 0), [128; 3])), "at {size}");
        }
    }
}

#[test]
fn a_size_alone_gives_a_jpeg_and_both_sizes() {
    let picture = process(&fixture("turned-6.webp"), &options(|options| options.size = Some(32))).unwrap();
    assert_eq!((picture.original_format, picture.original_size.to_string()), (Format::Webp, "96x64".to_owned()));
    assert_eq!((picture.format, picture.size.to_string()), (Format::Jpeg, "32x32".to_owned()));
    assert_eq!(Format::of(&picture.encoded.unwrap()), Some(Format::Jpeg));
}

#[test]
fn a_lower_quality_gives_a_smaller_file() {
    let file = Pixels::drawn(64, 64, |x, y| [(x * y) as u8; 3]).png();
    for format in [OutputFormat::Jpg, OutputFormat::Webp] {
        let [low, high] = [30, 95].map(|quality| {
            let mut options = options(|options| options.format = Some(format));
            options.quality = quality;
            process(&file, &options).unwrap().encoded.unwrap().len()
        });
        assert!(low < high, "{format}");
    }
}
