//! Any bytes as a list, as a list of IDs, as a script, as a file of checksums and as a pattern.

#![no_main]

use std::io::Cursor;

use haul_lists::pattern::Pattern;
use haul_lists::{Format, Input, ListSource, Options, Sums, Template, read_items};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The Parquet and Excel libraries panic on some damage. haul reports that as an error, but a fuzzer stops at it.
    if [&b"PAR1"[..], b"PK"].iter().any(|magic| bytes.starts_with(magic)) {
        return;
    }
    let source = ListSource::new("list.csv");
    let input = || Input::Stream(Box::new(Cursor::new(bytes.to_vec())));
    let ids = Options { template: "http://h.test/{id}".parse().ok(), ..Options::default() };
    let nested = Options { url_column: Some("a.b".into()), ..Options::default() };
    let commands = [Format::Script, Format::CurlConfig].map(|format| (Some(format), Options::default()));
    for (format, options) in [(None, Options::default()), (None, ids), (None, nested)].into_iter().chain(commands) {
        for item in
            read_items(&ListSource { format, ..source.clone() }, input(), &options).into_iter().flatten().flatten()
        {
            assert!(item.place.is_some_and(|place| place.line > 0));
        }
    }
    let text = String::from_utf8_lossy(bytes);
    let _ = Sums::read(&source, input()).map(|sums| sums.of_path(&text));
    let _ = Pattern::parse(&text).map(|pattern| pattern.expand().take(3).count());
    let _ = text.parse::<Template>();
});
