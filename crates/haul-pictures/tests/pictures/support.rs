//! The fixtures, files made to order, and a look at the pixels of a result.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use haul_pictures::{Options, OutputFormat, Refusal, Resize, process};

pub(crate) type Colour = [u8; 3];

pub(crate) const RED: Colour = [200, 30, 30];
pub(crate) const GREEN: Colour = [30, 200, 30];
pub(crate) const BLUE: Colour = [30, 30, 200];
pub(crate) const WHITE: Colour = [255; 3];
/// What every fixture shows, from the top left to the bottom right.
pub(crate) const QUARTERS: [Colour; 4] = [RED, GREEN, BLUE, WHITE];
/// How far lossy coding may move a sample in a flat area.
const TOLERANCE: u8 = 8;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pictures/fixtures");

pub(crate) fn fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(FIXTURES).join(name)).expect("the fixture exists")
}

/// The name and bytes of every picture that `fixtures/make.py` writes.
pub(crate) fn fixtures() -> Vec<(String, Vec<u8>)> {
    let entries = fs::read_dir(FIXTURES).expect("the folder exists").flatten();
    let mut names: Vec<String> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| name != "make.py");
    names.sort();
    assert!(!names.is_empty());
    names.into_iter().map(|name| (name.clone(), fixture(&name))).collect()
}

pub(crate) fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}

/// Resizes to a PNG, which shows the pixels without loss.
pub(crate) fn resizing(resize: Resize, size: u32) -> Options {
    options(|options| {
        options.size = Some(size);
        options.resize = resize;
        options.format = Some(OutputFormat::Png);
    })
}

#[track_caller]
pub(crate) fn refusal(file: &[u8], options: &Options) -> Refusal {
    process(file, options).map(|picture| picture.size).expect_err("the file is refused")
}

pub(crate) fn position(file: &[u8], wanted: &[u8]) -> usize {
    memchr::memmem::find(file, wanted).expect("the file has these bytes")
}

/// A picture in memory.
pub(crate) struct Pixels {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) colours: Vec<Colour>,
}

impl Pixels {
    pub(crate) fn drawn(width: u32, height: u32, colour_at: impl Fn(u32, u32) -> Colour) -> Self {
        let colours = (0..width * height).map(|index| colour_at(index % width, index / width)).collect();
        Self { width, height, colours }
    }

    pub(crate) fn in_quarters(width: u32, height: u32) -> Self {
        Self::drawn(width, height, |x, y| QUARTERS[2 * usize::from(y >= height / 2) + usize::from(x >= width / 2)])
    }

    /// What `options`, which must ask for a PNG, make of a file.
    #[track_caller]
    pub(crate) fn of(file: &[u8], options: &Options) -> Self {
        let picture = process(file, options).expect("the file is a picture");
        let encoded = picture.encoded.expect("the picture is encoded anew");
        let mut reader = png::Decoder::new(Cursor::new(encoded)).read_info().expect("the result is a PNG");
        let (width, height) = reader.info().size();
        assert_eq!((width, height), (picture.size.width, picture.size.height));
        let mut pixels = Self::drawn(width, height, |_, _| [0; 3]);
        reader.next_frame(pixels.colours.as_flattened_mut()).expect("the result is in 8-bit RGB");
        pixels
    }

    pub(crate) fn png(&self) -> Vec<u8> {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.width, self.height);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        let written =
            encoder.write_header().and_then(|mut writer| writer.write_image_data(self.colours.as_flattened()));
        written.expect("the picture fits a PNG");
        file
    }

    pub(crate) fn jpeg(&self, sampling: jpeg_encoder::SamplingFactor) -> Vec<u8> {
        let mut file = Vec::new();
        let mut encoder = jpeg_encoder::Encoder::new(&mut file, 95);
        encoder.set_sampling_factor(sampling);
        let samples = self.colours.as_flattened();
        let written = encoder.encode(samples, self.width as u16, self.height as u16, jpeg_encoder::ColorType::Rgb);
        written.expect("the picture fits a JPEG");
        file
    }

    pub(crate) fn at(&self, x: u32, y: u32) -> Colour {
        self.colours[(y * self.width + x) as usize]
    }

    /// Checks the colour in the middle of each quarter.
    #[track_caller]
    pub(crate) fn assert_quarters(&self, expected: [Colour; 4], what: &str) {
        let found = [(1, 1), (3, 1), (1, 3), (3, 3)].map(|(x, y)| self.at(self.width * x / 4, self.height * y / 4));
        assert!(found.into_iter().zip(expected).all(|(found, expected)| is_near(found, expected)), "{what}: {found:?}");
    }
}

pub(crate) fn is_near(found: Colour, expected: Colour) -> bool {
    found.into_iter().zip(expected).all(|(found, expected)| found.abs_diff(expected) <= TOLERANCE)
}
