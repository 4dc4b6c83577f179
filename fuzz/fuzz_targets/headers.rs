//! Any lines as the headers of a reply. Whatever name they suggest must stay inside the folder.

#![no_main]

use std::time::SystemTime;

use haul_core::address::{Address, redact};
use haul_core::headers::{BodyExtent, ContentRange, offered_checksum, quota_wait, retry_after, suggested_name};
use haul_core::name::SafeName;
use haul_core::version::Version;
use http::{HeaderMap, HeaderName, HeaderValue};

const NAMES: &str = "content-disposition retry-after date last-modified etag ratelimit ratelimit-remaining ratelimit-reset \
    x-ratelimit-remaining x-ratelimit-reset repr-digest content-digest digest content-md5 x-goog-hash x-amz-checksum-crc32";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut headers = HeaderMap::new();
    for line in bytes.split(|&byte| byte == b'\n') {
        let Some((kind, value)) = line.split_first() else { continue };
        let name = NAMES.split(' ').cycle().nth(usize::from(*kind)).map(HeaderName::from_static);
        headers.extend(name.zip(HeaderValue::from_bytes(value).ok()));
    }
    let now = SystemTime::now();
    let text = String::from_utf8_lossy(bytes);
    let _ =
        (retry_after(&headers, now), quota_wait(&headers, now), offered_checksum(&headers, 200, BodyExtent::WholeFile));
    let _ = (Version::of_reply(&headers, None, now).modified_at(), ContentRange::parse(&text), redact(&text));

    let followed = Address::parse("http://h.test/a/").and_then(|address| address.follow(bytes));
    let from_url = followed.iter().flat_map(|address| [SafeName::from_url(address), SafeName::from_url_path(address)]);
    let from_server = suggested_name(&headers).and_then(|name| SafeName::from_server(&name));
    for name in from_url.chain(from_server).chain(SafeName::from_list(&text).ok()) {
        assert!(name.as_str().split('/').all(|part| !matches!(part, "" | "." | "..") && part.len() <= 255));
        assert_eq!(SafeName::from_list(name.as_str()).as_ref(), Ok(&name));
    }
});
