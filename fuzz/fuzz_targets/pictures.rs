//! Any bytes as a picture: kept as it came, and resized in each way to each format.

#![no_main]

use haul_pictures::{Options, OutputFormat, Resize, inspect};

/// Larger pictures would only slow the fuzzer down.
const MAX_MEMORY: u64 = 16 << 20;
const SIZE: u32 = 12;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let resizing = Resize::ALL.into_iter().zip(OutputFormat::ALL).map(|(resize, format)| {
        let mut options = Options::default();
        options.size = Some(SIZE);
        options.resize = resize;
        options.format = Some(format);
        options
    });
    for options in resizing.chain([Options::default()]) {
        if let Ok(inspected) = inspect(bytes, &options)
            && inspected.memory() <= MAX_MEMORY
            && let Ok(picture) = inspected.convert()
        {
            assert_eq!(picture.encoded.is_some(), options.size.is_some());
            assert!(options.size.is_none_or(|size| picture.size.width.max(picture.size.height) == size));
        }
    }
});
