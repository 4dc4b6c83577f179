//! A made-up JPEG that costs about what a photograph does to decode.

use haul_testkit::content;
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};

const QUALITY: u8 = 85;
const CHANNELS: usize = 3;
/// Noise at several scales: the distance in pixels between its random points, and its share of the picture.
const LAYERS: [(usize, f32); 4] = [(128, 0.45), (32, 0.3), (8, 0.17), (2, 0.08)];

pub(crate) fn photo(width: u16, height: u16) -> Vec<u8> {
    let (columns, rows) = (usize::from(width), usize::from(height));
    let mut samples = vec![0.0; columns * rows * CHANNELS];
    for (step, share) in LAYERS {
        let points_a_row = columns / step + 2;
        let points = content(&step.to_string(), points_a_row * (rows / step + 2) * CHANNELS);
        let blend = |from: f32, to: f32, pixel: usize| from + (to - from) * (pixel % step) as f32 / step as f32;
        for (index, sample) in samples.iter_mut().enumerate() {
            let pixel = index / CHANNELS;
            let (x, y) = (pixel % columns, pixel / columns);
            let point = |column, row| f32::from(points[(row * points_a_row + column) * CHANNELS + index % CHANNELS]);
            let along = |row: usize| blend(point(x / step, row), point(x / step + 1, row), x);
            *sample += share * blend(along(y / step), along(y / step + 1), y);
        }
    }
    let pixels = Vec::from_iter(samples.into_iter().map(|sample: f32| sample as u8));
    let mut jpeg = Vec::new();
    let mut encoder = Encoder::new(&mut jpeg, QUALITY);
    // As cameras and web sites have it.
    encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
    encoder.encode(&pixels, width, height, ColorType::Rgb).unwrap();
    jpeg
}
