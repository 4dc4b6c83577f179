//! `Content-Type`, `Content-Encoding` and `Transfer-Encoding`.

use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName, TRANSFER_ENCODING};

use super::robots::opt_out;
use super::value::{members, text};
use crate::content::{BodyLabel, Coding, MediaType};

const MEDIA_TYPES: &[(&str, MediaType)] = &[
    ("text/html", MediaType::Html),
    ("application/gzip", MediaType::Compressed(Coding::Gzip)),
    ("application/x-gzip", MediaType::Compressed(Coding::Gzip)),
    ("application/x-gunzip", MediaType::Compressed(Coding::Gzip)),
    ("application/x-tgz", MediaType::Compressed(Coding::Gzip)),
    ("application/x-compressed-tar", MediaType::Compressed(Coding::Gzip)),
    ("application/zstd", MediaType::Compressed(Coding::Zstd)),
];

const CODINGS: &[(&str, Coding)] = &[
    ("gzip", Coding::Gzip),
    ("x-gzip", Coding::Gzip),
    ("deflate", Coding::Deflate),
    ("br", Coding::Brotli),
    ("zstd", Coding::Zstd),
];

/// What a reply's headers say that its body is.
pub fn body_label(headers: &HeaderMap) -> BodyLabel {
    let content_type = text(headers, CONTENT_TYPE);
    let media_type = content_type.and_then(|value| look_up(MEDIA_TYPES, value));
    // Other words here, such as `UTF-8` and `aws-chunked`, are nearly always left by an uploader and mean nothing.
    let codings = |name: HeaderName| members(headers, name).filter_map(|word| look_up(CODINGS, word)).collect();
    BodyLabel {
        media_type: media_type.unwrap_or_default(),
        content_type: content_type.map(Into::into),
        content_codings: codings(CONTENT_ENCODING),
        transfer_codings: codings(TRANSFER_ENCODING),
        opt_out: opt_out(headers),
    }
}

/// Finds a value without its parameters.
fn look_up<T: Copy>(table: &[(&str, T)], value: &str) -> Option<T> {
    let word = value.split(';').next()?.trim();
    table.iter().find(|(name, _)| word.eq_ignore_ascii_case(name)).map(|(_, meaning)| *meaning)
}
