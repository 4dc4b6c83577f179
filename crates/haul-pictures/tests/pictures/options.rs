//! Options as users type them, and as they are stored.

use haul_pictures::{Options, OutputFormat, Resize};

use crate::support::{options, resizing};

#[test]
fn a_value_out_of_range_is_named() {
    let problem = |change: fn(&mut Options)| options(change).validate().unwrap_err().to_string();
    assert_eq!(problem(|options| options.size = Some(0)), "the image size must be from 1 to 8192, not 0");
    assert_eq!(problem(|options| options.quality = 101), "the quality must be from 1 to 100, not 101");
    assert!(problem(|options| options.max_aspect = Some(0.5)).ends_with("from 1 up, not 0.5"));
    assert!(problem(|options| options.max_aspect = Some(f64::NAN)).ends_with("not NaN"));
    assert_eq!(resizing(Resize::Crop, 8192).validate(), Ok(()));
}

#[test]
fn words_are_read_in_any_letter_case() {
    assert_eq!("JPEG".parse(), Ok(OutputFormat::Jpg));
    assert_eq!("Crop".parse(), Ok(Resize::Crop));
    assert!("gif".parse::<OutputFormat>().is_err());
}

#[test]
fn the_stored_form_stays_the_same() {
    let stored = r#"{"size":256,"resize":"crop","format":"png","quality":95,"min_size":0,"max_aspect":null}"#;
    assert_eq!(serde_json::to_string(&resizing(Resize::Crop, 256)).unwrap(), stored);
    assert_eq!(serde_json::from_str::<Options>(stored).unwrap(), resizing(Resize::Crop, 256));
}
