//! Properties of the header readers, and a helper for all their tests.

use http::{HeaderMap, HeaderName, HeaderValue};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

pub(crate) fn headers(lines: &[&str]) -> HeaderMap {
    let mut map = HeaderMap::new();
    for (name, value) in lines.iter().map(|line| line.split_once(": ").unwrap()) {
        map.append(name.parse::<HeaderName>().unwrap(), HeaderValue::from_bytes(value.as_bytes()).unwrap());
    }
    map
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_content_range_that_is_read_is_a_valid_one(value in "bytes (\\*|[0-9]{1,21}-[0-9]{1,21})/(\\*|[0-9]{1,21})") {
        if let Some(ContentRange::Part { range, total }) = ContentRange::parse(&value) {
            prop_assert!(range.start < range.end && total.is_none_or(|total| range.end <= total));
        }
    }

    #[test]
    fn any_name_survives_the_extended_form(name in "\\PC{1,40}") {
        let encoded = percent_encoding::utf8_percent_encode(&name, percent_encoding::NON_ALPHANUMERIC);
        let line = format!("content-disposition: attachment; filename=x; filename*=UTF-8''{encoded}");
        prop_assert_eq!(suggested_name(&headers(&[&line])), Some(name));
    }

    #[test]
    fn any_name_survives_quoting(name in "[a-z ;=\"\\\\é,']{1,40}") {
        let quoted = name.replace('\\', "\\\\").replace('"', "\\\"");
        let line = format!("content-disposition: inline; a=\"filename=no;\"; filename=\"{quoted}\"; b=c");
        prop_assert_eq!(suggested_name(&headers(&[&line])), Some(name));
    }
}
