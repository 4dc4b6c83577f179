//! Files that are cut short or damaged.

use haul_pictures::{Format, Options, RefusalKind, Resize, process};

use crate::support::{fixture, fixtures, position, refusal, resizing};

/// WebP's signature, the longest.
const SIGNATURE_BYTES: usize = 12;
const JPEG_END: &[u8] = b"\xFF\xD9";

fn keeping_and_resizing() -> [Options; 3] {
    [Options::default(), resizing(Resize::Pad, 96), resizing(Resize::Pad, 24)]
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    for (name, file) in fixtures() {
        let format = Format::of(&file).unwrap();
        let needed = match name.as_str() {
            "stereo.mpo" => position(&file, JPEG_END) + JPEG_END.len(),
            // Cut between its frames, it is a still picture without a trailer.
            "animated.gif" => memchr::memmem::rfind(&file, b"\x21\xF9\x04").unwrap(),
            _ if format == Format::Gif => file.len() - 1,
            _ => file.len(),
        };
        for length in SIGNATURE_BYTES..needed {
            let refusal = refusal(&file[..length], &Options::default());
            assert_eq!(refusal.kind(), RefusalKind::NotImage);
            assert_eq!(refusal.to_string(), format!("the {format} is cut short"), "{name} at {length}");
        }
    }
}

#[test]
fn a_cut_baseline_jpeg_is_refused_though_it_was_given_an_end_marker() {
    for name in ["plain.jpg", "restarts.jpg", "grey.jpg", "cmyk.jpg"] {
        let file = fixture(name);
        let cut = position(&file, b"\xFF\xDA") + 30;
        for options in keeping_and_resizing() {
            assert_eq!(refusal(&[&file[..cut], JPEG_END].concat(), &options).kind(), RefusalKind::NotImage, "{name}");
        }
    }
}

#[test]
fn a_thumbnails_end_marker_is_not_the_files() {
    let plain = fixture("plain.jpg");
    let length = (plain.len() as u16 + 2).to_be_bytes();
    let file = [b"\xFF\xD8\xFF\xE1", &length[..], &plain, &plain[2..]].concat();
    assert!(process(&file, &Options::default()).is_ok());
    assert_eq!(refusal(&file[..file.len() - 20], &Options::default()).to_string(), "the JPEG is cut short");
}

#[test]
fn damaged_pixels_are_found_in_a_file_that_would_be_kept() {
    for (name, marker) in [("plain.png", &b"IDAT"[..]), ("interlaced-16.png", b"IDAT"), ("lossless.webp", b"VP8L")] {
        let mut file = fixture(name);
        let start = position(&file, marker) + 14;
        file[start..start + 16].fill(0xFF);
        for options in keeping_and_resizing() {
            assert!(refusal(&file, &options).to_string().contains("is damaged"), "{name}");
        }
    }
}

#[test]
fn a_webp_whose_frame_has_another_size_than_its_header_is_refused() {
    const START_CODE: &[u8] = b"\x9D\x01\x2A";
    for name in ["alpha.webp", "animated.webp"] {
        let mut file = fixture(name);
        let width = position(&file, START_CODE) + START_CODE.len();
        file[width] /= 2;
        let message = refusal(&file, &Options::default()).to_string();
        assert_eq!(message, "the WebP is damaged: its frame does not match its header", "{name}");
    }
}

#[test]
fn random_damage_gives_a_refusal_or_a_picture_of_the_size_asked_for() {
    let mut random = fastrand::Rng::with_seed(1);
    let options = resizing(Resize::Pad, 16);
    for (name, file) in fixtures() {
        for _ in 0..30 {
            let mut damaged = file.clone();
            damaged[random.usize(..file.len())] = random.u8(..);
            match process(&damaged, &options) {
                Ok(picture) => assert_eq!(picture.size.to_string(), "16x16", "{name}"),
                Err(refusal) => assert!(!refusal.to_string().contains("the decoder failed"), "{name} causes a panic"),
            }
        }
    }
}
