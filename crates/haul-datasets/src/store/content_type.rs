//! The `Content-Type` that an object is stored with.

use mime_guess::Mime;

const UNKNOWN: &str = "application/octet-stream";
/// What servers send when they do not know a file's type, or want a browser to save it.
const MEANINGLESS: &[&str] = &[
    UNKNOWN,
    "binary/octet-stream",
    "application/binary",
    "application/download",
    "application/force-download",
    "application/unknown",
    "application/x-download",
    // curl's default for an upload, which stores then keep.
    "application/x-www-form-urlencoded",
];
/// Extensions of data sets that the library does not know.
const DATA_TYPES: &[(&str, &str)] = &[
    ("jsonl", "application/x-ndjson"),
    ("ndjson", "application/x-ndjson"),
    ("parquet", "application/vnd.apache.parquet"),
    ("zst", "application/zstd"),
];
/// A type and a subtype may have 127 characters each (RFC 6838, section 4.2). A longer value could make the store refuse
/// the object.
const LONGEST: usize = 255;

/// The type that the file's server gave, or if that says nothing, the type of the name's extension.
pub(crate) fn content_type(name: &str, served: Option<&str>) -> String {
    served.and_then(usable).unwrap_or_else(|| by_extension(name).into())
}

fn usable(served: &str) -> Option<String> {
    // Stores differ in how they sign a header with a run of spaces.
    let served = Vec::from_iter(served.split_whitespace()).join(" ");
    let parsed: Mime = served.parse().ok()?;
    let is_meaningless = MEANINGLESS.contains(&parsed.essence_str()) || ["", "*"].contains(&parsed.subtype().as_str());
    (served.len() <= LONGEST && !is_meaningless).then_some(served)
}

fn by_extension(name: &str) -> &'static str {
    let Some((_, extension)) = name.rsplit_once('.') else { return UNKNOWN };
    match DATA_TYPES.iter().find(|(known, _)| known.eq_ignore_ascii_case(extension)) {
        Some((_, data_type)) => data_type,
        None => mime_guess::from_ext(extension).first_raw().unwrap_or(UNKNOWN),
    }
}
